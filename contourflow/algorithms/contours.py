"""The zero level of an outline, as sub-pixel polygons."""

import cv2
import numpy as np
from contourpy import contour_generator

from contourflow.algorithms.affine import move_points
from contourflow.algorithms.arrays import Array
from contourflow.algorithms.outline import Outline

TOLERANCE_CELLS = 0.1


def trace_contours(outline: Outline) -> list[Array]:
    """Polygons in frame coordinates, largest first. Holes have a negative shoelace area."""
    # The border closes contours that reach the window's edge; zero itself counts as outside.
    padded = cv2.copyMakeBorder(outline.phi, 1, 1, 1, 1, cv2.BORDER_CONSTANT, value=(1.0,))
    polygons = []
    for path in contour_generator(z=-padded, line_type="Separate").lines(1e-6):
        cells = np.asarray(path, np.float32)[:-1] - 1
        simple = cv2.approxPolyDP(cells, TOLERANCE_CELLS, closed=True)[:, 0]
        polygons.append(simple if len(simple) >= 3 else cells)
    polygons.sort(key=cv2.contourArea, reverse=True)
    return [move_points(outline.window.frame_from_cell, p.astype(np.float64)) for p in polygons]
