"""Cuts the foreground into patches, each of which is likely to be one object."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from contourflow.algorithms.arrays import Array, Image, Mask

MIN_CELLS = 30  # A smaller patch counts only as a speck: if it is distinct and stands alone.
USUAL_SPECKS = 12  # More are snow or rain, whose larger flakes and clusters must not count.


@dataclass(frozen=True, slots=True)
class PatchParams:
    # Between people side by side, a column has this little of their contrast and of their height.
    max_neck: float = 0.6
    max_notch: float = 0.95
    min_upright: float = 1.5  # Height, in widths.
    max_waist: float = 0.85  # Between stout parts, in the radii of the largest discs in them.


PARAMS = PatchParams()


class Patch(NamedTuple):
    left: int
    top: int
    inside: Mask


def find_patches(foreground: Mask, specks: Mask, contrast: Image, counted: bool) -> list[Patch]:
    """`contrast` is each cell's difference from the background. `counted` objects stay uncut."""
    count, labels, stats, _ = cv2.connectedComponentsWithStats(foreground.view(np.uint8))
    areas, is_speck = stats[:, cv2.CC_STAT_AREA], np.bincount(labels[specks], minlength=count) > 0
    flakes = max(int(np.count_nonzero((areas < MIN_CELLS) & ~is_speck)) - USUAL_SPECKS, 0)
    wanted = (areas >= MIN_CELLS + 5 * flakes) | is_speck | counted
    patches = []
    for label in 1 + np.flatnonzero(wanted[1:]):
        x, y, width, height, _ = stats[label].tolist()
        patch = Patch(x, y, labels[y : y + height, x : x + width] == label)
        patches += [patch] if counted else _split(patch, contrast)
    return patches


def _split(patch: Patch, contrast: Image) -> list[Patch]:
    """Shadows and blur join neighbours."""
    if np.count_nonzero(patch.inside) < 2 * MIN_CELLS:
        return [patch]
    parts = _side_by_side(patch, contrast) or _stout_parts(patch)
    return [each for part in parts for each in _split(part, contrast)] if parts else [patch]


def _side_by_side(patch: Patch, contrast: Image) -> list[Patch]:
    """The two sides of an upright cut, if there is a gap for one."""
    left, top, inside = patch
    heights = inside.sum(axis=0)
    before = np.cumsum(heights)
    weights = contrast[top : top + len(inside), left : left + len(heights)] * inside
    necks = _dips(np.minimum(weights, round(weights.sum() / before[-1])).sum(axis=0) + 1.0)
    necks[np.minimum(before, before[-1] - before) < max(MIN_CELLS, before[-1] / 5)] = 1
    cut = int(necks.argmin())
    if necks[cut] > PARAMS.max_neck or _dips(heights)[cut] > PARAMS.max_notch:
        return []
    is_left = np.arange(len(heights)) <= cut
    parts = [_trimmed(left, top, inside & side) for side in (is_left, ~is_left)]
    wider, narrower = sorted(np.divide(*part.inside.shape) for part in parts)
    # The wider part may be two more people.
    return parts if min(narrower, 2 * wider) >= PARAMS.min_upright else []


def _dips(profile: Array) -> Array:
    """Each value, as a fraction of the highest on its lower side."""
    highest = np.maximum.accumulate
    return profile / np.maximum(np.minimum(highest(profile), highest(profile[::-1])[::-1]), 1)


def _stout_parts(patch: Patch) -> list[Patch]:
    """Stout parts with a waist between them, such as cars in a queue. A torso is not stout."""
    left, top, inside = patch
    depth = cv2.distanceTransform(np.pad(inside, 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]
    for level in np.linspace(0.4, 0.75, 4) * depth.max() if depth.max() >= 4 else ():
        count, cores = cv2.connectedComponents((depth > level).view(np.uint8))
        radii = {n: float(depth[cores == n].max()) for n in range(1, count)}
        radii = {n: radius for n, radius in radii.items() if PARAMS.max_waist * radius > level}
        if len(radii) > 1:
            outside = ((cores != n).view(np.uint8) for n in radii)
            gaps = [cv2.distanceTransform(each, cv2.DIST_L2, 3) for each in outside]
            nearest = np.argmin(gaps, axis=0)
            parts = [_trimmed(left, top, inside & (nearest == n)) for n in range(len(radii))]
            if all(map(_is_stout, parts, radii.values())):
                return parts
    return []


def _is_stout(patch: Patch, radius: float) -> bool:
    """Not far from the square around its largest disc."""
    is_compact = np.count_nonzero(patch.inside) < 2 * (2 * radius) ** 2
    return bool(is_compact and 0.55 < np.divide(*patch.inside.shape) < 1.3)


def _trimmed(left: int, top: int, inside: Mask) -> Patch:
    x, y, width, height = cv2.boundingRect(inside.view(np.uint8))
    return Patch(left + x, top + y, inside[y : y + height, x : x + width].copy())
