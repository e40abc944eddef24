"""Degrades footage to test the shape priors. Ellipses and noise are those of Hu et al. (2013)."""

from collections.abc import Iterable, Iterator

import cv2
import numpy as np

from contourflow.algorithms.arrays import Image, Mask

# The semi-axes, in sides of a square of the object's area. They hide about a fifth of it.
LONG_AXIS, SHORT_AXIS = (0.3, 0.5), (0.18, 0.3)
POST_THICKNESS = 0.4


def ellipse_covers(objects: Iterable[Mask], seed: int = 0, hold: int = 1) -> Iterator[Mask]:
    """A random ellipse on the object in each frame but the first, kept for `hold` frames."""
    rng = np.random.default_rng(seed)
    place = None
    for index, inside in enumerate(objects):
        cover = np.zeros(inside.shape, np.uint8)
        if index > 0 and inside.any():
            points = cv2.findNonZero(inside.astype(np.uint8)).reshape(-1, 2)
            centre, size = points.mean(axis=0), np.sqrt(len(points))
            if place is None or (index - 1) % hold == 0:
                axes = 2 * np.array([rng.uniform(*LONG_AXIS), rng.uniform(*SHORT_AXIS)])
                place = (rng.choice(points) - centre) / size, axes, rng.uniform(0, 180)
            offset, axes, degrees = place
            box = (centre + size * offset).tolist(), (size * axes).tolist(), degrees
            cv2.ellipse(cover, box, (1,), cv2.FILLED)
        yield cover.view(bool)


def post_covers(objects: Iterable[Mask], frames_per_pass: int = 30) -> Iterator[Mask]:
    """A vertical post that crosses the object again and again, as when it walks behind a row."""
    for index, mask in enumerate(objects):
        x, _, width, _ = cv2.boundingRect(mask.view(np.uint8))
        thickness = POST_THICKNESS * np.sqrt(np.count_nonzero(mask))
        progress = index % frames_per_pass / frames_per_pass
        left = x - 2 * thickness + progress * (width + 3 * thickness)
        columns = np.arange(mask.shape[1])
        yield np.broadcast_to((columns >= left) & (columns < left + thickness), mask.shape)


def covered(
    images: Iterable[Image], covers: Iterable[Mask], colour: tuple[int, int, int] = (0, 200, 0)
) -> Iterator[Image]:
    for image, cover in zip(images, covers, strict=True):
        painted = image.copy()
        painted[cover] = colour
        yield painted


def with_salt_and_pepper(
    images: Iterable[Image], fraction: float = 0.2, seed: int = 0
) -> Iterator[Image]:
    """Salt-and-pepper noise: `fraction` of the pixels turn white or black."""
    rng = np.random.default_rng(seed)
    for image in images:
        noisy = image.copy()
        draw = rng.random(image.shape[:2], np.float32)
        noisy[draw < fraction] = 255
        noisy[draw < fraction / 2] = 0
        yield noisy
