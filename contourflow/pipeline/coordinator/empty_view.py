"""Spares the stages a camera's frames that look like the last one, in which they found nothing."""

import math
from dataclasses import dataclass

import cv2

from contourflow.algorithms.arrays import Array
from contourflow.frames import Frame


@dataclass(frozen=True, slots=True)
class EmptyViewParams:
    settling_s: float = 5.0  # The stages get every frame for so long after the last object.
    max_rest_s: float = 0.7  # They still follow the light, and see what is too faint for this test.
    min_change: int = 12  # In levels of one cell's mean, which is above a camera's noise.
    min_cell_px: int = 4
    max_columns: int = 320


PARAMS = EmptyViewParams()


class EmptyView:
    def __init__(self) -> None:
        self._empty_since = math.inf
        self._tracked: tuple[float, Array] | None = None  # The last such frame's time and cells.

    def is_unchanged(self, frame: Frame, is_empty: bool) -> bool:
        """Call for each frame. If this is false, the frame must be tracked."""
        self._empty_since = min(self._empty_since, frame.time) if is_empty else math.inf
        if frame.time < self._empty_since + PARAMS.settling_s:
            self._tracked = None
            return False
        width, height = frame.size
        cell_px = max(PARAMS.min_cell_px, width // PARAMS.max_columns)
        size = max(width // cell_px, 1), max(height // cell_px, 1)
        cells = cv2.resize(frame.image, size, interpolation=cv2.INTER_AREA)
        if self._tracked is not None:
            time, before = self._tracked
            is_recent = frame.time - time < PARAMS.max_rest_s and before.shape == cells.shape
            if is_recent and cv2.norm(cells, before, cv2.NORM_INF) < PARAMS.min_change:
                return True
        self._tracked = frame.time, cells
        return False
