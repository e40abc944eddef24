"""Cuts the foreground into patches, each of which is likely to be one object."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from contourflow.algorithms.arrays import Array, Image, Mask


@dataclass(frozen=True, slots=True)
class PatchParams:
    min_cells: int = 30
    # Many smaller patches are snow or rain, whose larger flakes and clusters must not count.
    usual_specks: int = 12
    cells_per_speck: int = 5
    # Between people side by side, a column has this little of their contrast and of their height.
    max_upright_neck: float = 0.6
    max_notch: float = 0.95
    max_neck: float = 0.35  # Between other parts, of their mean height.
    min_upright: float = 1.5  # Height, in widths.
    min_part: float = 0.2  # Of the patch's cells.
    # A part's radius is that of the largest disc in it.
    min_radius_cells: float = 4.0
    max_waist: float = 0.85  # In radii.
    waist_levels: tuple[float, ...] = (0.4, 0.55, 0.65, 0.75)  # Of the whole patch's radius.
    max_compact_area: float = 8.0  # In squared radii. A square has 4.
    stout_heights: tuple[float, float] = (0.55, 1.3)  # In widths.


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
    """Shadows and blur join neighbours."""
    parts = _side_by_side(patch, contrast) or _stout_parts(patch)
    return [each for part in parts for each in _split(part, contrast)] if parts else [patch]


def _side_by_side(patch: Patch, contrast: Image) -> list[Patch]:
    """The two sides of an upright cut, if there is a gap for one."""
    left, top, inside = patch
    heights = inside.sum(axis=0)
    before = np.cumsum(heights)
    least = max(PARAMS.min_cells, PARAMS.min_part * before[-1])
    columns = np.flatnonzero((before >= least) & (before[-1] - before >= least))
    if not len(columns):
        return []
    weights = contrast[top : top + len(inside), left : left + inside.shape[1]] * inside
    necks = _dips(np.minimum(weights, round(weights.sum() / before[-1])).sum(axis=0) + 1.0)
    cut = int(columns[necks[columns].argmin()])
    if necks[cut] > PARAMS.max_upright_neck:
        return []
    parts = [
        _trimmed(left, top, inside[:, : cut + 1]),
        _trimmed(left + cut + 1, top, inside[:, cut + 1 :]),
    ]
    wider, narrower = sorted(np.divide(*part.inside.shape) for part in parts)
    # The wider part may be two more people.
    upright = narrower >= PARAMS.min_upright and wider >= PARAMS.min_upright / 2
    if upright:
        return parts if _dips(heights)[cut] <= PARAMS.max_notch else []
    mean_height = min(heights[: cut + 1].mean(), heights[cut + 1 :].mean())
    return parts if heights[cut] <= PARAMS.max_neck * mean_height else []


def _dips(profile: Array) -> Array:
    """Each value, as a fraction of the highest on its lower side."""
    highest = np.maximum.accumulate
    return profile / np.maximum(np.minimum(highest(profile), highest(profile[::-1])[::-1]), 1)


def _stout_parts(patch: Patch) -> list[Patch]:
    """Stout parts with a waist between them, such as cars in a queue. A torso is not stout."""
    left, top, inside = patch
    depth = cv2.distanceTransform(np.pad(inside, 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]
    deepest = float(depth.max())
    if deepest < PARAMS.min_radius_cells:
        return []
    for level in np.multiply(PARAMS.waist_levels, deepest):
        count, cores = cv2.connectedComponents((depth > level).view(np.uint8))
        if count < 3:
            continue
        radii = {n: float(depth[cores == n].max()) for n in range(1, count)}
        radii = {n: radius for n, radius in radii.items() if PARAMS.max_waist * radius > level}
        if len(radii) < 2:
            continue
        gaps = [cv2.distanceTransform((cores != n).view(np.uint8), cv2.DIST_L2, 3) for n in radii]
        nearest = np.argmin(gaps, axis=0)
        parts = [_trimmed(left, top, inside & (nearest == n)) for n in range(len(radii))]
        if all(map(_is_stout, parts, radii.values())):
            return parts
    return []


def _is_stout(patch: Patch, radius: float) -> bool:
    height, width = patch.inside.shape
    low, high = PARAMS.stout_heights
    is_compact = np.count_nonzero(patch.inside) < PARAMS.max_compact_area * radius**2
    return bool(is_compact and low < height / width < high)


def _trimmed(left: int, top: int, inside: Mask) -> Patch:
    x, y, width, height = cv2.boundingRect(inside.astype(np.uint8))
    return Patch(left + x, top + y, inside[y : y + height, x : x + width].copy())
