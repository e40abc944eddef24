"""The photographs that come with scikit-image. docs/training.md has their credits and terms."""

from functools import cache

import cv2
import skimage.data

from contourflow.algorithms.arrays import Image


@cache
def photograph(name: str) -> Image:
    """As BGR, by the name of its function in `skimage.data`."""
    pixels = getattr(skimage.data, name)()
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR if pixels.ndim == 3 else cv2.COLOR_GRAY2BGR)
