"""Marks objects on the one grid over the whole frame."""

from contourflow.algorithms.arrays import Affine, Array, Box
from contourflow.algorithms.geometry.affine import transform_box
from contourflow.algorithms.outline import Outline
from contourflow.algorithms.window import Window


def cells_under(grid: Window, box: Box) -> tuple[Window, tuple[slice, slice]] | None:
    """The part of the grid that a box touches, and its index."""
    x, y, width, height = transform_box(grid.cell_from_frame, box)
    left, right = max(round(x), 0), min(round(x + width) + 1, grid.columns)
    top, bottom = max(round(y), 0), min(round(y + height) + 1, grid.rows)
    if right <= left or bottom <= top:
        return None
    return grid.part(left, top, right - left, bottom - top), (
        slice(top, bottom),
        slice(left, right),
    )


def paint(grid: Window, cells: Array, outline: Outline, motion: Affine) -> None:
    if under := cells_under(grid, transform_box(motion, outline.box)):
        cells[under[1]][outline.on(under[0], motion) < 0] = 1


def paint_box(grid: Window, cells: Array, box: Box) -> None:
    if under := cells_under(grid, box):
        cells[under[1]] = 1
