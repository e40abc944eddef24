"""The shape stage: restores an outline's hidden parts, and cuts off leaks, by a shape prior."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from contourflow.algorithms.geometry.boxes import enclosing
from contourflow.algorithms.outline import Outline
from contourflow.algorithms.papers.baselines.autoregressive import AutoregressivePrior
from contourflow.algorithms.portable import portable
from contourflow.algorithms.shape.adaptive import AdaptivePrior
from contourflow.algorithms.shape.automatic import AutomaticPrior
from contourflow.algorithms.shape.base import ShapePrior
from contourflow.algorithms.shape.completion import Completion
from contourflow.algorithms.shape.dynamic import DynamicPrior
from contourflow.algorithms.shape.model_file import read_shape_model
from contourflow.algorithms.shape.refiner import Refiner, ShapeMemory
from contourflow.nodes.stage import NOTE, Ports, Stage
from contourflow.settings import ShapeSettings
from contourflow.tracking.confidence import MIN_SURE
from contourflow.tracking.types import Track

PRIORS: dict[str, type[ShapePrior]] = {
    "auto": AutomaticPrior,
    "adaptive": AdaptivePrior,
    "dynamic": DynamicPrior,
    "autoregressive": AutoregressivePrior,
}
MIN_OCCLUDED_FRACTION = 0.4
# What is left of a hidden object is still seen clearly. Below this confidence a smaller outline is
# more often a change of shape, and restoring the old one would only mislead the next frame.
MIN_CONFIDENCE = 0.8
MIN_STEADY_AREA = 0.92  # Of the area when the prior last ran.


@portable
class ShapeState:
    started: int
    seen: int  # The latest frame on which the prior ran.
    area_px2: float  # Of the outline on that frame.
    memory: ShapeMemory
    acted: bool = False


State = dict[int, ShapeState]
ShapeSummary = tuple[int, int, float, bool]  # All of `ShapeState` but its memory.


class ShapeStage(Stage[State]):
    inputs = ("tracks",)
    outputs = ("tracks",)

    @cached_property
    def refiner(self) -> Refiner | None:
        shape = self.settings.shape
        trained = read_shape_model(Path(shape.model)) if shape.model else None
        if shape.prior == "none":
            return None
        return Refiner(PRIORS[shape.prior](), trained, shape.trim, shape.update, shape.every == 1)

    def prepare(self) -> None:
        if self.refiner is None:
            return
        # A notched disc takes each prior through all its kernels; `auto` may turn dynamic.
        y, x = np.ogrid[-32:32, -32:32]
        disc = np.hypot(x, y) < 28
        whole, notched = Outline.of_mask(disc), Outline.of_mask(disc & (np.hypot(x - 28, y) > 20))
        priors = [self.refiner.prior] + [DynamicPrior()] * (self.settings.shape.prior == "auto")
        for refiner in map(Refiner, priors):
            memory = refiner.initialise(whole)
            for outline in (whole, whole, notched):
                memory, _ = refiner.step(memory, outline, 1, tracked=True)

    def shortcut(self, note: dict[int, ShapeSummary], inputs: Ports) -> dict[str, Any] | None:
        tracks, shape = inputs["tracks"], self.settings.shape
        shaped = [track for track in tracks if _takes_prior(track, shape)]
        skips = shape.prior == "none" or (
            note.keys() == {track.id for track in shaped}
            and all(_can_skip(track, note[track.id], shape) for track in shaped)
        )
        return {"tracks": tracks} if skips else None

    def step(self, state: State | None, inputs: Ports) -> tuple[State, dict[str, Any]]:
        if self.refiner is None:
            return {}, {"tracks": inputs["tracks"], NOTE: {}}
        known, shaped, tracks = state or {}, {}, []
        for track in inputs["tracks"]:
            track, latest = _step_track(
                self.refiner, track, known.get(track.id), self.settings.shape, inputs["tracks"]
            )
            tracks.append(track)
            if latest is not None:
                shaped[track.id] = latest
        return shaped, {"tracks": tuple(tracks), NOTE: {n: _summary(s) for n, s in shaped.items()}}


def _summary(shaped: ShapeState) -> ShapeSummary:
    return shaped.started, shaped.seen, shaped.area_px2, shaped.acted


def _takes_prior(track: Track, shape: ShapeSettings) -> bool:
    """A detector or the foreground gives an automatic object's extent, so it needs no prior."""
    return track.origin == "user" or shape.output == "whole" or shape.trim or bool(shape.model)


def _can_skip(track: Track, last: ShapeSummary, shape: ShapeSettings) -> bool:
    """Whether the prior may skip the track on this frame."""
    started, seen, area_px2, acted = last
    if track.status == "lost":
        return True
    if track.settled and started == track.started and track.outline.area_px2 == area_px2:
        return True
    if started != track.started or acted or max(track.seen - seen, 1) >= shape.every:
        return False
    change = track.outline.area_px2 / area_px2
    return change > MIN_STEADY_AREA and not (shape.trim and change > 1 / MIN_STEADY_AREA)


def _step_track(
    refiner: Refiner,
    track: Track,
    shaped: ShapeState | None,
    shape: ShapeSettings,
    tracks: Sequence[Track],
) -> tuple[Track, ShapeState | None]:
    if not _takes_prior(track, shape):
        return track, None
    if track.status == "lost" or not (area_px2 := track.outline.area_px2):
        return track, shaped
    if shaped is None or shaped.started != track.started:
        # No area is steady yet: with a trained model, the first outline may itself lack parts.
        memory = refiner.initialise(track.outline)
        return track, ShapeState(track.started, track.seen, np.inf, memory)
    if _can_skip(track, _summary(shaped), shape):
        return track, shaped
    elapsed, tracked = max(track.seen - shaped.seen, 1), track.confidence >= MIN_SURE
    others = [
        other.outline
        for other in tracks
        if other.id != track.id
        and other.status != "lost"
        and other.outline.window.overlaps(track.outline.window)
    ]
    memory, completion = refiner.step(shaped.memory, track.outline, elapsed, tracked, others)
    latest = ShapeState(track.started, track.seen, area_px2, memory, completion is not None)
    if not (shape.output == "whole" or shape.trim or others or track.confidence >= MIN_CONFIDENCE):
        return track, latest
    if completion or shaped.acted:
        # The visible part's centroid jumps as parts are hidden and shown; the pose does not.
        track = replace(track, velocity=memory.drift)
    return _completed(track, completion) if completion else track, latest


def _completed(track: Track, completion: Completion) -> Track:
    whole = completion.whole
    return replace(
        track,
        status="occluded" if completion.hidden_fraction >= MIN_OCCLUDED_FRACTION else track.status,
        outline=completion.visible,
        whole=whole,
        full_box=enclosing([track.full_box, whole.box])
        if track.full_box and whole
        else track.full_box,
        aided_by=tuple(dict.fromkeys((*track.aided_by, "prior"))),
    )
