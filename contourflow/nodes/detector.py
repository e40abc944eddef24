"""The detector stage: finds objects by class, and rests while the scene is still."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from contourflow.algorithms.arrays import Image
from contourflow.algorithms.portable import portable
from contourflow.algorithms.window import View, Window
from contourflow.models.detection import Detector, DetectorInfo, describe_detector, open_detector
from contourflow.models.detection.pixels import PixelTrial
from contourflow.models.detection.user_model import UserModel
from contourflow.nodes.stage import NOTE, Cut, Ports, SlowStage
from contourflow.settings import Settings
from contourflow.tracking.types import Detections, StreamOptions, Tick


@dataclass(frozen=True, slots=True, kw_only=True)
class ScheduleParams:
    interval_s: float = 0.2
    calls_before_rest: int = 3  # With no change between them. A new object needs several.
    max_rest_s: float = 10.0  # In case a change was too slow or too small to notice.
    thumbnail_cells: int = 160 * 120
    min_change: int = 12  # In grey levels, after a blur that removes most noise.
    min_changed_cells: int = 3


SCHEDULE = ScheduleParams()


@portable
class LastCall:
    index: int
    time: float
    thumbnail: Image
    still_calls: int = 0  # In a row.
    trial: PixelTrial | None = None  # Of the pixel formats of a user's model.


class DetectorStage(SlowStage[LastCall]):
    inputs = ("options",)
    outputs = ("detections",)

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._describe = cache(_describe)
        self._detectors: dict[str | None, Detector] = {}

    @property
    def cpu_budget(self) -> float:
        return self.settings.detect.cpu_budget

    def prepare_stream(self, options: StreamOptions) -> None:
        self._describe(options.detector).select(options.classes)  # Before any download.
        self._detector(options.detector)

    def schedule_cuts(self, inputs: Ports) -> dict[str, Cut]:
        return {"thumbnail": _whole_frame(inputs["tick"], SCHEDULE.thumbnail_cells)}

    def is_due(self, note: LastCall | None, inputs: Ports) -> bool:
        if note is None:
            return True
        tick: Tick = inputs["tick"]
        waited_s = abs(tick.time - note.time)
        if note.still_calls >= SCHEDULE.calls_before_rest:
            changed = _differ(note.thumbnail, _thumbnail(inputs["views"]["thumbnail"]))
            return changed or waited_s >= SCHEDULE.max_rest_s
        overdue = tick.index - note.index >= self.settings.detect.every
        return round(waited_s, 3) >= SCHEDULE.interval_s or (overdue and not inputs["options"].live)

    def cuts(self, inputs: Ports) -> dict[str, Cut]:
        tick: Tick = inputs["tick"]
        width, height = self._describe(inputs["options"].detector).input_size(*tick.size)
        return self.schedule_cuts(inputs) | {"frame": _whole_frame(tick, width * height)}

    def step(self, state: LastCall | None, inputs: Ports) -> tuple[LastCall, dict[str, Any]]:
        tick, options, view = inputs["tick"], inputs["options"], inputs["views"]["frame"]
        detector, trial = self._detector(options.detector), None
        if isinstance(detector, UserModel):
            detector, trial = detector.adapted(view.pixels, state.trial if state else None)
        found = detector.detect(view.pixels, options.classes)
        origin = (view.window.x, view.window.y)
        corners = (found.boxes.reshape(-1, 2, 2) * view.window.cell_px + origin).clip(0, tick.size)
        boxes = np.hstack([corners[:, 0], corners[:, 1] - corners[:, 0]])
        scores = found.scores.astype(np.float64)
        detections = Detections(
            tick.index, tick.time, boxes, scores, found.class_names, found.masks
        )

        thumbnail = _thumbnail(inputs["views"]["thumbnail"])
        still_calls = 0
        if state is not None and not _differ(state.thumbnail, thumbnail):
            still_calls = state.still_calls + 1
        call = LastCall(tick.index, tick.time, thumbnail, still_calls, trial)
        return call, {"detections": detections, NOTE: call}

    def _detector(self, model: str | None) -> Detector:
        if model not in self._detectors:
            detect = self.settings.detect
            self._detectors[model] = open_detector(
                _path(model), _path(detect.weights), detect.input, detect.provider
            )
        return self._detectors[model]


def _path(text: str | None) -> Path | None:
    return None if text is None else Path(text)


def _describe(model: str | None) -> DetectorInfo:
    return describe_detector(_path(model))


def _whole_frame(tick: Tick, cells: int) -> Cut:
    return Cut(Window.over((0, 0, *tick.size), cells, finest_px=1.0))


def _thumbnail(view: View) -> Image:
    return cv2.blur(cv2.cvtColor(view.pixels, cv2.COLOR_BGR2GRAY), (3, 3))


def _differ(one: Image, other: Image) -> bool:
    changed = np.count_nonzero(cv2.absdiff(one, other) > SCHEDULE.min_change)
    return bool(changed >= SCHEDULE.min_changed_cells)
