"""DAMLSM's binary level set (section 3.3). Here φ is +1 inside and −1 outside, as in eq. (8)."""

import cv2
import numpy as np

from contourflow.algorithms.arrays import FloatMap, Image
from contourflow.algorithms.jit import jit

EDGE_SIGMA_CELLS = 1.0
HALF_EDGE_SLOPE = 8.0  # Grey levels a cell.
# The paper gives none of these.
XI, MU, TAU, DT = 0.25, 0.9, 6.0, 0.4


def edge_strength(pixels: Image) -> FloatMap:
    """T of eq. (12), squashed to below 1 so that one ξ suits every contrast."""
    grey = cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY).astype(np.float32)
    down, across = np.gradient(cv2.GaussianBlur(grey, (0, 0), EDGE_SIGMA_CELLS))
    squared = across**2 + down**2
    return squared / (squared + np.float32(HALF_EDGE_SLOPE**2))


@jit
def _descend(
    phi: FloatMap, region: FloatMap, edge: FloatMap, weights: FloatMap, out: FloatMap
) -> None:
    xi, mu, tau, dt = weights[0], weights[1], weights[2], weights[3]
    for y in range(1, phi.shape[0] - 1):
        for x in range(1, phi.shape[1] - 1):
            here = phi[y, x]
            around = (phi[y, x - 1], phi[y, x + 1], phi[y - 1, x], phi[y + 1, x])
            if abs(here + sum(around)) == 5:
                out[y, x] = here
                continue
            # The flux of ∇φ/|∇φ| through the cell's sides, each with its own slope along it.
            slope_x, slope_y = (around[1] - around[0]) / 2, (around[3] - around[2]) / 2
            curvature = 0.0
            for side in range(4):
                rise, along = around[side] - here, slope_y if side < 2 else slope_x
                curvature += rise / np.sqrt(rise * rise + along * along + 1)
            change = (
                mu * curvature - 2 * xi * edge[y, x] * here - 4 * here * (here * here - 1) / tau
            )
            if min(here, min(around)) < 0 <= max(here, max(around)):
                change += region[y - 1, x - 1]
            else:
                change += np.sign(here)
            out[y, x] = min(max(here + dt * change, -1.0), 1.0)


def evolve_binary(phi: FloatMap, region: FloatMap, edge: FloatMap, steps: int) -> FloatMap:
    """Eq. (16). `region` stands for R′, and acts at the front only; away from it, φ settles."""
    phi = np.pad(np.clip(phi, -1, 1), 1, constant_values=-1).astype(np.float32)
    region, edge = np.ascontiguousarray(region, np.float32), np.pad(edge, 1).astype(np.float32)
    weights, spare = np.array([XI, MU, TAU, DT], np.float32), phi.copy()
    for _ in range(steps):
        _descend(phi, region, edge, weights, spare)
        phi, spare = spare, phi
    return phi[1:-1, 1:-1].copy()
