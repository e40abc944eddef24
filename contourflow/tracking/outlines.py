"""Outlines that are made from regions and other outlines, without the segmenter."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import cv2
import numpy as np

from contourflow.algorithms.arrays import Array, Box, FloatMap, Mask
from contourflow.algorithms.geometry.boxes import centre_of, enclosing
from contourflow.algorithms.levelset import reinitialise
from contourflow.algorithms.outline import MARGIN_CELLS, Outline
from contourflow.algorithms.scene.regions import Region
from contourflow.algorithms.window import View, Window, warp

# In the cells of a coarse outline: how far its edge may move, and over which colours are averaged.
SNAP_CELLS, SNAP_REACH_CELLS = 1.0, 1.5
SNAP_NOISE = 15.0  # In levels, summed over the channels.


def shifted_outline(outline: Outline, x: float, y: float) -> Outline:
    window = outline.window
    return Outline(replace(window, x=window.x + float(x), y=window.y + float(y)), outline.phi)


def placed(outline: Outline, box: Box) -> Outline:
    """The outline, shifted to the centre of `box`."""
    (x, y), (u, v) = centre_of(box), centre_of(outline.box)
    return shifted_outline(outline, x - u, y - v)


def without(outline: Outline, others: Iterable[Outline]) -> Outline:
    phi = outline.phi
    for other in others:
        if other.window.overlaps(outline.window):
            phi = np.maximum(phi, -other.on(outline.window))
    return Outline(outline.window, phi)


def shared_area(one: Outline | Region, other: Outline) -> float:
    """In px², counted on the cells of `one`."""
    if not one.window.overlaps(other.window):
        return 0.0
    inside = one.inside if isinstance(one, Region) else one.phi < 0
    return int(np.count_nonzero(inside & (other.on(one.window) < 0))) * one.window.cell_px**2


def box_distance(box: Box, window: Window) -> FloatMap:
    """How far outside the box each cell lies along either axis, in cells."""
    x, y = centre_of(box)
    across, down = (
        np.abs(np.arange(cells, dtype=np.float32) + np.float32(0.5 + offset / window.cell_px))
        - np.float32(extent / 2 / window.cell_px)
        for cells, offset, extent in (
            (window.columns, window.x - x, box[2]),
            (window.rows, window.y - y, box[3]),
        )
    )
    return np.maximum(down[:, None], across)


def outline_of_regions(regions: Sequence[Region]) -> Outline:
    """Without the steps of the regions' coarse grid, which they all share."""
    x, y, width, height = enclosing(region.box for region in regions)
    side = regions[0].window.cell_px
    columns, rows = (round(extent / side) + 2 * MARGIN_CELLS for extent in (width, height))
    window = Window(x - MARGIN_CELLS * side, y - MARGIN_CELLS * side, side, columns, rows)
    parts = [warp(r.inside.astype(np.float32), r.window, window, fill=0.0) for r in regions]
    covered: FloatMap = np.max(parts, axis=0)
    return _smoothed(window, covered)


def outline_in_box(mask: Array, box: Box) -> Outline:
    """The inverse of `box_masks.mask_in_box`."""
    window = Window.over(box, mask.size)
    levels = np.pad(cv2.resize(mask, window.shape[::-1]), MARGIN_CELLS)
    window = window.part(-MARGIN_CELLS, -MARGIN_CELLS, *levels.shape[::-1])
    return Outline(window, reinitialise(0.5 - levels / np.float32(255)))


def outline_of_cells(grid: Window, inside: Mask) -> Outline | None:
    x, y, width, height = cv2.boundingRect(inside.view(np.uint8))
    cells = np.pad(inside[y : y + height, x : x + width], MARGIN_CELLS).astype(np.float32)
    outline = _smoothed(grid.part(x - MARGIN_CELLS, y - MARGIN_CELLS, *cells.shape[::-1]), cells)
    return outline if outline.area_px2 else None


def _smoothed(window: Window, covered: FloatMap) -> Outline:
    smooth = cv2.addWeighted(covered, 0.5, cv2.blur(covered, (3, 3)), 0.5, 0)
    return Outline(window, reinitialise(0.5 - smooth))


def snapped_to_edges(outline: Outline, view: View) -> Outline:
    """A coarse outline on the view's finer cells, each put with the side that has its colour."""
    zoom = outline.window.cell_px / view.window.cell_px
    distance = outline.on(view.window) / np.float32(zoom)  # In the coarse cells.
    pixels = cv2.cvtColor(view.pixels, cv2.COLOR_BGR2BGRA).astype(np.float32)
    pixels[..., 3] = 1
    side, errors = 2 * round(SNAP_REACH_CELLS * zoom) + 1, []
    for sure in (distance < -0.3, distance > 0.7):
        sums = cv2.blur(cv2.copyTo(pixels, sure.view(np.uint8)), (side, side))
        difference = cv2.absdiff(
            pixels, cv2.divide(sums, cv2.merge([sums[..., 3] + np.float32(1e-6)] * 4))
        )
        errors.append(cv2.transform(difference, np.ones((1, 4), np.float32)))
    outside = (errors[0] - errors[1]) / (errors[0] + errors[1] + np.float32(SNAP_NOISE))
    phi = distance + np.float32(SNAP_CELLS) * cv2.blur(outside, (3, 3))
    return Outline(view.window, reinitialise(phi)).trimmed()
