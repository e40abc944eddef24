"""Cremers's autoregressive shape model, which Hu et al. (2013) compare against in VIII-D."""

import numpy as np

from contourflow.algorithms.arrays import FloatMap
from contourflow.algorithms.portable import portable
from contourflow.algorithms.shape.adaptive import AdaptiveModel, AdaptivePrior, fuse, tolerance
from contourflow.algorithms.shape.base import ShapePrior
from contourflow.algorithms.shape.training import ShapeModel

SERIES_FRAMES = 100
RIDGE = 0.05  # Of a coefficient's energy. It keeps short series from predicting wild swings.


@portable
class AutoregressiveModel:
    adaptive: AdaptiveModel
    series: FloatMap  # The latest shapes' coefficients in the adaptive subspace, a row per frame.


def predict_next(series: FloatMap) -> FloatMap:
    """Fit a second-order autoregression to each column, in batch, and give the next row."""
    if len(series) < 4:
        return series[-1]
    lagged = np.stack([series[1:-1], series[:-2]], axis=-1).astype(float)
    normal = np.einsum("tki,tkj->kij", lagged, lagged)
    normal += (RIDGE * normal[:, :1, :1] / len(series) ** 0.5 + 1e-6) * np.eye(2)
    target = np.einsum("tki,tk->ki", lagged, series[2:])
    weights = np.linalg.solve(normal, target[..., None])[..., 0]
    return (weights[:, 0] * series[-1] + weights[:, 1] * series[-2]).astype(np.float32)


class AutoregressivePrior(ShapePrior[AutoregressiveModel]):
    """The adaptive prior's subspace, gate and fusion; but the shape follows from the last two."""

    _adaptive = AdaptivePrior()

    def initialise(self, shape: FloatMap, trained: ShapeModel | None) -> AutoregressiveModel:
        adaptive = self._adaptive.initialise(shape, trained)
        series = np.tile(adaptive.subspace.project(shape.ravel()), (2, 1))
        if trained:
            series = np.vstack([trained.coefficients, series])[-SERIES_FRAMES:]
        return AutoregressiveModel(adaptive, series)

    def template(self, model: AutoregressiveModel) -> FloatMap:
        return self._adaptive.template(model.adaptive)

    def refine(self, model: AutoregressiveModel, observed: FloatMap) -> FloatMap | None:
        if self._adaptive.is_plausible(model.adaptive, observed):
            return None
        predicted = model.adaptive.subspace.reconstruct(predict_next(model.series))
        return fuse(observed, predicted.reshape(observed.shape), tolerance(model.adaptive))

    def update(
        self, model: AutoregressiveModel, shape: FloatMap, at_once: bool
    ) -> AutoregressiveModel:
        adaptive = self._adaptive.update(model.adaptive, shape, at_once)
        old, new = model.adaptive.subspace, adaptive.subspace
        carried = model.series[1 - SERIES_FRAMES :] @ (old.basis @ new.basis.T)
        series = np.vstack([carried + new.project(old.mean), new.project(shape.ravel())])
        return AutoregressiveModel(adaptive, series)
