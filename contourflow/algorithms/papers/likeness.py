"""Confidence for the papers' forces, which state none: is this frame like the usual ones?"""

import numpy as np

from contourflow.algorithms.arrays import Field, Mask
from contourflow.algorithms.portable import portable
from contourflow.algorithms.segmenter import Sight

RATE = 0.1
FULL_CONFIDENCE_AREA = 0.6  # Of the usual area. Limbs and turning change it this much.


@portable
class Likeness:
    support: float  # The share of the cells inside that look more like object than background.
    area_px2: float

    @staticmethod
    def measure(sight: Sight, log_odds: Field, inside: Mask) -> "Likeness":
        cells = int(np.count_nonzero(inside))
        support = int(np.count_nonzero(log_odds[inside] > 0)) / max(cells, 1)
        return Likeness(support, cells * sight.window.cell_px**2)

    def confidence(self, now: "Likeness") -> float:
        support = now.support / max(self.support, 0.1)
        area = now.area_px2 / max(FULL_CONFIDENCE_AREA * self.area_px2, 1.0)
        return min(support, 1.0) ** 2 * min(area, 1.0)

    def blended(self, now: "Likeness") -> "Likeness":
        return Likeness(
            self.support + RATE * (now.support - self.support),
            self.area_px2 + RATE * (now.area_px2 - self.area_px2),
        )
