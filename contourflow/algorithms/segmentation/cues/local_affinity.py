"""Propagates the labels of nearby cells to each cell, weighted by colour similarity."""

import cv2
import numpy as np

from contourflow.algorithms.arrays import FloatMap, Image
from contourflow.algorithms.jit import jit

SIDE = 5  # Of the square of samples.
LIGHTNESS_GAIN, CHROMA_GAIN = 0.006**0.5, 0.033**0.5


@jit
def _scale(lab: Image, planes: FloatMap) -> None:
    for n in range(planes.shape[1]):
        planes[0, n] = np.float32(LIGHTNESS_GAIN) * lab[3 * n]
        planes[1, n] = np.float32(CHROMA_GAIN) * lab[3 * n + 1]
        planes[2, n] = np.float32(CHROMA_GAIN) * lab[3 * n + 2]


@jit
def _vote(cells: FloatMap, samples: FloatMap, labels: FloatMap, step: int, out: FloatMap) -> None:
    rows, columns = out.shape
    first = (len(labels) - rows) // 2 - SIDE // 2 * step
    one, floor = np.float32(1), np.float32(0.1)
    # Rows of its own and unsigned indices let the loop along x be vectorised.
    votes, weights = np.empty(columns, np.float32), np.empty(columns, np.float32)
    for y in range(rows):
        votes[:], weights[:] = 0, 0
        for down in range(SIDE):
            v = np.uint64(first + y + down * step)
            for x in range(columns):
                vote = weight = np.float32(0)
                for across in range(SIDE):
                    u = np.uint64(first + x + across * step)
                    light = cells[0, y, x] - samples[0, v, u]
                    red, yellow = (
                        cells[1, y, x] - samples[1, v, u],
                        cells[2, y, x] - samples[2, v, u],
                    )
                    spread = one + light * light + red * red + yellow * yellow
                    affinity = one / (spread * spread)
                    vote += affinity * labels[v, u]
                    weight += affinity
                votes[x] += vote
                weights[x] += weight
        for x in range(columns):
            out[y, x] = (votes[x] + floor) / (max(weights[x] - votes[x], np.float32(0)) + floor)


def _planes(lab: Image) -> FloatMap:
    planes = np.empty((3, *lab.shape[:2]), np.float32)
    _scale(lab.ravel(), planes.reshape(3, -1))
    return planes


def nearby_log_ratios(
    lab: Image, samples: Image, probability: FloatMap, steps: tuple[int, ...], out: FloatMap
) -> None:
    """A plane for each distance between samples. `probability` is theirs, of the object."""
    reach = SIDE // 2 * max(steps)
    samples, labels = (
        cv2.copyMakeBorder(each, reach, reach, reach, reach, cv2.BORDER_REPLICATE)
        for each in (samples, probability)
    )
    cells, samples = _planes(lab), _planes(samples)
    for step, plane in zip(steps, out, strict=True):
        _vote(cells, samples, labels, step, plane)
    np.log(out, out=out)
