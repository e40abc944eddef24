"""Cuts the foreground into patches, each of which is likely to be one object."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from contourflow.algorithms.arrays import Image, Mask


@dataclass(frozen=True, slots=True)
class PatchParams:
    min_cells: int = 30
    # Many smaller patches are snow or rain, whose larger flakes and clusters must not count.
    usual_specks: int = 12
    cells_per_speck: int = 5
    # A patch is cut at a column with this little weight, of the heaviest on its lighter side.
    max_neck: float = 0.25
    max_upright_neck: float = 0.6  # Between people who walk side by side.
    min_upright: float = 1.5  # Height, in widths.
    min_part: float = 0.2  # Of the patch's cells.


PARAMS = PatchParams()


class Patch(NamedTuple):
    left: int
    top: int
    inside: Mask


def find_patches(foreground: Mask, contrast: Image) -> list[Patch]:
    """`contrast` is each cell's difference from the background."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats(foreground.view(np.uint8))
    areas = stats[1:, cv2.CC_STAT_AREA]
    specks = max(int(np.count_nonzero(areas < PARAMS.min_cells)) - PARAMS.usual_specks, 0)
    patches = []
    for label in 1 + np.flatnonzero(areas >= PARAMS.min_cells + PARAMS.cells_per_speck * specks):
        x, y, width, height, _ = stats[label].tolist()
        patches += _split(Patch(x, y, labels[y : y + height, x : x + width] == label), contrast)
    return patches


def _split(patch: Patch, contrast: Image) -> list[Patch]:
    """Shadows and blur join neighbours. Cuts are upright, since a body has a neck and a waist."""
    left, top, inside = patch
    before = np.cumsum(inside.sum(axis=0))
    least = max(PARAMS.min_cells, PARAMS.min_part * before[-1])
    columns = np.flatnonzero((before >= least) & (before[-1] - before >= least))
    if not len(columns):
        return [patch]
    weights = contrast[top : top + len(inside), left : left + inside.shape[1]] * inside
    profile = np.minimum(weights, round(weights.sum() / before[-1])).sum(axis=0) + 1.0
    peaks = np.minimum(np.maximum.accumulate(profile), np.maximum.accumulate(profile[::-1])[::-1])
    necks = (profile / peaks)[columns]
    if necks.min() > PARAMS.max_upright_neck:
        return [patch]
    cut = int(columns[necks.argmin()]) + 1
    parts = _trimmed(left, top, inside[:, :cut]), _trimmed(left + cut, top, inside[:, cut:])
    wider, narrower = sorted(np.divide(*part.inside.shape) for part in parts)
    # The wider part may be two more people.
    upright = narrower >= PARAMS.min_upright and wider >= PARAMS.min_upright / 2
    if necks.min() > PARAMS.max_neck and not upright:
        return [patch]
    return [each for part in parts for each in _split(part, contrast)]


def _trimmed(left: int, top: int, inside: Mask) -> Patch:
    x, y, width, height = cv2.boundingRect(inside.astype(np.uint8))
    return Patch(left + x, top + y, inside[y : y + height, x : x + width].copy())
