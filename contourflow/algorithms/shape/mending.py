"""Draws a prior's corrections on an outline, whose other parts keep their finer cells."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from contourflow.algorithms.affine import move_box
from contourflow.algorithms.arrays import Affine, Field
from contourflow.algorithms.outline import MARGIN_CELLS, Outline
from contourflow.algorithms.shape.canvas import REACH_CELLS, area, place

LEAST_SHIFT_CELLS = 0.25


@dataclass(frozen=True, slots=True, eq=False)
class Mended:
    visible: Outline  # Without leaks.
    whole: Outline | None  # With hidden parts, if there are any.
    hidden_share: float


def mend(
    outline: Outline, pose: Affine, observed: Field, final: Field, least_cells: float
) -> Mended | None:
    """`observed` is the outline as a shape at `pose`. None unless `final` differs enough."""
    if final is observed:
        return None
    kept = area(np.maximum(observed, final))
    hidden, leaked = area(final) - kept, area(observed) - kept
    if max(hidden, leaked) <= least_cells or not kept:
        return None
    visible = _without_leaks(outline, pose, observed, final) if leaked else outline
    whole = _with_hidden_parts(visible, pose, observed, final) if hidden else None
    return Mended(visible, whole, hidden / area(final))


def _without_leaks(outline: Outline, pose: Affine, observed: Field, fused: Field) -> Outline:
    """Cut where `fused` lies farther out than `observed`."""
    leaks = np.where(fused > observed + LEAST_SHIFT_CELLS, fused, np.float32(-REACH_CELLS))
    return Outline(outline.window, np.maximum(outline.phi, place(leaks, pose, outline.window)))


def _with_hidden_parts(outline: Outline, pose: Affine, observed: Field, fused: Field) -> Outline:
    """Fill where `fused` lies deeper inside than `observed`. The window grows to hold it."""
    parts = np.where(fused < observed - LEAST_SHIFT_CELLS, fused, np.float32(REACH_CELLS))
    old = outline.window
    column, row, columns, rows = cv2.boundingRect((parts < 0).view(np.uint8))
    x, y, width, height = move_box(
        old.cell_from_frame @ pose, (column - 1, row - 1, columns + 1, rows + 1)
    )
    overhangs = -y, y + height - old.rows, -x, x + width - old.columns
    top, bottom, left, right = (max(math.ceil(each + MARGIN_CELLS), 0) for each in overhangs)
    phi = cv2.copyMakeBorder(
        outline.phi, top, bottom, left, right, cv2.BORDER_CONSTANT, value=(MARGIN_CELLS,)
    )
    window = old.part(-left, -top, *phi.shape[::-1])
    return Outline(window, np.minimum(phi, place(parts, pose, window), out=phi))
