"""The zero level of an outline, as sub-pixel polygons."""

import cv2
import numpy as np
from skimage.measure import find_contours

from contourflow.algorithms.affine import move_points
from contourflow.algorithms.arrays import Array
from contourflow.algorithms.outline import Outline

TOLERANCE_CELLS = 0.1


def trace_contours(outline: Outline) -> list[Array]:
    """Polygons in frame coordinates, largest first. Holes have a negative shoelace area."""
    # The border closes contours that reach the window's edge; zero itself counts as outside.
    padded = np.pad(outline.phi, 1, constant_values=1.0)
    polygons = []
    for path in find_contours(padded, -1e-6, positive_orientation="high"):
        cells = (path[:-1, ::-1] - 1).astype(np.float32)
        simple = cv2.approxPolyDP(cells, TOLERANCE_CELLS, closed=True)[:, 0]
        polygons.append(simple if len(simple) >= 3 else cells)
    polygons.sort(key=cv2.contourArea, reverse=True)
    return [move_points(outline.window.frame_from_cell, p.astype(np.float64)) for p in polygons]
