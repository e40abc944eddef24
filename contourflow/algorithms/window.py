"""Grids laid over a frame, so that cost follows the grid and not the frame's size.

Frame coordinates are continuous: pixel (i, j) covers [i, i + 1) × [j, j + 1). Cell coordinates
are array indices: the centre of cell (0, 0) is at (0, 0).
"""

import math

import cv2
import numpy as np

from contourflow.algorithms.affine import invert, scale_of, translation
from contourflow.algorithms.arrays import Affine, Array, Box, Image, Mask
from contourflow.algorithms.portable import portable

# One bilinear tap averages two pixels a side; wider cells would alias.
WIDEST_SINGLE_TAP_PX = 2.3
PIXEL_INDEX_FROM_FRAME = translation(-0.5, -0.5)


@portable
class Window:
    """Square cells of side `cell_px`, with the top left corner at (x, y). May leave the frame."""

    x: float
    y: float
    cell_px: float
    columns: int
    rows: int

    @staticmethod
    def over(box: Box, cells: int, multiple: int = 1, finest_px: float = 0.0) -> "Window":
        """Cover `box` with about `cells` cells, each side a multiple of `multiple`."""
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
        return invert(self.frame_from_cell)

    def overlaps(self, other: "Window") -> bool:
        (x, y, width, height), (u, v, wide, high) = self.box, other.box
        return x < u + wide and u < x + width and y < v + high and v < y + height

    def refined(self, factor: float) -> "Window":
        """The same area, with `factor` times as many cells a side."""
        columns, rows = round(self.columns * factor), round(self.rows * factor)
        return Window(self.x, self.y, self.cell_px / factor, columns, rows)

    def within(self, frame_size: tuple[int, int]) -> Mask:
        """Which cells have their centre in the frame."""
        xs = self.x + (np.arange(self.columns) + 0.5) * self.cell_px
        ys = self.y + (np.arange(self.rows) + 0.5) * self.cell_px
        return ((ys >= 0) & (ys < frame_size[1]))[:, None] & ((xs >= 0) & (xs < frame_size[0]))


@portable
class View:
    """A window's cells, filled from a frame."""

    window: Window
    pixels: Image


def _sample(values: Array, index_from_cell: Affine, window: Window, fill: float | None) -> Array:
    return cv2.warpAffine(
        values,
        index_from_cell[:2],
        (window.columns, window.rows),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE if fill is None else cv2.BORDER_CONSTANT,
        borderValue=(fill or 0.0,) * 4,
    )


def cut(image: Image, window: Window, motion: Affine | None = None) -> View:
    """Fill `window` from `image`, as it looks after `motion`. The frame's edge is repeated."""
    index_from_frame = PIXEL_INDEX_FROM_FRAME
    if motion is not None:
        index_from_frame = index_from_frame @ invert(motion)
    if scale_of(index_from_frame) * window.cell_px <= WIDEST_SINGLE_TAP_PX:
        return View(window, _sample(image, index_from_frame @ window.frame_from_cell, window, None))
    fine = window.refined(2)
    pixels = _sample(image, index_from_frame @ fine.frame_from_cell, fine, None)
    size = (window.columns, window.rows)
    return View(window, cv2.resize(pixels, size, interpolation=cv2.INTER_AREA))


def recut(view: View, window: Window) -> View:
    """Fill `window` from a view, as one would from the frame."""
    return cut(view.pixels, window, view.window.frame_from_cell @ PIXEL_INDEX_FROM_FRAME)


def regrid(
    values: Array,
    source: Window,
    target: Window,
    motion: Affine | None = None,
    fill: float | None = None,
) -> Array:
    """Carry per-cell values through `motion` to another window; `fill=None` repeats the edge."""
    back = source.cell_from_frame if motion is None else source.cell_from_frame @ invert(motion)
    return _sample(values, back @ target.frame_from_cell, target, fill)
