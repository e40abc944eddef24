"""Adds a clicked part to an outline, or removes it."""

import math

import numpy as np

from contourflow.algorithms.arrays import Box
from contourflow.algorithms.initialisation.prompt_segmenter import point_window
from contourflow.algorithms.levelset import reinitialise
from contourflow.algorithms.outline import MARGIN_CELLS, Outline
from contourflow.algorithms.window import Window
from contourflow.models.sam.prompts import Click
from contourflow.models.sam.refinement import MIN_LEFT_FRACTION

MAX_EDITED_CELLS = 1024 * 1024
DOT_RADIUS_PX = 3.0


def with_part(outline: Outline, part: Outline, click: Click, adds: bool) -> Outline:
    """The clicked spot changes even if `part` misses it, but no click removes the whole object."""
    dot = _dot(click)
    for each in (_combined(part, dot, adds=True), dot):
        changed = _combined(outline, each, adds)
        if changed.area_px2 > MIN_LEFT_FRACTION * outline.area_px2:
            return changed
    return outline


def _dot(click: Click) -> Outline:
    window = point_window(click, 4 * DOT_RADIUS_PX, 16 * 16)
    rows, columns = np.indices(window.shape, np.float32) - (window.rows - 1) / 2
    return Outline(window, np.hypot(rows, columns) - window.rows / 4)


def _combined(outline: Outline, part: Outline, adds: bool) -> Outline:
    """On the outline's own cells, unless they would be too many, so that the rest is kept."""
    window = _extended(outline.window, part.box) if adds else outline.window
    if window.rows * window.columns > MAX_EDITED_CELLS:
        window = Window.over(window.box, MAX_EDITED_CELLS)
    own, other = outline.on(window), part.on(window)
    phi = np.minimum(own, other) if adds else np.maximum(own, -other)
    return Outline(window, reinitialise(phi)).trimmed()


def _extended(window: Window, box: Box) -> Window:
    x, y, width, height = np.subtract(box, (window.x, window.y, 0, 0)) / window.cell_px
    left, top = (min(math.floor(each) - MARGIN_CELLS, 0) for each in (x, y))
    right = max(math.ceil(x + width) + MARGIN_CELLS, window.columns)
    bottom = max(math.ceil(y + height) + MARGIN_CELLS, window.rows)
    return window.part(left, top, right - left, bottom - top)
