"""The adaptive shape prior: Hu et al. (2013), sections V-B to V-E."""

from dataclasses import dataclass

import numpy as np

from contourflow.algorithms.arrays import FloatMap
from contourflow.algorithms.incremental_pca import Subspace
from contourflow.algorithms.jit import jit
from contourflow.algorithms.portable import portable
from contourflow.algorithms.shape.base import ShapePrior
from contourflow.algorithms.shape.training import RANK, ShapeModel

BETA = 150.0
MIN_TAU = 1e-3  # Eq. (23) underflows to zero, and eq. (22) divides by it.
FUSION_STEPS = 4
FUSION_DT = 0.45
# As printed, the two equations switch from colour to prior at a difference of this many units.
FUSION_SWITCH = 2.1
FORGETTING = 0.95  # For each batch of shapes.


@dataclass(frozen=True, slots=True)
class AdaptiveParams:
    min_gate: float = 16.0  # The paper's threshold on `shape_error`.
    gate_over_usual: float = 1.2
    noise: float = 30.0  # Squared cells: the variance of any direction outside the subspace.
    frames_per_update: int = 4
    rate: float = 0.1  # Of the running means.
    fill_rounds: int = 3
    first_change_cells: float = 0.5
    min_tolerance_cells: float = 1.5
    tolerance_sigmas: float = 2.0


PARAMS = AdaptiveParams()


@portable
class AdaptiveModel:
    subspace: Subspace
    pending: tuple[FloatMap, ...]  # Shapes since the last update.
    last: FloatMap
    usual_error: float  # Of the shapes learned, each before it was.
    change: FloatMap  # Each cell's mean squared change from frame to frame.


def shape_error(subspace: Subspace, shape: FloatMap) -> float:
    """γ² of eq. (21), plus what lies outside the subspace, which is where occlusion lies."""
    deviation = shape.ravel() - subspace.mean
    energies = (subspace.basis @ deviation) ** 2
    residual = float(deviation @ deviation - energies.sum())
    return float((energies / (subspace.variances + PARAMS.noise)).sum()) + residual / PARAMS.noise


def expected_shape(subspace: Subspace, observed: FloatMap, last: FloatMap) -> FloatMap:
    """φ_s: from between the mean and the last shape, go along the subspace towards `observed`.

    Cells that are over a cell off are filled in from the estimate, so hidden parts do not pull.
    """
    seen = observed.ravel()
    shrink = subspace.variances / (subspace.variances + np.float32(PARAMS.noise))
    base = (subspace.mean + last.ravel()) / 2
    expected = base
    for _ in range(PARAMS.fill_rounds):
        miss = seen - expected
        filled = expected + miss / (1 + miss**2)
        expected = base + (shrink * (subspace.basis @ (filled - base))) @ subspace.basis
    return expected.reshape(observed.shape)


@jit
def _fuse(colour: FloatMap, prior: FloatMap, tolerance: FloatMap, out: FloatMap) -> None:
    for n in range(len(out)):
        unit = tolerance[n] / FUSION_SWITCH
        gap = (colour[n] - prior[n]) / unit
        # Below this the weight is under 1e-3, and most cells are.
        if abs(gap) < 1.25:
            out[n] = colour[n]
            continue
        tau = max(BETA * np.exp(-min(gap * gap, 30.0)), MIN_TAU)
        for _ in range(FUSION_STEPS):
            ratio = (gap / tau) ** 2
            gap -= 2 * FUSION_DT * gap * (1.0 if ratio > 12 else 1 - np.exp(-ratio))
        out[n] = prior[n] + gap * unit


def fuse(colour: FloatMap, prior: FloatMap, tolerance: FloatMap) -> FloatMap:
    """Eqs. (22) and (23): keep `colour` within `tolerance` of `prior`, else move to `prior`."""
    fused = np.empty_like(colour)
    _fuse(colour.ravel(), prior.ravel(), tolerance.ravel(), fused.ravel())
    return fused


def tolerance(model: AdaptiveModel) -> FloatMap:
    """Wide where the shape moves a lot, as legs do."""
    return np.sqrt(PARAMS.min_tolerance_cells**2 + PARAMS.tolerance_sigmas**2 * model.change)


class AdaptivePrior(ShapePrior[AdaptiveModel]):
    def initialise(self, shape: FloatMap, trained: ShapeModel | None) -> AdaptiveModel:
        if not trained:
            change = np.full_like(shape, PARAMS.first_change_cells**2)
            return AdaptiveModel(Subspace.fit(shape.reshape(1, -1), RANK), (), shape, 0.0, change)
        shapes = trained.last_shapes
        usual = float(np.mean([shape_error(trained.subspace, each) for each in shapes]))
        change = (np.diff(shapes, axis=0) ** 2).mean(axis=0)
        return AdaptiveModel(trained.subspace, (), shape, usual, change)

    def template(self, model: AdaptiveModel) -> FloatMap:
        return (model.subspace.mean.reshape(model.last.shape) + model.last) / 2

    def is_plausible(self, model: AdaptiveModel, observed: FloatMap) -> bool:
        """The gate of section V-C, calibrated on the samples."""
        threshold = max(PARAMS.min_gate, PARAMS.gate_over_usual * model.usual_error)
        return shape_error(model.subspace, observed) <= threshold

    def refine(self, model: AdaptiveModel, observed: FloatMap) -> FloatMap | None:
        if self.is_plausible(model, observed):
            return None
        expected = expected_shape(model.subspace, observed, model.last)
        return fuse(observed, expected, tolerance(model))

    def update(self, model: AdaptiveModel, shape: FloatMap, at_once: bool) -> AdaptiveModel:
        subspace, pending, usual = model.subspace, (*model.pending, shape), model.usual_error
        if at_once or len(pending) >= PARAMS.frames_per_update:
            usual += PARAMS.rate * len(pending) * (shape_error(subspace, shape) - usual)
            forgetting = FORGETTING ** (len(pending) / PARAMS.frames_per_update)
            subspace = subspace.updated(np.reshape(pending, (len(pending), -1)), RANK, forgetting)
            pending = ()
        change = model.change + PARAMS.rate * ((shape - model.last) ** 2 - model.change)
        return AdaptiveModel(subspace, pending, shape, usual, change)
