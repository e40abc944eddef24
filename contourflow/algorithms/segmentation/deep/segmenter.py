"""The level set under the fused force, with four more cues from a pretrained network."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from contourflow.algorithms.arrays import FloatMap, Mask
from contourflow.algorithms.inference import WEIGHTS, Fusion, FusionNet
from contourflow.algorithms.portable import portable
from contourflow.algorithms.segmentation.base import Observation, Prediction
from contourflow.algorithms.segmentation.cues.stack import (
    CUE_COUNT,
    SETTLED_BELOW_INIT_UNCERTAINTY,
    ObjectModel,
    compute_cues,
    initial_model,
    update_model,
)
from contourflow.algorithms.segmentation.deep.features import (
    Backbone,
    FeatureMap,
    Features,
    unit_rows,
)
from contourflow.algorithms.segmentation.deep.ridge import (
    Ridge,
    RidgeParams,
    first_ridge,
    refit_ridge,
)
from contourflow.algorithms.segmentation.fusion import LearnedSegmenter, probability_of
from contourflow.algorithms.window import View, Window

DEEP_CUE_COUNT = CUE_COUNT + 4
FINE = RidgeParams(penalty=0.01, rate=0.4, first_share=0.15)
MIDDLE = RidgeParams(penalty=0.05, rate=0.19, first_share=0.3)
FRAMES_PER_MIDDLE_FIT = 2  # It is the costly one, and its features change slowly.
SCORE_GAIN = 3
MATCH_GAIN = 6
KEPT_EXEMPLARS = 3
FRAMES_PER_EXEMPLAR = 5


@portable
class Exemplar:
    """The coarse features of one frame, by side."""

    inside: FloatMap
    outside: FloatMap


@portable
class DeepMemory:
    shallow: ObjectModel
    fine: Ridge
    middle: Ridge
    centre: FloatMap  # Of the first frame's coarse features.
    first: Exemplar
    recent: tuple[Exemplar, ...]  # The latest is last.
    lessons: int = 0


def _exemplar(
    coarse: FeatureMap, centre: FloatMap, probability: FloatMap, window: Window
) -> Exemplar:
    share, vectors = coarse.gather(probability, window), unit_rows(coarse.vectors - centre)
    return Exemplar(vectors[share >= 0.6 * share.max()], vectors[share <= share.min() + 0.2])


def _match(vectors: FloatMap, exemplar: Exemplar) -> FloatMap:
    return (exemplar.inside @ vectors.T).max(axis=0) - (exemplar.outside @ vectors.T).max(axis=0)


def _refitted(
    ridge: Ridge, maps: FeatureMap, probability: FloatMap, window: Window, params: RidgeParams
) -> Ridge:
    return refit_ridge(ridge, maps.vectors, maps.gather(probability, window), params)


def _first_lesson(shallow: ObjectModel, features: Features) -> DeepMemory:
    probability, window = shallow.probability, shallow.window
    fine, middle = (
        first_ridge(maps.vectors, maps.gather(probability, window), params)
        for maps, params in ((features.fine, FINE), (features.middle, MIDDLE))
    )
    centre = features.coarse.vectors.mean(axis=0)
    exemplar = _exemplar(features.coarse, centre, probability, window)
    return DeepMemory(shallow, fine, middle, centre, exemplar, (exemplar,))


class DeepSegmenter(LearnedSegmenter[DeepMemory]):
    cells = 120 * 120
    detail = 1.5
    finest_px = 0.8
    logit_bias = 0.2  # Less than the default net needs, since this one has seen real objects.

    def __init__(self, find_backbone: Callable[[], Path], fusion: Fusion | None = None) -> None:
        super().__init__(fusion or FusionNet(WEIGHTS / "accurate.onnx"))
        self._backbone = Backbone(find_backbone)

    def _features(self, observation: Observation) -> Features:
        return self._backbone(View(observation.window.refined(self.detail), observation.pixels))

    def start(self, observation: Observation) -> DeepMemory:
        return _first_lesson(initial_model(observation), self._features(observation))

    def predict(self, model: DeepMemory, observation: Observation) -> Prediction:
        stack, features = (
            compute_cues(model.shallow, observation, DEEP_CUE_COUNT),
            self._features(observation),
        )
        fine, middle, coarse = features.fine, features.middle, features.coarse
        vectors = unit_rows(coarse.vectors - model.centre)
        recent = np.mean([_match(vectors, each) for each in model.recent], axis=0)
        stack.cues[CUE_COUNT:] = [
            fine.spread(SCORE_GAIN * model.fine.score(fine.vectors), observation.window),
            middle.spread(SCORE_GAIN * model.middle.score(middle.vectors), observation.window),
            coarse.spread(MATCH_GAIN * _match(vectors, model.first), observation.window),
            coarse.spread(MATCH_GAIN * recent, observation.window),
        ]
        return self.fuse(model.shallow, observation, stack, features)

    def learn(
        self,
        model: DeepMemory,
        observation: Observation,
        prediction: Prediction,
        inside: Mask,
        trusted: bool,
    ) -> DeepMemory:
        stack, features = prediction.cache.stack, prediction.cache.more
        probability, window = probability_of(prediction.logits), observation.window
        shallow = update_model(model.shallow, observation, stack, probability, trusted)
        if not trusted:
            return replace(model, shallow=shallow)
        if shallow.init_uncertainty > SETTLED_BELOW_INIT_UNCERTAINTY:
            return _first_lesson(shallow, features)
        fine, middle = _refitted(model.fine, features.fine, probability, window, FINE), model.middle
        if model.lessons % FRAMES_PER_MIDDLE_FIT == 0:
            middle = _refitted(middle, features.middle, probability, window, MIDDLE)
        kept = model.recent if model.lessons % FRAMES_PER_EXEMPLAR == 0 else model.recent[:-1]
        recent = (
            *kept[-KEPT_EXEMPLARS:],
            _exemplar(features.coarse, model.centre, probability, window),
        )
        return DeepMemory(
            shallow, fine, middle, model.centre, model.first, recent, model.lessons + 1
        )
