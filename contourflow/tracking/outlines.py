"""Outlines that the track manager makes, without following an earlier one."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import cv2
import numpy as np

from contourflow.algorithms.arrays import Box, FloatMap
from contourflow.algorithms.detection.regions import Region
from contourflow.algorithms.geometry.boxes import centre_of, enclosing
from contourflow.algorithms.levelset import reinitialise
from contourflow.algorithms.outline import MARGIN_CELLS, Outline
from contourflow.algorithms.window import Window, warp


def placed(outline: Outline, box: Box) -> Outline:
    """The outline, shifted to the centre of `box`."""
    (x, y), (u, v), window = centre_of(box), centre_of(outline.box), outline.window
    return Outline(replace(window, x=window.x + x - u, y=window.y + y - v), outline.phi)


def without(outline: Outline, others: Iterable[Outline]) -> Outline:
    phi = outline.phi
    for other in others:
        if other.window.overlaps(outline.window):
            phi = np.maximum(phi, -other.on(outline.window))
    return Outline(outline.window, phi)


def within(outline: Outline, box: Box) -> Outline:
    window, (x, y) = outline.window, centre_of(box)
    across, down = (
        np.abs(np.arange(cells, dtype=np.float32) + np.float32(0.5 + offset / window.cell_px))
        - np.float32(extent / 2 / window.cell_px)
        for cells, offset, extent in (
            (window.columns, window.x - x, box[2]),
            (window.rows, window.y - y, box[3]),
        )
    )
    return Outline(window, np.maximum(outline.phi, np.maximum(down[:, None], across)))


def outline_of_regions(regions: Sequence[Region]) -> Outline:
    """Without the steps of the regions' coarse grid, which they all share."""
    x, y, width, height = enclosing(region.box for region in regions)
    side = regions[0].window.cell_px
    columns, rows = (round(extent / side) + 2 * MARGIN_CELLS for extent in (width, height))
    window = Window(x - MARGIN_CELLS * side, y - MARGIN_CELLS * side, side, columns, rows)
    parts = [warp(r.inside.astype(np.float32), r.window, window, fill=0.0) for r in regions]
    covered: FloatMap = np.max(parts, axis=0)
    smooth = cv2.addWeighted(covered, 0.4, cv2.blur(covered, (3, 3)), 0.6, 0)
    return Outline(window, reinitialise(0.5 - smooth))
