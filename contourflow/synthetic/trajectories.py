"""How actors and cameras move."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from contourflow.algorithms.arrays import Array
from contourflow.algorithms.geometry.affine import translation
from contourflow.synthetic.sprites import turn


def drift(rng: np.random.Generator, frames: int, period: float, *shape: int) -> Array:
    """A smooth random signal of unit spread that changes over about `period` frames."""
    margin = int(3 * period) + 1
    noise = rng.standard_normal((frames + 2 * margin, *shape))
    return (
        gaussian_filter1d(noise, period, axis=0)[margin:-margin]
        * (2 * np.sqrt(np.pi) * period) ** 0.5
    )


def placements(positions: Array, angles: Array, scales: Array, mirror: bool = False) -> Array:
    flip = np.diag([-1.0 if mirror else 1.0, 1, 1])
    return np.array(
        [
            translation(*position) @ turn(angle, scale) @ flip
            for position, angle, scale in zip(positions, angles, scales, strict=True)
        ]
    )


def views(centres: Array, angles: Array, zooms: Array, size: tuple[int, int]) -> Array:
    """Per frame, from the world to the image of a camera aimed at `centres`."""
    middle = np.tile(np.divide(size, 2), (len(centres), 1))
    return placements(middle, angles, zooms) @ np.array([translation(*-c) for c in centres])
