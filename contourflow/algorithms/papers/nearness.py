"""Settles claims between objects of one colour, which the papers' forces alone would tie."""

import cv2
import numpy as np

from contourflow.algorithms.arrays import Field

AT_CONTOUR, FAR = 0.75, 0.05
FALL_PER_CELL = 1 / 20


def nearness(phi: Field) -> Field:
    """A factor for log-odds: 1 deep inside the contour, and fading with the distance from it."""
    outside = (phi >= 0).view(np.uint8)
    gap = cv2.distanceTransform(outside, cv2.DIST_L2, 3)
    distance = np.where(outside, gap, phi)
    return (AT_CONTOUR - FALL_PER_CELL * distance.clip(max=1e3)).clip(FAR, 1)
