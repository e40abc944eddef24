"""The level set under the fused force."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from contourflow.algorithms.arrays import FloatMap, Mask
from contourflow.algorithms.inference import WEIGHTS, Fusion, FusionNet
from contourflow.algorithms.levelset import evolve, reinitialise
from contourflow.algorithms.outline import Outline
from contourflow.algorithms.segmentation.base import Model, Observation, Prediction, Segmenter
from contourflow.algorithms.segmentation.cues.stack import (
    CueStack,
    ObjectModel,
    compute_cues,
    initial_model,
    update_model,
)
from contourflow.algorithms.segmentation.cues.template import expected_area_px2, soft_overlap
from contourflow.algorithms.segmentation.postprocess import (
    filter_components,
    penalise_growth,
    suppress_static,
)

# Real objects change more than generated ones, so the net left alone lets them waste away.
LOGIT_BIAS = 0.7
# Where it is sure they do not, and boldness would only feed leaks.
SURE_QUALITY = 0.95
INERTIA = 0.2
EVOLUTION_STEPS = 1


@dataclass(frozen=True, slots=True, eq=False)
class FusionCache:
    stack: CueStack
    quality: float
    more: Any = None  # Whatever further cues were made from.


def probability_of(logits: FloatMap) -> FloatMap:
    # Sharpened, or doubt would spread a little further on every frame.
    return 1 / (1 + np.exp(np.clip(logits * np.float32(-2), -20, 20)))


class LearnedSegmenter(Segmenter[Model]):
    """What the forces share whose cues a net fuses."""

    ranks_hypotheses = True
    logit_bias = LOGIT_BIAS

    def __init__(self, fusion: Fusion) -> None:
        self._fusion = fusion

    def fuse(
        self, model: ObjectModel, observation: Observation, stack: CueStack, more: Any = None
    ) -> Prediction:
        logits, quality = self._fusion(stack.cues)
        logits += self.logit_bias * min(max((SURE_QUALITY - quality) / 0.2, 0), 1.3)
        logits = suppress_static(logits, stack.residual_flow, model.init_uncertainty)
        expected_cells = expected_area_px2(stack.template.template) / observation.window.cell_px**2
        logits = penalise_growth(logits, expected_cells)
        logits = filter_components(logits, observation.in_frame, stack, observation.window.cell_px)
        return Prediction(logits, stack.advected, FusionCache(stack, quality, more))

    def evolve(self, observation: Observation, prediction: Prediction) -> Outline:
        """Evolve from the predicted contour, seeded wherever the force is decisive.

        Seeding lets the front jump to a limb that swung far, which would take a dozen steps.
        """
        seeded = np.float32(INERTIA) * np.clip(prediction.initial, -1, 1) - prediction.logits
        phi = evolve(reinitialise(seeded), prediction.logits * np.float32(0.25), EVOLUTION_STEPS)
        return Outline(observation.window, phi)

    def confidence(
        self, model: Model, observation: Observation, prediction: Prediction, inside: Mask
    ) -> float:
        """The net's estimate, unless the object still looks as it did at its start.

        The net doubts an outline that follows no visible edge, but the user may have drawn that.
        """
        cache: FusionCache = prediction.cache
        match = cache.stack.template
        if match.template.original is not None:
            return cache.quality
        likeness = float(np.interp(match.fit, (0.65, 0.92), (0, 0.9)))
        return max(cache.quality, likeness * soft_overlap(match.probability, inside) ** 0.5)


class FusedSegmenter(LearnedSegmenter[ObjectModel]):
    cells = 112 * 112
    finest_px = 0.5

    def __init__(self, fusion: Fusion | None = None) -> None:
        super().__init__(fusion or FusionNet(WEIGHTS / "default.onnx"))

    def start(self, observation: Observation) -> ObjectModel:
        return initial_model(observation)

    def predict(self, model: ObjectModel, observation: Observation) -> Prediction:
        return self.fuse(model, observation, compute_cues(model, observation))

    def learn(
        self,
        model: ObjectModel,
        observation: Observation,
        prediction: Prediction,
        inside: Mask,
        trusted: bool,
    ) -> ObjectModel:
        probability = probability_of(prediction.logits)
        return update_model(model, observation, prediction.cache.stack, probability, trusted)
