"""DAMLSM: a discriminative patch places the contour, and a binary level set refines it."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from contourflow.algorithms.affine import translation
from contourflow.algorithms.arrays import Array, Mask
from contourflow.algorithms.levelset import redistance
from contourflow.algorithms.outline import Outline, centroid_of
from contourflow.algorithms.papers import discriminative
from contourflow.algorithms.papers.binary_levelset import edge_strength, evolve_binary
from contourflow.algorithms.papers.likeness import Likeness
from contourflow.algorithms.papers.nearness import nearness
from contourflow.algorithms.portable import portable
from contourflow.algorithms.segmenter import Evidence, Segmenter, Sight

LAMBDA = 25.0
PARTICLES = 200
DIFFUSION_CELLS = 2.5
PERSISTENCE = 0.5  # How much of the particles' scatter carries over to the next frame.
SHARPNESS = 20.0  # Of a particle's weight, in the squared Bhattacharyya distance.
OBJECT_RATE, RING_RATE = 0.05, 0.1
STEPS = 20
MOST_LOG_ODDS = 2.0
PRIOR_LOG_ODDS = -0.6  # The ring is larger than the object, so a shared colour is more often its.


@portable
class PatchTarget:
    """T of eq. (6), with the histograms of eq. (3) and the particle filter's state."""

    patch: Array  # Its histogram.
    offset: Array  # From the object's centre to the patch, in object sizes.
    scatter: Array  # The particles around the patch, in cells.
    object: Array
    ring: Array
    usual: Likeness


@dataclass(frozen=True, slots=True, eq=False)
class _Reading:
    bins: Array
    found: Array  # Where the particle filter puts the patch.
    scatter: Array


def centre_and_size(inside: Mask) -> tuple[Array, float]:
    """In cells. The size is the side of a square of the same area."""
    return np.array(centroid_of(inside)), max(int(np.count_nonzero(inside)), 1) ** 0.5


def find_patch(
    bins: Array, patch: Array, particles: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """One round of the particle filter of section 3.2: the estimate, and the next particles."""
    particles = particles + rng.normal(0, DIFFUSION_CELLS, particles.shape)
    used = patch > 0
    overlap = np.sqrt(discriminative.patch_histograms(bins, particles)[:, used] * patch[used])
    weights = np.exp(SHARPNESS * overlap.sum(axis=1))
    weights /= weights.sum()
    return weights @ particles, rng.choice(particles, len(particles), p=weights)


def region_likelihood(offset: Array, found: Array, inside: Mask) -> float:
    """Eq. (7), with DIS the squared distance in object sizes."""
    centre, size = centre_and_size(inside)
    return float(np.exp(-LAMBDA * (((found - centre) / size - offset) ** 2).sum()))


class PatchSegmenter(Segmenter[PatchTarget]):
    cells = 140 * 140
    finest_px = 0.7

    def start(self, sight: Sight) -> PatchTarget:
        bins, inside = discriminative.hsv_bins(sight.pixels), sight.predicted < 0
        object_, ring = _histograms(bins, sight, inside)
        log_odds = discriminative.log_likelihood(object_, ring)[bins]
        patch, offset = _select(bins, inside, ring)
        usual = Likeness.measure(sight, log_odds, inside)
        return PatchTarget(patch, offset, np.zeros((PARTICLES, 2)), object_, ring, usual)

    def assess(self, model: PatchTarget, sight: Sight) -> Evidence:
        bins = discriminative.hsv_bins(sight.pixels)
        centre, size = centre_and_size(sight.predicted < 0)
        expected = centre + size * model.offset
        found, particles = find_patch(bins, model.patch, expected + model.scatter, sight.rng())
        # R depends only on the contour's centre, and this move maximises it.
        placed = cv2.warpAffine(
            sight.predicted,
            translation(*(found - expected))[:2],
            sight.window.shape[::-1],
            borderMode=cv2.BORDER_REPLICATE,
        )
        table = discriminative.log_likelihood(model.object, model.ring) + PRIOR_LOG_ODDS
        log_odds = table.clip(-MOST_LOG_ODDS, MOST_LOG_ODDS).astype(np.float32)[bins]
        log_odds *= nearness(placed)
        log_odds[~sight.in_frame] = -MOST_LOG_ODDS
        return Evidence(log_odds, placed, _Reading(bins, found, PERSISTENCE * (particles - found)))

    def evolve(self, sight: Sight, evidence: Evidence) -> Outline:
        region = cv2.blur(evidence.log_odds, (3, 3))
        phi = evolve_binary(-evidence.initial, region, edge_strength(sight.pixels), STEPS)
        return Outline(sight.window, redistance(-phi))

    def confidence(
        self, model: PatchTarget, sight: Sight, evidence: Evidence, inside: Mask
    ) -> float:
        likeness = model.usual.confidence(Likeness.measure(sight, evidence.log_odds, inside))
        # A hidden patch alone must not lose an object that is otherwise in plain view.
        agreement = region_likelihood(model.offset, evidence.working.found, inside)
        return likeness * (0.6 + 0.4 * agreement)

    def learn(
        self, model: PatchTarget, sight: Sight, evidence: Evidence, inside: Mask, trusted: bool
    ) -> PatchTarget:
        reading: _Reading = evidence.working
        if not trusted:
            return replace(model, scatter=reading.scatter)
        object_, ring = _histograms(reading.bins, sight, inside)
        object_ = model.object + OBJECT_RATE * (object_ - model.object)
        ring = model.ring + RING_RATE * (ring - model.ring)
        patch, offset = _select(reading.bins, inside, ring)
        usual = model.usual.blended(Likeness.measure(sight, evidence.log_odds, inside))
        return PatchTarget(patch, offset, reading.scatter, object_, ring, usual)


def _histograms(bins: Array, sight: Sight, inside: Mask) -> tuple[Array, Array]:
    """Of the object, and of the ring: the rest of the window."""
    ring = ~inside & sight.in_frame
    return discriminative.histogram(bins, inside), discriminative.histogram(bins, ring)


def _select(bins: Array, inside: Mask, ring: Array) -> tuple[Array, Array]:
    where, patch = discriminative.select_patch(bins, inside, ring)
    centre, size = centre_and_size(inside)
    return patch, (where - centre) / size
