"""The default segmenter: a small net fuses the cues, and a level set gives the contour."""

from dataclasses import dataclass

import numpy as np

from contourflow.algorithms.arrays import Mask
from contourflow.algorithms.inference import WEIGHTS, Fusion, FusionNet
from contourflow.algorithms.levelset import evolve, reinitialise
from contourflow.algorithms.outline import Outline
from contourflow.algorithms.segmentation.base import Observation, Prediction, Segmenter
from contourflow.algorithms.segmentation.cues.stack import (
    CueStack,
    ObjectModel,
    compute_cues,
    initial_model,
    update_model,
)
from contourflow.algorithms.segmentation.cues.template import soft_overlap

EVOLUTION_STEPS = 1


@dataclass(frozen=True, slots=True, eq=False)
class FusionCache:
    stack: CueStack
    quality: float


class FusedSegmenter(Segmenter[ObjectModel]):
    cells = 96 * 96
    finest_px = 0.5
    ranks_hypotheses = True
    # Real objects change more than generated ones, so the net is too slow to take in new parts.
    logit_bias = 0.4

    def __init__(self, fusion: Fusion | None = None) -> None:
        self._fusion = fusion or FusionNet(WEIGHTS / "default.onnx")

    def start(self, observation: Observation) -> ObjectModel:
        return initial_model(observation)

    def predict(self, model: ObjectModel, observation: Observation) -> Prediction:
        stack = compute_cues(model, observation)
        logits, quality = self._fusion(stack.cues)
        logits = logits + np.float32(self.logit_bias)
        return Prediction(logits, observation.predicted, FusionCache(stack, quality))

    def evolve(self, observation: Observation, prediction: Prediction) -> Outline:
        """Evolve from where the logits change sign, and not from the predicted contour.

        So the front can jump to a limb that swung far, which would take a dozen steps.
        """
        logits = prediction.logits
        phi = evolve(reinitialise(-logits), logits * np.float32(0.25), EVOLUTION_STEPS)
        return Outline(observation.window, phi)

    def confidence(
        self, model: ObjectModel, observation: Observation, prediction: Prediction, inside: Mask
    ) -> float:
        """The net's estimate, unless the object still looks as it did at its start.

        The net scores an outline low if it follows no visible edge, but a user may draw one.
        """
        cache: FusionCache = prediction.cache
        match = cache.stack.template
        if match.template.original is not None:
            return cache.quality
        similarity = float(np.interp(match.fit, (0.65, 0.92), (0, 0.9)))
        return max(cache.quality, similarity * soft_overlap(match.probability, inside) ** 0.5)

    def learn(
        self,
        model: ObjectModel,
        observation: Observation,
        prediction: Prediction,
        inside: Mask,
        trusted: bool,
    ) -> ObjectModel:
        return update_model(model, observation, prediction.cache.stack, prediction.logits, trusted)
