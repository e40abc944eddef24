"""The optical flow of Hu et al. (2013), section III-A."""

from collections.abc import Callable

import cv2
import numpy as np

from contourflow.algorithms.arrays import FloatMap, Image
from contourflow.algorithms.jit import jit

LEVELS = 4
SMOOTHNESS = 12.0  # Horn and Schunck's α, in grey levels.
SWEEPS = 10
WINDOW_CELLS = 7
DAMPING = 4.0  # Keeps Lucas and Kanade's system solvable where there is no texture.

# (∂I/∂x, ∂I/∂y, ∂I/∂t at the flow so far, that flow) -> a better flow
Solver = Callable[[FloatMap, FloatMap, FloatMap, FloatMap], FloatMap]


def warp_back(second: Image, flow: FloatMap) -> Image:
    """What each cell of the first frame has become in `second`."""
    rows, columns = flow.shape[:2]
    xs = flow[..., 0] + np.arange(columns, dtype=np.float32)
    ys = flow[..., 1] + np.arange(rows, dtype=np.float32)[:, None]
    return cv2.remap(second, xs, ys, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


@jit
def _relax(dx: FloatMap, dy: FloatMap, dt: FloatMap, u: FloatMap, v: FloatMap) -> None:
    last_y, last_x = u.shape[0] - 1, u.shape[1] - 1
    for _ in range(SWEEPS):
        for y in range(last_y + 1):
            up, down = max(y - 1, 0), min(y + 1, last_y)
            for x in range(last_x + 1):
                left, right = max(x - 1, 0), min(x + 1, last_x)
                mean_u = (u[up, x] + u[down, x] + u[y, right] + u[y, left]) / 4
                mean_v = (v[up, x] + v[down, x] + v[y, right] + v[y, left]) / 4
                a, b = dx[y, x], dy[y, x]
                excess = (a * mean_u + b * mean_v + dt[y, x]) / (SMOOTHNESS**2 + a * a + b * b)
                u[y, x], v[y, x] = mean_u - a * excess, mean_v - b * excess


def _horn_schunck(dx: FloatMap, dy: FloatMap, dt: FloatMap, flow: FloatMap) -> FloatMap:
    u, v = cv2.split(flow)
    _relax(dx, dy, dt - dx * u - dy * v, u, v)
    return cv2.merge([u, v])


def _lucas_kanade(dx: FloatMap, dy: FloatMap, dt: FloatMap, flow: FloatMap) -> FloatMap:
    xx, xy, yy, xt, yt = (
        cv2.blur(product, (WINDOW_CELLS, WINDOW_CELLS))
        for product in (dx * dx, dx * dy, dy * dy, dx * dt, dy * dt)
    )
    xx, yy = xx + DAMPING, yy + DAMPING
    determinant = xx * yy - xy * xy
    return flow + cv2.merge([(xy * yt - yy * xt) / determinant, (xy * xt - xx * yt) / determinant])


def _coarse_to_fine(first: Image, second: Image, solve: Solver) -> FloatMap:
    """Both methods assume motion of under a cell, so they run on a pyramid."""
    pyramid: list[tuple[FloatMap, FloatMap]] = [
        (first.astype(np.float32), second.astype(np.float32))
    ]
    while len(pyramid) < LEVELS and min(pyramid[-1][0].shape) >= 16:
        pyramid.append((cv2.pyrDown(pyramid[-1][0]), cv2.pyrDown(pyramid[-1][1])))
    flow: FloatMap = np.zeros((*pyramid[-1][0].shape, 2), np.float32)
    for one, other in reversed(pyramid):
        flow = 2 * cv2.resize(flow, one.shape[::-1])
        for _ in range(1 if one is pyramid[0][0] else 2):
            warped = warp_back(other, flow)
            both = one + warped
            dx, dy = (cv2.Sobel(both, -1, x, 1 - x, ksize=1, scale=0.25) for x in (1, 0))
            flow = cv2.medianBlur(solve(dx, dy, warped - one, flow), 5)
    return flow


def combined_flow(first: Image, second: Image) -> FloatMap:
    """Horn and Schunck's magnitude in Lucas and Kanade's direction, between two grey frames."""
    magnitude = cv2.magnitude(*cv2.split(_coarse_to_fine(first, second, _horn_schunck)))
    across, down = cv2.split(_coarse_to_fine(first, second, _lucas_kanade))
    direction = cv2.phase(across, down)
    return cv2.merge(cv2.polarToCart(magnitude, direction))
