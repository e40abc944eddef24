"""The kernel that resamples along an axis-aligned map: first by rows, then by columns."""

import numpy as np

from contourflow.algorithms.arrays import Array, FloatMap
from contourflow.algorithms.jit import jit


@jit
def _taps(
    first: float, step: float, count: int, side: int, channels: int, averaged: bool, repeats: bool
) -> tuple[Array, FloatMap]:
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


@jit
def resample_axis_aligned(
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
