"""The six affine parameters of Hu et al. (2013), section VII.

A pose is (x, y, rotation, log scale, log aspect ratio, skew), so that all zeros is no motion.
"""

import numpy as np

from contourflow.algorithms.arrays import Affine, Array

# The paper's standard deviations, with x and y in pixels.
PAPER_SIGMAS = np.array([8, 8, 0.02, 0.01, 0.002, 0.001])
X, Y, ROTATION, LOG_SCALE, LOG_ASPECT, SKEW = range(6)


def linear_parts(poses: Array) -> Array:
    """s·R(θ)·[[1, β], [0, α]] for each row. Eq. (36) as printed is singular at zero skew."""
    scale, aspect, skew = np.exp(poses[:, LOG_SCALE]), np.exp(poses[:, LOG_ASPECT]), poses[:, SKEW]
    cos, sin = scale * np.cos(poses[:, ROTATION]), scale * np.sin(poses[:, ROTATION])
    entries = np.array([cos, cos * skew - sin * aspect, sin, sin * skew + cos * aspect])
    return entries.T.reshape(-1, 2, 2)


def pose_matrix(pose: Array, centre: Array) -> Affine:
    """The map that rotates and scales about `centre`, and then shifts."""
    matrix = np.eye(3)
    matrix[:2, :2] = linear_parts(pose[None])[0]
    matrix[:2, 2] = centre + pose[:2] - matrix[:2, :2] @ centre
    return matrix
