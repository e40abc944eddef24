"""Applies a prior's corrections to an outline, whose other parts keep their finer cells."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from contourflow.algorithms.arrays import Affine, FloatMap
from contourflow.algorithms.geometry.affine import transform_box
from contourflow.algorithms.outline import MARGIN_CELLS, Outline
from contourflow.algorithms.shape.canonical_frame import REACH_CELLS, area, place

MIN_SHIFT_CELLS = 0.25


@dataclass(frozen=True, slots=True, eq=False)
class Completion:
    visible: Outline  # Without leaks.
    whole: Outline | None  # With hidden parts, if there are any.
    hidden_fraction: float


def complete(
    outline: Outline, pose: Affine, observed: FloatMap, final: FloatMap, min_cells: float
) -> Completion | None:
    """`observed` is the outline as a shape at `pose`. None unless `final` differs enough."""
    if final is observed:
        return None
    kept = area(np.maximum(observed, final))
    hidden, leaked = area(final) - kept, area(observed) - kept
    if max(hidden, leaked) <= min_cells or not kept:
        return None
    visible = _without_leaks(outline, pose, observed, final) if leaked else outline
    whole = _with_hidden_parts(visible, pose, observed, final) if hidden else None
    return Completion(visible, whole, hidden / area(final))


def _without_leaks(outline: Outline, pose: Affine, observed: FloatMap, fused: FloatMap) -> Outline:
    """Cut where `fused` lies farther out than `observed`."""
    leaks = np.where(fused > observed + MIN_SHIFT_CELLS, fused, np.float32(-REACH_CELLS))
    return Outline(outline.window, np.maximum(outline.phi, place(leaks, pose, outline.window)))


def _with_hidden_parts(
    outline: Outline, pose: Affine, observed: FloatMap, fused: FloatMap
) -> Outline:
    """Fill where `fused` lies deeper inside than `observed`. The window grows to hold it."""
    parts = np.where(fused < observed - MIN_SHIFT_CELLS, fused, np.float32(REACH_CELLS))
    old = outline.window
    column, row, columns, rows = cv2.boundingRect((parts < 0).view(np.uint8))
    x, y, width, height = transform_box(
        old.cell_from_frame @ pose, (column - 1, row - 1, columns + 1, rows + 1)
    )
    overhangs = -y, y + height - old.rows, -x, x + width - old.columns
    top, bottom, left, right = (max(math.ceil(each + MARGIN_CELLS), 0) for each in overhangs)
    phi = cv2.copyMakeBorder(
        outline.phi, top, bottom, left, right, cv2.BORDER_CONSTANT, value=(MARGIN_CELLS,)
    )
    window = old.part(-left, -top, *phi.shape[::-1])
    return Outline(window, np.minimum(phi, place(parts, pose, window), out=phi))
