"""The adaptive shape prior: Hu et al. (2013), sections V-B to V-E."""

import numpy as np

from contourflow.algorithms.arrays import FloatMap
from contourflow.algorithms.incremental_pca import Subspace
from contourflow.algorithms.portable import portable
from contourflow.algorithms.shape.base import ShapePrior
from contourflow.algorithms.shape.fusion import fuse
from contourflow.algorithms.shape.training import RANK, ShapeModel

GATE = 16.0
GATE_OVER_USUAL = 1.2
NOISE = 30.0  # Squared cells: the variance of any direction that the samples do not span.
FORGETTING = 0.95  # For each `FRAMES_PER_UPDATE` shapes.
FRAMES_PER_UPDATE = 4
RATE = 0.1  # Of the running means.
FILL_ROUNDS = 3
FIRST_CHANGE_CELLS = 0.5
MIN_TOLERANCE_CELLS = 1.5
TOLERANCE_SIGMAS = 2.0


@portable
class AdaptiveModel:
    subspace: Subspace
    pending: tuple[FloatMap, ...]  # Shapes since the last update.
    last: FloatMap
    usual_surprise: float  # Of the shapes learned, each before it was.
    change: FloatMap  # Each cell's mean squared change from frame to frame.


def surprise(subspace: Subspace, shape: FloatMap) -> float:
    """γ² of eq. (21), plus what lies outside the subspace, which is where occlusion lies."""
    deviation = shape.ravel() - subspace.mean
    energies = (subspace.basis @ deviation) ** 2
    residual = float(deviation @ deviation - energies.sum())
    return float((energies / (subspace.variances + NOISE)).sum()) + residual / NOISE


def expected_shape(subspace: Subspace, observed: FloatMap, last: FloatMap) -> FloatMap:
    """φ_s: from between the mean and the last shape, go along the subspace towards `observed`.

    Cells that are over a cell off are filled in from the estimate, so hidden parts do not pull.
    """
    seen = observed.ravel()
    shrink = subspace.variances / (subspace.variances + np.float32(NOISE))
    base = (subspace.mean + last.ravel()) / 2
    expected = base
    for _ in range(FILL_ROUNDS):
        miss = seen - expected
        filled = expected + miss / (1 + miss**2)
        expected = base + (shrink * (subspace.basis @ (filled - base))) @ subspace.basis
    return expected.reshape(observed.shape)


def tolerance(model: AdaptiveModel) -> FloatMap:
    """Wide where the shape moves a lot, as legs do."""
    return np.sqrt(MIN_TOLERANCE_CELLS**2 + TOLERANCE_SIGMAS**2 * model.change)


class AdaptivePrior(ShapePrior[AdaptiveModel]):
    def start(self, shape: FloatMap, trained: ShapeModel | None) -> AdaptiveModel:
        if not trained:
            change = np.full_like(shape, FIRST_CHANGE_CELLS**2)
            return AdaptiveModel(Subspace.fit(shape.reshape(1, -1), RANK), (), shape, 0.0, change)
        shapes = trained.last_shapes
        usual = float(np.mean([surprise(trained.subspace, each) for each in shapes]))
        change = (np.diff(shapes, axis=0) ** 2).mean(axis=0)
        return AdaptiveModel(trained.subspace, (), shape, usual, change)

    def template(self, model: AdaptiveModel) -> FloatMap:
        return (model.subspace.mean.reshape(model.last.shape) + model.last) / 2

    def is_plausible(self, model: AdaptiveModel, observed: FloatMap) -> bool:
        """The gate of section V-C, calibrated on the samples."""
        threshold = max(GATE, GATE_OVER_USUAL * model.usual_surprise)
        return surprise(model.subspace, observed) <= threshold

    def refine(self, model: AdaptiveModel, observed: FloatMap) -> FloatMap | None:
        if self.is_plausible(model, observed):
            return None
        expected = expected_shape(model.subspace, observed, model.last)
        return fuse(observed, expected, tolerance(model))

    def learn(self, model: AdaptiveModel, shape: FloatMap, urgent: bool) -> AdaptiveModel:
        subspace, pending, usual = model.subspace, (*model.pending, shape), model.usual_surprise
        if urgent or len(pending) >= FRAMES_PER_UPDATE:
            usual += RATE * len(pending) * (surprise(subspace, shape) - usual)
            forgetting = FORGETTING ** (len(pending) / FRAMES_PER_UPDATE)
            subspace = subspace.updated(np.reshape(pending, (len(pending), -1)), RANK, forgetting)
            pending = ()
        change = model.change + RATE * ((shape - model.last) ** 2 - model.change)
        return AdaptiveModel(subspace, pending, shape, usual, change)
