"""Feature maps of a picture, from the pretrained backbone."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from contourflow.algorithms.arrays import Field, Image
from contourflow.algorithms.nets import Net, open_net
from contourflow.algorithms.window import View, Window, regrid

LAYER_CHANNELS = (64, 128, 256)
LAYER_STRIDES = (4, 8, 16)
IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)[:, None, None] * 255
IMAGENET_SPREAD = np.array([0.229, 0.224, 0.225], np.float32)[:, None, None] * 255


def network_input(pixels: Image) -> Field:
    rgb = np.array(cv2.split(pixels)[::-1], np.float32)
    return ((rgb - IMAGENET_MEAN) / IMAGENET_SPREAD)[None]


def unit_rows(vectors: Field) -> Field:
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors)) + np.float32(1e-6)
    return vectors / lengths[:, None]


@dataclass(frozen=True, slots=True, eq=False)
class FeatureMap:
    window: Window
    vectors: Field  # One row per cell.

    def spread(self, values: Field, window: Window) -> Field:
        """One value per vector, on the cells of another window."""
        return regrid(values.reshape(self.window.shape), self.window, window)

    def gather(self, values: Field, window: Window) -> Field:
        """The mean of `values` around each vector."""
        side = round(self.window.cell_px / window.cell_px) | 1
        return regrid(cv2.blur(values, (side, side)), window, self.window).ravel()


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
        deep = third.vectors.reshape(*third.window.shape, -1)
        rows, columns = second.window.shape
        deep = _halfway(_halfway(deep, rows).swapaxes(0, 1), columns).swapaxes(0, 1)
        joined = np.hstack([second.vectors, deep.reshape(rows * columns, -1)])
        return Features(fine, FeatureMap(second.window, joined), third)


def _halfway(maps: Field, count: int) -> Field:
    """Twice as many cells along the first axis; the old ones keep their places."""
    index = np.arange(count)
    return (maps[index // 2] + maps[np.minimum((index + 1) // 2, len(maps) - 1)]) * np.float32(0.5)


def _feature_map(maps: Field, stride: int, seen: Window) -> FeatureMap:
    rows, columns, channels = maps.shape
    # Feature cell i is centred on input pixel stride · i.
    back = (stride - 1) / 2 * seen.cell_px
    window = Window(seen.x - back, seen.y - back, stride * seen.cell_px, columns, rows)
    return FeatureMap(window, unit_rows(maps.reshape(-1, channels)))
