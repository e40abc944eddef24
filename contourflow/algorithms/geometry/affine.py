"""Affine maps of the plane, as 3×3 matrices."""

import numpy as np

from contourflow.algorithms.arrays import Affine, Array, Box


def translation(x: float, y: float) -> Affine:
    return np.array([[1.0, 0.0, x], [0.0, 1.0, y], [0.0, 0.0, 1.0]])


def invert(matrix: Affine) -> Affine:
    (a, b, x), (c, d, y), _ = matrix.tolist()
    det = a * d - b * c
    return np.array(
        [
            [d / det, -b / det, (b * y - d * x) / det],
            [-c / det, a / det, (c * x - a * y) / det],
            [0.0, 0.0, 1.0],
        ]
    )


def scale_of(matrix: Affine) -> float:
    """The factor by which lengths grow, on average."""
    return float(abs(matrix[0, 0] * matrix[1, 1] - matrix[0, 1] * matrix[1, 0]) ** 0.5)


def transform_points(matrix: Affine, points: Array) -> Array:
    """Map points given as (..., 2)."""
    return points @ matrix[:2, :2].T + matrix[:2, 2]


def transform_box(matrix: Affine, box: Box) -> Box:
    """The axis-aligned box around a transformed box."""
    x, y, width, height = map(float, box)
    (a, b, u), (c, d, v), _ = matrix.tolist()
    left = a * x + b * y + u + min(a * width, 0) + min(b * height, 0)
    top = c * x + d * y + v + min(c * width, 0) + min(d * height, 0)
    return left, top, abs(a * width) + abs(b * height), abs(c * width) + abs(d * height)
