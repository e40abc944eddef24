"""Chooses the window in which to search for an object."""

import math

from contourflow.algorithms.arrays import Box
from contourflow.algorithms.window import Window

PADDING_FRACTION = 0.25
PADDING_OF_DIAGONAL = 0.016
MIN_PADDING_PX = 8.0
MIN_SHRINK_FACTOR = 0.9
SIDE_MULTIPLE = 8
MIN_SIDE_CELLS = 40
# Within this factor the last cell size is kept: maps then move by whole cells, and stay sharp.
SIZE_TOLERANCE = 1.1


def search_window(
    box: Box,
    size: tuple[int, int],
    last: Window | None,
    cells: int,
    finest_px: float,
    padding_fraction: float = PADDING_FRACTION,
) -> Window:
    """A window of about `cells` cells around `box`, in a frame of `size`."""
    x, y, width, height = box
    fixed = max(PADDING_OF_DIAGONAL * math.hypot(*size), MIN_PADDING_PX)
    padding = padding_fraction * math.sqrt(width * height) + fixed
    wide, high = width + 2 * padding, height + 2 * padding
    if last is not None:
        # Parts that vanish may come back. The slack undoes the rounding of the last sides.
        slack = SIDE_MULTIPLE * last.cell_px / 4
        wide = max(wide, (last.box[2] - slack) * MIN_SHRINK_FACTOR)
        high = max(high, (last.box[3] - slack) * MIN_SHRINK_FACTOR)
    left, wide = _span_in_frame(x + width / 2, wide, size[0], fixed)
    top, high = _span_in_frame(y + height / 2, high, size[1], fixed)

    cell_px = max(math.sqrt(wide * high / cells), finest_px)
    lattice = (0.0, 0.0)
    if last is not None and 1 / SIZE_TOLERANCE < cell_px / last.cell_px < SIZE_TOLERANCE:
        cell_px, lattice = last.cell_px, (last.x, last.y)
    left, columns = _on_lattice(left, wide, cell_px, lattice[0])
    top, rows = _on_lattice(top, high, cell_px, lattice[1])
    return Window(left, top, cell_px, columns, rows)


def _span_in_frame(centre: float, extent: float, side: int, margin: float) -> tuple[float, float]:
    """Cells outside the frame are wasted, so cut the span there, but leave some of it inside."""
    min_extent = min(extent / 2, 4 * margin, side)
    low = min(max(centre - extent / 2, 0), side - min_extent)
    high = max(min(centre + extent / 2, side), min_extent)
    return low, high - low


def _on_lattice(low: float, extent: float, cell_px: float, origin: float) -> tuple[float, int]:
    count = max(round(extent / cell_px / SIDE_MULTIPLE) * SIDE_MULTIPLE, MIN_SIDE_CELLS)
    first = (low + extent / 2 - origin) / cell_px - count / 2
    return float(origin + round(first) * cell_px), count
