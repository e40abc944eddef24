"""Tells an occlusion or a leak from a true change of shape, by the area gained and lost.

A limb that swings is missed in one place and found in another, so the area stays. `usual_cells`
is the area of the whole shape lately.
"""

from collections.abc import Sequence

import numpy as np

from contourflow.algorithms.arrays import Affine, Array, FloatMap
from contourflow.algorithms.geometry.affine import invert, transform_points
from contourflow.algorithms.outline import Outline
from contourflow.algorithms.shape.canonical_frame import REACH_CELLS, area, shape_of

TOUCHING_CELLS = 1.5
MIN_FREE_FRACTION = 0.25  # Of a contour: less says too little of its pose.


def others_on_canvas(others: Sequence[Outline], pose: Affine, grid: tuple[int, int]) -> FloatMap:
    return np.minimum.reduce([shape_of(other, pose, grid) for other in others])


def free_points(points: Array, others: FloatMap, pose: Affine) -> Array:
    """The contour's points that touch no other object, unless too few are left."""
    cells = np.rint(transform_points(invert(pose), points)).astype(int)
    x, y = cells.clip(0, np.subtract(others.shape[::-1], 1)).T
    free = points[others[y, x] > TOUCHING_CELLS]
    return free if len(free) >= MIN_FREE_FRACTION * len(points) else points


def settled(observed: FloatMap, template: FloatMap, others: FloatMap, trims: bool) -> FloatMap:
    """The template's parts within others are hidden; what leaves it near them is theirs."""
    shape = np.where(others < TOUCHING_CELLS, np.minimum(observed, template), observed)
    if trims:
        shape = np.where(others < REACH_CELLS, np.maximum(shape, template - 0.5), shape)
    return shape


# Shares of the object's area. Smaller differences are the outline's own noise.
MIN_CHANGE, MIN_HIDDEN = 0.03, 0.06
# The share of a loss, a creeping loss or a leak that must show in the area as well.
NET_LOSS, NET_CREEP, NET_LEAK = 0.4, 0.5, 0.4
# How much of a loss or a leak is learned on each frame, so that a true change wins in the end.
LOSS_RELEASE, LEAK_RELEASE = np.float32(0.03), np.float32(0.1)
ABSENCE_DECAY, GONE_FROM = 0.98, 0.6  # A part that is missed for 45 frames on end is given up.
AREA_RISE_RATE, AREA_FALL_RATE = 0.3, 0.1


def has_shrunk(observed: FloatMap, usual_cells: float) -> bool:
    """Whether `accepted` could restore anything."""
    return area(observed) < (1 - NET_LOSS * MIN_HIDDEN) * usual_cells


def accepted(observed: FloatMap, fused: FloatMap, usual_cells: float, trims: bool) -> FloatMap:
    """`observed` with those of a prior's changes that bring its area back, or `observed` itself."""
    shape, seen, cut = observed, area(observed), np.maximum(observed, fused)
    hidden, leaked = area(np.minimum(observed, fused)) - seen, seen - area(cut)
    grown = seen - usual_cells > NET_LEAK * leaked
    if trims and grown and MIN_CHANGE * usual_cells <= leaked < seen:
        shape, seen = cut, seen - leaked
    if hidden >= MIN_HIDDEN * usual_cells and usual_cells - seen > NET_LOSS * hidden:
        shape = np.minimum(shape, fused)
    return shape


def released(observed: FloatMap, completion: FloatMap) -> FloatMap:
    """The shape to learn when the prior acted."""
    return completion + np.where(completion < observed, LOSS_RELEASE, LEAK_RELEASE) * (
        observed - completion
    )


def held(observed: FloatMap, template: FloatMap, usual_cells: float) -> FloatMap:
    """The shape to learn when the prior did not act.

    An occluder that creeps takes less on each frame than any tolerance. If those losses were
    learned they would never add up, so losses that no gain makes up for are learned slowly.
    """
    missing = np.count_nonzero((template < 0) & (observed >= 0))
    if min(area(template), usual_cells) - area(observed) <= NET_CREEP * missing:
        return observed
    return released(observed, np.minimum(observed, template))


def next_absence(
    absence: FloatMap, observed: FloatMap, template: FloatMap, elapsed: int
) -> FloatMap:
    """For each cell, the share of recent frames on which the template was missed there."""
    rate = np.float32(1 - ABSENCE_DECAY**elapsed)
    return absence + rate * ((observed > template + 0.5) - absence)


def without_gone(shape: FloatMap, observed: FloatMap, absence: FloatMap) -> FloatMap:
    """`shape`, less what it restores of parts that were given up."""
    if shape is observed:
        return shape
    return np.where(absence > GONE_FROM, np.maximum(shape, observed), shape)


def next_usual_cells(usual_cells: float, observed: FloatMap, learned: FloatMap) -> float:
    # Only what is seen may raise it, or restored parts would make room for more of themselves.
    change = min(area(learned), max(area(observed), usual_cells)) - usual_cells
    return usual_cells + (AREA_RISE_RATE if change > 0 else AREA_FALL_RATE) * change
