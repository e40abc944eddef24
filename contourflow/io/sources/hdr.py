"""Converts HDR and wide-gamut video to BT.709 of standard range, by ITU-R BT.2100 and BT.2408.

FFmpeg can do this too, but not through PyAV 17, and it takes seconds to set up after each seek.
"""

from functools import cache

import av
import cv2
import numpy as np

from contourflow.algorithms.arrays import Array, Image

PQ, HLG, BT2020 = 16, 18, 9  # FFmpeg's codes for two transfer functions, and for primaries.
WHITE_NITS = 203  # HDR's reference white. Linear light is in units of it.
HLG_PEAK_NITS, HLG_GAMMA = 1000, 1.2
SDR_GAMMA = 2.4
KNEE = 0.7  # Brighter light is compressed, so that highlights keep some detail.
MAX_LIGHT = 16.0
LEVELS = 2**16
STRIP_ROWS = 32  # Keeps the floating-point copies in the cache.
# In BGR order.
BT2020_TO_BT709 = np.array(
    [[1.1187, -0.1006, -0.0182], [-0.0083, 1.1329, -0.1246], [-0.0728, -0.5876, 1.6605]]
)


def needs_conversion(frame: av.VideoFrame) -> bool:
    return frame.color_trc in (PQ, HLG) or frame.color_primaries == BT2020


def to_standard(pixels: Array, transfer: int, primaries: int) -> Image:
    """From 16-bit BGR."""
    image = np.empty(pixels.shape, np.uint8)
    for top in range(0, len(pixels), STRIP_ROWS):
        light = _to_light(transfer).take(pixels[top : top + STRIP_ROWS])
        if primaries == BT2020:
            light = cv2.transform(light, BT2020_TO_BT709)
        # By square roots, so that shadows get enough levels.
        levels = np.sqrt(light.clip(0, MAX_LIGHT) / MAX_LIGHT) * (LEVELS - 1)
        image[top : top + STRIP_ROWS] = _to_signal(transfer).take(levels.astype(np.uint16))
    return image


@cache
def _to_light(transfer: int) -> Array:
    signal = np.linspace(0, 1, LEVELS)
    if transfer == PQ:
        power = signal ** (1 / 78.84375)
        ratio = (power - 0.8359375).clip(0) / (18.8515625 - 18.6875 * power)
        light = ratio ** (1 / 0.1593017578125) * 10_000 / WHITE_NITS
    elif transfer == HLG:
        upper = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        scene = np.where(signal <= 0.5, signal**2 / 3, upper)
        # On each channel, as zimg does, and not on the luminance.
        light = scene**HLG_GAMMA * HLG_PEAK_NITS / WHITE_NITS
    else:
        light = signal**SDR_GAMMA
    return light.astype(np.float32)


@cache
def _to_signal(transfer: int) -> Array:
    light = np.linspace(0, 1, LEVELS) ** 2 * MAX_LIGHT
    if transfer in (PQ, HLG):
        over = (light - KNEE).clip(0)
        light += over / (1 + over / (1 - KNEE)) - over
    return np.rint(255 * light.clip(max=1) ** (1 / SDR_GAMMA)).astype(np.uint8)
