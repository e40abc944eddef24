"""An object's colours, by which it is told from its neighbours."""

import math

import cv2
import numpy as np

from contourflow.algorithms.arrays import Array, Box
from contourflow.algorithms.outline import Outline
from contourflow.algorithms.portable import portable
from contourflow.algorithms.window import View, Window, recrop

STRIPES = 6
_BINS = 7  # For each of L, a and b.
_CELLS = 24 * 24
FIRST_S, USUAL_S, LATELY_S = 0.35, 3.0, 0.5  # Over which colours are averaged.
# Clothes and cars are mostly dark or near grey, so the bins are finest there.
_LIGHTNESS = np.log1p(np.arange(256) / 20) / np.log1p(255 / 20)
_CHROMA = np.arcsinh((np.arange(256) - 128) / 4) / np.arcsinh(10) / 2 + 0.5
_BIN_OF = np.clip(np.dstack([_LIGHTNESS, _CHROMA, _CHROMA]) * _BINS, 0, _BINS - 1).astype(np.uint8)
# A colour also counts a little for the neighbouring bins.
_SPREAD = (0.14 ** np.square(np.arange(_BINS)[:, None] - np.arange(_BINS))).astype(np.float32)


def colours_in(view: View, box: Box, outline: Outline | None = None) -> Array:
    """The roots of Lab histograms by horizontal stripe, of an outline or else the box's middle."""
    window = Window.over(box, _CELLS)
    middle = np.exp(-5 * np.linspace(-1, 1, window.columns + 2)[1:-1] ** 2)
    if outline is None:
        weights = np.broadcast_to(middle, window.shape)
    else:
        # The rim of an outline holds some background.
        weights = np.clip(-outline.on(window), 0.01, 1) * (middle + 0.5)
    bins = cv2.LUT(cv2.cvtColor(recrop(view, window).pixels, cv2.COLOR_BGR2Lab), _BIN_OF)
    # Stripes are of equal area, or a tail or a raised arm would have some to itself.
    rows = weights.sum(axis=1)
    stripes = ((rows.cumsum() - rows / 2) * (STRIPES / rows.sum())).astype(int)[:, None]
    flat = stripes * _BINS**3 + bins @ (_BINS**2, _BINS, 1)
    counts = np.bincount(flat.ravel(), weights.ravel(), STRIPES * _BINS**3).astype(np.float32)
    counts = _SPREAD @ counts.reshape(-1, _BINS, _BINS) @ _SPREAD
    counts = _SPREAD @ counts.reshape(STRIPES, _BINS, -1)
    return np.sqrt(counts / (STRIPES * counts.sum(axis=(1, 2), keepdims=True) + 1e-6)).ravel()


def unlikeness(one: Array, other: Array) -> float:
    """From 0 for the same colours to 1 for none in common."""
    return max(1 - float(one @ other), 0.0)


@portable
class Colours:
    """A mean over an object's clear views."""

    mean: Array
    seconds: float = 0.0  # Of those views, as far as they are not forgotten.

    def with_sample(self, sample: Array, seconds: float, memory_s: float) -> "Colours":
        total = self.seconds * math.exp(-seconds / memory_s) + seconds
        mean = self.mean + np.float32(seconds / (total + 1e-6)) * (sample - self.mean)
        return Colours(mean / np.float32(math.sqrt(mean @ mean) + 1e-6), total)
