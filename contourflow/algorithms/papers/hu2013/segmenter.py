"""Colour-based contour evolution: Hu et al. (2013), sections III-B and IV."""

from dataclasses import dataclass

import cv2
import numpy as np

from contourflow.algorithms.arrays import Array, FloatMap, Mask
from contourflow.algorithms.levelset import evolve, reinitialise
from contourflow.algorithms.outline import Outline
from contourflow.algorithms.papers.common import ConfidenceModel, distance_weight
from contourflow.algorithms.papers.hu2013 import gmm, mrf
from contourflow.algorithms.portable import portable
from contourflow.algorithms.segmentation.base import Observation, Prediction, Segmenter

OBJECT_COMPONENTS, BACKGROUND_COMPONENTS = 8, 10
RATE = 0.05
# Densities of what neither mixture has seen. New things are more often not the object.
UNSEEN_OBJECT, UNSEEN_BACKGROUND = 1e-5, 1e-3
MAX_LOGITS = 3.0
STEPS = 20
LEARNED_CELLS = 1500  # Of a region, on each frame.
PRIOR_LOGITS = -0.7  # The even odds of eq. (8) let the contour run into shared colours.
MIN_LEARNED_LOG_RATIO = -4.5  # Never seen on the object.
MAX_OCCLUDER_LOG_RATIO = -7.0  # And also common in the background.
MIN_UNSEEN_FRACTION = 0.1  # Of each ninth of the window, for the mixtures to be fitted again.
MIN_CORRELATION = 0.6  # With the last frame, likewise.


@portable
class RegionMixtures:
    object: Array  # Sufficient statistics, a row per component.
    background: Array
    usual: ConfidenceModel


@dataclass(frozen=True, slots=True, eq=False)
class _Cache:
    object: Array  # The mixtures that this frame was evaluated with.
    background: Array
    terms: FloatMap
    object_density: FloatMap
    background_density: FloatMap
    log_ratio: FloatMap


class MixtureSegmenter(Segmenter[RegionMixtures]):
    cells = 160 * 160
    finest_px = 0.7
    curvature_weight = 0.2

    def start(self, observation: Observation) -> RegionMixtures:
        cache = _fit(gmm.feature_terms(observation.pixels), observation)
        usual = ConfidenceModel.measure(observation, cache.log_ratio, observation.predicted < 0)
        return RegionMixtures(cache.object, cache.background, usual)

    def posterior_logits(self, log_ratio: FloatMap) -> FloatMap:
        """Eq. (12) over eq. (13), from the ratio of the two regions' densities."""
        return log_ratio + mrf.neighbour_logits(log_ratio)

    def predict(self, model: RegionMixtures, observation: Observation) -> Prediction:
        terms = gmm.feature_terms(observation.pixels)
        cache = _evaluate(model.object, model.background, terms, observation.window.shape)
        if _imaging_changed(cache, observation):
            cache = _fit(terms, observation)
        logits = self.posterior_logits(cache.log_ratio).clip(-MAX_LOGITS, MAX_LOGITS)
        # As in the paper, the last frame's final contour, after the prior, is this one's first.
        initial = observation.predicted if observation.restored is None else observation.restored
        logits *= distance_weight(initial)
        logits[~observation.in_frame] = -MAX_LOGITS
        return Prediction(logits, initial, cache)

    def evolve(self, observation: Observation, prediction: Prediction) -> Outline:
        force = mrf.region_force(prediction.logits)
        # The front cannot reach what covers the object's middle, so that is cut out beforehand.
        occluder = mrf.region_force(prediction.cache.log_ratio) < MAX_OCCLUDER_LOG_RATIO
        phi = reinitialise(
            np.where(occluder, np.maximum(prediction.initial, 0.5), prediction.initial)
        )
        return Outline(
            observation.window, evolve(phi, force, STEPS, curvature_weight=self.curvature_weight)
        )

    def confidence(
        self, model: RegionMixtures, observation: Observation, prediction: Prediction, inside: Mask
    ) -> float:
        return model.usual.confidence(
            ConfidenceModel.measure(observation, prediction.cache.log_ratio, inside)
        )

    def learn(
        self,
        model: RegionMixtures,
        observation: Observation,
        prediction: Prediction,
        inside: Mask,
        trusted: bool,
    ) -> RegionMixtures:
        if not trusted:
            return model
        cache: _Cache = prediction.cache
        # What covers the object's middle for a moment must not become one of its colours.
        own = _sample(inside & (prediction.initial < 0) & (cache.log_ratio > MIN_LEARNED_LOG_RATIO))
        object_ = gmm.update_mixture(cache.object, cache.terms.take(own, 1), RATE)
        other = _sample(~inside & observation.in_frame)
        terms = cache.terms.take(other, 1)
        background = gmm.update_mixture(cache.background, terms, RATE)
        unseen = cache.background_density.take(other) < UNSEEN_BACKGROUND
        if unseen.any():
            background = gmm.replace_weakest(background, terms[:, unseen], unseen.mean())
        usual = model.usual.blended(ConfidenceModel.measure(observation, cache.log_ratio, inside))
        return RegionMixtures(object_, background, usual)


def _sample(region: Mask) -> Array:
    cells = np.flatnonzero(region)
    # An odd stride does not fall into step with the rows, whose lengths are even.
    return cells[:: len(cells) // LEARNED_CELLS | 1]


def _fit(terms: FloatMap, observation: Observation) -> _Cache:
    """New mixtures, from the two sides of the predicted contour."""
    inside = observation.predicted < 0
    outside = ~inside & observation.in_frame
    rng = observation.rng()
    object_ = gmm.fit_mixture(terms[:, inside.ravel()], OBJECT_COMPONENTS, rng)
    background = gmm.fit_mixture(terms[:, outside.ravel()], BACKGROUND_COMPONENTS, rng)
    return _evaluate(object_, background, terms, observation.window.shape)


def _evaluate(object_: Array, background: Array, terms: FloatMap, shape: tuple[int, int]) -> _Cache:
    own, other = (gmm.density(each, terms).reshape(shape) for each in (object_, background))
    log_ratio = np.log((own + UNSEEN_OBJECT) / (other + UNSEEN_BACKGROUND)) + PRIOR_LOGITS
    return _Cache(object_, background, terms, own, other, log_ratio)


def _imaging_changed(cache: _Cache, observation: Observation) -> bool:
    """Whether this is still the same scene, but under other noise or light.

    Cells that fit neither mixture are then everywhere, which they are not under an occluder. And
    the blurred image still correlates with the last one, which it does not after a cut.
    """
    unseen = (cache.object_density + cache.background_density < UNSEEN_BACKGROUND).astype("f4")
    if cv2.resize(unseen, (3, 3), interpolation=cv2.INTER_AREA).min() < MIN_UNSEEN_FRACTION:
        return False
    before, now = (cv2.blur(each, (9, 9)) for each in (observation.before, observation.pixels))
    return bool(cv2.matchTemplate(now, before, cv2.TM_CCOEFF_NORMED)[0, 0] > MIN_CORRELATION)
