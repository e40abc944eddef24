"""Bilinear resampling. Nearly all maps are upright, and go by rows and then by columns."""

from typing import NamedTuple

import cv2
import numpy as np

from contourflow.algorithms.arrays import Array, Field
from contourflow.algorithms.kernel import kernel


class Lookup(NamedTuple):
    """Where cell (u, v) reads: at index (a·u + b·v + x, c·u + d·v + y)."""

    a: float
    b: float
    x: float
    c: float
    d: float
    y: float


@kernel
def _taps(
    first: float, step: float, count: int, side: int, channels: int, averaged: bool, repeats: bool
) -> tuple[Array, Field]:
    """Along one axis, the two or four indices that each cell reads, and their weights."""
    points = 2 if averaged else 1
    indices = np.empty((2 * points, count * channels), np.uint32)
    weights = np.empty(indices.shape, np.float32)
    for tap in range(2 * points):
        offset = (tap // 2 - 0.5) / 2 if averaged else 0.0
        for cell in range(count):
            place = min(max(first + (cell + offset) * step, -2.0), side + 1.0)
            index = int(np.floor(place)) + tap % 2
            weight = (1 - abs(place - index)) / points if repeats or 0 <= index < side else 0.0
            for channel in range(channels):
                at = cell * channels + channel
                indices[tap, at] = min(max(index, 0), side - 1) * channels + channel
                weights[tap, at] = weight
    return indices, weights


@kernel
def _upright(
    values: Array,
    channels: int,
    axes: tuple[float, float, float, float],
    averaged: bool,
    repeats: bool,
    fill: float,
    rounding: float,
    out: Array,
) -> None:
    """Both arrays have their channels run together with their columns."""
    x, across, y, down = axes
    width, side = out.shape[1], values.shape[1] // channels
    us, u_weights = _taps(x, across, width // channels, side, channels, averaged, repeats)
    vs, v_weights = _taps(y, down, len(out), len(values), 1, averaged, repeats)
    low, high = int(us.min()), int(us.max()) + 1
    line, row = np.empty(values.shape[1], np.float32), np.empty(width, np.float32)
    span, level = line[low:high], np.float32(fill)
    for v in range(len(out)):
        # Values count from `fill`, which a tap without weight therefore reads.
        span[:] = 0
        for tap in range(0, len(vs), 2):
            upper, lower = values[vs[tap, v], low:high], values[vs[tap + 1, v], low:high]
            p, q = v_weights[tap, v], v_weights[tap + 1, v]
            for n in range(len(span)):
                span[n] += p * (np.float32(upper[n]) - level) + q * (np.float32(lower[n]) - level)
        row[:] = fill + rounding
        for tap in range(0, len(us), 2):
            for n in range(width):
                row[n] += (
                    u_weights[tap, n] * line[us[tap, n]]
                    + u_weights[tap + 1, n] * line[us[tap + 1, n]]
                )
        for n in range(width):
            out[v, n] = row[n]


def resample(
    values: Array,
    lookup: Lookup,
    shape: tuple[int, int],
    fill: float | None = None,
    averaged: bool = False,
) -> Array:
    """`values` are uint8 or float32. Beyond them lies `fill`, or else their edge is repeated.

    If `averaged`, each cell is the mean of 2×2 points spread over it.
    """
    if lookup.b or lookup.c:
        return _turned(values, lookup, shape, fill, averaged)
    out = np.empty((*shape, *values.shape[2:]), values.dtype)
    _upright(
        np.ascontiguousarray(values).reshape(len(values), -1),
        values.shape[2] if values.ndim == 3 else 1,
        (lookup.x, lookup.a, lookup.y, lookup.d),
        averaged,
        fill is None,
        float(fill or 0),
        0.5 if values.dtype == np.uint8 else 0.0,
        out.reshape(shape[0], -1),
    )
    return out


def _turned(
    values: Array, lookup: Lookup, shape: tuple[int, int], fill: float | None, averaged: bool
) -> Array:
    rows, columns = shape
    if averaged:
        a, b, x, c, d, y = lookup
        halved = Lookup(a / 2, b / 2, x - (a + b) / 4, c / 2, d / 2, y - (c + d) / 4)
        fine = _turned(values, halved, (2 * rows, 2 * columns), fill, averaged=False)
        return cv2.resize(fine, (columns, rows), interpolation=cv2.INTER_AREA)
    return cv2.warpAffine(
        values,
        np.array((lookup[:3], lookup[3:])),
        (columns, rows),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE if fill is None else cv2.BORDER_CONSTANT,
        borderValue=(fill or 0.0,) * 4,
    )


def prepare_resampling() -> None:
    """Compile or load the kernel for both kinds of array, so that no frame waits."""
    for dtype in (np.uint8, np.float32):
        resample(np.zeros((1, 1), dtype), Lookup(1.0, 0.0, 0.0, 0.0, 1.0, 0.0), (1, 1))
