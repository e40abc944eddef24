"""An object's colours, by which it is told from its neighbours."""

import cv2
import numpy as np

from contourflow.algorithms.arrays import Array, Box, Mask
from contourflow.algorithms.outline import Outline
from contourflow.algorithms.portable import portable
from contourflow.algorithms.window import View, Window, recrop

STRIPES = 4
_BINS = 7  # For each of L, a and b.
_CELLS = 24 * 24
_FIRST_S = 0.6
_MEMORY_S = 2.0
# Clothes and cars are mostly near grey, so the bins of a and b are finest there.
_CHROMA = np.arcsinh((np.arange(256) - 128) / 4) / np.arcsinh(10) / 2 + 0.5
_BIN_OF = np.clip(np.dstack([np.arange(256) / 256, _CHROMA, _CHROMA]) * _BINS, 0, _BINS - 1)
_BIN_OF = _BIN_OF.astype(np.uint8)
# A colour also counts a little for the neighbouring bins.
_SPREAD = (0.14 ** np.square(np.arange(_BINS)[:, None] - np.arange(_BINS))).astype(np.float32)


def colours_in(view: View, box: Box, outline: Outline | None = None) -> Array:
    """Two rows of Lab histograms by horizontal stripe: of the outline, and of the box's middle.

    The box is less exact, but does not share the outline's faults. With no outline, it gives both.
    """
    x, y, width, height = box
    middle = Window.over((x + width / 4, y + height / 20, width / 2, 0.9 * height), _CELLS)
    boxed = _histograms(view, middle, np.ones(middle.shape, bool))
    if outline is None:
        return np.stack([boxed, boxed])
    window = Window.over(outline.box, _CELLS)
    return np.stack([_histograms(view, window, outline.on(window) < 0), boxed])


def unlikeness(one: Array, other: Array) -> list[float]:
    """For each row, from 0 for the same colours to 1 for none in common."""
    return np.maximum(1 - np.einsum("ij,ij->i", one, other), 0).tolist()


def _histograms(view: View, window: Window, inside: Mask) -> Array:
    bins = cv2.LUT(cv2.cvtColor(recrop(view, window).pixels, cv2.COLOR_BGR2Lab), _BIN_OF)[inside]
    stripes = np.nonzero(inside)[0] * STRIPES // window.rows
    flat = stripes * _BINS**3 + bins @ (_BINS**2, _BINS, 1)
    counts = np.bincount(flat, minlength=STRIPES * _BINS**3).astype(np.float32)
    counts = _SPREAD @ (_SPREAD @ counts.reshape(-1, _BINS, _BINS) @ _SPREAD).reshape(
        STRIPES, _BINS, -1
    )
    return np.sqrt(counts / (STRIPES * counts.sum(axis=(1, 2), keepdims=True) + 1e-6)).ravel()


def _blended(old: Array, new: Array, rate: float) -> Array:
    return unit(old + np.float32(rate) * (new - old))


def unit(rows: Array) -> Array:
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + np.float32(1e-6))


@portable
class Colours:
    """Learned from clear views. The first stay, since later ones may be of another object."""

    first: Array
    recent: Array
    seconds: float = 0.0  # For which it has been learned.

    @property
    def is_settled(self) -> bool:
        return self.seconds >= _FIRST_S

    def with_sample(self, sample: Array, elapsed_s: float) -> "Colours":
        seconds = self.seconds + elapsed_s
        rate = elapsed_s / min(seconds + elapsed_s + 1e-6, _MEMORY_S)
        recent = _blended(self.recent, sample, rate)
        return Colours(self.first if self.is_settled else recent, recent, seconds)
