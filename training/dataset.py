"""Cues with their ground truth, stored as bytes and served in batches of one shape."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from contourflow.algorithms.arrays import Array, FloatMap, Mask
from contourflow.algorithms.window import Window, crop

STEPS_PER_UNIT = 24


@dataclass(frozen=True, slots=True)
class Sample:
    planes: Array  # int8, (rows, columns, cues + 1); the last is the mask, or -1 off the frame.
    unseen: float  # Cells of the object outside the window.


def make_sample(cues: FloatMap, window: Window, truth: Mask) -> Sample:
    coverage = crop(truth.view(np.uint8) * np.uint8(127), window).pixels.view(np.int8)
    coverage = np.where(window.within(truth.shape[::-1]), coverage, np.int8(-1))
    quantised = np.clip(np.rint(cues * STEPS_PER_UNIT), -127, 127).astype(np.int8)
    planes = np.concatenate([quantised, coverage[None]]).transpose(1, 2, 0)
    unseen = np.count_nonzero(truth) / window.cell_px**2 - coverage.clip(0).sum() / 127
    return Sample(np.ascontiguousarray(planes), max(float(unseen), 0.0))


def save_samples(samples: Iterable[Sample], path: Path) -> None:
    """One flat file, so that it can be mapped and need not fit in memory."""
    path.parent.mkdir(parents=True, exist_ok=True)
    index = []
    with path.with_suffix(".bin").open("wb") as file:
        for sample in samples:
            index.append((file.tell(), *sample.planes.shape, round(sample.unseen)))
            file.write(sample.planes.data)
    np.save(path.with_suffix(".npy"), np.array(index))


def load_samples(path: Path) -> list[Sample]:
    data = np.memmap(path.with_suffix(".bin"), np.int8, "r")
    return [
        Sample(data[at : at + rows * columns * depth].reshape(rows, columns, depth), float(unseen))
        for at, rows, columns, depth, unseen in np.load(path.with_suffix(".npy"))
    ]


class Batches:
    def __init__(self, samples: list[Sample], size: int, rng: np.random.Generator) -> None:
        self._samples, self._size, self._rng = samples, size, rng
        self._by_shape = defaultdict(list)
        for sample in samples:
            self._by_shape[sample.planes.shape].append(sample)

    def draw(self) -> tuple[Array, Array]:
        """Planes as (batch, rows, columns, cues + 1), and each sample's unseen cells."""
        rng = self._rng
        alike = self._by_shape[self._samples[rng.integers(len(self._samples))].planes.shape]
        chosen = [alike[i] for i in rng.choice(len(alike), min(self._size, len(alike)), False)]
        planes = np.stack([sample.planes[:, :: rng.choice([-1, 1])] for sample in chosen])
        return planes, np.array([sample.unseen for sample in chosen], np.float32)
