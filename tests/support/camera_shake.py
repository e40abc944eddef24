"""Adds camera shake to footage, to test the handling of abrupt motion."""

from collections.abc import Iterable, Iterator

import cv2
import numpy as np

from contourflow.algorithms.arrays import Array, Image


def shake_offsets(frames: int, max_px: float = 160, seed: int = 0) -> Array:
    """Whole-pixel (x, y) shifts, one a frame, the first zero.

    They are drawn evenly from a disc of diameter `max_px`, so that no jump is longer than that
    and the image never drifts away.
    """
    rng = np.random.default_rng(seed)
    radius, angle = max_px / 2 * np.sqrt(rng.random(frames)), rng.uniform(0, 2 * np.pi, frames)
    offsets = np.trunc(radius[:, None] * np.stack([np.cos(angle), np.sin(angle)], axis=1))
    offsets[:1] = 0
    return offsets.astype(int)


def with_shake(images: Iterable[Image], offsets: Array, *, labels: bool = False) -> Iterator[Image]:
    """Shift each image. The gap repeats the edge, or with `labels` is background."""
    border = cv2.BORDER_CONSTANT if labels else cv2.BORDER_REPLICATE
    for image, (x, y) in zip(images, offsets, strict=False):
        matrix = np.array([[1.0, 0, x], [0, 1, y]])
        size = image.shape[1], image.shape[0]
        yield cv2.warpAffine(image, matrix, size, flags=cv2.INTER_NEAREST, borderMode=border)
