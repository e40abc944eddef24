"""Shape registration by scale, rotation and translation: Hu et al. (2013), section V-A.

Paragios's criterion on the contour itself: the template's φ, scaled with the shape, should vanish
at each of the contour's points. Least squares is dragged by an occlusion, so the loss is Cauchy's.
"""

import math
from collections.abc import Iterable

import numpy as np

from contourflow.algorithms.arrays import Affine, Array, FloatMap
from contourflow.algorithms.geometry.affine import invert, transform_points
from contourflow.algorithms.jit import jit
from contourflow.algorithms.outline import Outline, centroid_of

SCAN_LINES = 32  # Across the outline, each way.
# The loss's width narrows from step to step: wide finds the basin, narrow ignores hidden parts.
# Each pair is for points outside and inside the template. An occluder's edge lies inside, so those
# lose weight sooner; but not at the end, or the fit would be biased outwards.
WIDTHS_CELLS = np.array([(2.0, 1.0), (1.2, 0.5), (0.35, 0.35)])
MAX_STEPS = 12  # At each width.
MIN_STEP = 0.02  # Of the width: a step this small is the last.
GOOD_LOSS = 0.55  # Of 1, when no point fits. After a fit this good, no other guess is tried.


@jit
def _crossings(phi: FloatMap, stride: int, points: Array) -> int:
    count = 0
    for y in range(stride // 2, phi.shape[0], stride):
        for x in range(phi.shape[1] - 1):
            here, ahead = phi[y, x], phi[y, x + 1]
            if (here < 0) != (ahead < 0) and count < len(points):
                points[count, 0], points[count, 1] = x + here / (here - ahead), y
                count += 1
    for y in range(phi.shape[0] - 1):
        for x in range(stride // 2, phi.shape[1], stride):
            here, ahead = phi[y, x], phi[y + 1, x]
            if (here < 0) != (ahead < 0) and count < len(points):
                points[count, 0], points[count, 1] = x, y + here / (here - ahead)
                count += 1
    return count


def contour_points(outline: Outline) -> Array:
    """Points spread along the contour, in frame coordinates."""
    stride = max(round(math.sqrt(outline.phi.size) / SCAN_LINES), 1)
    points = np.empty((2 * SCAN_LINES**2, 2))
    count = _crossings(outline.phi, stride, points)
    return transform_points(outline.window.frame_from_cell, points[:count])


@jit
def _solve(system: Array) -> None:
    """Gauss–Jordan on a positive definite system, whose last column becomes the solution."""
    for pivot in range(4):
        for row in range(4):
            factor = system[row, pivot] / system[pivot, pivot]
            for column in range(5):
                if row != pivot:
                    system[row, column] -= factor * system[pivot, column]
    for row in range(4):
        system[row, 4] /= system[row, row]


@jit
def _linearise(
    template: FloatMap, points: Array, delta: Array, width: Array, warp_cost: float, system: Array
) -> float:
    """The loss at `delta`, and in `system` the normal equations of a step from there."""
    last_y, last_x = template.shape[0] - 1, template.shape[1] - 1
    slopes = np.empty((5, len(points)))
    a, b = delta[0], delta[1]
    scale = math.hypot(1 + a, b)
    loss = warp_cost * (a * a + b * b)
    for n in range(len(points)):
        px, py = points[n, 0] - last_x / 2, points[n, 1] - last_y / 2
        x = min(max(points[n, 0] + a * px - b * py + delta[2], 0.0), last_x - 1e-3)
        y = min(max(points[n, 1] + b * px + a * py + delta[3], 0.0), last_y - 1e-3)
        u, v = int(x), int(y)
        top_rise = template[v, u + 1] - template[v, u]
        bottom_rise = template[v + 1, u + 1] - template[v + 1, u]
        top = template[v, u] + (x - u) * top_rise
        dy = template[v + 1, u] + (x - u) * bottom_rise - top
        dx = top_rise + (y - v) * (bottom_rise - top_rise)
        miss = (top + (y - v) * dy) / scale
        off = miss / (width[1] if miss < 0 else width[0])
        root = 1 / (width[0] * math.sqrt((1 + off * off) * len(points)))  # Of the weight.
        slopes[0, n] = root * (dx * px + dy * py - miss)
        slopes[1, n] = root * (dy * px - dx * py)
        slopes[2, n], slopes[3, n], slopes[4, n] = root * dx, root * dy, -root * miss * scale
        loss += off * off / (1 + off * off) / len(points)
    for row in range(4):
        for column in range(5):
            total = 0.0
            for n in range(len(points)):
                total += slopes[row, n] * slopes[column, n]
            system[row, column] = total
        system[row, row] += warp_cost + 1e-3 if row < 2 else 1e-3
    system[0, 4] -= warp_cost * a
    system[1, 4] -= warp_cost * b
    return loss


@jit
def _fit(template: FloatMap, points: Array, widths: Array, warp_cost: float, delta: Array) -> float:
    """Gauss–Newton on `delta`: p → p + a·p + b·p⊥ + t, about the template's centre."""
    system, loss = np.empty((4, 5)), 0.0
    radius = min(template.shape) / 3
    for width in widths:
        for _ in range(MAX_STEPS):
            loss = _linearise(template, points, delta, width, warp_cost, system)
            _solve(system)
            largest = 0.0
            for row in range(4):
                step = system[row, 4] if row > 1 else min(max(system[row, 4], -0.1), 0.1)
                delta[row] += step
                largest = max(largest, abs(step) * (1.0 if row > 1 else radius))
            if largest < MIN_STEP * width[1]:
                break
    return loss


def register(
    points: Array, template: FloatMap, guesses: Iterable[Affine], warp_cost: float = 0.0
) -> Affine:
    """The pose at which `template` best fits the contour `points`, from the best of `guesses`.

    `warp_cost` is the cost of a squared change of scale or angle from a guess.
    """
    middle_x, middle_y = (template.shape[1] - 1) / 2, (template.shape[0] - 1) / 2
    fits = []
    for guess in guesses:
        delta = np.zeros(4)
        loss = _fit(
            template, transform_points(invert(guess), points), WIDTHS_CELLS, warp_cost, delta
        )
        fits.append((loss, delta, guess))
        if loss < GOOD_LOSS:
            break
    _, delta, guess = min(fits, key=lambda fit: fit[0])
    a, b, x, y = delta.tolist()
    x, y = x - a * middle_x + b * middle_y, y - b * middle_x - a * middle_y
    return guess @ invert(np.array([[1 + a, -b, x], [b, 1 + a, y], [0, 0, 1]]))


def centred(pose: Affine, template: FloatMap, outline: Outline) -> Affine:
    """`pose`, shifted to put the template's centroid on the outline's."""
    shifted = pose.copy()
    shifted[:2, 2] = outline.centroid - pose[:2, :2] @ centroid_of(template < 0)
    return shifted
