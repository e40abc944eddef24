"""A Kalman filter on an object's full box, in seconds.

The centre's x and y, the log of the width and the log of the height are filtered apart. Each has a
value, a rate, and the outline's offset from the value. An outline that lacks a part lacks it for
many frames, so it tells how the box moves better than where the box is.
"""

import math
from dataclasses import dataclass

import numpy as np

from contourflow.algorithms.arrays import Affine, Array, Box
from contourflow.algorithms.geometry.boxes import moved_over
from contourflow.algorithms.jit import jit
from contourflow.algorithms.portable import portable

Four = tuple[float, float, float, float]


@dataclass(frozen=True, slots=True, kw_only=True)
class FilterParams:
    """Standard deviations of x and y in the object's sizes, and of the log width and height."""

    detection: Four = (0.045, 0.08, 0.16, 0.07)
    outline: Four = (0.02, 0.03, 0.12, 0.03)
    outline_offset: Four = (0.08, 0.08, 0.15, 0.05)
    offset_s: float = 1.0  # How long such an offset lasts.
    first_rate: Four = (2.5, 2.0, 0.3, 0.3)  # Per second.
    rate_change: Four = (0.5, 0.25, 0.14, 0.14)  # Within a second.
    # Likewise, per squared size a second: what moves fast soon changes its perspective.
    speed_change: Four = (0.1, 0.1, 0.05, 0.05)
    rate_s: Four = (6.0, 6.0, 2.5, 2.5)  # How long a rate lasts.
    max_step_s: float = 2.0


FILTER = FilterParams()
_PROCESS = np.column_stack(
    [
        FILTER.rate_change,
        FILTER.speed_change,
        FILTER.rate_s,
        FILTER.outline_offset,
        np.full(4, FILTER.offset_s),
    ]
)
# An object may be lost for days, and its filter must stay finite.
MAX_SIZES_PER_S, MAX_LOG_SIDE = 10.0, 10.0


@portable
class BoxFilter:
    mean: Array  # (4, 3)
    covariance: Array  # (4, 3, 3)
    box: Box  # That of the mean.

    @staticmethod
    def first(box: Box, velocity: tuple[float, float] = (0.0, 0.0)) -> "BoxFilter":
        mean = np.zeros((4, 3))
        mean[:, 0], mean[:2, 1] = _measured(box), velocity
        spreads = np.array([FILTER.detection, FILTER.first_rate, FILTER.outline_offset]).T
        variances = np.square(spreads * _units(mean)[:, None])
        return BoxFilter(mean, variances[:, :, None] * np.eye(3), _box(mean))

    @property
    def velocity(self) -> tuple[float, float]:
        """In pixels a second, against the background."""
        return float(self.mean[0, 1]), float(self.mean[1, 1])

    @property
    def spread(self) -> Array:
        """The standard deviations of the four values."""
        return np.sqrt(self.covariance[:, 0, 0])

    def at(self, box: Box) -> "BoxFilter":
        """With the same velocity on another box, whose size is taken to be steady."""
        mean = self.mean.copy()
        mean[:, 0], mean[2:, 1], mean[:, 2] = _measured(box), 0, 0
        return BoxFilter(mean, self.covariance, _box(mean))

    def stopped(self) -> "BoxFilter":
        return BoxFilter(self.mean * (1, 0, 1), self.covariance, self.box)

    def predicted(self, elapsed_s: float, camera: Affine) -> "BoxFilter":
        mean, covariance = self.mean.copy(), self.covariance.copy()
        _predict(mean, covariance, min(float(elapsed_s), FILTER.max_step_s), camera, _PROCESS)
        return BoxFilter(mean, covariance, _box(mean))

    def with_detection(self, box: Box, doubt: float = 1.0) -> "BoxFilter":
        """`doubt` multiplies the measurement's standard deviations."""
        return self._updated(box, False, np.multiply(FILTER.detection, doubt))

    def with_outline(self, box: Box) -> "BoxFilter":
        return self._updated(box, True, np.array(FILTER.outline))

    def with_place(self, box: Box) -> "BoxFilter":
        """Like `with_detection`, for a box whose size was not measured."""
        doubts = 1, 1, np.inf, np.inf
        return self._updated(box, False, np.multiply(FILTER.detection, doubts))

    def with_part(self, part: Box) -> "BoxFilter":
        """A visible part only tells that the full box is over it. If it is, that is no news."""
        box = moved_over(self.box, part)
        moved = np.abs(_measured(box) - self.mean[:, 0]) > 1e-6
        spreads = np.where(moved, np.multiply(FILTER.outline_offset, 2), np.inf)
        updated = self._updated(box, False, spreads)
        updated.mean[2:, 1] = 0  # Nothing would check its growth.
        return updated

    def with_edges(
        self, box: Box, size: tuple[int, int], margin: float, doubt: float
    ) -> "BoxFilter":
        """`box` is all of the object, which may be entering the frame or have gained a part.

        Only an edge that the frame does not cut, and that did not leap, shows how it moved.
        """

        def start_along(axis: int) -> float:
            start, extent = box[axis], box[axis + 2]
            # Where each of the expected edges would put the box.
            low, high = self.box[axis], self.box[axis] + self.box[axis + 2] - extent
            if (is_low_cut := start < margin) != (start + extent > size[axis] - margin):
                return high if is_low_cut else low
            has_leapt = abs(high - low) > extent / 4
            return min(low, high, key=lambda at: abs(at - start)) if has_leapt else (low + high) / 2

        expected = self.at((start_along(0), start_along(1), *box[2:]))
        return expected.with_detection(box, doubt).at(box)

    def with_new_outline(self, box: Box) -> "BoxFilter":
        """The outline was replaced. Its step to `box` is no motion."""
        mean, covariance = self.mean.copy(), self.covariance.copy()
        mean[:, 2] = _measured(box) - mean[:, 0]
        covariance[:, 2, :] = covariance[:, :, 2] = -covariance[:, 0, :]
        covariance[:, 2, 2] = covariance[:, 0, 0] + np.square(FILTER.outline * _units(mean))
        return BoxFilter(mean, covariance, self.box)

    def _updated(self, box: Box, has_offset: bool, spreads: Array) -> "BoxFilter":
        mean, covariance = self.mean.copy(), self.covariance.copy()
        _update(mean, covariance, _measured(box), float(has_offset), spreads)
        return BoxFilter(mean, covariance, _box(mean))


def _measured(box: Box) -> Array:
    x, y, width, height = box
    return np.array([x + width / 2, y + height / 2, math.log(width), math.log(height)])


def _box(mean: Array) -> Box:
    x, y, log_width, log_height = mean[:, 0].tolist()
    width, height = math.exp(log_width), math.exp(log_height)
    return x - width / 2, y - height / 2, width, height


@jit
def _units(mean: Array) -> Array:
    size = math.exp((mean[2, 0] + mean[3, 0]) / 2)
    return np.array([size, size, 1.0, 1.0])


@jit
def _predict(mean: Array, covariance: Array, step: float, camera: Affine, process: Array) -> None:
    units = _units(mean)
    speed = min(math.hypot(mean[0, 1], mean[1, 1]) / units[0], MAX_SIZES_PER_S)
    for n in range(4):
        rate_change, speed_change, rate_s, offset, offset_s = process[n]
        m, p = mean[n], covariance[n]
        kept = 1.0, math.exp(-step / rate_s), math.exp(-step / offset_s)
        m[0] += step * m[1]
        for k in range(3):
            p[0, k] += step * p[1, k]
        for k in range(3):
            p[k, 0] += step * p[k, 1]
        for j in range(3):
            m[j] *= kept[j]
            for k in range(3):
                p[j, k] *= kept[j] * kept[k]
        change = (rate_change**2 + (speed_change * speed**2) ** 2) * units[n] ** 2
        p[0, 0] += change * step**3 / 3
        p[0, 1] += change * step**2 / 2
        p[1, 0] += change * step**2 / 2
        p[1, 1] += change * step
        p[2, 2] += (offset * units[n]) ** 2 * (1 - kept[2] ** 2)
    for k in range(2):
        x, y = mean[0, k], mean[1, k]
        for axis in range(2):
            mean[axis, k] = camera[axis, 0] * x + camera[axis, 1] * y + camera[axis, 2] * (k == 0)
    zoom = math.log(abs(camera[0, 0] * camera[1, 1] - camera[0, 1] * camera[1, 0]) + 1e-12) / 2
    for n in range(2, 4):
        mean[n, 0] = min(max(mean[n, 0] + zoom, 0.0), MAX_LOG_SIDE)


@jit
def _update(mean: Array, covariance: Array, measured: Array, offset: float, spreads: Array) -> None:
    """What is measured is the value plus `offset` times the outline's offset."""
    units = _units(mean)
    for n in range(4):
        m, p = mean[n], covariance[n]
        shared = p[0, 0] + offset * p[0, 2], p[1, 0] + offset * p[1, 2], p[2, 0] + offset * p[2, 2]
        variance = shared[0] + offset * shared[2] + (spreads[n] * units[n]) ** 2
        error = measured[n] - m[0] - offset * m[2]
        for j in range(3):
            m[j] += shared[j] / variance * error
            for k in range(3):
                p[j, k] -= shared[j] / variance * shared[k]
