"""Carries an image across a change of light or colour, so that an object can be learned anew."""

import cv2
import numpy as np

from contourflow.algorithms.arrays import Image

MAX_GAIN = 4.0
MIN_CORRELATION = 0.6


def recoloured(before: Image, now: Image) -> Image | None:
    """`before` as it would look after the change of light or colour that `now` shows.

    None if `now` shows something else, as after a cut.
    """
    old, new = (
        cv2.blur(image, (7, 7))[::3, ::3].reshape(-1, 3).astype(np.float64)
        for image in (before, now)
    )
    old_mean, new_mean = old.mean(axis=0), new.mean(axis=0)
    old, new = old - old_mean, new - new_mean
    one, other = old.sum(axis=1), new.sum(axis=1)
    if one @ other <= MIN_CORRELATION * np.linalg.norm(one) * np.linalg.norm(other):
        return None
    # Colours that the window lacks keep their brightness, and follow the overall gain.
    prior = np.full((3, 3), min(np.std(new) / max(np.std(old), 1e-6), MAX_GAIN) / 3)
    ridge = len(old) * np.eye(3)
    matrix = np.linalg.solve(old.T @ old + ridge, old.T @ new + ridge @ prior)
    return cv2.transform(before, np.c_[matrix.T, new_mean - old_mean @ matrix])
