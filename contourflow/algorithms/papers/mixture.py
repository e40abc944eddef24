"""Colour-based contour evolution: Hu et al. (2013), sections III-B and IV."""

from dataclasses import dataclass

import numpy as np

from contourflow.algorithms.arrays import Array, Field, Mask
from contourflow.algorithms.levelset import evolve, redistance
from contourflow.algorithms.outline import Outline
from contourflow.algorithms.papers import gaussians, mrf
from contourflow.algorithms.papers.likeness import Likeness
from contourflow.algorithms.papers.nearness import nearness
from contourflow.algorithms.portable import portable
from contourflow.algorithms.segmenter import Evidence, Segmenter, Sight

OBJECT_COMPONENTS, BACKGROUND_COMPONENTS = 8, 10
RATE = 0.05
# Densities of what neither mixture has seen. New things are more often not the object.
UNSEEN_OBJECT, UNSEEN_BACKGROUND = 1e-5, 1e-3
MOST_LOG_ODDS = 3.0
STEPS = 20
LEARNED_CELLS = 1500  # Of a region, on each frame.
PRIOR_LOG_ODDS = -0.7  # The even odds of eq. (8) let the contour run into shared colours.
STRANGE_LOG_RATIO = -4.5  # Never seen on the object.
FOREIGN_LOG_RATIO = -7.0  # And well known as background, too.


@portable
class RegionMixtures:
    object: Array  # Sufficient statistics, a row per component.
    background: Array
    usual: Likeness


@dataclass(frozen=True, slots=True, eq=False)
class _Reading:
    terms: Field
    background: Field  # Its density at each cell.
    log_ratio: Field


class MixtureSegmenter(Segmenter[RegionMixtures]):
    cells = 160 * 160
    finest_px = 0.7
    curvature_weight = 0.2

    def start(self, sight: Sight) -> RegionMixtures:
        terms = gaussians.feature_terms(sight.pixels)
        inside = sight.predicted < 0
        outside = ~inside & sight.in_frame
        rng = sight.rng()
        object_ = gaussians.fit_mixture(terms[:, inside.ravel()], OBJECT_COMPONENTS, rng)
        around = gaussians.fit_mixture(terms[:, outside.ravel()], BACKGROUND_COMPONENTS, rng)
        log_ratio = _read(object_, around, sight).log_ratio
        return RegionMixtures(object_, around, Likeness.measure(sight, log_ratio, inside))

    def posterior_log_odds(self, log_ratio: Field) -> Field:
        """Eq. (12) over eq. (13), from the ratio of the two regions' densities."""
        return log_ratio + mrf.neighbour_log_odds(log_ratio)

    def assess(self, model: RegionMixtures, sight: Sight) -> Evidence:
        reading = _read(model.object, model.background, sight)
        log_odds = self.posterior_log_odds(reading.log_ratio).clip(-MOST_LOG_ODDS, MOST_LOG_ODDS)
        # As in the paper, the last frame's final contour, after the prior, is this one's first.
        initial = sight.predicted if sight.restored is None else sight.restored
        log_odds *= nearness(initial)
        log_odds[~sight.in_frame] = -MOST_LOG_ODDS
        return Evidence(log_odds, initial, reading)

    def evolve(self, sight: Sight, evidence: Evidence) -> Outline:
        force = mrf.region_force(evidence.log_odds)
        # The front cannot reach what covers the object's middle, so that is cut out beforehand.
        foreign = mrf.region_force(evidence.working.log_ratio) < FOREIGN_LOG_RATIO
        phi = redistance(np.where(foreign, np.maximum(evidence.initial, 0.5), evidence.initial))
        return Outline(
            sight.window, evolve(phi, force, STEPS, curvature_weight=self.curvature_weight)
        )

    def confidence(
        self, model: RegionMixtures, sight: Sight, evidence: Evidence, inside: Mask
    ) -> float:
        return model.usual.confidence(Likeness.measure(sight, evidence.working.log_ratio, inside))

    def learn(
        self, model: RegionMixtures, sight: Sight, evidence: Evidence, inside: Mask, trusted: bool
    ) -> RegionMixtures:
        if not trusted:
            return model
        reading: _Reading = evidence.working
        # What covers the object's middle for a moment must not become one of its colours.
        own = _sample(inside & (evidence.initial < 0) & (reading.log_ratio > STRANGE_LOG_RATIO))
        object_ = gaussians.update_mixture(model.object, reading.terms.take(own, 1), RATE)
        other = _sample(~inside & sight.in_frame)
        terms = reading.terms.take(other, 1)
        background = gaussians.update_mixture(model.background, terms, RATE)
        unseen = reading.background[other] < UNSEEN_BACKGROUND
        if unseen.any():
            background = gaussians.replace_weakest(background, terms[:, unseen], unseen.mean())
        usual = model.usual.blended(Likeness.measure(sight, reading.log_ratio, inside))
        return RegionMixtures(object_, background, usual)


def _sample(region: Mask) -> Array:
    cells = np.flatnonzero(region)
    # An odd stride does not fall into step with the rows, whose lengths are even.
    return cells[:: len(cells) // LEARNED_CELLS | 1]


def _read(object_: Array, background: Array, sight: Sight) -> _Reading:
    terms = gaussians.feature_terms(sight.pixels)
    own, other = gaussians.density(object_, terms), gaussians.density(background, terms)
    ratio = (own + UNSEEN_OBJECT) / (other + UNSEEN_BACKGROUND)
    return _Reading(terms, other, np.log(ratio).reshape(sight.window.shape) + PRIOR_LOG_ODDS)
