"""What the background looks like around and behind the object."""

import cv2
import numpy as np

from contourflow.algorithms.arrays import Affine, Field, Image
from contourflow.algorithms.fused.colour import colour_distance, planes_of
from contourflow.algorithms.kernel import kernel
from contourflow.algorithms.portable import portable
from contourflow.algorithms.window import Window, regrid

# Less camera motion than this is noise in the flow, and resampling for it would only blur.
STILL_CELLS = 0.15
RATE = 0.2


@portable
class Backdrop:
    window: Window
    lab: Image
    known: Field  # From 0, never seen, to 1.


def blank_backdrop(window: Window, lab: Image) -> Backdrop:
    return Backdrop(window, lab, np.zeros(window.shape, np.float32))


def move_backdrop(backdrop: Backdrop, window: Window, camera: Affine) -> Backdrop:
    x, y, width, height = window.box
    corners = np.array([[x, x + width, x, x + width], [y, y, y + height, y + height], [1, 1, 1, 1]])
    still = np.abs(camera @ corners - corners).mean() * 1.5 < STILL_CELLS * window.cell_px
    motion = None if still else camera
    known = regrid(backdrop.known, backdrop.window, window, motion, fill=0.0)
    # A moving camera piles up error behind the object, where nothing refreshes the picture.
    fading = np.float32(1.0 if still else 0.95)
    return Backdrop(window, regrid(backdrop.lab, backdrop.window, window, motion), known * fading)


def compare_backdrop(backdrop: Backdrop, lab: Image, planes: Field, out: Field) -> None:
    """Four cues: colour distance, darkening and change of hue (a shadow has none), and trust."""
    old = planes_of(backdrop.lab)
    np.multiply(colour_distance(lab, backdrop.lab) - 1, 2, out=out[0])
    np.clip(3 * np.log((planes[0] + 8) / (old[0] + 8)), -3, 3, out=out[1])
    np.log(1 + np.abs(planes[1:] - old[1:]).sum(axis=0) / 2, out=out[2])
    out[:3] *= backdrop.known
    np.subtract(2 * backdrop.known, 1, out=out[3])


@kernel
def _blend(old: Image, known: Field, lab: Image, hidden: Field, new: Image, surer: Field) -> None:
    for y in range(known.shape[0]):
        for x in range(known.shape[1]):
            seen = hidden[y, x] < 0.15
            rate = max(1 - known[y, x] * 1.6, RATE) if seen else 0.0
            surer[y, x] = min(known[y, x] + 0.25, 1.0) if seen else known[y, x]
            for channel in range(3):
                mixed = (1 - rate) * old[y, x, channel] + rate * lab[y, x, channel]
                new[y, x, channel] = np.uint8(mixed + 0.5)


def learn_backdrop(backdrop: Backdrop, lab: Image, hidden: Field) -> Backdrop:
    """Take in the cells of `lab` that are clear of `hidden`, a probability."""
    new, surer = np.empty_like(lab), np.empty_like(hidden)
    widened = cv2.dilate(hidden, np.ones((3, 3), np.uint8))
    _blend(backdrop.lab, backdrop.known, lab, widened, new, surer)
    return Backdrop(backdrop.window, new, surer)
