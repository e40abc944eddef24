"""The default segmenter: a small net fuses the cues, and a level set gives the contour."""

from dataclasses import dataclass

import numpy as np

from contourflow.algorithms.arrays import Mask
from contourflow.algorithms.inference import WEIGHTS, Fusion, FusionNet
from contourflow.algorithms.levelset import reinitialise
from contourflow.algorithms.outline import Outline
from contourflow.algorithms.segmentation.base import Observation, Prediction, Segmenter
from contourflow.algorithms.segmentation.cues.stack import (
    Cue,
    CueStack,
    ObjectModel,
    compute_cues,
    initial_model,
    update_model,
)
from contourflow.algorithms.segmentation.cues.template import soft_overlap


@dataclass(frozen=True, slots=True, eq=False)
class FusionCache:
    stack: CueStack
    quality: float


class FusedSegmenter(Segmenter[ObjectModel]):
    cells = 84 * 84
    padding = 0.18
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
        cache = FusionCache(stack, quality)
        return Prediction(logits, observation.predicted, cache, stack.cues[Cue.MOTION_RATIO])

    def evolve(self, observation: Observation, prediction: Prediction) -> Outline:
        """The signed distance to where the logits change sign.

        Steps of evolution from there only wear down thin parts.
        """
        return Outline(observation.window, reinitialise(-prediction.logits))

    def confidence(
        self, model: ObjectModel, observation: Observation, prediction: Prediction, inside: Mask
    ) -> float:
        """The net's estimate, unless the object still looks as it did at its start.

        The net scores an outline low if it follows no visible edge, but a user may draw one.
        """
        cache: FusionCache = prediction.cache
        match = cache.stack.template
        if not match.template.is_first:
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
