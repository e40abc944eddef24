"""SAM's embeddings of positions, ages and points. They are computed outside the graphs."""

from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from contourflow.algorithms.arrays import Array

Grid = tuple[int, int]  # Rows and columns.

CHANNELS = 256
MEMORY_CHANNELS = 64
MAX_POINTER_AGE = 15
LONGEST_WAVE = 10_000.0
CACHED_GRIDS = 8


class Embeddings:
    def __init__(self, path: Path) -> None:
        with np.load(path) as file:
            self._tables = dict(file)
        self.no_mask: Array = self._tables["no_mask"]
        self.no_memory: Array = self._tables["no_memory"]
        self.no_object: Array = self._tables["no_object"]
        self.patches = lru_cache(CACHED_GRIDS)(self._patches)
        self.cells = lru_cache(CACHED_GRIDS)(self._cells)

    def points(self, places: Array, labels: Array) -> Array:
        """`places` are fractions of the image's width and height."""
        tokens = self._fourier(places) + self._tables["point_labels"][labels]
        # SAM was trained with one token of padding after the points, and two without points.
        return np.vstack([tokens, *[self._tables["no_point"]] * (1 if len(labels) else 2)])[None]

    def memory_age(self, age: int) -> Array:
        """1 is the latest memory, and 0 one that the user gave."""
        return self._tables["memory_ages"][age - 1]

    def pointer_ages(self, ages: Array) -> Array:
        angles = np.outer(ages / MAX_POINTER_AGE, _frequencies(CHANNELS // 4).repeat(2))
        waves = np.hstack([np.sin(angles), np.cos(angles)], dtype=np.float32)
        return waves @ self._tables["pointer_age_weight"].T + self._tables["pointer_age_bias"]

    def mask_logits(self, mask: Array) -> Array:
        """A mask that the user gave, as the prompt at stride 4 that SAM was trained with."""
        blocks = mask.reshape(len(mask) // 4, 4, -1, 4)
        weight, bias = self._tables["mask_weight"], self._tables["mask_bias"]
        return np.einsum("aybx,yx->ab", blocks, weight) + bias

    def _patches(self, grid: Grid) -> Array:
        """What the image encoder adds to its patches."""
        background = [
            cv2.resize(channel, grid[::-1], interpolation=cv2.INTER_CUBIC)
            for channel in self._tables["background"]
        ]
        window = np.tile(self._tables["window"], (1, grid[0] // 8, grid[1] // 8))
        return np.ascontiguousarray((np.stack(background) + window).transpose(1, 2, 0))

    def _cells(self, grid: Grid) -> Array:
        """What the decoder adds to the coarse features."""
        return self._fourier((_columns_and_rows(grid) + 0.5) / grid[::-1])[None]

    def _fourier(self, places: Array) -> Array:
        angles = 2 * np.pi * (2 * places - 1) @ self._tables["frequencies"]
        return np.hstack([np.sin(angles), np.cos(angles)], dtype=np.float32)


@lru_cache(CACHED_GRIDS)
def sine_positions(grid: Grid, channels: int) -> Array:
    """Of each cell, as in DETR: waves down the image, then waves across it."""
    turns = (_columns_and_rows(grid)[:, ::-1] + 1) / grid
    angles = 2 * np.pi * turns[..., None] * _frequencies(channels // 4)
    waves = np.stack([np.sin(angles), np.cos(angles)], axis=-1, dtype=np.float32)
    return waves.reshape(-1, channels)


@lru_cache(CACHED_GRIDS)
def rotations(grid: Grid) -> tuple[Array, Array]:
    """Each cell's cosines and signed sines for the rotary embedding."""
    angles = _columns_and_rows(grid)[..., None] * _frequencies(CHANNELS // 4)
    angles = angles.reshape(len(angles), -1)
    angles = np.hstack([-angles, angles])
    return np.cos(angles).astype(np.float32), np.sin(angles).astype(np.float32)


def _columns_and_rows(grid: Grid) -> Array:
    return np.indices(grid)[::-1].reshape(2, -1).T


def _frequencies(count: int) -> Array:
    return LONGEST_WAVE ** (-np.arange(count) / count)
