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


def move_points(matrix: Affine, points: Array) -> Array:
    """Map points given as (..., 2)."""
    return points @ matrix[:2, :2].T + matrix[:2, 2]


def move_box(matrix: Affine, box: Box) -> Box:
    """The upright box around a moved box."""
    x, y, width, height = box
    corners = np.array([[x, y], [x + width, y], [x, y + height], [x + width, y + height]])
    xs, ys = move_points(matrix, corners).T.tolist()
    return min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)
