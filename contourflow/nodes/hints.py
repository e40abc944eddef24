"""The region that a start points at, before the picture is looked at."""

import cv2
import numpy as np

from contourflow.algorithms.affine import move_points
from contourflow.algorithms.arrays import Array
from contourflow.algorithms.outline import Outline, signed_distance
from contourflow.algorithms.window import Window
from contourflow.nodes.ports import Start

POLYGON_CELLS = 256 * 256
SUBPIXEL_BITS = 4


def hinted_outline(start: Start, size: tuple[int, int]) -> Outline:
    if (given := start.outline or start.rough) is not None:
        return given
    if start.polygon is not None:
        return _polygon_outline(start.polygon, size)
    if start.point is not None:
        side = min(size) / 6
        x, y, width, height = start.point[0] - side / 2, start.point[1] - side / 2, side, side
    else:
        assert start.box is not None
        x, y, width, height = start.box
    corners = np.array([[0, 0], [width, 0], [width, height], [0, height]])
    return _polygon_outline(corners + np.array([x, y]), size)


def _polygon_outline(corners: Array, size: tuple[int, int]) -> Outline:
    low, high = np.maximum(corners.min(axis=0), 0), np.minimum(corners.max(axis=0), size)
    margin = 0.03 * float((high - low).max())
    (x, y), (width, height) = low - margin, high - low + 2 * margin
    window = Window.over((x, y, width, height), POLYGON_CELLS)
    cells = np.clip(move_points(window.cell_from_frame, corners), -1e6, 1e6)
    fixed_point = np.round(cells * 2**SUBPIXEL_BITS).astype(np.int32)
    inside = np.zeros(window.shape, np.uint8)
    cv2.fillPoly(inside, [fixed_point], (1,), shift=SUBPIXEL_BITS)
    return Outline(window, signed_distance((inside > 0) & window.within(size)))
