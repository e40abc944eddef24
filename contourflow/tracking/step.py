"""Moves each object's outline from its predicted place to the object's edge."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from contourflow.algorithms.geometry.affine import invert, transform_box
from contourflow.algorithms.geometry.boxes import contains
from contourflow.algorithms.geometry.search_window import SIDE_MULTIPLE, search_window
from contourflow.algorithms.outline import Outline
from contourflow.algorithms.portable import portable
from contourflow.algorithms.segmentation.base import Observation, Prediction, Segmenter
from contourflow.algorithms.segmentation.overlap import NO_CLAIM, resolve_overlaps
from contourflow.algorithms.window import View, Window, recrop
from contourflow.tracking.contact import share_among_twins
from contourflow.tracking.hypotheses import Hypothesis, hypotheses_of
from contourflow.tracking.initialise import Initialiser, prompt_region
from contourflow.tracking.limits import Limits
from contourflow.tracking.lookalikes import Lookalikes
from contourflow.tracking.outlines import shifted_outline
from contourflow.tracking.recolour import recoloured
from contourflow.tracking.status import (
    STATUS,
    StatusUpdate,
    is_settled,
    lost_track,
    next_usual_area,
    update_status,
    updated_track,
)
from contourflow.tracking.types import Cut, Ports, Start, Tick, Track

RESTING_LOGIT_PER_CELL = 3.0
MAX_KEPT_SCENES = 16  # Each adds 120 kB to a checkpoint.


@portable
class Keyframe:
    """The last clear view of an object, from which it is found again after a loss."""

    index: int
    view: View
    outline: Outline
    model: Any


@portable
class Overview:
    """A clear view of an object with its whole frame, on which its look-alikes are found."""

    index: int
    view: View
    outline: Outline
    scene: View


@portable
class ObjectState:
    model: Any
    keyframe: Keyframe
    usual_area_px2: float
    overview: Overview | None = None
    lookalikes: Lookalikes | None = None  # While it is lost.


class _Attempt(NamedTuple):
    hypothesis: Hypothesis
    observation: Observation
    prediction: Prediction
    state: ObjectState
    shape: Outline | None


Objects = dict[int, ObjectState]


@dataclass(frozen=True, slots=True)
class OutlineStep:
    method: Segmenter
    initialiser: Initialiser

    def cuts(self, tracks: Sequence[Track], inputs: Ports) -> dict[str, Cut]:
        cuts: dict[str, Cut] = {}
        for track in tracks:
            for hypothesis in hypotheses_of(track, inputs, self.method):
                cuts |= hypothesis.cuts(self.method.detail)
        return cuts

    def start_cuts(self, starts: Sequence[Start], tick: Tick) -> dict[str, Cut]:
        cuts = self.initialiser.cuts(starts, tick.size)
        if (region := prompt_region(starts[0], tick.size)) is not None:
            window = self._first_window(region, tick).refined(self.method.detail)
            cuts[f"now {starts[0].id}"] = Cut(window)
        return cuts

    def follow(
        self,
        tracks: Sequence[Track],
        known: Objects,
        inputs: Ports,
        limits: Callable[[int], Limits],
        image_changed: bool,
    ) -> tuple[Objects, dict[int, Track]]:
        """An object that is not `known` is learned from its outline on the previous frame."""
        index = inputs["tick"].index
        states = {track.id: known[track.id] for track in tracks if track.id in known}
        followed, attempts, resting = {}, [], []
        for track in tracks:
            attempt = self._best_attempt(track, states.get(track.id), inputs, limits, image_changed)
            followed[track.id] = replace(track, aided_by=())
            if attempt is not None:
                attempts.append(attempt)
            elif track.by_foreground:
                outline = shifted_outline(track.outline, *inputs["motions"][track.id].matrix[:2, 2])
                followed[track.id] = replace(track, aided_by=(), seen=index, outline=outline)
            elif track.status != "lost":
                followed[track.id] = replace(track, aided_by=(), seen=index)
                resting.append(track.outline)
        shapes = [each.shape for each in attempts]
        claims = [each.prediction.logits for each in attempts]
        shared = share_among_twins([each.observation for each in attempts], claims, shapes)
        resolved = resolve_overlaps(
            [each.observation.window for each in attempts],
            [shared.get(position, each) for position, each in enumerate(claims)],
            [each.hypothesis.track.status != "lost" for each in attempts],
            [(each.window, each.phi * np.float32(-RESTING_LOGIT_PER_CELL)) for each in resting],
        )
        for position, (attempt, logits) in enumerate(zip(attempts, resolved, strict=True)):
            attempt = attempt._replace(prediction=replace(attempt.prediction, logits=logits))
            track, state = self._update(
                attempt, inputs, shapes[position] if position in shared else None
            )
            followed[track.id], states[track.id] = track, state
        return states, followed

    def start(
        self, starts: Sequence[Start], inputs: Ports, current: Outline | None = None
    ) -> tuple[Track, ObjectState]:
        """From the user's prompts for one object. Those without a shape change `current`."""
        tick: Tick = inputs["tick"]
        views, object_id = inputs["views"], starts[0].id
        first = self.initialiser.outline(starts, views, tick.size, current)
        outline, view = first.outline, views.get(f"now {object_id}")
        window = self._first_window(first.region or outline, tick)
        # A cut was made for the prompt's region, which only the built-in model keeps to.
        if first.view is not None and (view is None or first.region is None):
            view = recrop(first.view, window.refined(self.method.detail))
        observation = Observation(
            window=window,
            pixels=view.pixels,
            before=view.pixels,
            motion=np.eye(3),
            predicted=outline.on(window),
            restored=first.region.on(window) if first.region else None,
            in_frame=window.within(tick.size),
            rng=partial(tick.rng, "levelset", object_id),
            guessed=first.guessed,
        )
        index = tick.index
        track = Track(object_id, "tracked", first.confidence, outline, index, index, keyframe=index)
        return replace(track, label=starts[0].label), self._learned(
            observation, view, outline, index
        )

    def _learned(
        self, observation: Observation, view: View, outline: Outline, index: int
    ) -> ObjectState:
        model = self.method.start(observation)
        return ObjectState(model, Keyframe(index, view, outline, model), max(outline.area_px2, 1.0))

    def _relearned(
        self, track: Track, now: Observation, size: tuple[int, int], guessed: bool
    ) -> ObjectState:
        """From the previous frame. `now.before` shows it moved, so the motion is taken back."""
        moved = View(now.window.refined(self.method.detail), now.before)
        box = transform_box(invert(now.motion), now.window.box)
        window = Window.over(box, now.window.rows * now.window.columns, SIDE_MULTIPLE)
        if np.array_equal(now.motion[:2, :2], np.eye(2)):
            window = replace(now.window, x=box[0], y=box[1])
        view = recrop(moved, window.refined(self.method.detail), invert(now.motion))
        first = replace(
            now,
            window=window,
            pixels=view.pixels,
            before=view.pixels,
            motion=np.eye(3),
            predicted=track.outline.on(window),
            restored=None,
            in_frame=window.within(size),
            guessed=guessed,
        )
        return self._learned(first, view, track.outline, track.seen)

    def _best_attempt(
        self,
        track: Track,
        state: ObjectState | None,
        inputs: Ports,
        limits: Callable[[int], Limits],
        image_changed: bool,
    ) -> _Attempt | None:
        if track.status == "lost" and state is None:
            return None
        hypotheses = hypotheses_of(track, inputs, self.method)
        if not hypotheses:
            return None
        attempts, size, limit = [], inputs["tick"].size, limits(track.id)
        for hypothesis in hypotheses:
            observation = hypothesis.observation(inputs, state.keyframe.view if state else None)
            own = state
            if image_changed and track.status != "lost":
                before = recoloured(observation.before, observation.pixels)
                if before is not None:
                    observation, own = replace(observation, before=before), None
            own = own or self._relearned(track, observation, size, guessed=state is None)
            prediction = self.method.predict(own.model, observation)
            logits = limit.apply(prediction.logits, observation)
            logits = np.where(observation.in_frame, logits, np.float32(NO_CLAIM))
            attempts.append(
                _Attempt(
                    hypothesis, observation, replace(prediction, logits=logits), own, limit.shape
                )
            )

        def score(attempt: _Attempt) -> float:
            _, observation, prediction, own, _ = attempt
            return self.method.confidence(own.model, observation, prediction, prediction.logits > 0)

        return max(attempts, key=score) if len(attempts) > 1 else attempts[0]

    def _first_window(self, outline: Outline, tick: Tick) -> Window:
        method = self.method
        return search_window(
            outline.box, tick.size, None, method.cells, method.finest_px, method.padding
        )

    def _update(
        self, attempt: _Attempt, inputs: Ports, whole: Outline | None
    ) -> tuple[Track, ObjectState]:
        """`whole` is the object's shape, if that and not its appearance chose its pixels."""
        tick: Tick = inputs["tick"]
        hypothesis, observation, prediction, state, _ = attempt
        track, motion = hypothesis.track, hypothesis.motion
        outline = self.method.evolve(observation, prediction)
        inside = (outline.on(observation.window) < 0) & observation.in_frame
        confidence = self.method.confidence(state.model, observation, prediction, inside)
        area_px2 = int(np.count_nonzero(inside)) * observation.window.cell_px**2
        update = update_status(track, motion, confidence, area_px2 / state.usual_area_px2)
        if whole is not None and area_px2:
            update = StatusUpdate(False, max(update.confidence, STATUS.min_trusted))
        keyframe, overview = state.keyframe, state.overview
        if update.is_lost or any(contains(box, outline.centroid) for box in track.lookalikes):
            lost = lost_track(track, update, keyframe.outline, keyframe.index)
            return lost, replace(state, model=keyframe.model)

        outline = outline.trimmed()
        model = self.method.learn(state.model, observation, prediction, inside, update.trusted)
        if update.is_keyframe:
            keyframe = Keyframe(tick.index, hypothesis.view(inputs), outline, model)
            if not track.searchable or len(inputs["tracks"]) > MAX_KEPT_SCENES:
                overview = None
            elif scene := inputs["views"].get("scene"):
                overview = Overview(tick.index, keyframe.view, outline, scene)
        usual_area_px2 = next_usual_area(state.usual_area_px2, area_px2, update, tick.elapsed)
        found = updated_track(track, update, outline, observation.window, motion, tick)
        if whole is not None:
            found = replace(found, whole=whole, aided_by=(*found.aided_by, "prior"))
        elif self.method.ranks_hypotheses and is_settled(found, observation, inside):
            found = replace(found, settled=True)
        return found, ObjectState(model, keyframe, usual_area_px2, overview)
