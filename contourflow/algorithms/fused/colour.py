"""Colour evidence on 8-bit Lab pictures: histograms, nearby samples and differences."""

import cv2
import numpy as np

from contourflow.algorithms.arrays import Array, Field, Image, Mask
from contourflow.algorithms.kernel import kernel

COLOUR_BINS = (16, 24, 24)
TEXTURE_BINS = (12, 8, 8)
LIMIT = 4.0
# Finer near grey, where most of the world's colours lie.
_CHROMA = np.arange(256) - 128.0
_CHROMA_BIN = np.clip(12 + 7 * np.arcsinh(_CHROMA / 22), 0, 23).astype(np.int32)
_ROUGHNESS_BIN = np.minimum(np.log1p(np.arange(256) * 0.7) * 2.2, 7).astype(np.uint8)
_LOG_DISTANCE = np.log1p(np.arange(256, dtype=np.float32) / 8)
_LIGHTNESS_BIN = np.arange(256, dtype=np.int32) * 12 // 256


@kernel
def _colour_bins(lab: Image, chroma_bin: Array, out: Array) -> None:
    for y in range(out.shape[0]):
        for x in range(out.shape[1]):
            lightness = lab[y, x, 0] >> 4
            out[y, x] = (lightness * 24 + chroma_bin[lab[y, x, 1]]) * 24 + chroma_bin[lab[y, x, 2]]


def colour_bins(lab: Image) -> Array:
    bins = np.empty(lab.shape[:2], np.int32)
    _colour_bins(lab, _CHROMA_BIN, bins)
    return bins


def texture_bins(lightness: Image) -> Array:
    """Bins of mean lightness and of roughness across and down, which grey video still has."""
    padded = cv2.copyMakeBorder(lightness, 1, 1, 1, 1, cv2.BORDER_REPLICATE)
    across = cv2.blur(cv2.absdiff(padded[1:-1, 2:], padded[1:-1, :-2]), (5, 5))
    down = cv2.blur(cv2.absdiff(padded[2:, 1:-1], padded[:-2, 1:-1]), (5, 5))
    roughness = cv2.LUT(across, _ROUGHNESS_BIN * 8) + cv2.LUT(down, _ROUGHNESS_BIN)
    return cv2.LUT(cv2.blur(lightness, (3, 3)), _LIGHTNESS_BIN * 64) + roughness


@kernel
def _count(bins: Array, probability: Field, counted: Mask, counts: Field) -> None:
    for y in range(bins.shape[0]):
        for x in range(bins.shape[1]):
            if counted[y, x]:
                counts[0, bins[y, x]] += probability[y, x]
                counts[1, bins[y, x]] += 1 - probability[y, x]


@kernel
def _spread(counts: Field, stride: int, out: Field) -> None:
    """Blur along one axis of flattened histograms. What wraps around is negligible."""
    for side in range(2):
        for n in range(counts.shape[1]):
            out[side, n] = np.float32(0.7) * counts[side, n]
        for n in range(counts.shape[1] - stride):
            out[side, n] += np.float32(0.15) * counts[side, np.uint64(n + stride)]
        for n in range(counts.shape[1] - stride):
            out[side, np.uint64(n + stride)] += np.float32(0.15) * counts[side, n]


def histograms(
    bins: Array, probability: Field, counted: Mask, shape: tuple[int, int, int]
) -> Field:
    """Blurred counts of the object (row 0) and of its surroundings (row 1), per 14,400 cells."""
    counts = np.zeros((2, shape[0] * shape[1] * shape[2]), np.float32)
    _count(bins, probability, counted, counts)
    spare = np.empty_like(counts)
    _spread(counts, 1, spare)
    _spread(spare, shape[2], counts)
    _spread(counts, shape[1] * shape[2], spare)
    return spare * np.float32(14400 / bins.size)


def log_ratios(counts: Field) -> Field:
    """Object against surroundings, per bin."""
    ratio = (counts[0] + np.float32(0.3)) / (np.float32(0.6) * counts[1] + np.float32(0.3))
    return np.clip(np.log(ratio), -LIMIT, LIMIT)


@kernel
def _vote(now: Field, samples: Field, step: int, out: Field) -> None:
    _, rows, columns = now.shape
    one, floor = np.float32(1), np.float32(0.1)
    # Rows of its own and unsigned indices let the inner loop be vectorised.
    votes, weights = np.empty(columns, np.float32), np.empty(columns, np.float32)
    for y in range(rows):
        for x in range(columns):
            votes[x], weights[x] = 0, 0
        for sample in range(25):
            v, shift = np.uint64(y + sample // 5 * step), np.uint64(sample % 5 * step)
            for x in range(columns):
                u = np.uint64(x) + shift
                light = now[0, y, x] - samples[0, v, u]
                red, yellow = now[1, y, x] - samples[1, v, u], now[2, y, x] - samples[2, v, u]
                chroma = red * red + yellow * yellow
                spread = one + light * light * np.float32(0.006) + chroma * np.float32(0.033)
                likeness = one / (spread * spread)
                votes[x] += likeness * samples[3, v, u]
                weights[x] += likeness
        for x in range(columns):
            out[y, x] = (votes[x] + floor) / (weights[x] - votes[x] + floor)


def nearby_log_ratio(now: Field, samples: list[Field], step: int, out: Field) -> None:
    """Let 5×5 samples, `step` cells apart, vote on each cell by likeness of colour.

    `now` holds planes of L, a and b; `samples` the same, then the probability of the object.
    """
    reach = 2 * step
    padded = np.empty((4, out.shape[0] + 2 * reach, out.shape[1] + 2 * reach), np.float32)
    for plane, room in zip(samples, padded, strict=True):
        cv2.copyMakeBorder(plane, reach, reach, reach, reach, cv2.BORDER_REPLICATE, room)
    _vote(now, padded, step, out)
    np.log(out, out=out)


def colour_distance(one: Image, other: Image) -> Field:
    """ln(1 + L1 / 8), with chroma counted twice."""
    light, red, yellow = cv2.split(cv2.absdiff(one, other))
    chroma = cv2.add(red, yellow)
    return cv2.LUT(cv2.add(light, cv2.add(chroma, chroma)), _LOG_DISTANCE)


def planes_of(lab: Image) -> Field:
    return np.array(cv2.split(lab), np.float32)


def local_contrast(lab: Image, planes: Field, out: Field) -> None:
    """L, a and b less their 9×9 means."""
    np.subtract(planes, planes_of(cv2.blur(lab, (9, 9))), out=out)
    out *= np.array([1 / 20, 1 / 6, 1 / 6], np.float32)[:, None, None]


def edge_strength(lab: Image) -> Field:
    square = np.ones((3, 3), np.uint8)
    return colour_distance(cv2.dilate(lab, square), cv2.erode(lab, square))
