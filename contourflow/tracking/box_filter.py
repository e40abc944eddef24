"""A Kalman filter on an object's full box, in seconds.

The centre's x and y, the log of the width and the log of the height are filtered apart. Each has a
value, a rate, and the outline's offset from the value. An outline that lacks a part lacks it for
many frames, so it tells how the box moves better than where the box is.
"""

import math
from dataclasses import dataclass

import numpy as np

from contourflow.algorithms.arrays import Affine, Array, Box
from contourflow.algorithms.geometry.affine import scale_of
from contourflow.algorithms.portable import portable

Four = tuple[float, float, float, float]


@dataclass(frozen=True, slots=True, kw_only=True)
class FilterParams:
    """Standard deviations of x and y in the object's sizes, and of the log width and height."""

    detection: Four = (0.07, 0.08, 0.16, 0.07)
    outline: Four = (0.03, 0.03, 0.12, 0.03)
    outline_offset: Four = (0.08, 0.08, 0.25, 0.1)
    offset_s: float = 1.0  # How long such an offset lasts.
    first_rate: Four = (2.5, 2.0, 0.3, 0.3)  # Per second.
    rate_change: Four = (0.45, 0.25, 0.07, 0.07)  # Within a second.
    # Likewise, per squared size a second: what moves fast soon changes its perspective.
    speed_change: Four = (0.1, 0.1, 0.05, 0.05)
    rate_s: Four = (6.0, 6.0, 1.5, 1.5)  # How long a rate lasts.
    max_step_s: float = 2.0


FILTER = FilterParams()
_VALUE, _VALUE_AND_OFFSET = np.array([1.0, 0.0, 0.0]), np.array([1.0, 0.0, 1.0])


@portable
class BoxFilter:
    mean: Array  # (4, 3)
    covariance: Array  # (4, 3, 3)

    @staticmethod
    def first(box: Box, velocity: tuple[float, float] = (0.0, 0.0)) -> "BoxFilter":
        mean = np.zeros((4, 3))
        mean[:, 0], mean[:2, 1] = _measured(box), velocity
        spreads = np.array([FILTER.detection, FILTER.first_rate, FILTER.outline_offset]).T
        variances = np.square(spreads * _units(mean)[:, None])
        return BoxFilter(mean, variances[:, :, None] * np.eye(3))

    @property
    def box(self) -> Box:
        x, y, log_width, log_height = self.mean[:, 0].tolist()
        width, height = math.exp(log_width), math.exp(log_height)
        return x - width / 2, y - height / 2, width, height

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
        return BoxFilter(mean, self.covariance)

    def predicted(self, elapsed_s: float, camera: Affine) -> "BoxFilter":
        step, units = min(elapsed_s, FILTER.max_step_s), _units(self.mean)
        kept = math.exp(-step / FILTER.offset_s)
        transition = np.zeros((4, 3, 3))
        transition[:] = (1, step, 0), (0, 1, 0), (0, 0, kept)
        transition[:, 1, 1] = np.exp(np.divide(-step, FILTER.rate_s))
        changes = np.square(FILTER.rate_change * units)
        speed = math.hypot(*self.velocity) / units[0]
        changes += np.square(np.multiply(FILTER.speed_change, speed**2) * units)
        shape = np.array([[step**3 / 3, step**2 / 2, 0], [step**2 / 2, step, 0], [0, 0, 0]])
        noise = changes[:, None, None] * shape
        noise[:, 2, 2] = np.square(FILTER.outline_offset * units) * (1 - kept**2)
        mean = (transition @ self.mean[:, :, None])[:, :, 0]
        mean[:2, :2] = camera[:2, :2] @ mean[:2, :2]
        mean[:2, 0] += camera[:2, 2]
        mean[2:, 0] += math.log(scale_of(camera))
        return BoxFilter(mean, transition @ self.covariance @ transition.transpose(0, 2, 1) + noise)

    def with_detection(self, box: Box, doubt: float = 1.0) -> "BoxFilter":
        """`doubt` multiplies the measurement's standard deviations."""
        return self._updated(box, _VALUE, np.multiply(FILTER.detection, doubt))

    def with_outline(self, box: Box) -> "BoxFilter":
        return self._updated(box, _VALUE_AND_OFFSET, np.array(FILTER.outline))

    def with_place(self, box: Box, doubt: float) -> "BoxFilter":
        """Like `with_detection`, for a box whose size was not measured."""
        return self._updated(
            box, _VALUE, np.multiply(FILTER.detection, (doubt, doubt, np.inf, np.inf))
        )

    def with_part(self, box: Box, doubt: float) -> "BoxFilter":
        """`box` is this one, moved over the object's visible part. No move is no news."""
        moved = np.abs(_measured(box) - self.mean[:, 0]) > 1e-6
        spreads = np.where(moved, np.multiply(FILTER.outline_offset, doubt), np.inf)
        updated = self._updated(box, _VALUE, spreads)
        updated.mean[2:, 1] = 0  # Nothing would check its growth.
        return updated

    def with_new_outline(self, box: Box) -> "BoxFilter":
        """The outline was replaced. Its step to `box` is no motion."""
        mean, covariance = self.mean.copy(), self.covariance.copy()
        mean[:, 2] = _measured(box) - mean[:, 0]
        covariance[:, 2, :] = covariance[:, :, 2] = -covariance[:, 0, :]
        covariance[:, 2, 2] = covariance[:, 0, 0] + np.square(FILTER.outline * _units(mean))
        return BoxFilter(mean, covariance)

    def _updated(self, box: Box, observed: Array, spreads: Array) -> "BoxFilter":
        shared = self.covariance @ observed
        gain = shared / (shared @ observed + np.square(spreads * _units(self.mean)))[:, None]
        mean = self.mean + gain * (_measured(box) - self.mean @ observed)[:, None]
        return BoxFilter(mean, self.covariance - gain[:, :, None] * shared[:, None, :])


def _measured(box: Box) -> Array:
    x, y, width, height = box
    return np.array([x + width / 2, y + height / 2, math.log(width), math.log(height)])


def _units(mean: Array) -> Array:
    size = math.exp((mean[2, 0] + mean[3, 0]) / 2)
    return np.array([size, size, 1.0, 1.0])
