"""The `accurate` preset's segmenter: the default one, corrected on keyframes."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np

from contourflow.algorithms.arrays import Affine, FloatMap, Mask
from contourflow.algorithms.outline import Outline
from contourflow.algorithms.portable import portable
from contourflow.algorithms.segmentation.base import Observation, Prediction, Segmenter
from contourflow.algorithms.segmentation.cues.stack import (
    ObjectModel,
    lab_on_grid,
    probability_of,
    with_logits,
)
from contourflow.algorithms.segmentation.cues.template import make_template, soft_overlap
from contourflow.algorithms.segmentation.fusion import FusedSegmenter
from contourflow.algorithms.window import View, warp
from contourflow.models.sam.crop import BACKGROUND_LOGIT, MaskLogits
from contourflow.tracking.keyframes.corrections import Correction


@dataclass(frozen=True, slots=True, kw_only=True)
class CorrectionParams:
    # SAM knows what the object is, and the fast net has the finer edges.
    sam_weight: float = 0.5
    fast_weight: float = 0.25
    max_fast_logit: float = 4.0
    min_agreement: float = 0.8  # In IoU. Below it, the template would undo the correction.
    kept_frames: int = 8  # On a live source. A result that is later than this is dropped.
    max_catch_up_steps: int = 3  # Or catching up would itself drop frames.


CORRECTION = CorrectionParams()


@portable
class PastFrame:
    """What is needed to track again from a frame, when its keyframe comes late."""

    index: int
    view: View
    in_frame: Mask
    motion: Affine  # From the frame before it.
    logits: FloatMap
    model: ObjectModel  # After this frame.


@portable
class CorrectedModel:
    fast: ObjectModel
    past: tuple[PastFrame, ...] = ()  # Oldest first.


class _KeyframeCache(NamedTuple):
    model: ObjectModel  # From which the prediction was made.
    observation: Observation  # Likewise.
    prediction: Prediction
    confidence: float | None  # SAM's, if it saw this frame.


class KeyframeSegmenter(Segmenter[CorrectedModel]):
    cells = 144 * 144
    finest_px = FusedSegmenter.finest_px
    ranks_hypotheses = True

    def __init__(self) -> None:
        self._fast = FusedSegmenter()

    def start(self, observation: Observation) -> CorrectedModel:
        return CorrectedModel(self._fast.start(observation))

    def predict(self, model: CorrectedModel, observation: Observation) -> Prediction:
        correction: Correction | None = observation.keyframe
        found = correction and correction.found
        fast, confidence = model.fast, None
        since = [frame for frame in model.past if found and frame.index >= found.index]
        if found and found.mask and since and since[0].index == found.index:
            fast, observation = self._caught_up(since, found.mask, observation)
        prediction = self._fast.predict(fast, observation)
        logits = prediction.logits
        # With no frames since the keyframe, it is this frame or the object has been lost.
        if found and found.mask and not since:
            sam = found.mask.on(observation.window)
            logits, confidence = _mixed(sam, logits, observation.in_frame), found.confidence
        cache = _KeyframeCache(fast, observation, prediction, confidence)
        return replace(prediction, logits=logits, cache=cache)

    def evolve(self, observation: Observation, prediction: Prediction) -> Outline:
        return self._fast.evolve(observation, prediction)

    def confidence(
        self, model: CorrectedModel, observation: Observation, prediction: Prediction, inside: Mask
    ) -> float:
        cache: _KeyframeCache = prediction.cache
        if observation.keyframe and observation.keyframe.absent:
            return 0.0
        own = self._fast.confidence(cache.model, cache.observation, cache.prediction, inside)
        return own if cache.confidence is None else max(own, cache.confidence)

    def learn(
        self,
        model: CorrectedModel,
        observation: Observation,
        prediction: Prediction,
        inside: Mask,
        trusted: bool,
    ) -> CorrectedModel:
        cache: _KeyframeCache = prediction.cache
        logits, correction = prediction.logits, observation.keyframe
        final = replace(cache.prediction, logits=logits)
        fast = self._fast.learn(cache.model, cache.observation, final, inside, trusted)
        view, motion = View(observation.window, observation.pixels), observation.motion
        if cache.confidence is not None:
            fast = _corrected(fast, view, cache.prediction.logits, logits)
        if not (correction and correction.live):
            return CorrectedModel(fast)
        frame = PastFrame(correction.index, view, observation.in_frame, motion, logits, fast)
        # The next call begins no earlier than the frame on which this one's result enters.
        past = () if correction.found else model.past
        return CorrectedModel(fast, (*past, frame)[-CORRECTION.kept_frames :])

    def _caught_up(
        self, frames: list[PastFrame], mask: MaskLogits, now: Observation
    ) -> tuple[ObjectModel, Observation]:
        """Correct the first of `frames`, and track from there up to the frame before `now`."""
        first, *later = frames
        logits = _mixed(mask.on(first.view.window), first.logits, first.in_frame)
        model, view, motion = (
            _corrected(first.model, first.view, first.logits, logits),
            first.view,
            np.eye(3),
        )
        outline = Outline(view.window, np.clip(-logits, -4, 4))
        stride = -(-len(frames) // CORRECTION.max_catch_up_steps)
        for count, frame in enumerate(later, 1):
            motion = frame.motion @ motion
            if count % stride:
                continue
            seen = replace(now, window=frame.view.window, pixels=frame.view.pixels)
            seen = _following(view, outline, motion, replace(seen, in_frame=frame.in_frame))
            prediction = self._fast.predict(model, seen)
            model = self._fast.learn(model, seen, prediction, prediction.logits > 0, True)
            view, outline, motion = frame.view, self._fast.evolve(seen, prediction), np.eye(3)
        return model, _following(view, outline, now.motion @ motion, now)


def _following(view: View, outline: Outline, motion: Affine, now: Observation) -> Observation:
    """`now`, as if the frame before it had been `view`."""
    before = warp(view.pixels, view.window, now.window, motion)
    predicted = outline.on(now.window, motion)
    return replace(now, before=before, motion=motion, predicted=predicted, restored=None)


def _mixed(sam: FloatMap, fast: FloatMap, in_frame: Mask) -> FloatMap:
    limit = CORRECTION.max_fast_logit
    mixed = cv2.addWeighted(
        sam, CORRECTION.sam_weight, np.clip(fast, -limit, limit), CORRECTION.fast_weight, 0
    )
    return np.where(in_frame, mixed, np.float32(BACKGROUND_LOGIT))


def _corrected(model: ObjectModel, view: View, own: FloatMap, logits: FloatMap) -> ObjectModel:
    """`own` are the logits before the correction.

    The colours and the background are kept, and so is the first template while it serves.
    """
    probability, template = probability_of(logits), model.template
    agreement = soft_overlap(probability_of(own), probability)
    if not template.is_first or agreement < CORRECTION.min_agreement:
        lab = lab_on_grid(view.pixels, view.window)
        template = make_template(view.window, lab, probability, template)
    return replace(with_logits(model, logits), template=template)
