"""Moves each object's outline from its predicted place to the object's edge."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from contourflow.algorithms.geometry.search_window import search_window
from contourflow.algorithms.initialisation.prompt_segmenter import PromptSegmenter
from contourflow.algorithms.outline import Outline
from contourflow.algorithms.portable import portable
from contourflow.algorithms.segmentation.base import Observation, Prediction, Segmenter
from contourflow.algorithms.segmentation.overlap import NO_CLAIM, resolve_overlaps
from contourflow.algorithms.window import View, Window, recrop
from contourflow.tracking.hypotheses import Hypothesis, hypotheses_of
from contourflow.tracking.initialise import first_outline, outlining_window, prompt_region
from contourflow.tracking.status import lost_track, next_usual_area, update_status, updated_track
from contourflow.tracking.types import Cut, Ports, Remove, Start, Tick, Track

# In confidence, when a jump that the search found is weighed against staying put.
SEARCH_ADVANTAGE = 0.03


@portable
class Keyframe:
    """The last clear view of an object, from which it is found again after a loss."""

    index: int
    view: View
    outline: Outline
    model: Any


@portable
class ObjectState:
    model: Any
    keyframe: Keyframe
    usual_area_px2: float


class _Attempt(NamedTuple):
    hypothesis: Hypothesis
    observation: Observation
    prediction: Prediction


State = dict[int, ObjectState]


@dataclass(frozen=True, slots=True)
class OutlineStep:
    method: Segmenter
    prompt_segmenter: PromptSegmenter

    def cuts(self, inputs: Ports) -> dict[str, Cut]:
        tick: Tick = inputs["tick"]
        tracks, starts = _apply_commands(inputs)
        cuts: dict[str, Cut] = {}
        for track in tracks:
            for hypothesis in hypotheses_of(track, inputs, self.method):
                cuts |= hypothesis.cuts(self.method.detail)
        for start in starts:
            region = prompt_region(start, tick.size)
            if start.outline is None:
                cuts[f"prompt {start.id}"] = Cut(outlining_window(start, region, tick.size))
            if region is not None:
                window = self._first_window(region, tick)
                cuts[f"now {start.id}"] = Cut(window.refined(self.method.detail))
        return cuts

    def run(self, known: State, inputs: Ports) -> tuple[State, tuple[Track, ...]]:
        tracks, starts = _apply_commands(inputs)
        tried = [self._best_attempt(track, known[track.id], inputs) for track in tracks]
        attempts = [attempt for attempt in tried if attempt]
        resolved = resolve_overlaps(
            [each.observation.window for each in attempts],
            [each.prediction.logits for each in attempts],
            [each.hypothesis.track.status != "lost" for each in attempts],
        )
        results = {track.id: (track, known[track.id]) for track in tracks}
        for (hypothesis, observation, prediction), logits in zip(attempts, resolved, strict=True):
            attempt = _Attempt(hypothesis, observation, replace(prediction, logits=logits))
            results[hypothesis.track.id] = self._update(attempt, known[hypothesis.track.id], inputs)
        results |= {start.id: self._start(start, inputs) for start in starts}
        ids = sorted(results)
        return {n: results[n][1] for n in ids}, tuple(results[n][0] for n in ids)

    def _best_attempt(self, track: Track, state: ObjectState, inputs: Ports) -> _Attempt | None:
        attempts = []
        for hypothesis in hypotheses_of(track, inputs, self.method):
            observation = hypothesis.observation(inputs, state.keyframe.view)
            prediction = self.method.predict(state.model, observation)
            logits = np.where(observation.in_frame, prediction.logits, np.float32(NO_CLAIM))
            attempts.append(_Attempt(hypothesis, observation, replace(prediction, logits=logits)))

        def score(attempt: _Attempt) -> float:
            hypothesis, observation, prediction = attempt
            confidence = self.method.confidence(
                state.model, observation, prediction, prediction.logits > 0
            )
            return confidence + SEARCH_ADVANTAGE * hypothesis.motion.searched

        return max(attempts, key=score) if len(attempts) > 1 else next(iter(attempts), None)

    def _first_window(self, outline: Outline, tick: Tick) -> Window:
        return search_window(outline.box, tick.size, None, self.method.cells, self.method.finest_px)

    def _update(
        self, attempt: _Attempt, state: ObjectState, inputs: Ports
    ) -> tuple[Track, ObjectState]:
        tick: Tick = inputs["tick"]
        hypothesis, observation, prediction = attempt
        track, motion = hypothesis.track, hypothesis.motion
        outline = self.method.evolve(observation, prediction)
        inside = (outline.on(observation.window) < 0) & observation.in_frame
        confidence = self.method.confidence(state.model, observation, prediction, inside)
        area_px2 = int(np.count_nonzero(inside)) * observation.window.cell_px**2
        at_edge = _at_edge(outline, tick.size)
        update = update_status(track, motion, confidence, area_px2 / state.usual_area_px2, at_edge)
        keyframe = state.keyframe
        if update.status == "lost":
            lost = lost_track(track, update, keyframe.outline, keyframe.index)
            return lost, replace(state, model=keyframe.model)

        outline = outline.trimmed()
        model = self.method.learn(state.model, observation, prediction, inside, update.trusted)
        if update.is_keyframe:
            keyframe = Keyframe(tick.index, hypothesis.view(inputs), outline, model)
        usual_area_px2 = next_usual_area(state.usual_area_px2, area_px2, update, tick.elapsed)
        found = updated_track(track, update, outline, observation.window, motion, tick)
        return found, ObjectState(model, keyframe, usual_area_px2)

    def _start(self, start: Start, inputs: Ports) -> tuple[Track, ObjectState]:
        tick: Tick = inputs["tick"]
        views, region = inputs["views"], prompt_region(start, tick.size)
        around = views.get(f"prompt {start.id}")
        outline = start.outline or first_outline(
            start, region, around, self.prompt_segmenter, tick.size
        )
        window = self._first_window(region or outline, tick)
        view = views.get(f"now {start.id}") or recrop(around, window.refined(self.method.detail))
        observation = Observation(
            window=window,
            pixels=view.pixels,
            before=view.pixels,
            motion=np.eye(3),
            predicted=outline.on(window),
            restored=region.on(window) if region and not start.outline else None,
            in_frame=window.within(tick.size),
            rng=partial(tick.rng, "levelset", start.id),
            guessed=start.outline is None,
        )
        model = self.method.start(observation)
        track = Track(
            start.id, "tracked", 1.0, outline, tick.index, tick.index, keyframe=tick.index
        )
        keyframe = Keyframe(tick.index, view, outline, model)
        return track, ObjectState(model, keyframe, max(outline.area_px2, 1.0))


def _at_edge(outline: Outline, size: tuple[int, int]) -> bool:
    x, y, width, height = outline.box
    return min(x, y, size[0] - x - width, size[1] - y - height) < outline.window.cell_px


def _apply_commands(inputs: Ports) -> tuple[list[Track], list[Start]]:
    """The unchanged tracks, and the starts. If several commands name one id, the last applies."""
    last = {each.id: each for each in (*inputs.get("proposals", ()), *inputs["commands"])}
    starts = [command for command in last.values() if not isinstance(command, Remove)]
    return [track for track in inputs["tracks"] if track.id not in last], starts
