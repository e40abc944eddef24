"""Narrow-band level-set evolution: Hu et al. (2013), section II. φ is negative inside."""

import numpy as np

from contourflow.algorithms.arrays import Array, FloatMap
from contourflow.algorithms.jit import jit

BAND_CELLS = 4.0
# Reinitialising on every step stops the front from moving.
STEPS_PER_REINITIALISATION = 5


@jit
def _band(phi: FloatMap, width: float, cells: Array) -> int:
    count = 0
    for y in range(phi.shape[0]):
        for x in range(phi.shape[1]):
            if abs(phi[y, x]) < width:
                cells[count, 0], cells[count, 1] = y, x
                count += 1
    return count


@jit
def _advance(
    phi: FloatMap, force: FloatMap, cells: Array, steps: int, dt: float, epsilon: float
) -> None:
    last_y, last_x = phi.shape[0] - 1, phi.shape[1] - 1
    change = np.empty(len(cells), np.float32)
    for _ in range(steps):
        for n in range(len(cells)):
            y, x = cells[n, 0], cells[n, 1]
            up, down, left, right = (
                max(y - 1, 0),
                min(y + 1, last_y),
                max(x - 1, 0),
                min(x + 1, last_x),
            )
            here = phi[y, x]
            back_x, ahead_x = here - phi[y, left], phi[y, right] - here
            back_y, ahead_y = here - phi[up, x], phi[down, x] - here
            speed = min(max(force[y, x], -1.0), 1.0)
            side = 1.0 if speed > 0 else -1.0
            upwind_x = max(side * back_x, -side * ahead_x, 0.0)
            upwind_y = max(side * back_y, -side * ahead_y, 0.0)
            dx, dy = (back_x + ahead_x) / 2, (back_y + ahead_y) / 2
            dxy = (phi[down, right] - phi[down, left] - phi[up, right] + phi[up, left]) / 4
            curvature = (
                (ahead_x - back_x) * dy * dy - 2 * dx * dy * dxy + (ahead_y - back_y) * dx * dx
            )
            # Flat spots have no gradient to divide by.
            smoothing = curvature / max(dx * dx + dy * dy, 1e-12)
            change[n] = epsilon * smoothing - speed * np.sqrt(upwind_x**2 + upwind_y**2)
        for n in range(len(cells)):
            phi[cells[n, 0], cells[n, 1]] += dt * change[n]


@jit
def _reinitialise(phi: FloatMap, width: float, out: FloatMap) -> None:
    rows, columns = phi.shape
    reach, zero, one = int(np.ceil(width)), np.float32(0), np.float32(1)
    out[:] = width * width
    ends = np.empty((4, 2), np.float32)
    for y in range(rows - 1):
        for x in range(columns - 1):
            a, b, c, d = phi[y, x], phi[y, x + 1], phi[y + 1, x + 1], phi[y + 1, x]
            if (a < 0) == (b < 0) and (a < 0) == (c < 0) and (a < 0) == (d < 0):
                continue
            # Marching squares: the contour's pieces in this square, measured from its corner.
            found = 0
            if (a < 0) != (b < 0):
                ends[found, 0], ends[found, 1] = a / (a - b), 0
                found += 1
            if (b < 0) != (c < 0):
                ends[found, 0], ends[found, 1] = 1, b / (b - c)
                found += 1
            if (d < 0) != (c < 0):
                ends[found, 0], ends[found, 1] = d / (d - c), 1
                found += 1
            if (a < 0) != (d < 0):
                ends[found, 0], ends[found, 1] = 0, a / (a - d)
                found += 1
            for first in range(0, found, 2):
                from_x, from_y = ends[first, 0], ends[first, 1]
                along_x, along_y = ends[first + 1, 0] - from_x, ends[first + 1, 1] - from_y
                inverse = one / max(along_x * along_x + along_y * along_y, np.float32(1e-12))
                left, right = max(x - reach + 1, 0), min(x + reach + 1, columns)
                for v in range(max(y - reach + 1, 0), min(y + reach + 1, rows)):
                    to_y = np.float32(v - y) - from_y
                    for u in range(left, right):
                        to_x = np.float32(u - x) - from_x
                        t = min(max((to_x * along_x + to_y * along_y) * inverse, zero), one)
                        across, down = to_x - t * along_x, to_y - t * along_y
                        at = np.uint64(v), np.uint64(u)
                        out[at] = min(out[at], across * across + down * down)
    for y in range(rows):
        for x in range(columns):
            # The floor keeps a cell that lies on the contour on its side of it.
            distance = max(np.sqrt(out[y, x]), np.float32(1e-4))
            out[y, x] = -distance if phi[y, x] < 0 else distance


def reinitialise(phi: FloatMap, band_cells: float = BAND_CELLS) -> FloatMap:
    """The distance to φ's sub-pixel zero level, signed like φ, and clipped beyond the band."""
    phi = np.ascontiguousarray(phi, np.float32)
    distance = np.empty_like(phi)
    _reinitialise(phi, float(band_cells), distance)
    return distance


def evolve(
    phi: FloatMap, force: FloatMap, steps: int, dt: float = 0.45, curvature_weight: float = 0.2
) -> FloatMap:
    """Advance eq. (2) by `steps`. A positive force, clipped to ±1, moves the contour outwards.

    `phi` must be a distance near its zero level. The paper's Δt of 0.001 barely moves the front.
    """
    if not 0 < dt <= 0.7 or not 0 <= curvature_weight * dt <= 0.25:
        raise ValueError(f"dt = {dt} with curvature_weight = {curvature_weight} is unstable")
    phi = np.clip(phi, -BAND_CELLS, BAND_CELLS).astype(np.float32, order="C", copy=False)
    force = np.ascontiguousarray(force, np.float32)
    cells = np.empty((phi.size, 2), np.int32)
    for done in range(0, steps, STEPS_PER_REINITIALISATION):
        if done:
            phi = reinitialise(phi)
        band = cells[: _band(phi, BAND_CELLS, cells)]
        count = min(STEPS_PER_REINITIALISATION, steps - done)
        _advance(phi, force, band, count, float(dt), float(curvature_weight))
    return phi
