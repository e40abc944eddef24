"""Cues with their ground truth, stored as bytes, and the replay buffer that serves batches."""

from collections import deque
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from contourflow.algorithms.arrays import Array, FloatMap, Mask
from contourflow.algorithms.window import Window, crop

STEPS_PER_UNIT = 24
FULL_COVERAGE = 127


@dataclass(frozen=True, slots=True)
class Sample:
    planes: Array  # int8, (rows, columns, cues + 1); the last is the coverage, or -1 off the frame.
    unseen: float  # Cells of the object outside the window.


def coverage_of(truth: Mask, window: Window) -> tuple[Array, float]:
    """The last plane of a sample, and its `unseen`."""
    coverage = crop(truth.view(np.uint8) * np.uint8(FULL_COVERAGE), window).pixels.view(np.int8)
    coverage = np.where(window.within(truth.shape[::-1]), coverage, np.int8(-1))
    unseen = np.count_nonzero(truth) / window.cell_px**2 - coverage.clip(0).sum() / FULL_COVERAGE
    return coverage, max(float(unseen), 0.0)


def make_sample(cues: FloatMap, coverage: Array, unseen: float) -> Sample:
    quantised = np.clip(np.rint(cues * STEPS_PER_UNIT), -127, 127).astype(np.int8)
    return Sample(np.concatenate([quantised, coverage[None]]).transpose(1, 2, 0), unseen)


def save_samples(samples: list[Sample], path: Path) -> None:
    """All cells in one array, and a row per sample: its first cell, rows, columns and unseen."""
    cells = [each.planes.reshape(-1, each.planes.shape[2]) for each in samples]
    firsts = np.cumsum([0, *map(len, cells)])
    index = [
        (at, *each.planes.shape[:2], round(each.unseen))
        for at, each in zip(firsts, samples, strict=False)
    ]
    with path.open("wb") as file:
        np.save(file, np.ascontiguousarray(np.concatenate(cells)))
        np.save(file, np.array(index))


def load_samples(path: Path) -> tuple[Array, Array]:
    with path.open("rb") as file:
        return np.load(file), np.load(file)


class RingIndex:
    """Keeps track of the samples in a buffer of `capacity` cells, where new ones replace old."""

    def __init__(self, capacity: int) -> None:
        self._capacity, self._head = capacity, 0
        self._chunks: deque[Array] = deque()
        self.rows = np.empty((0, 4), np.int64)

    def place(self, cells: int, index: Array) -> int:
        """Make room for a file's samples, and return the cell at which they go."""
        if self._head + cells > self._capacity:
            self._drop(self._head, self._capacity)
            self._head = 0
        first, self._head = self._head, self._head + cells
        self._drop(first, self._head)
        self._chunks.append(index + np.array([first, 0, 0, 0]))
        self.rows = np.concatenate(self._chunks)
        return first

    def _drop(self, first: int, end: int) -> None:
        while self._chunks and first <= self._chunks[0][0, 0] < end:
            self._chunks.popleft()
