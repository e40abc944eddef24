"""Grids laid over a frame, so that cost follows the grid and not the frame's size.

Frame coordinates are continuous: pixel (i, j) covers [i, i + 1) × [j, j + 1). Cell coordinates
are array indices: the centre of cell (0, 0) is at (0, 0).
"""

import math

import numpy as np

from contourflow.algorithms.arrays import Affine, Array, Box, Image, Mask
from contourflow.algorithms.geometry.resample import InverseMap, resample
from contourflow.algorithms.portable import portable

# One bilinear tap averages two pixels a side; wider cells would alias.
MAX_SINGLE_TAP_PX = 2.3


@portable
class Window:
    """A grid of square cells. It may reach beyond the frame.

    Attributes:
        x, y: Its top left corner, in frame coordinates.
        cell_px: The side of a cell in pixels. Larger cells are cheaper and less exact.
        columns, rows: The number of cells across and down.
    """

    x: float
    y: float
    cell_px: float
    columns: int
    rows: int

    @staticmethod
    def over(box: Box, cells: int, multiple: int = 1, finest_px: float = 0.0) -> "Window":
        """The window that covers a box, centred on it.

        Args:
            box: x, y, width and height, in frame coordinates.
            cells: About how many cells the window has in all.
            multiple: The numbers of columns and rows are multiples of this.
            finest_px: Cells are never smaller, so a small box gets fewer of them.
        """
        x, y, width, height = map(float, box)
        cell_px = max(math.sqrt(width * height / cells), finest_px)
        columns = multiple * max(math.ceil(width / cell_px / multiple - 1e-6), 1)
        rows = multiple * max(math.ceil(height / cell_px / multiple - 1e-6), 1)
        cell_px = max(width / columns, height / rows, finest_px)
        left, top = x + (width - columns * cell_px) / 2, y + (height - rows * cell_px) / 2
        return Window(left, top, cell_px, columns, rows)

    @property
    def box(self) -> Box:
        return self.x, self.y, self.columns * self.cell_px, self.rows * self.cell_px

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, self.columns

    @property
    def frame_from_cell(self) -> Affine:
        side = self.cell_px
        return np.array([[side, 0, self.x + side / 2], [0, side, self.y + side / 2], [0, 0, 1.0]])

    @property
    def cell_from_frame(self) -> Affine:
        zoom = 1 / self.cell_px
        left, top = -self.x * zoom - 0.5, -self.y * zoom - 0.5
        return np.array([[zoom, 0.0, left], [0.0, zoom, top], [0.0, 0.0, 1.0]])

    def overlaps(self, other: "Window") -> bool:
        (x, y, width, height), (u, v, wide, high) = self.box, other.box
        return x < u + wide and u < x + width and y < v + high and v < y + height

    def part(self, column: int, row: int, columns: int, rows: int) -> "Window":
        """`columns` × `rows` cells from cell (`column`, `row`) on. They may lie beyond this one."""
        side = self.cell_px
        return Window(self.x + column * side, self.y + row * side, side, columns, rows)

    def refined(self, factor: float) -> "Window":
        """The same area, with `factor` times as many cells a side."""
        columns, rows = round(self.columns * factor), round(self.rows * factor)
        return Window(self.x, self.y, self.cell_px / factor, columns, rows)

    def within(self, frame_size: tuple[int, int]) -> Mask:
        """Which cells have their centre in a frame of `frame_size`: width and height."""
        columns, rows = (
            slice(*(max(math.ceil((edge - low) / self.cell_px - 0.5), 0) for edge in (0, side)))
            for low, side in zip((self.x, self.y), frame_size, strict=True)
        )
        inside = np.zeros(self.shape, bool)
        inside[rows, columns] = True
        return inside


@portable
class View:
    """A window's cells, filled from a frame."""

    window: Window
    pixels: Image


def _inverse_map(source: Window, target: Window, motion: Affine | None) -> InverseMap:
    """In plain numbers: this runs twenty times a frame, and 3×3 arrays cost more than the rest."""
    a, b, u, c, d, v = (1, 0, 0, 0, 1, 0) if motion is None else motion[:2].ravel().tolist()
    x, y = target.x + target.cell_px / 2 - u, target.y + target.cell_px / 2 - v
    det, side = a * d - b * c, source.cell_px
    zoom = target.cell_px / side / det
    left = ((d * x - b * y) / det - source.x) / side - 0.5
    top = ((a * y - c * x) / det - source.y) / side - 0.5
    return InverseMap(d * zoom, -b * zoom, left, -c * zoom, a * zoom, top)


def crop(image: Image, window: Window, motion: Affine | None = None) -> View:
    """Fill `window` from `image`, moved by `motion`. The frame's edge is repeated."""
    return recrop(
        View(Window(0.0, 0.0, 1.0, image.shape[1], image.shape[0]), image), window, motion
    )


def recrop(view: View, window: Window, motion: Affine | None = None) -> View:
    """Fill `window` from a view, as one would from the frame."""
    inverse = _inverse_map(view.window, window, motion)
    wide = abs(inverse.a * inverse.d - inverse.b * inverse.c) > MAX_SINGLE_TAP_PX**2
    return View(window, resample(view.pixels, inverse, window.shape, averaged=wide))


def warp(
    values: Array,
    source: Window,
    target: Window,
    motion: Affine | None = None,
    fill: float | None = None,
) -> Array:
    """Resample `values` from `source` to `target`, after `motion`; `fill=None` repeats the edge."""
    return resample(values, _inverse_map(source, target, motion), target.shape, fill)
