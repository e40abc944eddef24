"""DAMLSM: a discriminative patch places the contour, and a binary level set refines it."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from contourflow.algorithms.arrays import Array, Mask
from contourflow.algorithms.geometry.affine import translation
from contourflow.algorithms.levelset import reinitialise
from contourflow.algorithms.outline import Outline, centroid_of
from contourflow.algorithms.papers.common import ConfidenceModel, distance_weight
from contourflow.algorithms.papers.damlsm import appearance
from contourflow.algorithms.papers.damlsm.binary_levelset import edge_strength, evolve_binary
from contourflow.algorithms.portable import portable
from contourflow.algorithms.segmentation.base import Observation, Prediction, Segmenter

LAMBDA = 25.0
PARTICLES = 200
DIFFUSION_CELLS = 2.5
PERSISTENCE = 0.5  # How much of the particles' scatter carries over to the next frame.
SHARPNESS = 20.0  # Of a particle's weight, in the squared Bhattacharyya distance.
OBJECT_RATE, RING_RATE = 0.05, 0.1
STEPS = 20
MAX_LOGITS = 2.0
PRIOR_LOGITS = -0.6  # The ring is larger than the object, so it has more of a shared colour.


@portable
class PatchTarget:
    """T of eq. (6), with the histograms of eq. (3) and the particle filter's state."""

    patch: Array  # Its histogram.
    offset: Array  # From the object's centre to the patch, in object sizes.
    scatter: Array  # The particles around the patch, in cells.
    object: Array
    ring: Array
    usual: ConfidenceModel


@dataclass(frozen=True, slots=True, eq=False)
class _PatchCache:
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
    overlap = np.sqrt(appearance.patch_histograms(bins, particles)[:, used] * patch[used])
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

    def start(self, observation: Observation) -> PatchTarget:
        bins, inside = appearance.hsv_bins(observation.pixels), observation.predicted < 0
        object_, ring = _histograms(bins, observation, inside)
        logits = appearance.log_likelihood(object_, ring)[bins]
        patch, offset = _select(bins, inside, ring)
        usual = ConfidenceModel.measure(observation, logits, inside)
        return PatchTarget(patch, offset, np.zeros((PARTICLES, 2)), object_, ring, usual)

    def predict(self, model: PatchTarget, observation: Observation) -> Prediction:
        bins = appearance.hsv_bins(observation.pixels)
        centre, size = centre_and_size(observation.predicted < 0)
        expected = centre + size * model.offset
        found, particles = find_patch(
            bins, model.patch, expected + model.scatter, observation.rng()
        )
        # R depends only on the contour's centre, and this move maximises it.
        placed = cv2.warpAffine(
            observation.predicted,
            translation(*(found - expected))[:2],
            observation.window.shape[::-1],
            borderMode=cv2.BORDER_REPLICATE,
        )
        table = appearance.log_likelihood(model.object, model.ring) + PRIOR_LOGITS
        logits = table.clip(-MAX_LOGITS, MAX_LOGITS).astype(np.float32)[bins]
        logits *= distance_weight(placed)
        logits[~observation.in_frame] = -MAX_LOGITS
        return Prediction(
            logits, placed, _PatchCache(bins, found, PERSISTENCE * (particles - found))
        )

    def evolve(self, observation: Observation, prediction: Prediction) -> Outline:
        region = cv2.blur(prediction.logits, (3, 3))
        phi = evolve_binary(-prediction.initial, region, edge_strength(observation.pixels), STEPS)
        return Outline(observation.window, reinitialise(-phi))

    def confidence(
        self, model: PatchTarget, observation: Observation, prediction: Prediction, inside: Mask
    ) -> float:
        confidence = model.usual.confidence(
            ConfidenceModel.measure(observation, prediction.logits, inside)
        )
        # A hidden patch alone must not lose an object that is otherwise in plain view.
        agreement = region_likelihood(model.offset, prediction.cache.found, inside)
        return confidence * (0.6 + 0.4 * agreement)

    def learn(
        self,
        model: PatchTarget,
        observation: Observation,
        prediction: Prediction,
        inside: Mask,
        trusted: bool,
    ) -> PatchTarget:
        cache: _PatchCache = prediction.cache
        if not trusted:
            return replace(model, scatter=cache.scatter)
        object_, ring = _histograms(cache.bins, observation, inside)
        object_ = model.object + OBJECT_RATE * (object_ - model.object)
        ring = model.ring + RING_RATE * (ring - model.ring)
        patch, offset = _select(cache.bins, inside, ring)
        usual = model.usual.blended(ConfidenceModel.measure(observation, prediction.logits, inside))
        return PatchTarget(patch, offset, cache.scatter, object_, ring, usual)


def _histograms(bins: Array, observation: Observation, inside: Mask) -> tuple[Array, Array]:
    """Of the object, and of the ring: the rest of the window."""
    ring = ~inside & observation.in_frame
    return appearance.histogram(bins, inside), appearance.histogram(bins, ring)


def _select(bins: Array, inside: Mask, ring: Array) -> tuple[Array, Array]:
    where, patch = appearance.select_patch(bins, inside, ring)
    centre, size = centre_and_size(inside)
    return patch, (where - centre) / size
