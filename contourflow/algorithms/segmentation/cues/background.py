"""What the background looks like around and behind the object."""

from itertools import product

import cv2
import numpy as np

from contourflow.algorithms.arrays import Affine, FloatMap, Image
from contourflow.algorithms.jit import jit
from contourflow.algorithms.portable import portable
from contourflow.algorithms.segmentation.cues.colour import colour_distance
from contourflow.algorithms.window import Window, warp

# Less camera motion than this is noise in the flow, and resampling for it would only blur.
STILL_CELLS = 0.15
RATE = 0.2
_LOGS = np.log(np.arange(513, dtype=np.float32).clip(1))


@portable
class LocalBackground:
    window: Window
    lab: Image
    known: FloatMap  # From 0, never seen, to 1.


def blank_background(window: Window, lab: Image) -> LocalBackground:
    return LocalBackground(window, lab, np.zeros(window.shape, np.float32))


def move_background(background: LocalBackground, window: Window, camera: Affine) -> LocalBackground:
    x, y, width, height = window.box
    (a, b, u), (c, d, v), _ = camera.tolist()
    travel_px = sum(
        abs((a - 1) * p + b * q + u) + abs(c * p + (d - 1) * q + v)
        for p, q in product((x, x + width), (y, y + height))
    )
    still = travel_px / 8 < STILL_CELLS * window.cell_px
    motion = None if still else camera
    known = warp(background.known, background.window, window, motion, fill=0.0)
    # A moving camera piles up error behind the object, where nothing refreshes the image.
    fading = np.float32(1.0 if still else 0.95)
    return LocalBackground(
        window, warp(background.lab, background.window, window, motion), known * fading
    )


@jit
def _compare(
    lab: Image, old: Image, known: FloatMap, distance: FloatMap, logs: FloatMap, out: FloatMap
) -> None:
    one, two, three = np.float32(1), np.float32(2), np.float32(3)
    for n in range(len(known)):
        darkening = logs[np.uint32(lab[3 * n] + 8)] - logs[np.uint32(old[3 * n] + 8)]
        red = abs(np.int32(lab[3 * n + 1]) - np.int32(old[3 * n + 1]))
        yellow = abs(np.int32(lab[3 * n + 2]) - np.int32(old[3 * n + 2]))
        out[0, n] = known[n] * two * (distance[n] - one)
        out[1, n] = known[n] * min(max(three * darkening, -three), three)
        out[2, n] = known[n] * (logs[np.uint32(2 + red + yellow)] - logs[2])
        out[3, n] = two * known[n] - one


def compare_background(background: LocalBackground, lab: Image, out: FloatMap) -> None:
    """Four cues: colour distance, darkening and hue change (a shadow has none), and coverage."""
    old, known, distance = background.lab, background.known, colour_distance(lab, background.lab)
    _compare(lab.ravel(), old.ravel(), known.ravel(), distance.ravel(), _LOGS, out.reshape(4, -1))


@jit
def _blend(
    old: Image, known: FloatMap, lab: Image, hidden: FloatMap, new: Image, coverage: FloatMap
) -> None:
    one, zero = np.float32(1), np.float32(0)
    for n in range(len(known)):
        seen = hidden[n] < np.float32(0.15)
        rate = max(one - known[n] * np.float32(1.6), np.float32(RATE)) if seen else zero
        coverage[n] = min(known[n] + np.float32(0.25), one) if seen else known[n]
        for channel in range(3):
            was, now = np.float32(old[3 * n + channel]), np.float32(lab[3 * n + channel])
            new[3 * n + channel] = np.uint8(was + rate * (now - was) + np.float32(0.5))


def update_background(background: LocalBackground, lab: Image, hidden: FloatMap) -> LocalBackground:
    """Take in the cells of `lab` that are clear of `hidden`, a probability."""
    new, coverage = np.empty_like(lab), np.empty_like(hidden)
    widened = cv2.dilate(hidden, np.ones((3, 3), np.uint8))
    _blend(
        *(each.ravel() for each in (background.lab, background.known, lab, widened, new, coverage))
    )
    return LocalBackground(background.window, new, coverage)
