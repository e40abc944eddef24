"""A generated street, as a camera sees it that can be turned."""

from functools import cache

import cv2
import numpy as np

SIZE = (256, 192)
CAR = (150, 110, 40, 24)
BAY = {"name": "bay", "polygon": [[140, 100], [200, 100], [200, 150], [140, 150]]}
GATE = {"name": "gate", "points": [[110, 192], [110, 0]]}
_MARGIN = 256


@cache
def _ground(seed):
    rng, size = np.random.default_rng(seed), (SIZE[0] + 6 * _MARGIN, SIZE[1] + 2 * _MARGIN)
    layers = (rng.normal(0, 14, (size[1] // n, size[0] // n, 3)) for n in (4, 12))
    return np.clip(110 + sum(cv2.resize(each, size) for each in layers), 0, 255).astype(np.uint8)


def turned(x=0, y=0, degrees=0, zoom=1):
    """From the first view's pixels to the new one's."""
    matrix = np.vstack([cv2.getRotationMatrix2D((127.5, 95.5), degrees, zoom), (0, 0, 1)])
    matrix[:2, 2] += x, y
    return matrix


def street(view=None, cars=(), seed=0):
    """`cars` are boxes in the first view."""
    image = _ground(seed).copy() if cars else _ground(seed)
    for x, y, width, height in cars:
        left, top = round(x) + _MARGIN, round(y) + _MARGIN
        image[top : top + height, left : left + width] = (30, 30, 230)
        image[top + 4 : top + 10, left + 8 : left + width - 8] = (20, 20, 120)
    matrix = (turned() if view is None else view) @ turned(-_MARGIN, -_MARGIN)
    return cv2.warpPerspective(image, matrix, SIZE)


def at_night(image, darkness=1.0, seed=0):
    """Grey, dim and noisy, with a lamp on the left."""
    lamp = np.exp(-(np.linspace(0, 1.5, SIZE[0]) ** 2))
    dim = (image.mean(axis=2) / 255) ** 1.6 * (60 + 150 * lamp) + 6
    dim += np.random.default_rng(seed).normal(0, 3, dim.shape)
    return np.clip((1 - darkness) * image + darkness * dim[..., None], 0, 255).astype(np.uint8)
