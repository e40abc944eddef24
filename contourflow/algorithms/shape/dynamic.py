"""The dynamic shape prior: Hu et al. (2013), section VI."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from contourflow.algorithms.arrays import Array, FloatMap
from contourflow.algorithms.levelset import evolve
from contourflow.algorithms.portable import portable
from contourflow.algorithms.shape.adaptive import fuse
from contourflow.algorithms.shape.base import ShapePrior
from contourflow.algorithms.shape.canonical_frame import area, distance_map
from contourflow.algorithms.shape.modes import (
    Modes,
    learn_modes,
    mode_log_posteriors,
    shape_distances,
)
from contourflow.algorithms.shape.training import ShapeModel

HISTORY_FRAMES = 48
LEVELS_PER_CELL = 25  # The history holds φ in bytes.
STEPS, DT = 20, 0.65


@dataclass(frozen=True, slots=True)
class DynamicParams:
    tolerance_sigmas: float = 2.0
    gate_over_usual: float = 0.8  # Of the usual distance to a mode: a nearer shape is left alone.
    min_misfit: float = 0.02  # Of the area.
    # A cell's error counts up to these. A missing part may be hidden, so it counts for less.
    max_missing_cells: float = 1.5
    max_extra_cells: float = 3.0
    independent_cells: int = 40  # Neighbouring cells have nearly the same error.
    max_last_fraction: float = 0.5  # Of the last shape in the prediction.
    rate: float = 0.2  # Of the running means.


PARAMS = DynamicParams()


@portable
class DynamicModel:
    trained: Modes | None
    online: Modes  # Of `history`, as it was `stale` frames ago.
    history: tuple[Array, ...]
    stale: int
    last: FloatMap
    mode: tuple[int, ...]  # The last shape's mode in each of `chains`.
    usual_step: float = 0.0  # The distance from one shape to the next.
    usual_miss: float = 0.0  # And from a shape to its mode.

    @property
    def chains(self) -> list[Modes]:
        return [self.online, self.trained] if self.trained else [self.online]


def append_shape(history: tuple[Array, ...], shape: FloatMap) -> tuple[Array, ...]:
    return (*history[1 - HISTORY_FRAMES :], np.rint(shape * LEVELS_PER_CELL).astype(np.int8))


def from_history(history: tuple[Array, ...], trained: Modes | None) -> DynamicModel:
    shapes = np.stack(history).astype(np.float32) / np.float32(LEVELS_PER_CELL)
    model = DynamicModel(trained, learn_modes(shapes), history, 0, shapes[-1].copy(), ())
    mode = tuple(int(mode_log_posteriors(c, model.last, None).argmax()) for c in model.chains)
    return replace(model, mode=mode)


def predict_shape(model: DynamicModel, observed: FloatMap) -> tuple[FloatMap, FloatMap]:
    """Eqs. (26) to (28): the mean and σ of all modes, trained or online, under their posterior.

    Eq. (29) counts a hidden part against every mode, so the loosest one wins. Here each cell's
    error is clipped, and all modes have one Gaussian likelihood of unknown variance.
    """
    chains = model.chains
    means = np.concatenate([chain.means for chain in chains])
    sigmas = np.concatenate([chain.sigmas for chain in chains])
    priors = np.concatenate([c.transitions[m] for c, m in zip(chains, model.mode, strict=True)])
    errors = (observed - means).clip(-PARAMS.max_extra_cells, PARAMS.max_missing_cells)
    energies = np.square(errors).sum(axis=(1, 2)) + 1
    weights = priors * (energies.min() / energies) ** (PARAMS.independent_cells / 2)
    weights = (weights / weights.sum()).astype(np.float32)
    mean = np.tensordot(weights, means, 1)
    return mean, np.sqrt(np.tensordot(weights, sigmas**2 + (means - mean) ** 2, 1))


def evolve_under_mode(observed: FloatMap, mean: FloatMap, sigma: FloatMap) -> FloatMap | None:
    """Eqs. (31) and (32), or None if nearly all of the shape is within 2σ of the mode already.

    Eq. (31) has no sign. Its derivative, (φ − φ_M)/σ², has, and φ is 0 at the front.
    """
    tolerance = PARAMS.tolerance_sigmas * sigma
    misfit = np.abs(observed - mean) > tolerance
    if np.count_nonzero(misfit & (observed * mean < 0)) < PARAMS.min_misfit * area(mean):
        return None
    force = cv2.blur((-mean / sigma**2).clip(-1, 1) * misfit, (3, 3))
    evolved = np.where(misfit, distance_map(evolve(observed, force, STEPS, DT)), observed)
    # The paper's evolution ends with every cell within 2σ. A front does not reach them all.
    return fuse(evolved, mean, tolerance)


def _distance(one: FloatMap, other: FloatMap) -> int:
    return int(np.count_nonzero((one < 0) != (other < 0)))


class DynamicPrior(ShapePrior[DynamicModel]):
    def __init__(self, frames_per_clustering: int = 8) -> None:
        self.frames_per_clustering = frames_per_clustering

    def initialise(self, shape: FloatMap, trained: ShapeModel | None) -> DynamicModel:
        model = from_history(append_shape((), shape), trained.modes if trained else None)
        if not trained:
            return model
        shapes = trained.last_shapes
        step = float(shape_distances(shapes, shapes).diagonal(1).mean())
        miss = float(shape_distances(shapes, trained.modes.means).min(axis=1).mean())
        return replace(model, usual_step=step, usual_miss=miss)

    def template(self, model: DynamicModel) -> FloatMap:
        # Not the last mode: one wrong mode would bias the next pose, and so the next mode.
        return (model.chains[-1].means.mean(axis=0) + model.last) / 2

    def refine(self, model: DynamicModel, observed: FloatMap) -> FloatMap | None:
        mean, sigma = predict_shape(model, observed)
        if _distance(mean, observed) <= PARAMS.gate_over_usual * model.usual_miss:
            return None
        # A mode is a mean over many frames. For a slow object the last shape is the better guess.
        miss, step = model.usual_miss**2, model.usual_step**2
        fraction = PARAMS.max_last_fraction * miss / (miss + step + 1)
        return evolve_under_mode(observed, mean + fraction * (model.last - mean), sigma)

    def update(self, model: DynamicModel, shape: FloatMap, at_once: bool) -> DynamicModel:
        history = append_shape(model.history, shape)
        mode = tuple(
            int(mode_log_posteriors(chain, shape, previous).argmax())
            for chain, previous in zip(model.chains, model.mode, strict=True)
        )
        miss = min(_distance(c.means[m], shape) for c, m in zip(model.chains, mode, strict=True))
        if model.stale + 1 >= min(self.frames_per_clustering, len(history) // 2):
            learned = from_history(history, model.trained)
        else:
            learned = DynamicModel(
                model.trained, model.online, history, model.stale + 1, shape, mode
            )
        return replace(
            learned,
            usual_step=model.usual_step
            + PARAMS.rate * (_distance(model.last, shape) - model.usual_step),
            usual_miss=model.usual_miss + PARAMS.rate * (miss - model.usual_miss),
        )
