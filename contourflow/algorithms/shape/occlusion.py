"""Tells an occlusion or a leak from a true change of shape, by the area gained and lost.

A limb that swings is missed in one place and found in another, so the area stays. `usual_cells`
is the area of the whole shape lately.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from contourflow.algorithms.arrays import Affine, Array, FloatMap
from contourflow.algorithms.geometry.affine import invert, transform_points
from contourflow.algorithms.outline import Outline
from contourflow.algorithms.shape.canonical_frame import REACH_CELLS, area, shape_of


@dataclass(frozen=True, slots=True)
class OcclusionParams:
    touching_cells: float = 1.5
    min_free_fraction: float = 0.25  # Of a contour: less says too little of its pose.
    min_change: float = 0.03  # Of the area. Smaller differences are the outline's own noise.
    min_hidden: float = 0.06  # Likewise.
    min_net_loss: float = 0.4  # The fraction of a loss that must show in the area as well.
    min_net_slow_loss: float = 0.5
    min_net_leak: float = 0.4
    loss_rate: float = 0.03  # Of a loss, learned on each frame, so that a true change is accepted.
    leak_rate: float = 0.1
    absence_decay: float = 0.98
    max_absence: float = 0.6  # A part that is missing for 45 frames in a row is dropped.
    area_rise_rate: float = 0.3
    area_fall_rate: float = 0.1


PARAMS = OcclusionParams()


def others_on_grid(others: Sequence[Outline], pose: Affine, grid: tuple[int, int]) -> FloatMap:
    return np.minimum.reduce([shape_of(other, pose, grid) for other in others])


def free_points(points: Array, others: FloatMap, pose: Affine) -> Array:
    """The contour's points that touch no other object, unless too few are left."""
    cells = np.rint(transform_points(invert(pose), points)).astype(int)
    x, y = cells.clip(0, np.subtract(others.shape[::-1], 1)).T
    free = points[others[y, x] > PARAMS.touching_cells]
    return free if len(free) >= PARAMS.min_free_fraction * len(points) else points


def resolve_contact(
    observed: FloatMap, template: FloatMap, others: FloatMap, trims: bool
) -> FloatMap:
    """Restore the template's parts that others cover, and cut off what leaks towards them."""
    shape = np.where(others < PARAMS.touching_cells, np.minimum(observed, template), observed)
    if trims:
        shape = np.where(others < REACH_CELLS, np.maximum(shape, template - 0.5), shape)
    return shape


def has_shrunk(observed: FloatMap, usual_cells: float) -> bool:
    """Whether `accept_changes` could restore anything."""
    return area(observed) < (1 - PARAMS.min_net_loss * PARAMS.min_hidden) * usual_cells


def accept_changes(
    observed: FloatMap, fused: FloatMap, usual_cells: float, trims: bool
) -> FloatMap:
    """`observed` with those of a prior's changes that bring its area back, or `observed` itself."""
    shape, seen, cut = observed, area(observed), np.maximum(observed, fused)
    hidden, leaked = area(np.minimum(observed, fused)) - seen, seen - area(cut)
    grown = seen - usual_cells > PARAMS.min_net_leak * leaked
    if trims and grown and PARAMS.min_change * usual_cells <= leaked < seen:
        shape, seen = cut, seen - leaked
    if (
        hidden >= PARAMS.min_hidden * usual_cells
        and usual_cells - seen > PARAMS.min_net_loss * hidden
    ):
        shape = np.minimum(shape, fused)
    return shape


def learned_when_corrected(observed: FloatMap, completion: FloatMap) -> FloatMap:
    """The shape to learn when the prior acted."""
    rate = np.where(completion < observed, PARAMS.loss_rate, PARAMS.leak_rate).astype(np.float32)
    return completion + rate * (observed - completion)


def learned_when_unchanged(observed: FloatMap, template: FloatMap, usual_cells: float) -> FloatMap:
    """The shape to learn when the prior did not act.

    A slow occluder hides less on each frame than any tolerance. If those losses were
    learned they would never add up, so losses that no gain makes up for are learned slowly.
    """
    missing = np.count_nonzero((template < 0) & (observed >= 0))
    if min(area(template), usual_cells) - area(observed) <= PARAMS.min_net_slow_loss * missing:
        return observed
    return learned_when_corrected(observed, np.minimum(observed, template))


def next_absence(
    absence: FloatMap, observed: FloatMap, template: FloatMap, elapsed: int
) -> FloatMap:
    """For each cell, the fraction of recent frames on which the template was missing there."""
    rate = np.float32(1 - PARAMS.absence_decay**elapsed)
    return absence + rate * ((observed > template + 0.5) - absence)


def without_absent(shape: FloatMap, observed: FloatMap, absence: FloatMap) -> FloatMap:
    """`shape`, less what it restores of parts that have been missing for too long."""
    if shape is observed:
        return shape
    return np.where(absence > PARAMS.max_absence, np.maximum(shape, observed), shape)


def next_usual_cells(usual_cells: float, observed: FloatMap, learned: FloatMap) -> float:
    # Only what is seen may raise it, or restored parts would make room for more of themselves.
    change = min(area(learned), max(area(observed), usual_cells)) - usual_cells
    return usual_cells + (PARAMS.area_rise_rate if change > 0 else PARAMS.area_fall_rate) * change
