"""A Mumford–Shah level set inside a particle filter: what DAMLSM compares itself against.

Each particle is a move of the contour. The moved contour takes a few steps down the
piecewise-constant energy, and is weighted by that energy. There is no model of the target.
"""

import cv2
import numpy as np

from contourflow.algorithms.arrays import Array, FloatMap, Mask
from contourflow.algorithms.levelset import evolve, reinitialise
from contourflow.algorithms.outline import Outline
from contourflow.algorithms.papers.common import ConfidenceModel
from contourflow.algorithms.portable import portable
from contourflow.algorithms.segmentation.base import Observation, Prediction, Segmenter

PARTICLES = 16
DIFFUSION_CELLS = 1.5
PERSISTENCE = 0.5  # How much of a particle's move carries over to the next frame.
STEPS = 5
ENERGY_SCALE = 0.01  # Of the image's variance: the rise in energy that costs a factor e.


@portable
class ContourParticles:
    moves: Array  # (n, 2), in cells, beyond the predicted motion.
    usual: ConfidenceModel


def two_phase_fit(colours: FloatMap, inside: Mask) -> tuple[FloatMap, float]:
    """Chan and Vese's force for the two regions' mean colours, and the energy that is left."""
    ones = inside.astype(np.uint8)
    within = np.array(cv2.mean(colours, ones)[:3], np.float32)
    without = np.array(cv2.mean(colours, 1 - ones)[:3], np.float32)
    gap = within - without
    squared_gap = max(float(gap @ gap), 1e-3)
    force = 4 * (colours @ gap - (within + without) @ gap / 2) / squared_gap
    fraction = float(inside.mean())
    variance = max(float((cv2.meanStdDev(colours)[1] ** 2).sum()), 1e-3)
    return force.clip(-3, 3), 1 - fraction * (1 - fraction) * squared_gap / variance


class MumfordShahSegmenter(Segmenter[ContourParticles]):
    cells = 90 * 90

    def start(self, observation: Observation) -> ContourParticles:
        inside = observation.predicted < 0
        force, _ = two_phase_fit(_colours(observation), inside)
        return ContourParticles(
            np.zeros((PARTICLES, 2)), ConfidenceModel.measure(observation, force, inside)
        )

    def predict(self, model: ContourParticles, observation: Observation) -> Prediction:
        colours, predicted = _colours(observation), reinitialise(observation.predicted)
        rng = observation.rng()
        moves = PERSISTENCE * model.moves + rng.normal(0, DIFFUSION_CELLS, model.moves.shape)
        candidates, fits = [], []
        for across, down in moves:
            shift = np.array([[1, 0, across], [0, 1, down]])
            phi = cv2.warpAffine(
                predicted, shift, predicted.shape[::-1], borderMode=cv2.BORDER_REPLICATE
            )
            candidates.append(evolve(phi, two_phase_fit(colours, phi < 0)[0], STEPS))
            fits.append(two_phase_fit(colours, candidates[-1] < 0))
        energies = np.array([energy for _, energy in fits])
        weights = np.exp((energies.min() - energies) / ENERGY_SCALE)
        survivors = rng.choice(moves, PARTICLES, p=weights / weights.sum())
        best = int(energies.argmin())
        return Prediction(fits[best][0], candidates[best], survivors)

    def evolve(self, observation: Observation, prediction: Prediction) -> Outline:
        force = np.where(observation.in_frame, prediction.logits, np.float32(-1))
        return Outline(observation.window, evolve(reinitialise(prediction.initial), force, STEPS))

    def confidence(
        self,
        model: ContourParticles,
        observation: Observation,
        prediction: Prediction,
        inside: Mask,
    ) -> float:
        return model.usual.confidence(
            ConfidenceModel.measure(observation, prediction.logits, inside)
        )

    def learn(
        self,
        model: ContourParticles,
        observation: Observation,
        prediction: Prediction,
        inside: Mask,
        trusted: bool,
    ) -> ContourParticles:
        now = ConfidenceModel.measure(observation, prediction.logits, inside)
        usual = model.usual.blended(now) if trusted else model.usual
        return ContourParticles(prediction.cache, usual)


def _colours(observation: Observation) -> FloatMap:
    return cv2.cvtColor(observation.pixels, cv2.COLOR_BGR2Lab).astype(np.float32)
