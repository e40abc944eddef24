"""Where an outline meets other tracked objects. Colour cannot tell who owns that place."""

from collections.abc import Sequence

import numpy as np

from contourflow.algorithms.affine import invert, move_points
from contourflow.algorithms.arrays import Affine, Array, Field
from contourflow.algorithms.outline import Outline
from contourflow.algorithms.shape.canvas import REACH_CELLS, shape_of

TOUCHING_CELLS = 1.5
LEAST_FREE_SHARE = 0.25  # Of a contour: less says too little of its pose.


def others_on_canvas(others: Sequence[Outline], pose: Affine, grid: tuple[int, int]) -> Field:
    return np.minimum.reduce([shape_of(other, pose, grid) for other in others])


def free_points(points: Array, others: Field, pose: Affine) -> Array:
    """The contour's points that touch no other object, unless too few are left."""
    cells = np.rint(move_points(invert(pose), points)).astype(int)
    x, y = cells.clip(0, np.subtract(others.shape[::-1], 1)).T
    free = points[others[y, x] > TOUCHING_CELLS]
    return free if len(free) >= LEAST_FREE_SHARE * len(points) else points


def settled(observed: Field, template: Field, others: Field, trims: bool) -> Field:
    """The template's parts within others are hidden; what leaves it near them is theirs."""
    shape = np.where(others < TOUCHING_CELLS, np.minimum(observed, template), observed)
    if trims:
        shape = np.where(others < REACH_CELLS, np.maximum(shape, template - 0.5), shape)
    return shape
