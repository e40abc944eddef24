"""Feature maps of a picture, from the pretrained backbone."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from contourflow.algorithms.arrays import FloatMap, Image
from contourflow.algorithms.inference import Net, open_net
from contourflow.algorithms.jit import jit
from contourflow.algorithms.window import View, Window, warp

LAYER_CHANNELS = (64, 128, 256)
LAYER_STRIDES = (4, 8, 16)
IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)[:, None, None] * 255
IMAGENET_SPREAD = np.array([0.229, 0.224, 0.225], np.float32)[:, None, None] * 255


def network_input(pixels: Image) -> FloatMap:
    rgb = np.array(cv2.split(pixels)[::-1], np.float32)
    rgb -= IMAGENET_MEAN
    rgb /= IMAGENET_SPREAD
    return rgb[None]


@jit
def _normalise(vectors: FloatMap, out: FloatMap) -> None:
    for row in range(len(vectors)):
        energy = np.float32(0)
        for n in range(vectors.shape[1]):
            energy += vectors[row, n] * vectors[row, n]
        gain = np.float32(1) / (np.sqrt(energy) + np.float32(1e-6))
        for n in range(vectors.shape[1]):
            out[row, n] = gain * vectors[row, n]


def unit_rows(vectors: FloatMap) -> FloatMap:
    units = np.empty_like(vectors)
    _normalise(vectors, units)
    return units


@dataclass(frozen=True, slots=True, eq=False)
class FeatureMap:
    window: Window
    vectors: FloatMap  # One row per cell.

    def spread(self, values: FloatMap, window: Window) -> FloatMap:
        """One value per vector, on the cells of another window."""
        return warp(values.reshape(self.window.shape), self.window, window)

    def gather(self, values: FloatMap, window: Window) -> FloatMap:
        """The mean of `values` around each vector."""
        side = round(self.window.cell_px / window.cell_px) | 1
        return warp(cv2.blur(values, (side, side)), window, self.window).ravel()


@dataclass(frozen=True, slots=True, eq=False)
class Features:
    fine: FeatureMap  # Layer 1.
    middle: FeatureMap  # Layers 2 and 3 together.
    coarse: FeatureMap  # Layer 3.


class Backbone:
    def __init__(self, find_model: Callable[[], Path]) -> None:
        self._find_model = find_model

    @cached_property
    def _net(self) -> Net:
        return open_net(self._find_model())

    def __call__(self, view: View) -> Features:
        outputs = self._net(network_input(view.pixels))
        fine, second, third = (
            _feature_map(maps[0], stride, view.window)
            for maps, stride in zip(outputs, LAYER_STRIDES, strict=True)
        )
        joined = np.empty((len(second.vectors), sum(LAYER_CHANNELS[1:])), np.float32)
        deep = third.vectors.reshape(*third.window.shape, -1)
        _join(second.vectors, second.window.columns, deep, joined)
        return Features(fine, FeatureMap(second.window, joined), third)


@jit
def _join(own: FloatMap, columns: int, deep: FloatMap, out: FloatMap) -> None:
    """`deep` has half as many cells a side, each in the place of every other one of `own`."""
    for cell in range(len(own)):
        y, x = divmod(cell, columns)
        upper, lower = deep[y // 2], deep[min((y + 1) // 2, len(deep) - 1)]
        left, right = x // 2, min((x + 1) // 2, deep.shape[1] - 1)
        a, b, c, d = upper[left], upper[right], lower[left], lower[right]
        mean = out[cell, own.shape[1] :]
        for n in range(own.shape[1]):
            out[cell, n] = own[cell, n]
        for n in range(len(mean)):
            mean[n] = np.float32(0.25) * (a[n] + b[n] + c[n] + d[n])


def _feature_map(maps: FloatMap, stride: int, seen: Window) -> FeatureMap:
    rows, columns, channels = maps.shape
    # Feature cell i is centred on input pixel stride · i.
    back = (stride - 1) / 2 * seen.cell_px
    window = Window(seen.x - back, seen.y - back, stride * seen.cell_px, columns, rows)
    return FeatureMap(window, unit_rows(maps.reshape(-1, channels)))
