"""Chooses the prior: adaptive, until the object's motion is found to be periodic."""

from dataclasses import replace

import numpy as np

from contourflow.algorithms.arrays import Array, FloatMap
from contourflow.algorithms.portable import portable
from contourflow.algorithms.shape.adaptive import AdaptiveModel, AdaptivePrior
from contourflow.algorithms.shape.base import ShapePrior
from contourflow.algorithms.shape.dynamic import (
    DynamicModel,
    DynamicPrior,
    append_shape,
    from_history,
)
from contourflow.algorithms.shape.modes import period
from contourflow.algorithms.shape.training import ShapeModel

FRAMES_PER_CHECK = 16


@portable
class AutomaticModel:
    """The dynamic model keeps its own history, so `history` is empty while there is one."""

    adaptive: AdaptiveModel
    dynamic: DynamicModel | None
    history: tuple[Array, ...] = ()
    frames: int = 0


class AutomaticPrior(ShapePrior[AutomaticModel]):
    _adaptive, _dynamic = AdaptivePrior(), DynamicPrior(frames_per_clustering=24)

    def initialise(self, shape: FloatMap, trained: ShapeModel | None) -> AutomaticModel:
        dynamic = self._dynamic.initialise(shape, trained) if trained and trained.period else None
        return AutomaticModel(self._adaptive.initialise(shape, trained), dynamic)

    def template(self, model: AutomaticModel) -> FloatMap:
        return self._adaptive.template(model.adaptive)

    def refine(self, model: AutomaticModel, observed: FloatMap) -> FloatMap | None:
        if model.dynamic is None:
            return self._adaptive.refine(model.adaptive, observed)
        if self._adaptive.is_plausible(model.adaptive, observed):
            return None
        return self._dynamic.refine(model.dynamic, observed)

    def update(self, model: AutomaticModel, shape: FloatMap, at_once: bool) -> AutomaticModel:
        adaptive = self._adaptive.update(model.adaptive, shape, at_once)
        dynamic = model.dynamic and self._dynamic.update(model.dynamic, shape, at_once)
        history = dynamic.history if dynamic else append_shape(model.history, shape)
        learned = AutomaticModel(adaptive, dynamic, () if dynamic else history, model.frames + 1)
        if learned.frames % FRAMES_PER_CHECK or (dynamic and dynamic.trained):
            return learned
        if period(np.stack(history)) is None:
            return replace(learned, dynamic=None, history=history)
        return replace(learned, dynamic=dynamic or from_history(history, None), history=())
