"""Dense flow on a window, and the affine motions that explain it."""

import cv2
import numpy as np

from contourflow.algorithms.arrays import Affine, Array, FloatMap, Image
from contourflow.algorithms.geometry.affine import translation
from contourflow.algorithms.jit import jit

FIT_STRIDE = 3
FIT_ROUNDS = 4
# Holds the linear part at zero when the weight covers too little area.
RIDGE = 20.0


def dense_flow(source: Image, target: Image, fine: bool, guess: FloatMap | None = None) -> FloatMap:
    """For each cell of `source`, the step to its match in `target`. Overwrites `guess`."""
    # A fresh matcher, since a used one remembers the sizes that it has seen.
    matcher = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    matcher.setFinestScale(0 if fine else 1)
    matcher.setPatchStride(6)
    matcher.setGradientDescentIterations(5)
    matcher.setVariationalRefinementIterations(0)
    return matcher.calc(source, target, guess)  # type: ignore[arg-type]


@jit
def _positions(flow: FloatMap, out: FloatMap) -> None:
    for y in range(flow.shape[0]):
        steps, places = flow[y].ravel(), out[y].ravel()
        for x in range(flow.shape[1]):
            places[2 * x] = steps[2 * x] + np.float32(x)
            places[2 * x + 1] = steps[2 * x + 1] + np.float32(y)


def warp_by_flow(flow: FloatMap, *maps: Array) -> list[Array]:
    """Fetch each cell's values from where its flow points."""
    to = np.empty_like(flow)
    _positions(flow, to)
    edge = cv2.BORDER_REPLICATE
    return [cv2.remap(each, to, None, cv2.INTER_LINEAR, None, edge) for each in maps]


@jit
def _fit(flow: FloatMap, weights: FloatMap, fit: Array) -> None:
    """Least squares, reweighted by a Cauchy loss that narrows on each round."""
    rows, columns = weights.shape
    for done in range(FIT_ROUNDS):
        narrowness = 1 / (8.0 * 0.3**done) ** 2
        sw = sx = sy = su = sv = sxx = sxy = syy = sxu = syu = sxv = syv = 0.0
        for y in range(1, rows, FIT_STRIDE):
            for x in range(1, columns, FIT_STRIDE):
                if weights[y, x] < 0.01:
                    continue
                u, v = flow[y, x, 0], flow[y, x, 1]
                du = x + u - (fit[0, 0] * x + fit[0, 1] * y + fit[0, 2])
                dv = y + v - (fit[1, 0] * x + fit[1, 1] * y + fit[1, 2])
                w = weights[y, x] / (1 + (du * du + dv * dv) * narrowness)
                wx, wy = w * x, w * y
                sw, sx, sy, su, sv = sw + w, sx + wx, sy + wy, su + w * u, sv + w * v
                sxx, sxy, syy = sxx + wx * x, sxy + wx * y, syy + wy * y
                sxu, syu, sxv, syv = sxu + wx * u, syu + wy * u, sxv + wx * v, syv + wy * v
        if sw < 1e-6:
            return
        mean_x, mean_y = sx / sw, sy / sw
        xx, xy, yy = sxx - sx * mean_x + RIDGE, sxy - sx * mean_y, syy - sy * mean_y + RIDGE
        for row, (total, with_x, with_y) in enumerate(((su, sxu, syu), (sv, sxv, syv))):
            along_x, along_y = with_x - total * mean_x, with_y - total * mean_y
            fit[row, 0] = (yy * along_x - xy * along_y) / (xx * yy - xy * xy)
            fit[row, 1] = (xx * along_y - xy * along_x) / (xx * yy - xy * xy)
            fit[row, 2] = total / sw - fit[row, 0] * mean_x - fit[row, 1] * mean_y
            fit[row, row] += 1


def fit_affine(flow: FloatMap, weights: FloatMap, guess: Array | None = None) -> Affine:
    """The map from cells to their matches that most of the weight agrees with.

    Of several such maps it finds the one nearest to the step `guess`.
    """
    x, y = (0, 0) if guess is None else guess
    matrix = translation(x, y)
    _fit(flow, weights, matrix)
    sane = 0.4 < matrix[0, 0] * matrix[1, 1] - matrix[0, 1] * matrix[1, 0] < 2.5
    return matrix if sane else np.eye(3)


def nearest_similarity(matrix: Affine, centre: tuple[float, float]) -> Affine:
    """Drop shear and stretch, which pile up on deforming objects, and keep where `centre` goes."""
    (a, b, u), (c, d, v), _ = matrix.tolist()
    cosine, sine, (x, y) = (a + d) / 2, (c - b) / 2, centre
    u, v = u + (a - cosine) * x + (b + sine) * y, v + (c - sine) * x + (d - cosine) * y
    return np.array([[cosine, -sine, u], [sine, cosine, v], [0.0, 0.0, 1.0]])


@jit
def _residual(flow: FloatMap, matrix: Array, out: FloatMap) -> None:
    for y in range(out.shape[0]):
        base_u = np.float32(matrix[0, 1] * y + matrix[0, 2])
        base_v = np.float32((matrix[1, 1] - 1) * y + matrix[1, 2])
        slope_u, slope_v = np.float32(matrix[0, 0] - 1), np.float32(matrix[1, 0])
        steps = flow[y].ravel()
        for x in range(out.shape[1]):
            du = steps[2 * x] - slope_u * np.float32(x) - base_u
            dv = steps[2 * x + 1] - slope_v * np.float32(x) - base_v
            out[y, x] = np.sqrt(du * du + dv * dv)


def residual(flow: FloatMap, matrix: Affine) -> FloatMap:
    """How far, in cells, each cell's flow is from an affine motion."""
    out = np.empty(flow.shape[:2], np.float32)
    _residual(flow, matrix, out)
    return out
