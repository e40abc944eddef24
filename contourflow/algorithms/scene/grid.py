"""The one grid over the whole frame, and how objects are marked on it."""

from dataclasses import replace

import cv2
import numpy as np

from contourflow.algorithms.arrays import Affine, Array, Box, Mask
from contourflow.algorithms.geometry.affine import transform_box
from contourflow.algorithms.outline import Outline
from contourflow.algorithms.window import Window

CELLS = 40_000


def scene_window(frame_size: tuple[int, int], counted: bool = False) -> Window:
    """Objects that are `counted` must be told apart where they touch, so large frames get more."""
    window = Window.over((0, 0, *frame_size), CELLS, finest_px=1.0)
    if counted and window.cell_px > 3:
        window = Window.over((0, 0, *frame_size), 4 * CELLS, finest_px=3.0)
    # Optical flow needs this many.
    return replace(window, columns=max(window.columns, 32), rows=max(window.rows, 32))


def grown(mask: Mask, cells: int) -> Mask:
    return cv2.dilate(mask.view(np.uint8), np.ones((2 * cells + 1,) * 2, np.uint8)).view(bool)


def cells_under(grid: Window, box: Box) -> tuple[Window, tuple[slice, slice]] | None:
    """The part of the grid that a box touches, and its index."""
    x, y, width, height = transform_box(grid.cell_from_frame, box)
    left, right = max(round(x), 0), min(round(x + width) + 1, grid.columns)
    top, bottom = max(round(y), 0), min(round(y + height) + 1, grid.rows)
    if right <= left or bottom <= top:
        return None
    return grid.part(left, top, right - left, bottom - top), np.s_[top:bottom, left:right]


def paint(grid: Window, cells: Array, outline: Outline, motion: Affine) -> None:
    if under := cells_under(grid, transform_box(motion, outline.box)):
        part = cells[under[1]]
        # A speck may lie between the cells' centres.
        part[(outline.on(under[0], motion) < 0) | (part.size <= 9)] = 1


def paint_box(grid: Window, cells: Array, box: Box) -> None:
    if under := cells_under(grid, box):
        cells[under[1]] = 1
