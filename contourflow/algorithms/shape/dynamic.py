"""The dynamic shape prior: Hu et al. (2013), section VI."""

from dataclasses import replace

import cv2
import numpy as np

from contourflow.algorithms.arrays import Array, FloatMap, Mask
from contourflow.algorithms.levelset import evolve
from contourflow.algorithms.portable import portable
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
SIGMAS = 2.0
MIN_MISFIT = 0.02  # Of the area.
STEPS, DT = 20, 0.65
MAX_LAST_FRACTION = 0.5
WIDENING = 0.25
SUDDEN_CELLS = 3.0
GATE_OVER_USUAL = 0.8
RATE = 0.2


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


def predict_mode(model: DynamicModel, observed: FloatMap) -> tuple[FloatMap, FloatMap]:
    """Eq. (26): the mean and σ of the likeliest mode, trained or learned online."""
    candidates = []
    for chain, previous in zip(model.chains, model.mode, strict=True):
        posteriors = mode_log_posteriors(chain, observed, previous)
        candidates.append((posteriors.max(), chain, posteriors.argmax()))
    _, chain, mode = max(candidates, key=lambda candidate: candidate[0])
    return chain.means[mode], chain.sigmas[mode]


def _misfit(observed: FloatMap, mean: FloatMap, sigma: FloatMap) -> Mask | None:
    """The cells that are over 2σ off the mode, unless too few of them are on the wrong side."""
    misfit = np.abs(observed - mean) > SIGMAS * sigma
    wrong = np.count_nonzero(misfit & (observed * mean < 0))
    return misfit if wrong >= MIN_MISFIT * area(mean) else None


def evolve_under_mode(observed: FloatMap, mean: FloatMap, sigma: FloatMap) -> FloatMap | None:
    """Eqs. (31) and (32), or None if the shape is within 2σ of the mode already.

    Eq. (31) has no sign. Its derivative, (φ − φ_M)/σ², has, and φ is 0 at the front.
    """
    misfit = _misfit(observed, mean, sigma)
    if misfit is None:
        return None
    force = cv2.blur((-mean / sigma**2).clip(-1, 1) * misfit, (3, 3))
    evolved = evolve(observed, force, STEPS, DT)
    return np.where(misfit, distance_map(evolved), observed)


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
        return (model.online.means[model.mode[0]] + model.last) / 2

    def refine(self, model: DynamicModel, observed: FloatMap) -> FloatMap | None:
        # A mode is a mean over many frames. For a slow object the last shape is the better guess.
        miss, step = model.usual_miss**2, model.usual_step**2
        share = MAX_LAST_FRACTION * miss / (miss + step + 1)
        seen = observed
        if miss > step:
            if _distance(model.last, observed) <= GATE_OVER_USUAL * model.usual_step:
                return None
            # A hidden part is far from every mode, and would hand the choice to the loosest one.
            seen = np.where(np.abs(observed - model.last) > SUDDEN_CELLS, model.last, observed)
        mean, sigma = predict_mode(model, seen)
        if _distance(mean, observed) <= GATE_OVER_USUAL * model.usual_miss:
            return None
        lag = model.last - mean
        widened = np.sqrt(sigma**2 + WIDENING * share * lag**2)
        return evolve_under_mode(observed, mean + share * lag, widened)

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
            usual_step=model.usual_step + RATE * (_distance(model.last, shape) - model.usual_step),
            usual_miss=model.usual_miss + RATE * (miss - model.usual_miss),
        )
