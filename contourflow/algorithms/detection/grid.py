"""Between outlines and masks on the detector's one grid over the whole frame."""

import cv2
import numpy as np

from contourflow.algorithms.arrays import Affine, Array, Box, Mask
from contourflow.algorithms.geometry.affine import transform_box
from contourflow.algorithms.outline import MARGIN_CELLS, Outline, signed_distance
from contourflow.algorithms.window import Window


def box_of(grid: Window, inside: Mask) -> Box:
    return grid.part(*cv2.boundingRect(inside.view(np.uint8))).box


def outline_of(grid: Window, inside: Mask) -> Outline:
    x, y, width, height = cv2.boundingRect(inside.view(np.uint8))
    phi = signed_distance(np.pad(inside[y : y + height, x : x + width], MARGIN_CELLS))
    return Outline(grid.part(x - MARGIN_CELLS, y - MARGIN_CELLS, *phi.shape[::-1]), phi)


def paint(grid: Window, cells: Array, outline: Outline, motion: Affine, value: int) -> None:
    """Write `value` into those of `cells` that the moved outline covers."""
    x, y, width, height = transform_box(grid.cell_from_frame @ motion, outline.box)
    left, right = max(int(x), 0), min(int(x + width) + 1, grid.columns)
    top, bottom = max(int(y), 0), min(int(y + height) + 1, grid.rows)
    if right > left and bottom > top:
        phi = outline.on(grid.part(left, top, right - left, bottom - top), motion)
        cells[top:bottom, left:right][phi < 0] = value
