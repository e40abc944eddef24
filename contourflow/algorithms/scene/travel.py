"""Follows patches of foreground from frame to frame, to tell travel from change in place.

A clock, a lamp or a ripple appears, grows and shrinks. Only what travels moves both its leading
and its trailing edge the same way, step after step.
"""

import math
from dataclasses import dataclass

import numpy as np

from contourflow.algorithms.arrays import Array, Mask
from contourflow.algorithms.portable import portable
from contourflow.algorithms.scene.patches import Patch


@dataclass(frozen=True, slots=True)
class TravelParams:
    min_travel_cells: float = 3.0
    min_progress_cells: float = 0.7  # For a slow patch to be kept out of the background.
    min_travel_sizes: float = 0.2  # A patch's size is the root of its area.
    min_steps: int = 2
    # A patch that also changes its shape, as a walker or a ripple does, needs more steps.
    max_unevenness: float = 0.3  # The difference of two edges' steps, of their sum.
    sure_steps: int = 6
    jump_steps: float = 0.7  # A move beyond the patch's own size may pair two patches by chance.
    min_age_s: float = 0.11
    memory_s: float = 8.0  # The time constant over which travel is forgotten.
    velocity_memory_s: float = 0.15
    velocity_memory_cells: float = 6.0
    # A large part of a fast patch travels at once.
    fast_sizes_s: float = 2.0
    min_part_area: float = 0.25
    max_speed_sizes_s: float = 12.0
    max_surprise_sizes: float = 0.3
    max_area_ratio: float = 1.6  # Between two frames. More is a merge or a split.


PARAMS = TravelParams()


@portable
class Blobs:
    """Connected patches. Each array has a row for each; lengths are in cells."""

    edges: Array  # Left, top, right and bottom.
    areas: Array
    velocities: Array  # Per second.
    moved: Array  # How far each edge has lately moved.
    straight: Array  # How many of the latest steps, in a row, moved both edges alike.
    steps: Array  # On how many frames the patch has moved smoothly.
    ages_s: Array

    @staticmethod
    def new(edges: Array, areas: Array) -> "Blobs":
        return Blobs(edges, areas, *(np.zeros((len(areas), *n)) for n in ((2,), (4,), (), (), ())))

    @property
    def progress(self) -> Array:
        """How far both edges have moved the same way, across and down."""
        moves = self.moved.reshape(-1, 2, 2)
        return np.maximum(np.maximum(moves.min(axis=1), -moves.max(axis=1)), 0)

    @property
    def may_travel(self) -> Mask:
        return self.progress.max(axis=1) >= PARAMS.min_progress_cells

    @property
    def travels(self) -> Mask:
        is_proved = (self.steps >= PARAMS.sure_steps) | (self.straight >= PARAMS.min_steps)
        is_far = np.hypot(*self.progress.T) >= _needed_cells(self.areas)
        return is_proved & is_far & (self.ages_s >= PARAMS.min_age_s)


def _needed_cells(areas: Array) -> Array:
    return np.maximum(PARAMS.min_travel_cells, PARAMS.min_travel_sizes * np.sqrt(areas))


def follow_blobs(
    before: Blobs | None, patches: list[Patch], shape: tuple[int, ...], elapsed_s: float
) -> Blobs:
    """A row for each of the `patches`, which lie on a grid of `shape`."""
    edges = [(x, y, x + inside.shape[1], y + len(inside)) for x, y, inside in patches]
    areas = [np.count_nonzero(patch.inside) for patch in patches]
    blobs = Blobs.new(np.array(edges, float).reshape(-1, 4), np.array(areas, float))
    if before is None:
        return blobs
    frame_edges = np.array([0, 0, *shape[::-1]])
    kept, travelled, followed = math.exp(-elapsed_s / PARAMS.memory_s), before.travels, set()
    for old, new in _matches(before, blobs, elapsed_s):
        ends = np.array([before.edges[old], blobs.edges[new]])
        # An edge that the frame cuts off is taken to move with the opposite one.
        cut = (np.abs(ends - frame_edges) <= 1).any(axis=0)
        step = ends[1] - ends[0]
        step = np.where(cut, step[[2, 3, 0, 1]], step)
        ratio = blobs.areas[new] / before.areas[old]
        is_smooth = max(ratio, 1 / ratio) < PARAMS.max_area_ratio or (cut.any() and ratio > 1)
        is_smooth &= not _is_sudden(before, old, step, elapsed_s)
        if not (is_smooth or travelled[old]):
            continue
        followed.add(new)
        blobs.moved[new], blobs.straight[new] = kept * before.moved[old], before.straight[old]
        blobs.velocities[new], blobs.steps[new] = before.velocities[old], before.steps[old]
        blobs.ages_s[new] = before.ages_s[old] + elapsed_s
        if is_smooth:
            _add_step(blobs, new, step, elapsed_s)
    _inherit(before, blobs, followed, elapsed_s)
    return blobs


def _is_sudden(blobs: Blobs, row: int, step: Array, elapsed_s: float) -> bool:
    """Whether a patch of known speed seems to leap, as when it loses a part at the frame's edge."""
    expected = blobs.velocities[row] * elapsed_s
    allowed = PARAMS.max_surprise_sizes * math.sqrt(blobs.areas[row]) + math.hypot(*expected)
    surprise = math.hypot(*((step[:2] + step[2:]) / 2 - expected))
    return bool(blobs.steps[row] >= PARAMS.sure_steps and surprise > allowed)


def _add_step(blobs: Blobs, row: int, step: Array, elapsed_s: float) -> None:
    blobs.moved[row] += step
    jumped = (np.abs(step[:2]) >= blobs.edges[row, 2:] - blobs.edges[row, :2]).any()
    weight = PARAMS.jump_steps if jumped else float(step.any())
    blobs.steps[row] += weight
    one, other = step.reshape(2, 2)
    alike = (one * other > 0) & (np.abs(one - other) <= PARAMS.max_unevenness * np.abs(one + other))
    # Only the direction in which it goes counts, since shadows come and go at its sides.
    axis = np.abs(blobs.velocities[row] * elapsed_s + (one + other) / 2).argmax()
    onward = alike[axis] and blobs.velocities[row, axis] * one[axis] >= 0
    blobs.straight[row] = blobs.straight[row] + weight if onward else 0
    # A long step is measured well, and may be one of a vehicle that speeds up.
    # One cell of it may be rounding, and steps that were rounded up must not weigh more.
    length = max(abs(one[axis] + other[axis]) / 2 - 1, 0) * onward
    rate = max(
        1 / max(blobs.steps[row], 1),
        elapsed_s / (elapsed_s + PARAMS.velocity_memory_s),
        length / (length + PARAMS.velocity_memory_cells),
    )
    blobs.velocities[row] += rate * ((step[:2] + step[2:]) / 2 / elapsed_s - blobs.velocities[row])


def _inherit(before: Blobs, now: Blobs, followed: set[int], elapsed_s: float) -> None:
    """What comes of a traveller by a split or a merge has its speed, but may be a bag put down."""
    expected = before.edges + np.tile(before.velocities, 2) * elapsed_s
    low = np.maximum(expected[:, None, :2], now.edges[:, :2])
    high = np.minimum(expected[:, None, 2:], now.edges[:, 2:])
    common = np.maximum(high - low, 0).prod(axis=2) * before.travels[:, None]
    for new in set(np.flatnonzero(common.any(axis=0)).tolist()) - followed:
        old = common[:, new].argmax()
        if 2 * common[old, new] > min(before.areas[old], now.areas[new]):
            now.velocities[new], now.ages_s[new] = before.velocities[old], before.ages_s[old]
            now.steps[new] = now.straight[new] = PARAMS.min_steps - 1
            speed = math.hypot(*before.velocities[old])
            is_large = now.areas[new] > PARAMS.min_part_area * before.areas[old]
            if is_large and speed > PARAMS.fast_sizes_s * math.sqrt(before.areas[old]):
                lead = 1.01 * _needed_cells(now.areas[new]) * before.velocities[old] / speed
                now.moved[new], now.steps[new] = np.tile(lead, 2), PARAMS.sure_steps


def _matches(before: Blobs, now: Blobs, elapsed_s: float) -> list[tuple[int, int]]:
    """Pairs of rows, the most alike first. The part that splits off a patch starts anew."""
    expected = before.edges + np.tile(before.velocities, 2) * elapsed_s
    sizes = np.sqrt(before.areas)[:, None]
    costs = np.abs(expected[:, None] - now.edges).mean(axis=2) / sizes
    limits = 0.6 + (before.steps == 0) * PARAMS.max_speed_sizes_s * elapsed_s / 2
    pairs: dict[int, int] = {}
    olds, news = np.nonzero(costs < limits[:, None])
    for n in np.argsort(costs[olds, news], kind="stable"):
        if olds[n] not in pairs and news[n] not in pairs.values():
            pairs[olds[n]] = news[n]
    return list(pairs.items())
