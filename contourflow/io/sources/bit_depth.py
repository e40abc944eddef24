"""Brings thermal, microscope and other deep frames to 8 bits, the same way for a whole sequence."""

from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from contourflow.algorithms.arrays import Array

SAMPLED_FRAMES = 8


@dataclass(frozen=True, slots=True)
class Levels:
    """The values that become black and white. Scaling each frame alone would make it flicker."""

    low: float
    high: float

    @staticmethod
    def spanning(samples: Iterable[Array]) -> "Levels":
        low, high = np.inf, -np.inf
        for pixels in samples:
            # The median takes out dead and hot pixels, yet keeps a small bright object.
            filtered = cv2.medianBlur(np.ascontiguousarray(pixels, np.float32), 3)
            finite = filtered[np.isfinite(filtered)]
            low, high = finite.min(initial=low), finite.max(initial=high)
        low = float(low) if np.isfinite(low) else 0.0
        return Levels(low, float(high) if high > low else low + 1)

    def to_bytes(self, pixels: Array) -> Array:
        scaled = (pixels.astype(np.float32) - self.low) * (255 / (self.high - self.low))
        return np.nan_to_num(scaled, copy=False).clip(0, 255).round().astype(np.uint8)


def spread_over(count: int) -> list[int]:
    """A few positions from the first to the last, at which to sample a sequence."""
    return sorted({round(at) for at in np.linspace(0, count - 1, SAMPLED_FRAMES)})
