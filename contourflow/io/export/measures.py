"""Measurements of outlines."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from contourflow.algorithms.arrays import Array


def perimeter_px(rings: Sequence[Array]) -> float:
    """Of all parts and holes."""
    return sum(cv2.arcLength(ring, closed=True) for ring in rings)


def orientation_deg(rings: Sequence[Array]) -> float | None:
    """The long axis, from -90 to 90: 0 is level, and positive is clockwise on the screen."""
    sums = np.zeros(6)
    for ring in rings:
        moments = cv2.moments(ring)  # As if the ring ran clockwise, whichever way it does.
        sign = np.sign(cv2.contourArea(ring, oriented=True))
        sums += sign * np.array([moments[f"m{n}"] for n in ("00", "10", "01", "20", "11", "02")])
    if not sums[0]:
        return None
    x, y, xx, xy, yy = sums[1:] / sums[0]
    return math.degrees(math.atan2(2 * (xy - x * y), (xx - x * x) - (yy - y * y)) / 2)
