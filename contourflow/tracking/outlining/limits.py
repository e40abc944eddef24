"""Where an object cannot be: on the background, and far from its detections."""

from dataclasses import dataclass, replace

import numpy as np

from contourflow.algorithms.arrays import Box, FloatMap
from contourflow.algorithms.geometry.boxes import common_area, padded, size_of
from contourflow.algorithms.outline import Outline
from contourflow.algorithms.segmentation.base import Observation
from contourflow.algorithms.window import Window, warp
from contourflow.tracking.life_cycle.population import SILENT_S, Population
from contourflow.tracking.outlines import box_distance, placed


@dataclass(frozen=True, slots=True, kw_only=True)
class LimitParams:
    background_logit: float = 8.0
    # Within the last outline, where the object may only have the background's colour.
    inner_background_logit: float = 3.0
    logit_per_cell: float = 3.0  # Outside the bounds.
    own_logit_per_cell: float = 1.5
    max_logit: float = 12.0


LIMITS = LimitParams()


@dataclass(frozen=True, slots=True, eq=False)
class Limits:
    grid: Window | None = None
    background: FloatMap | None = None  # From 0 to 1, on `grid`.
    exempt: Outline | None = None  # From the background's veto.
    is_past: bool = False  # The map is of an earlier frame, and the object has moved since.
    bounds: Box | None = None
    neighbours: tuple[Box, ...] = ()  # What lies in these, and not in `own`, is theirs.
    own: Outline | None = None
    shape: Outline | None = None  # As it last was in full view, at its predicted place.

    def apply(self, logits: FloatMap, observation: Observation) -> FloatMap:
        window = observation.window
        if self.grid is not None and self.background is not None:
            veto = warp(self.background, self.grid, window, fill=0.0)
            if self.exempt is not None:
                veto *= self.exempt.on(window) > 1
            logits = logits - veto * np.where(
                observation.predicted < 2 * self.is_past,
                np.float32(0 if self.is_past else LIMITS.inner_background_logit),
                np.float32(LIMITS.background_logit),
            )
        if self.bounds is not None:
            logits = logits - _beyond(self.bounds, window)
        if self.own is not None and self.neighbours:
            theirs = (
                np.min([_beyond(box, window) for box in self.neighbours], axis=0)
                < LIMITS.max_logit / 2
            )
            apart = np.clip(
                self.own.on(window) * np.float32(LIMITS.own_logit_per_cell),
                0,
                LIMITS.background_logit,
            )
            logits = logits - theirs * apart
        return logits


def limits_of(life: Population, key: int, uses_background: bool) -> Limits:
    target, scene = life.targets[key], life.scene
    background = scene.sure_background if scene.fixed and uses_background else None
    limits = Limits(
        scene.window, background, exempt=target.start_outline, is_past=not scene.measured
    )
    if target.lost_s:
        return limits
    near = [
        each.box
        for each in life.neighbours_of(key)
        if not each.lost_s and common_area(each.box, padded(target.box, size_of(target.box) / 3))
    ]
    if near and target.clear is not None and target.undetected_s > SILENT_S:
        limits = replace(limits, neighbours=tuple(near), own=placed(target.clear, target.box))
    if target.undetected_s < SILENT_S:
        margin = size_of(target.box) / 20 + target.filter.spread[0]
        limits = replace(limits, bounds=padded(target.box, margin))
    elif target.clear is not None and len(life.keys) > 1:
        limits = replace(limits, shape=placed(target.clear, target.box))
    return limits


def _beyond(box: Box, window: Window) -> FloatMap:
    """It grows with each cell's distance from the box."""
    return np.clip(
        box_distance(box, window) * np.float32(LIMITS.logit_per_cell), 0, LIMITS.max_logit
    )
