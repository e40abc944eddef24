"""Where an object cannot be: on the background, and far from its detections."""

from dataclasses import dataclass

import cv2
import numpy as np

from contourflow.algorithms.arrays import Box, FloatMap, Mask
from contourflow.algorithms.outline import Outline
from contourflow.algorithms.segmentation.base import Observation
from contourflow.algorithms.window import Window, warp


@dataclass(frozen=True, slots=True, kw_only=True)
class LimitParams:
    background_logit: float = 8.0
    # Within the last outline, where the object may only have the background's colour.
    inner_background_logit: float = 3.0
    foreground_logit: float = 1.0
    logit_per_cell: float = 3.0  # Outside the bounds.
    max_logit: float = 12.0


LIMITS = LimitParams()


@dataclass(frozen=True, slots=True, eq=False)
class Limits:
    grid: Window | None = None
    background: FloatMap | None = None  # From 0 to 1, on `grid`.
    foreground: FloatMap | None = None  # Likewise, if it can be no other object's.
    exempt: Outline | None = None  # From the background's veto.
    bounds: Box | None = None
    shape: Outline | None = None  # As it last was in full view, at its predicted place.

    def apply(self, logits: FloatMap, observation: Observation) -> FloatMap:
        window = observation.window
        if self.grid is not None and self.background is not None:
            veto = warp(self.background, self.grid, window, fill=0.0)
            if self.exempt is not None:
                veto *= self.exempt.on(window) > 1
            logits = logits - veto * np.where(
                observation.predicted < 0,
                np.float32(LIMITS.inner_background_logit),
                np.float32(LIMITS.background_logit),
            )
        if self.grid is not None and self.foreground is not None:
            logits = logits + np.float32(LIMITS.foreground_logit) * warp(
                self.foreground, self.grid, window, fill=0.0
            )
        if self.bounds is not None:
            x, y, width, height = self.bounds
            across = _beyond(x - window.x, width, window.columns, window.cell_px)
            down = _beyond(y - window.y, height, window.rows, window.cell_px)
            logits = logits - np.maximum(down[:, None], across)
        return logits


def sure_background(background: Mask) -> FloatMap:
    """The grid is coarse, so the cells beside an object may hold some of it."""
    return cv2.erode(background.view(np.uint8), np.ones((3, 3), np.uint8)).astype(np.float32)


def _beyond(low_px: float, extent_px: float, cells: int, cell_px: float) -> FloatMap:
    centres = np.arange(cells, dtype=np.float32) + np.float32(
        0.5 - (low_px + extent_px / 2) / cell_px
    )
    gaps = np.abs(centres) - np.float32(extent_px / 2 / cell_px)
    return np.clip(gaps * np.float32(LIMITS.logit_per_cell), 0, LIMITS.max_logit)
