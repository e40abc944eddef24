"""Moves each object's outline from its predicted place to the object's edge."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from contourflow.algorithms.arrays import Mask
from contourflow.algorithms.geometry.affine import invert, transform_box
from contourflow.algorithms.geometry.search_window import SIDE_MULTIPLE, search_window
from contourflow.algorithms.outline import Outline
from contourflow.algorithms.portable import portable
from contourflow.algorithms.segmentation.base import Observation, Prediction, Segmenter
from contourflow.algorithms.segmentation.overlap import NO_CLAIM, resolve_overlaps
from contourflow.algorithms.window import View, Window, recrop
from contourflow.tracking.colours import colours_in
from contourflow.tracking.confidence import MIN_SURE, MIN_TRUSTED, MIN_VISIBLE
from contourflow.tracking.measurement import Measurement
from contourflow.tracking.outlines import shifted_outline
from contourflow.tracking.outlining.contact import share_among_twins
from contourflow.tracking.outlining.hypotheses import Hypothesis, hypotheses_of
from contourflow.tracking.outlining.initialise import Initialiser, prompt_region
from contourflow.tracking.outlining.limits import Limits
from contourflow.tracking.outlining.pieces import PieceChoice
from contourflow.tracking.outlining.recolour import recoloured
from contourflow.tracking.types import Cut, Ports, Start, Tick, Track

RESTING_LOGIT_PER_CELL = 3.0
# An outline has settled if it moved by less than this many cells, and changed this little.
SETTLED_CELLS, SETTLED_FRACTION = 0.25, 0.02


@portable
class ObjectSample:
    """An object on one frame, and the segmenter's model of it after that frame."""

    index: int
    view: View
    outline: Outline
    model: Any


@portable
class ObjectState:
    latest: ObjectSample
    keyframe: ObjectSample  # The last clear view, from which it is found again after a loss.

    def after(self, track: Track) -> tuple[Track, "ObjectState"]:
        """Keep the latest sample, or go back on it, as the life cycle has decided."""
        if not track.followed:
            key = self.keyframe
            lost = replace(track, outline=key.outline, seen=key.index, keyframe=key.index)
            return lost, ObjectState(key, key)
        is_clear = track.keyframe == self.latest.index
        return track, ObjectState(self.latest, self.latest) if is_clear else self


class _Attempt(NamedTuple):
    hypothesis: Hypothesis
    observation: Observation
    prediction: Prediction
    state: ObjectState
    shape: Outline | None


ObjectStates = dict[int, ObjectState]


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
        known: ObjectStates,
        inputs: Ports,
        limits: Callable[[int], Limits],
        choices: Mapping[int, PieceChoice],
        image_changed: bool,
    ) -> tuple[ObjectStates, dict[int, Measurement]]:
        """An object that is not `known` is learned from its outline on the previous frame.

        One with a choice may lose pieces of its outline.
        """
        index = inputs["tick"].index
        states = {track.id: known[track.id] for track in tracks if track.id in known}
        followed, attempts, resting = {}, [], []
        for track in tracks:
            attempt = self._best_attempt(track, states.get(track.id), inputs, limits, image_changed)
            if attempt is not None:
                attempts.append(attempt)
            elif track.followed and not track.by_foreground:
                motion = inputs["motions"][track.id]
                outline = shifted_outline(track.outline, *motion.matrix[:2, 2])
                followed[track.id] = Measurement(
                    source="segmenter",
                    index=index,
                    box=outline.box,
                    score=track.confidence,
                    outline=outline,
                    region=track.region,
                    settled=motion.still,
                )
                resting.append(outline)
        shapes = [each.shape for each in attempts]
        claims = [each.prediction.logits for each in attempts]
        shared = share_among_twins([each.observation for each in attempts], claims, shapes)
        resolved = resolve_overlaps(
            [each.observation.window for each in attempts],
            [shared.get(position, each) for position, each in enumerate(claims)],
            [each.hypothesis.track.followed for each in attempts],
            [(each.window, each.phi * np.float32(-RESTING_LOGIT_PER_CELL)) for each in resting],
        )
        for position, (attempt, logits) in enumerate(zip(attempts, resolved, strict=True)):
            attempt = attempt._replace(prediction=replace(attempt.prediction, logits=logits))
            object_id, whole = (
                attempt.hypothesis.track.id,
                shapes[position] if position in shared else None,
            )
            states[object_id] = attempt.state
            if found := self._measure(attempt, inputs, whole, choices.get(object_id)):
                followed[object_id], states[object_id] = found
        return states, followed

    def start(
        self, starts: Sequence[Start], inputs: Ports, current: Outline | None = None
    ) -> tuple[Measurement, ObjectState]:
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
        box = first.region.box if first.region else outline.box
        measurement = Measurement(
            source="user",
            index=tick.index,
            box=box,
            score=first.confidence,
            colours=colours_in(view, box, outline),
            outline=outline,
        )
        return measurement, self._learned(observation, view, outline, tick.index)

    def _learned(
        self, observation: Observation, view: View, outline: Outline, index: int
    ) -> ObjectState:
        sample = ObjectSample(index, view, outline, self.method.start(observation))
        return ObjectState(sample, sample)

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
        if state is None and (not track.followed or track.carried_s):
            return None
        hypotheses = hypotheses_of(track, inputs, self.method)
        if not hypotheses:
            return None
        attempts, size, limit = [], inputs["tick"].size, limits(track.id)
        for hypothesis in hypotheses:
            observation = hypothesis.observation(inputs, state.latest.view if state else None)
            own = state
            if image_changed and track.followed:
                before = recoloured(observation.before, observation.pixels)
                if before is not None:
                    observation, own = replace(observation, before=before), None
            own = own or self._relearned(track, observation, size, guessed=state is None)
            prediction = self.method.predict(own.latest.model, observation)
            logits = limit.apply(prediction.logits, observation)
            logits = np.where(observation.in_frame, logits, np.float32(NO_CLAIM))
            attempts.append(
                _Attempt(
                    hypothesis, observation, replace(prediction, logits=logits), own, limit.shape
                )
            )

        def score(attempt: _Attempt) -> float:
            _, observation, prediction, own, _ = attempt
            return self.method.confidence(
                own.latest.model, observation, prediction, prediction.logits > 0
            )

        return max(attempts, key=score) if len(attempts) > 1 else attempts[0]

    def _first_window(self, outline: Outline, tick: Tick) -> Window:
        method = self.method
        return search_window(
            outline.box, tick.size, None, method.cells, method.finest_px, method.padding
        )

    def _measure(
        self,
        attempt: _Attempt,
        inputs: Ports,
        whole: Outline | None,
        choice: PieceChoice | None,
    ) -> tuple[Measurement, ObjectState] | None:
        """`whole` is the object's shape, if that and not its appearance chose its pixels."""
        hypothesis, observation, prediction, state, _ = attempt
        track, model, view = hypothesis.track, state.latest.model, hypothesis.view(inputs)
        outline = self.method.evolve(observation, prediction)
        inside = (outline.on(observation.window) < 0) & observation.in_frame
        confidence = float(
            np.clip(self.method.confidence(model, observation, prediction, inside), 0, 1)
        )
        trusted = confidence >= MIN_TRUSTED and whole is None
        if whole is not None:
            confidence = max(confidence, MIN_TRUSTED)
        if not inside.any() or confidence < (MIN_VISIBLE if track.followed else MIN_SURE):
            return None
        outline, index = outline.trimmed(), inputs["tick"].index
        measurement = Measurement(
            source="segmenter",
            index=index,
            box=outline.box,
            score=confidence,
            colours=colours_in(view, outline.box, outline),
            outline=outline,
            whole=whole,
            region=observation.window,
            earlier_s=track.carried_s,
            searched=hypothesis.motion.searched,
            place_match=hypothesis.motion.match,
            settled=self.method.ranks_hypotheses
            and whole is None
            and _is_settled(track, observation, inside),
        )
        if (ratio := prediction.motion_ratio) is not None:
            measurement = replace(measurement, own_motion=math.tanh(2 * ratio[inside].mean()))
        if choice and whole is None and self.method.ranks_hypotheses:
            measurement = choice.best(measurement, view)
        if (piece := measurement.outline) and piece is not outline:
            outline, phi = piece, piece.on(observation.window)
            beyond = np.minimum(prediction.logits, -phi * np.float32(RESTING_LOGIT_PER_CELL))
            prediction = replace(prediction, logits=np.where(phi > 0, beyond, prediction.logits))
            inside &= phi < 0
        model = self.method.learn(model, observation, prediction, inside, trusted)
        return measurement, replace(state, latest=ObjectSample(index, view, outline, model))


def _is_settled(track: Track, observation: Observation, inside: Mask) -> bool:
    step_px = max(math.hypot(*track.velocity), math.hypot(*observation.motion[:2, 2]))
    if step_px > SETTLED_CELLS * max(observation.window.cell_px, 1):
        return False
    changed = np.count_nonzero(inside ^ (observation.predicted < 0) & observation.in_frame)
    return bool(changed <= SETTLED_FRACTION * np.count_nonzero(inside))
