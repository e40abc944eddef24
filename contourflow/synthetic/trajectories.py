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


def activity(rng: np.random.Generator, frames: int) -> Array:
    """Per frame, from 0 (at rest) to 1: some actors never move, and some stop and go."""
    kind = rng.random()
    if kind < 0.08:
        return np.zeros(frames)
    if kind < 0.28:
        return np.clip(drift(rng, frames, 9) * 2 + 0.3, 0, 1)
    return np.ones(frames)


def wander(rng: np.random.Generator, active: Array, speed_px: float) -> Array:
    """Positions from the origin on, mostly sideways, as things move on the ground."""
    heading = np.array([rng.choice([-1, 1]) * rng.uniform(0.3, 1), rng.normal(0, 0.25)])
    swerve = drift(rng, len(active), rng.uniform(2, 10), 2) * (0.5, 0.3)
    steps = (heading + swerve) * speed_px * active[:, None]
    return np.cumsum(steps, axis=0) - steps[0]


def views(centres: Array, angles: Array, zooms: Array, size: tuple[int, int]) -> Array:
    """Per frame, from the world to the image of a camera aimed at `centres`."""
    middle = np.tile(np.divide(size, 2), (len(centres), 1))
    return placements(middle, angles, zooms) @ np.array([translation(*-c) for c in centres])
