"""A linear classifier on features, refitted on every frame from running normal equations."""

from dataclasses import dataclass

import cv2
import numpy as np

from contourflow.algorithms.arrays import FloatMap
from contourflow.algorithms.jit import jit
from contourflow.algorithms.portable import portable

FIRST_ITERATIONS = 40
LATER_ITERATIONS = 6


@dataclass(frozen=True, slots=True, kw_only=True)
class RidgeParams:
    penalty: float  # Over the number of features.
    rate: float
    first_share: float


@portable
class Ridge:
    """Each moment matrix is of the vectors [features, 1, target]."""

    first: FloatMap
    moments: FloatMap
    weights: FloatMap

    def score(self, vectors: FloatMap) -> FloatMap:
        return vectors @ self.weights[:-1] + self.weights[-1]


@jit
def _weigh(vectors: FloatMap, probability: FloatMap, roots: FloatMap, rows: FloatMap) -> None:
    for row in range(len(vectors)):
        for n in range(vectors.shape[1]):
            rows[row, n] = roots[row] * vectors[row, n]
        rows[row, -2], rows[row, -1] = roots[row], roots[row] * (2 * probability[row] - 1)


def _moments(vectors: FloatMap, probability: FloatMap) -> FloatMap:
    share = min(max(float(probability.mean()), 0.01), 0.99)
    # Square-root balancing: a small object counts for more, but not for half.
    balance = probability / share**0.5 + (1 - probability) / (1 - share) ** 0.5
    rows = np.empty((len(vectors), vectors.shape[1] + 2), np.float32)
    _weigh(vectors, probability, np.sqrt(balance / balance.sum()), rows)
    return rows.T @ rows


def _solve(moments: FloatMap, start: FloatMap, penalty: float, iterations: int) -> FloatMap:
    """Conjugate gradients: from the last frame's weights a few steps beat a factorisation."""
    gram, damping = moments[:-1, :-1], np.float32(penalty / len(start))
    weights = start.copy()
    residual = moments[-1, :-1] - gram @ weights - damping * weights
    direction, size = residual, residual @ residual
    for _ in range(iterations):
        if size < 1e-14:
            break
        pushed = gram @ direction + damping * direction
        step = size / (direction @ pushed)
        weights += step * direction
        residual = residual - step * pushed
        size, last_size = residual @ residual, size
        direction = residual + size / last_size * direction
    return weights


def first_ridge(vectors: FloatMap, probability: FloatMap, params: RidgeParams) -> Ridge:
    moments = _moments(vectors, probability)
    start = np.zeros(len(moments) - 1, np.float32)
    return Ridge(moments, moments, _solve(moments, start, params.penalty, FIRST_ITERATIONS))


def refit_ridge(
    ridge: Ridge, vectors: FloatMap, probability: FloatMap, params: RidgeParams
) -> Ridge:
    moments = _moments(vectors, probability)
    fresh = cv2.addWeighted(moments, 1 - params.first_share, ridge.first, params.first_share, 0)
    cv2.addWeighted(fresh, params.rate, ridge.moments, 1 - params.rate, 0, moments)
    weights = _solve(moments, ridge.weights, params.penalty, LATER_ITERATIONS)
    return Ridge(ridge.first, moments, weights)
