"""Changes of the whole image: exposure, lights and night mode."""

from dataclasses import dataclass

import numpy as np

from contourflow.algorithms.arrays import Array, FloatMap, Image, Mask

_SAMPLE = np.s_[4::8, 4::8]
Light = tuple[float, float]  # Brightness and saturation.


@dataclass(frozen=True, slots=True)
class LightingParams:
    # Between two frames.
    brightness_ratio: float = 1.4
    saturation_ratio: float = 2.5
    min_gain: float = 0.01  # A smaller change of exposure is noise.
    min_cells: int = 20  # Of the sample, to estimate anything from.


PARAMS = LightingParams()


def sampled_light(pixels: Image) -> Light:
    return brightness_and_saturation(pixels[_SAMPLE])


def brightness_and_saturation(pixels: Image) -> Light:
    """Means over the image. Each has a floor, under which its changes are noise."""
    blue, green, red = pixels.reshape(-1, 3).T.astype(np.float32)
    spread = np.abs(blue - green) + np.abs(red - green)
    return float(green.sum()) / len(green) + 10, float(spread.sum()) / len(green) + 2


def light_has_switched(before: Light, now: Light) -> bool:
    """From two frames' `brightness_and_saturation`, so that the camera may move."""
    brightness, saturation = (max(a / b, b / a) for a, b in zip(before, now, strict=True))
    return brightness > PARAMS.brightness_ratio or saturation > PARAMS.saturation_ratio


def exposure_gain(colours: FloatMap, pixels: Image, usable: Mask) -> Array:
    """By how much each channel has brightened since `colours`, if most `usable` cells agree."""
    chosen = usable[_SAMPLE]
    ratios = np.sort((pixels[_SAMPLE][chosen] + 1.0) / (colours[_SAMPLE][chosen] + 1), axis=0)
    if (count := len(ratios)) < PARAMS.min_cells:
        return np.ones(3, np.float32)
    low, middle, high = ratios[[count // 4, count // 2, 3 * count // 4]]
    agreed = (low > 1 + PARAMS.min_gain) | (high < 1 - PARAMS.min_gain)
    return (middle if agreed.any() else np.ones(3)).astype(np.float32)


def recoloured(colours: FloatMap, pixels: Image, usable: Mask) -> tuple[FloatMap, Array] | None:
    """`colours` under the light of `pixels`, by the linear map that fits the `usable` cells.

    Also gives the errors of the fit, a row for each sampled cell.
    """
    chosen = usable[_SAMPLE]
    if np.count_nonzero(chosen) < PARAMS.min_cells:
        return None
    before = np.c_[colours[_SAMPLE][chosen], np.ones(np.count_nonzero(chosen))]
    after = pixels[_SAMPLE][chosen].astype(float)
    weights = np.ones((len(after), 1))
    for _ in range(4):
        matrix = np.linalg.lstsq(weights * before, weights * after, rcond=None)[0]
        errors = after - before @ matrix
        weights = (1 + np.square(errors).sum(axis=1, keepdims=True)) ** -0.25
    return np.clip(colours @ matrix[:3] + matrix[3], 0, 255).astype(np.float32), errors
