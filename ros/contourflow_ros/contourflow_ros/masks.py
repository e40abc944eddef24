"""An object's pixels, from the contours in its record."""

from typing import Any

import numpy as np


def patch_of(tracked: dict[str, Any]) -> np.ndarray:
    """Which pixels of the object's `bbox` are inside its outline."""
    x, y, width, height = tracked["bbox"]
    return _fill([np.subtract(each, (x, y)) for each in tracked["contours"]], (height, width))


def _fill(contours: list[np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    """The pixels whose centres have an odd number of edges to their left."""
    height, width = shape
    starts = np.concatenate(contours) - 0.5
    ends = np.concatenate([np.roll(contour, -1, axis=0) for contour in contours]) - 0.5
    first, beyond = np.ceil(np.sort([starts[:, 1], ends[:, 1]], axis=0)).clip(0, height).astype(int)
    spans = beyond - first
    edges = np.repeat(np.arange(len(spans)), spans)
    rows = np.arange(len(edges)) - np.repeat(np.cumsum(spans) - spans - first, spans)
    (x0, y0), (x1, y1) = starts[edges].T, ends[edges].T
    columns = np.ceil(x0 + (rows - y0) * (x1 - x0) / (y1 - y0)).clip(0, width).astype(int)
    crossings = np.zeros((height, width + 1), np.uint8)
    np.add.at(crossings, (rows, columns), 1)
    return crossings.cumsum(axis=1, dtype=np.uint8)[:, :width] % 2 == 1
