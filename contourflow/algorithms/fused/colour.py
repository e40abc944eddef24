"""Colour evidence on 8-bit Lab pictures: histograms, nearby samples and differences."""

import cv2
import numpy as np

from contourflow.algorithms.arrays import Array, Field, Image
from contourflow.algorithms.kernel import kernel

COLOUR_BINS = (16, 24, 24)
TEXTURE_BINS = (12, 8, 8)
LIMIT = 4.0
# Finer near grey, where most of the world's colours lie.
_CHROMA = np.arange(256) - 128.0
_CHROMA_BIN = np.clip(12 + 7 * np.arcsinh(_CHROMA / 22), 0, 23).astype(np.int32)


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


def texture_bins(lightness: Field) -> Array:
    """Bins of mean lightness and of roughness across and down, which grey video still has."""
    bins = (cv2.blur(lightness, (3, 3)) * np.float32(11.99 / 255)).astype(np.int32)
    for across, down in ((1, 0), (0, 1)):
        slope = cv2.blur(np.abs(cv2.Sobel(lightness, -1, across, down, ksize=1)), (5, 5))
        bins = bins * 8 + np.minimum(np.log1p(slope * np.float32(0.7)) * 2.2, 7).astype(np.int32)
    return bins


@kernel
def _count(bins: Array, inside: Field, outside: Field, counts: Field) -> None:
    for y in range(bins.shape[0]):
        for x in range(bins.shape[1]):
            counts[0, bins[y, x]] += inside[y, x]
            counts[1, bins[y, x]] += outside[y, x]


def histograms(bins: Array, inside: Field, outside: Field, shape: tuple[int, int, int]) -> Field:
    """Blurred counts of the object (row 0) and of its surroundings (row 1), per 14,400 cells."""
    counts = np.zeros((2, shape[0] * shape[1] * shape[2]), np.float32)
    _count(bins, inside, outside, counts)
    spread, single = np.array([0.15, 0.7, 0.15], np.float32), np.ones(1, np.float32)
    planes = cv2.sepFilter2D(counts.reshape(-1, shape[2]), -1, spread, spread)
    planes = cv2.sepFilter2D(planes.reshape(2 * shape[0], -1), -1, single, spread)
    return planes.reshape(2, -1) * np.float32(14400 / bins.size)


def log_ratios(counts: Field) -> Field:
    """Object against surroundings, per bin."""
    ratio = (counts[0] + np.float32(0.3)) / (np.float32(0.6) * counts[1] + np.float32(0.3))
    return np.clip(np.log(ratio), -LIMIT, LIMIT)


@kernel
def _vote(now: Field, samples: Field, step: int, inside: Field, total: Field) -> None:
    one, softness = np.float32(1), np.float32(1 / 60)
    for y in range(now.shape[1]):
        light, red, yellow, votes, weights = now[0, y], now[1, y], now[2, y], inside[y], total[y]
        for down in range(0, 5 * step, step):
            for across in range(0, 5 * step, step):
                their_light, their_red = (
                    samples[0, y + down, across:],
                    samples[1, y + down, across:],
                )
                their_yellow, label = samples[2, y + down, across:], samples[3, y + down, across:]
                for x in range(len(light)):
                    d0 = (light[x] - their_light[x]) * np.float32(0.6)
                    d1, d2 = red[x] - their_red[x], yellow[x] - their_yellow[x]
                    likeness = one / (one + (d0 * d0 + 2 * (d1 * d1 + d2 * d2)) * softness)
                    likeness *= likeness
                    votes[x] += likeness * label[x]
                    weights[x] += likeness


def nearby_log_ratio(now: Field, samples: Field, step: int) -> Field:
    """Let 5×5 samples, `step` cells apart, vote on each cell by likeness of colour.

    `now` holds planes of L, a and b; `samples` the same, then the probability of the object.
    """
    reach = 2 * step
    padded = np.stack(
        [cv2.copyMakeBorder(p, reach, reach, reach, reach, cv2.BORDER_REPLICATE) for p in samples]
    )
    inside, total = np.zeros((2, *now.shape[1:]), np.float32)
    _vote(now, padded, step, inside, total)
    floor = np.float32(0.1)
    return np.clip(np.log((inside + floor) / (total - inside + floor)), -LIMIT, LIMIT)


@kernel
def _difference(one: Image, other: Image, out: Field) -> None:
    for y in range(out.shape[0]):
        for x in range(out.shape[1]):
            light = abs(np.int32(one[y, x, 0]) - np.int32(other[y, x, 0]))
            red = abs(np.int32(one[y, x, 1]) - np.int32(other[y, x, 1]))
            yellow = abs(np.int32(one[y, x, 2]) - np.int32(other[y, x, 2]))
            out[y, x] = 1 + (light + 2 * (red + yellow)) / 8


def colour_distance(one: Image, other: Image) -> Field:
    """ln(1 + L1 / 8), with chroma counted twice."""
    out = np.empty(one.shape[:2], np.float32)
    _difference(one, other, out)
    return np.log(out, out=out)


def planes_of(lab: Image) -> Field:
    return np.array(cv2.split(lab), np.float32)


def local_contrast(planes: Field) -> list[Field]:
    """L, a and b less their 9×9 means."""
    return [
        (plane - cv2.blur(plane, (9, 9))) * np.float32(1 / usual)
        for plane, usual in zip(planes, (20, 6, 6), strict=True)
    ]


def edge_strength(lab: Image) -> Field:
    square = np.ones((3, 3), np.uint8)
    return colour_distance(cv2.dilate(lab, square), cv2.erode(lab, square))
