"""Colour evidence on 8-bit Lab images: histograms and differences."""

import cv2
import numpy as np

from contourflow.algorithms.arrays import Array, FloatMap, Image, Mask
from contourflow.algorithms.jit import jit

COLOUR_BINS = (16, 24, 24)
TEXTURE_BINS = (12, 8, 8)
LIMIT = 4.0
RATE = 0.15  # Of every running mean, per frame.
# Finer near grey, where most of the world's colours lie.
_CHROMA = np.arange(256) - 128.0
_CHROMA_BIN = np.clip(12 + 7 * np.arcsinh(_CHROMA / 22), 0, 23).astype(np.int32)
_ROUGHNESS_BIN = np.minimum(np.log1p(np.arange(256) * 0.7) * 2.2, 7).astype(np.uint8)


@jit
def _colour_bins(lab: Image, chroma_bin: Array, out: Array) -> None:
    for y in range(out.shape[0]):
        for x in range(out.shape[1]):
            lightness = lab[y, x, 0] >> 4
            out[y, x] = (lightness * 24 + chroma_bin[lab[y, x, 1]]) * 24 + chroma_bin[lab[y, x, 2]]


def colour_bins(lab: Image) -> Array:
    bins = np.empty(lab.shape[:2], np.uint16)
    _colour_bins(lab, _CHROMA_BIN, bins)
    return bins


@jit
def _texture_bins(mean: Image, across: Image, down: Image, roughness: Array, out: Array) -> None:
    for n in range(len(out)):
        out[n] = (mean[n] * 12 >> 8) * 64 + roughness[across[n]] * 8 + roughness[down[n]]


def texture_bins(lightness: Image) -> Array:
    """Bins of mean lightness and of roughness across and down, which grey video still has."""
    padded = cv2.copyMakeBorder(lightness, 1, 1, 1, 1, cv2.BORDER_REPLICATE)
    across = cv2.blur(cv2.absdiff(padded[1:-1, 2:], padded[1:-1, :-2]), (5, 5))
    down = cv2.blur(cv2.absdiff(padded[2:, 1:-1], padded[:-2, 1:-1]), (5, 5))
    mean, bins = cv2.blur(lightness, (3, 3)), np.empty(lightness.shape, np.uint16)
    _texture_bins(mean.ravel(), across.ravel(), down.ravel(), _ROUGHNESS_BIN, bins.ravel())
    return bins


@jit
def _look_up(table: FloatMap, bins: Array, out: FloatMap) -> None:
    for n in range(len(out)):
        out[n] = table[bins[n]]


def look_up(table: FloatMap, bins: Array, out: FloatMap) -> None:
    _look_up(table, bins.ravel(), out.reshape(-1))


@jit
def _count(bins: Array, probability: FloatMap, counted: Mask, counts: FloatMap) -> None:
    for y in range(bins.shape[0]):
        for x in range(bins.shape[1]):
            if counted[y, x]:
                counts[0, bins[y, x]] += probability[y, x]
                counts[1, bins[y, x]] += np.float32(1) - probability[y, x]


@jit
def _spread(counts: FloatMap, stride: int, out: FloatMap) -> None:
    """Blur along one axis of flattened histograms. What wraps around is negligible."""
    for side in range(2):
        for n in range(counts.shape[1]):
            out[side, n] = np.float32(0.7) * counts[side, n]
        for n in range(counts.shape[1] - stride):
            out[side, n] += np.float32(0.15) * counts[side, np.uint64(n + stride)]
        for n in range(counts.shape[1] - stride):
            out[side, np.uint64(n + stride)] += np.float32(0.15) * counts[side, n]


def histograms(
    bins: Array, probability: FloatMap, counted: Mask, shape: tuple[int, int, int]
) -> FloatMap:
    """Blurred counts of the object (row 0) and of its surroundings (row 1), per 14,400 cells."""
    counts = np.zeros((2, shape[0] * shape[1] * shape[2]), np.float32)
    _count(bins, probability, counted, counts)
    spare = np.empty_like(counts)
    _spread(counts, 1, spare)
    _spread(spare, shape[2], counts)
    _spread(counts, shape[1] * shape[2], spare)
    spare *= np.float32(14400 / bins.size)
    return spare


@jit
def _ratios(counts: FloatMap, out: FloatMap) -> None:
    floor, least, most = np.float32(0.3), np.float32(np.exp(-LIMIT)), np.float32(np.exp(LIMIT))
    for n in range(len(out)):
        ratio = (counts[0, n] + floor) / (np.float32(0.6) * counts[1, n] + floor)
        out[n] = min(max(ratio, least), most)


def log_ratios(counts: FloatMap) -> FloatMap:
    """Object against surroundings, per bin."""
    ratios = np.empty(counts.shape[1], np.float32)
    _ratios(counts, ratios)
    return np.log(ratios, out=ratios)


def with_mask(lab: Image, probability: FloatMap | None = None) -> Image:
    """Add a fourth channel. Four resample and compare much faster than three and one."""
    image = cv2.cvtColor(lab, cv2.COLOR_BGR2BGRA)
    if probability is not None:
        image[..., 3] = cv2.convertScaleAbs(probability, alpha=255)
    return image


def packed(image: Image) -> Array:
    """One little-endian word for each cell of four channels, so that loops over them vectorise."""
    return image.view(np.uint32).ravel()


@jit
def _compare(one: Array, other: Array, mask: FloatMap, distance: FloatMap) -> None:
    for n in range(len(one)):
        a, b = one[n], other[n]
        light = abs(np.int32(a & 255) - np.int32(b & 255))
        red = abs(np.int32(a >> 8 & 255) - np.int32(b >> 8 & 255))
        yellow = abs(np.int32(a >> 16 & 255) - np.int32(b >> 16 & 255))
        distance[n] = np.float32(np.minimum(light + 2 * (red + yellow), 255)) * np.float32(
            1 / 8
        ) + np.float32(1)
        mask[n] = np.float32(np.int32(b >> 24)) * np.float32(1 / 255)


def compare(image: Image, other: Image, out: FloatMap | None = None) -> FloatMap:
    """Two planes: the mask of `other`, and ln(1 + L1 distance / 8) with chroma counted twice.

    Both images come from `with_mask`.
    """
    out = np.empty((2, *image.shape[:2]), np.float32) if out is None else out
    _compare(packed(image), packed(other), out[0].ravel(), out[1].ravel())
    np.log(out[1], out=out[1])
    return out


@jit
def _contrast(lab: Image, mean: Image, out: FloatMap) -> None:
    for n in range(out.shape[1]):
        out[0, n] = (np.float32(lab[3 * n]) - np.float32(mean[3 * n])) / np.float32(20)
        out[1, n] = (np.float32(lab[3 * n + 1]) - np.float32(mean[3 * n + 1])) / np.float32(6)
        out[2, n] = (np.float32(lab[3 * n + 2]) - np.float32(mean[3 * n + 2])) / np.float32(6)


def local_contrast(lab: Image, out: FloatMap) -> None:
    """L, a and b less their 9×9 means."""
    _contrast(lab.ravel(), cv2.blur(lab, (9, 9)).ravel(), out.reshape(3, -1))


def edge_strength(image: Image) -> FloatMap:
    square = np.ones((3, 3), np.uint8)
    return compare(cv2.dilate(image, square), cv2.erode(image, square))[1]
