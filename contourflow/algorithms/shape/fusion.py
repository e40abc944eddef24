"""Weighted fusion of the colour result with the prior: Hu et al. (2013), eqs. (22) and (23)."""

import numpy as np

from contourflow.algorithms.arrays import FloatMap
from contourflow.algorithms.jit import jit

BETA = 150.0
MIN_TAU = 1e-3  # Eq. (23) underflows to zero, and eq. (22) divides by it.
STEPS = 4
DT = 0.45
# As printed, the two equations switch from colour to prior at a difference of this many units.
SWITCH = 2.1


@jit
def _fuse(colour: FloatMap, prior: FloatMap, tolerance: FloatMap, out: FloatMap) -> None:
    for n in range(len(out)):
        unit = tolerance[n] / SWITCH
        gap = (colour[n] - prior[n]) / unit
        # Below this the weight is under 1e-3, and most cells are.
        if abs(gap) < 1.25:
            out[n] = colour[n]
            continue
        tau = max(BETA * np.exp(-min(gap * gap, 30.0)), MIN_TAU)
        for _ in range(STEPS):
            ratio = (gap / tau) ** 2
            gap -= 2 * DT * gap * (1.0 if ratio > 12 else 1 - np.exp(-ratio))
        out[n] = prior[n] + gap * unit


def fuse(colour: FloatMap, prior: FloatMap, tolerance: FloatMap) -> FloatMap:
    """Keep `colour` where it is within `tolerance` of `prior`, and move to `prior` elsewhere."""
    fused = np.empty_like(colour)
    _fuse(colour.ravel(), prior.ravel(), tolerance.ravel(), fused.ravel())
    return fused
