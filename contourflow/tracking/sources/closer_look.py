"""Where the detector looks again, at what is too small for it in the whole frame."""

import math
from collections.abc import Sequence

import numpy as np

from contourflow.algorithms.arrays import Box
from contourflow.algorithms.geometry.boxes import (
    centre_of,
    enclosing,
    gap_to_border,
    iou,
    padded,
    shifted,
    size_of,
)
from contourflow.algorithms.window import Window
from contourflow.tracking.types import Detections

SMALL, LARGE = 22.0, 48.0  # Sizes in the detector's pixels: where it fails, and where it does well.
MIN_ZOOM = 1.5
SURE_SCORE, SAME_IOU = 0.7, 0.45


def too_small(boxes: Sequence[Box], whole: Detections, cell_px: float) -> list[Box]:
    """Those that were not surely found in the whole frame, whose cells had `cell_px`."""
    sure = whole.boxes[whole.scores >= SURE_SCORE].tolist()
    small = (box for box in boxes if size_of(box) < SMALL * cell_px and cell_px >= MIN_ZOOM)
    return [box for box in small if all(iou(box, each) < SAME_IOU / 2 for each in sure)]


def window_on(first: Box, others: Sequence[Box], cells: int, size: tuple[int, int]) -> Window:
    """A square of `cells` a side in the frame, with `first` and as many of the others as fit."""
    cell_px = max(size_of(first) / LARGE, 1.0)
    columns, rows = (min(cells, int(extent / cell_px)) for extent in size)
    held = first
    for box in sorted(others, key=lambda each: math.dist(centre_of(each), centre_of(first))):
        both = enclosing([held, box])
        if max(padded(both, size_of(first))[2:]) < cells * cell_px:
            held = both
    extents = np.array([columns, rows]) * cell_px
    x, y = np.clip(centre_of(held) - extents / 2, 0, size - extents).round().tolist()
    return Window(x, y, cell_px, columns, rows)


def joined(whole: Detections, closer: Detections, window: Window, cell_px: float) -> Detections:
    """With the small boxes of a closer look at `window`. Of two on one object, the better stays."""
    x, y, width, height = window.box
    boxes = np.vstack([whole.boxes, closer.boxes]).tolist()
    scores, labels = np.hstack([whole.scores, closer.scores]), whole.labels + closer.labels
    kept: list[int] = []
    for n in np.argsort(-scores, kind="stable").tolist():
        is_closer = n >= len(whole.labels)
        is_cut = gap_to_border(shifted(boxes[n], -x, -y), (round(width), round(height))) < 2
        if is_closer and (is_cut or size_of(boxes[n]) > LARGE * cell_px):
            continue
        rivals = (k for k in kept if (k >= len(whole.labels)) != is_closer)
        if all(iou(boxes[n], boxes[k]) < SAME_IOU for k in rivals):
            kept.append(n)
    masks = whole.masks + closer.masks
    return Detections(
        whole.index,
        whole.time,
        np.reshape([boxes[n] for n in kept], (-1, 4)),
        scores[kept],
        tuple(labels[n] for n in kept),
        tuple(masks[n] for n in kept if masks),
    )
