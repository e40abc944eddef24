"""Shakes footage as a knocked camera would, to test the handling of abrupt motion."""

from collections.abc import Iterable, Iterator

import cv2
import numpy as np

from contourflow.algorithms.arrays import Array, Image


def shake_offsets(frames: int, most_px: float = 160, seed: int = 0) -> Array:
    """Whole-pixel (x, y) shifts, one a frame, the first zero.

    They are drawn evenly from a disc of diameter `most_px`, so that no jump is longer than that
    and the picture never wanders off.
    """
    rng = np.random.default_rng(seed)
    radius, angle = most_px / 2 * np.sqrt(rng.random(frames)), rng.uniform(0, 2 * np.pi, frames)
    offsets = np.trunc(radius[:, None] * np.stack([np.cos(angle), np.sin(angle)], axis=1))
    offsets[:1] = 0
    return offsets.astype(int)


def with_shake(
    pictures: Iterable[Image], offsets: Array, *, labels: bool = False
) -> Iterator[Image]:
    """Shift each picture. The gap repeats the edge, or with `labels` is background."""
    border = cv2.BORDER_CONSTANT if labels else cv2.BORDER_REPLICATE
    for picture, (x, y) in zip(pictures, offsets, strict=False):
        matrix = np.array([[1.0, 0, x], [0, 1, y]])
        size = picture.shape[1], picture.shape[0]
        yield cv2.warpAffine(picture, matrix, size, flags=cv2.INTER_NEAREST, borderMode=border)
