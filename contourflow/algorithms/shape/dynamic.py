"""The dynamic shape prior: Hu et al. (2013), section VI."""

from dataclasses import replace

import numpy as np

from contourflow.algorithms.arrays import Array, Field
from contourflow.algorithms.levelset import evolve
from contourflow.algorithms.portable import portable
from contourflow.algorithms.shape.canvas import area, distance_map
from contourflow.algorithms.shape.modes import Modes, learn_modes, mode_log_posteriors
from contourflow.algorithms.shape.prior import ShapePrior
from contourflow.algorithms.shape.training import ShapeModel

HISTORY_FRAMES = 48
LEVELS_PER_CELL = 25  # The history holds φ in bytes.
SIGMAS = 2.0
LEAST_MISFIT = 0.02  # Of the area.
STEPS = 20
TEMPLATE_LAST = 0.5
IMPUTE = 1
LAST_SHARE = 0.4
WIDEN = 0.1


@portable
class DynamicModel:
    trained: Modes | None
    online: Modes  # Of `history`, as it was `stale` frames ago.
    history: tuple[Array, ...]
    stale: int
    last: Field
    mode: tuple[int, ...]  # The last shape's mode in each of `chains`.

    @property
    def chains(self) -> list[Modes]:
        return [self.online, self.trained] if self.trained else [self.online]


def remember(history: tuple[Array, ...], shape: Field) -> tuple[Array, ...]:
    return (*history[1 - HISTORY_FRAMES :], np.rint(shape * LEVELS_PER_CELL).astype(np.int8))


def from_history(history: tuple[Array, ...], trained: Modes | None) -> DynamicModel:
    shapes = np.stack(history).astype(np.float32) / np.float32(LEVELS_PER_CELL)
    model = DynamicModel(trained, learn_modes(shapes), history, 0, shapes[-1].copy(), ())
    mode = tuple(int(mode_log_posteriors(c, model.last, None).argmax()) for c in model.chains)
    return replace(model, mode=mode)


def predict_mode(model: DynamicModel, observed: Field) -> tuple[Field, Field]:
    """Eq. (26): the mean and σ of the likeliest mode, trained or learned online."""
    candidates = []
    for chain, previous in zip(model.chains, model.mode, strict=True):
        posteriors = mode_log_posteriors(chain, observed, previous)
        candidates.append((posteriors.max(), chain, posteriors.argmax()))
    _, chain, mode = max(candidates, key=lambda candidate: candidate[0])
    return chain.means[mode], chain.sigmas[mode]


def evolve_under_mode(observed: Field, mean: Field, sigma: Field) -> Field | None:
    """Eqs. (31) and (32), or None if the shape is within 2σ of the mode already.

    Eq. (31) has no sign. Its derivative, (φ − φ_M)/σ², has, and φ is 0 at the front.
    """
    misfit = np.abs(observed - mean) > SIGMAS * sigma
    if np.count_nonzero(misfit & (observed * mean < 0)) < LEAST_MISFIT * area(mean):
        return None
    evolved = evolve(observed, -mean / sigma**2 * misfit, STEPS)
    return np.where(misfit, distance_map(evolved), observed)


class DynamicPrior(ShapePrior[DynamicModel]):
    def __init__(self, frames_per_clustering: int = 8) -> None:
        self.frames_per_clustering = frames_per_clustering

    def start(self, shape: Field, trained: ShapeModel | None) -> DynamicModel:
        return from_history(remember((), shape), trained.modes if trained else None)

    def template(self, model: DynamicModel) -> Field:
        mean = model.online.means[model.mode[0]]
        return mean + TEMPLATE_LAST * (model.last - mean)

    def refine(self, model: DynamicModel, observed: Field) -> Field | None:
        seen = observed
        if IMPUTE:
            seen = np.where(np.abs(observed - model.last) > 3, model.last, observed)
        mean, sigma = predict_mode(model, seen)
        lag = model.last - mean
        return evolve_under_mode(
            observed, mean + LAST_SHARE * lag, np.sqrt(sigma**2 + WIDEN * lag**2)
        )

    def learn(self, model: DynamicModel, shape: Field, acted: bool) -> DynamicModel:
        history = remember(model.history, shape)
        if model.stale + 1 >= min(self.frames_per_clustering, len(history) // 2):
            return from_history(history, model.trained)
        mode = tuple(
            int(mode_log_posteriors(chain, shape, previous).argmax())
            for chain, previous in zip(model.chains, model.mode, strict=True)
        )
        return replace(model, history=history, stale=model.stale + 1, last=shape, mode=mode)
