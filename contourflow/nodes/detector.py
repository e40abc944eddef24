"""The detector stage: finds objects by class, as often and as closely as they need."""

from dataclasses import dataclass, replace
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
from contourflow.tracking.sources.closer_look import joined, too_small, window_on
from contourflow.tracking.types import Detections, DetectorRequest, StreamOptions, Tick


@dataclass(frozen=True, slots=True, kw_only=True)
class ScheduleParams:
    racing_interval_s: float = 0.08
    urgent_interval_s: float = 0.2
    interval_s: float = 0.5
    search_interval_s: float = 1.0  # Between closer looks for objects that are not yet found.
    min_hint: float = 0.25  # The score of a small box that is worth a closer look.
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
    whole: Detections  # What the whole frame showed.
    number: int  # Of calls before it.
    searched_at: float  # The time of the last closer look for new objects.
    still_calls: int = 0  # In a row.
    trial: PixelTrial | None = None  # Of the pixel formats of a user's model.


class DetectorStage(SlowStage[LastCall]):
    inputs = ("options",)
    optional_inputs = ("request",)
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

    def prepare_cuts(self, options: StreamOptions) -> None:
        self._describe(options.detector)

    def schedule_cuts(self, inputs: Ports) -> dict[str, Cut]:
        return _thumbnail_cuts(inputs["tick"]) if _is_resting(inputs[NOTE]) else {}

    def is_due(self, note: LastCall | None, inputs: Ports) -> bool:
        if note is None:
            return True
        tick: Tick = inputs["tick"]
        waited_s = abs(tick.time - note.time)
        if _is_resting(note):
            changed = _differ(note.thumbnail, _thumbnail(inputs["views"]["thumbnail"]))
            return changed or waited_s >= SCHEDULE.max_rest_s
        overdue = tick.index - note.index >= self.settings.detect.every
        request = _request(inputs)
        interval_s = SCHEDULE.urgent_interval_s if request.is_urgent else SCHEDULE.interval_s
        interval_s = SCHEDULE.racing_interval_s if request.is_racing else interval_s
        return round(waited_s, 3) >= interval_s or (overdue and not inputs["options"].live)

    def cuts(self, inputs: Ports) -> dict[str, Cut]:
        tick, info, last = inputs["tick"], self._describe(inputs["options"].detector), inputs[NOTE]
        width, height = info.input_size(*tick.size)
        cuts = _thumbnail_cuts(tick) | {"frame": _whole_frame(tick, width * height)}
        if last is None:
            return cuts
        request, whole, cell_px = _request(inputs), last.whole, cuts["frame"].window.cell_px
        found = too_small(request.detected, whole, cell_px)
        hints = whole.boxes[whole.scores >= SCHEDULE.min_hint].tolist()
        moving, weak = (too_small(each, whole, cell_px) for each in (request.unnamed, hints))
        if turns := (moving or weak) * _is_search_due(last, tick) or found:
            first, side = turns[last.number % len(turns)], min(info.input_size(1024, 1024))
            cuts["closer"] = Cut(window_on(first, found + moving + weak, side, tick.size))
        return cuts

    def step(self, state: LastCall | None, inputs: Ports) -> tuple[LastCall, dict[str, Any]]:
        tick, options, views = inputs["tick"], inputs["options"], inputs["views"]
        detector, trial, frame = self._detector(options.detector), None, views["frame"]
        if isinstance(detector, UserModel):
            detector, trial = detector.adapted(frame.pixels, state.trial if state else None)
        detections = whole = _detect(detector, frame, options, tick)
        if closer := views.get("closer"):
            more = _detect(detector, closer, options, tick)
            detections = joined(whole, more, closer.window, frame.window.cell_px)

        thumbnail, last = _thumbnail(views["thumbnail"]), inputs[NOTE]
        is_still = state is not None and not _differ(state.thumbnail, thumbnail)
        has_searched = last is None or (closer and _is_search_due(last, tick))
        call = LastCall(
            tick.index,
            tick.time,
            thumbnail,
            replace(whole, masks=()),
            last.number + 1 if last else 0,
            tick.time if has_searched else last.searched_at,
            state.still_calls + 1 if state and is_still else 0,
            trial,
        )
        return call, {"detections": detections, NOTE: call}

    def _detector(self, model: str | None) -> Detector:
        if model not in self._detectors:
            detect = self.settings.detect
            self._detectors[model] = open_detector(
                _path(model), _path(detect.weights), detect.input, detect.provider
            )
        return self._detectors[model]


def _detect(detector: Detector, view: View, options: StreamOptions, tick: Tick) -> Detections:
    found, window = detector.detect(view.pixels, options.classes), view.window
    corners = found.boxes.reshape(-1, 2, 2) * window.cell_px + (window.x, window.y)
    corners = corners.clip(0, tick.size)
    boxes = np.hstack([corners[:, 0], corners[:, 1] - corners[:, 0]])
    scores = found.scores.astype(np.float64)
    return Detections(tick.index, tick.time, boxes, scores, found.class_names, found.masks)


def _request(inputs: Ports) -> DetectorRequest:
    return inputs.get("request") or DetectorRequest()


def _is_search_due(last: LastCall, tick: Tick) -> bool:
    return not last.number or abs(tick.time - last.searched_at) >= SCHEDULE.search_interval_s


def _path(text: str | None) -> Path | None:
    return None if text is None else Path(text)


def _describe(model: str | None) -> DetectorInfo:
    return describe_detector(_path(model))


def _whole_frame(tick: Tick, cells: int) -> Cut:
    return Cut(Window.over((0, 0, *tick.size), cells, finest_px=1.0))


def _is_resting(last: LastCall | None) -> bool:
    return last is not None and last.still_calls >= SCHEDULE.calls_before_rest


def _thumbnail_cuts(tick: Tick) -> dict[str, Cut]:
    return {"thumbnail": _whole_frame(tick, SCHEDULE.thumbnail_cells)}


def _thumbnail(view: View) -> Image:
    return cv2.blur(cv2.cvtColor(view.pixels, cv2.COLOR_BGR2GRAY), (3, 3))


def _differ(one: Image, other: Image) -> bool:
    changed = np.count_nonzero(cv2.absdiff(one, other) > SCHEDULE.min_change)
    return bool(changed >= SCHEDULE.min_changed_cells)
