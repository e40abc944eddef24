"""Changes of the whole image: exposure, lights and night mode."""

import cv2
import numpy as np

from contourflow.algorithms.arrays import Array, FloatMap, Image, Mask

Light = tuple[float, float]  # Brightness and saturation.
SWITCH_RATIOS = (1.4, 2.5)  # Of those, between two frames.
SAMPLE = np.s_[4::8, 4::8]


def light_of(pixels: Image) -> Light:
    """Means over the image. Each has a floor, under which its changes are noise."""
    blue, green, red = pixels.reshape(-1, 3).T.astype(np.float32)
    return float(green.mean()) + 10, float((np.abs(blue - green) + np.abs(red - green)).mean()) + 2


def light_has_switched(before: Light, now: Light) -> bool:
    """The camera may move between the two."""
    changes = zip(before, now, SWITCH_RATIOS, strict=True)
    return any(max(a / b, b / a) > most for a, b, most in changes)


def exposed(colours: Array, pixels: Image, usable: Mask) -> Array:
    """`colours` at the exposure of `pixels`, if most `usable` cells agree that it has changed."""
    chosen = usable[SAMPLE]
    ratios = np.sort((pixels[SAMPLE][chosen] + 1.0) / (colours[SAMPLE][chosen] + 1.0), axis=0)
    if (count := len(ratios)) < chosen.size / 30:
        return colours
    low, middle, high = ratios[[count // 4, count // 2, 3 * count // 4]]
    has_changed = (low > 1.01).any() or (high < 0.99).any()
    return cv2.transform(colours, np.diag(middle)) if has_changed else colours


def recoloured(colours: FloatMap, pixels: Image, usable: Mask) -> tuple[FloatMap, float]:
    """`colours` under the light of `pixels`, and the median squared error of that linear map."""
    chosen = usable[SAMPLE]
    after = pixels[SAMPLE][chosen].astype(float)
    if len(after) < chosen.size / 30:
        return colours, np.inf
    before, weights = np.c_[colours[SAMPLE][chosen], np.ones(len(after))], np.ones((len(after), 1))
    for _ in range(4):
        matrix = np.linalg.lstsq(weights * before, weights * after, rcond=None)[0]
        errors = np.square(after - before @ matrix).sum(axis=1, keepdims=True)
        weights = (1 + errors) ** -0.25
    mapped = np.clip(colours @ matrix[:3] + matrix[3], 0, 255).astype(np.float32)
    return mapped, float(np.median(errors))
