"""The Markov random field posterior and its force: Hu et al. (2013), section IV."""

import cv2
import numpy as np

from contourflow.algorithms.arrays import FloatMap

SIGMA = 0.21
NEIGHBOURHOOD_CELLS = 3  # The side of N_X, which the paper leaves open.
FORCE_REACH_CELLS = 2  # l


def neighbour_logits(pixel_logits: FloatMap) -> FloatMap:
    """The logarithm of eq. (16) over eq. (17). Added to a cell's own, it gives eq. (12)'s odds."""
    side = NEIGHBOURHOOD_CELLS
    is_object = (pixel_logits > 0).astype(np.float32)
    objects = cv2.boxFilter(is_object, -1, (side, side), normalize=False) - is_object
    lead = objects / (side * side - 1) - 0.5
    return np.sign(lead) * (np.abs(lead) + 0.5) ** 2 * np.float32(2 / SIGMA**2)


def region_force(logits: FloatMap) -> FloatMap:
    """Eq. (20), with the sign that eq. (2) needs: the box mean of the clipped log-odds."""
    side = 2 * FORCE_REACH_CELLS + 1
    return cv2.blur(logits, (side, side))
