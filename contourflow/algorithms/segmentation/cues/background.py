"""What the background looks like around and behind the object."""

from itertools import product

import cv2
import numpy as np

from contourflow.algorithms.arrays import Affine, Array, FloatMap, Image
from contourflow.algorithms.jit import jit
from contourflow.algorithms.portable import portable
from contourflow.algorithms.segmentation.cues.colour import RATE, packed
from contourflow.algorithms.window import Window, warp

# Less camera motion than this is noise in the flow, and resampling for it would only blur.
STILL_CELLS = 0.15
# A moving camera piles up error behind the object, where nothing refreshes the image.
_DECAYED = (np.arange(256) * 0.95).astype(np.uint8)
MAX_SEEN_PROBABILITY = 0.15


@portable
class LocalBackground:
    window: Window
    image: Image  # L, a, b, and how well the cell is known, from 0 (never seen) to 255.


def blank_background(window: Window) -> LocalBackground:
    return LocalBackground(window, np.zeros((*window.shape, 4), np.uint8))


def move_background(background: LocalBackground, window: Window, camera: Affine) -> LocalBackground:
    x, y, width, height = window.box
    (a, b, u), (c, d, v), _ = camera.tolist()
    travel_px = sum(
        abs((a - 1) * p + b * q + u) + abs(c * p + (d - 1) * q + v)
        for p, q in product((x, x + width), (y, y + height))
    )
    still = travel_px / 8 < STILL_CELLS * window.cell_px
    # The rim is repeated beyond the old window, where nothing is known.
    image = background.image.copy()
    image[0, :, 3] = image[-1, :, 3] = image[:, 0, 3] = image[:, -1, 3] = 0
    image = warp(image, background.window, window, None if still else camera)
    if not still:
        image[..., 3] = _DECAYED.take(image[..., 3])
    return LocalBackground(window, image)


@jit
def _ratios(image: Array, old: Array, out: FloatMap) -> None:
    for n in range(len(image)):
        a, b = image[n], old[n]
        light, old_light = np.int32(a & 255), np.int32(b & 255)
        red = abs(np.int32(a >> 8 & 255) - np.int32(b >> 8 & 255))
        yellow = abs(np.int32(a >> 16 & 255) - np.int32(b >> 16 & 255))
        out[0, n] = np.float32(8 + np.minimum(abs(light - old_light) + 2 * (red + yellow), 255)) / 8
        out[1, n] = np.float32(light + 8) / np.float32(old_light + 8)
        out[2, n] = np.float32(2 + red + yellow) / 2
        out[3, n] = np.float32(np.int32(b >> 24)) * np.float32(1 / 255)


@jit
def _weigh(out: FloatMap) -> None:
    one, two, three = np.float32(1), np.float32(2), np.float32(3)
    for n in range(out.shape[1]):
        known = out[3, n]
        out[0, n] = known * two * (out[0, n] - one)
        out[1, n] = known * min(max(three * out[1, n], -three), three)
        out[2, n] *= known
        out[3, n] = two * known - one


def compare_background(background: LocalBackground, image: Image, out: FloatMap) -> None:
    """Four cues: colour distance, darkening, hue change (a shadow has none), and coverage."""
    planes = out.reshape(4, -1)
    _ratios(packed(image), packed(background.image), planes)
    np.log(planes[:3], out=planes[:3])
    _weigh(planes)


@jit
def _blend(old: Array, image: Array, hidden: FloatMap, out: Array) -> None:
    for n in range(len(old)):
        known = np.int32(old[n] >> 24)
        # A cell that is barely known takes the new colour at once.
        rate = max(np.float32(1) - np.float32(known) * np.float32(1 / 160), np.float32(RATE))
        word = np.uint32(np.minimum(known + 64, 255) << 24)
        for shift in (0, 8, 16):
            was = np.float32(np.int32(old[n] >> shift & 255))
            now = np.float32(np.int32(image[n] >> shift & 255))
            word |= np.uint32(np.int32(was + rate * (now - was) + np.float32(0.5)) << shift)
        out[n] = word if hidden[n] < np.float32(MAX_SEEN_PROBABILITY) else old[n]


def update_background(
    background: LocalBackground, image: Image, hidden: FloatMap
) -> LocalBackground:
    """Take in the cells of `image` that are clear of `hidden`, a probability."""
    new, widened = np.empty_like(image), cv2.dilate(hidden, np.ones((3, 3), np.uint8))
    _blend(packed(background.image), packed(image), widened.ravel(), packed(new))
    return LocalBackground(background.window, new)
