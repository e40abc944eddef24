"""Shared by the papers' segmenters: a confidence and a distance prior. Neither paper has them."""

import cv2
import numpy as np

from contourflow.algorithms.arrays import FloatMap, Mask
from contourflow.algorithms.portable import portable
from contourflow.algorithms.segmentation.base import Observation

RATE = 0.1
FULL_CONFIDENCE_AREA = 0.6  # Of the usual area. Limbs and turning change it this much.
AT_CONTOUR, FAR, FALL_PER_CELL = 0.75, 0.05, 1 / 20  # Of `distance_weight`.


@portable
class ConfidenceModel:
    support: float  # The fraction of the cells inside that look more like object than background.
    area_px2: float

    @staticmethod
    def measure(observation: Observation, logits: FloatMap, inside: Mask) -> "ConfidenceModel":
        cells = int(np.count_nonzero(inside))
        support = int(np.count_nonzero(logits[inside] > 0)) / max(cells, 1)
        return ConfidenceModel(support, cells * observation.window.cell_px**2)

    def confidence(self, now: "ConfidenceModel") -> float:
        support = now.support / max(self.support, 0.1)
        area = now.area_px2 / max(FULL_CONFIDENCE_AREA * self.area_px2, 1.0)
        return min(support, 1.0) ** 2 * min(area, 1.0)

    def blended(self, now: "ConfidenceModel") -> "ConfidenceModel":
        return ConfidenceModel(
            self.support + RATE * (now.support - self.support),
            self.area_px2 + RATE * (now.area_px2 - self.area_px2),
        )


def distance_weight(phi: FloatMap) -> FloatMap:
    """A factor for log-odds: 1 deep inside the contour, and fading with the distance from it."""
    outside = (phi >= 0).view(np.uint8)
    gap = cv2.distanceTransform(outside, cv2.DIST_L2, 3)
    distance = np.where(outside, gap, phi)
    return (AT_CONTOUR - FALL_PER_CELL * distance.clip(max=1e3)).clip(FAR, 1)
