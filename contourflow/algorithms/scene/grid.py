"""Draws outlines on the one grid over the whole frame."""

from contourflow.algorithms.arrays import Affine, Array
from contourflow.algorithms.geometry.affine import transform_box
from contourflow.algorithms.outline import Outline
from contourflow.algorithms.window import Window


def paint(grid: Window, cells: Array, outline: Outline, motion: Affine, value: int) -> None:
    """Write `value` into those of `cells` that the moved outline covers."""
    x, y, width, height = transform_box(grid.cell_from_frame @ motion, outline.box)
    left, right = max(int(x), 0), min(int(x + width) + 1, grid.columns)
    top, bottom = max(int(y), 0), min(int(y + height) + 1, grid.rows)
    if right > left and bottom > top:
        phi = outline.on(grid.part(left, top, right - left, bottom - top), motion)
        cells[top:bottom, left:right][phi < 0] = value
