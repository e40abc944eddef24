"""The one layout of colour that the stages take."""

import cv2
import numpy as np

from contourflow.algorithms.arrays import Image


def as_bgr(pixels: Image) -> Image:
    """From 8-bit grey, BGR or BGRA. What is contiguous BGR already is not copied."""
    if pixels.shape[2:] == (3,):
        return np.ascontiguousarray(pixels)
    code = cv2.COLOR_BGRA2BGR if pixels.shape[2:] == (4,) else cv2.COLOR_GRAY2BGR
    return cv2.cvtColor(pixels, code)
