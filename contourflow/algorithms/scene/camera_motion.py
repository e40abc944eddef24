"""The camera's own motion between two frames."""

import cv2
import numpy as np

from contourflow.algorithms.arrays import Array, FloatMap, Image
from contourflow.algorithms.geometry.affine import translation

FITTED_POINTS = 300
MIN_POINTS = 10
TOLERANCE_CELLS = 0.4
MAX_MISFIT = 8  # Grey levels; more is an object.
MAX_HOMOGRAPHY_MISFIT = 0.98  # Of a plain shift's, at most.


def _track_grid_points(first: Image, second: Image) -> tuple[Array, Array]:
    """Those of some evenly spread points that have texture, and where they went."""
    rows, columns = first.shape
    step = (first.size / FITTED_POINTS) ** 0.5
    points = np.mgrid[step / 2 : columns : step, step / 2 : rows : step].reshape(2, -1).T
    points = np.ascontiguousarray(points, np.float32)
    # On a smooth slope of brightness, any change of light would pass for a shift.
    first, second = (cv2.addWeighted(f, 1, cv2.blur(f, (31, 31)), -1, 128) for f in (first, second))
    stop = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.03)
    moved, found, _ = cv2.calcOpticalFlowPyrLK(
        first, second, points, points.copy(), winSize=(11, 11), criteria=stop, minEigThreshold=3e-4
    )
    return points[found[:, 0] == 1], moved[found[:, 0] == 1]


def exposed_like(first: Image, second: Image) -> Image:
    """`second` without the change of exposure since `first`."""
    gain = np.median((first[::4, ::4] + 1.0) / (second[::4, ::4] + 1.0))
    return cv2.convertScaleAbs(second, alpha=float(gain))


def camera_homography(first: Image, second: Image) -> Array:
    """The map from `first` to `second` that most of the image follows; both are grey.

    Points are spread evenly and not put on corners, which crowd on the object. Those near the
    frame's edge count double, as cameras keep their subject in the middle.
    """
    second = exposed_like(first, second)
    points, moved = _track_grid_points(first, second)
    if len(points) < MIN_POINTS:
        return np.eye(3)
    outer = np.abs(points / first.shape[::-1] - 0.5).max(axis=1) > 0.3
    chosen = np.r_[: len(points), np.flatnonzero(outer)]
    homography, _ = cv2.findHomography(
        points[chosen], moved[chosen], cv2.RANSAC, TOLERANCE_CELLS, maxIters=200
    )
    shift = translation(*np.median(moved - points, axis=0))
    if homography is None:
        return shift
    # In noisy video a homography bends freely where the image is plain, and invents motion there.
    one, other = (cv2.GaussianBlur(each, (5, 5), 0) for each in (first, second))
    simple, full = (
        np.minimum(cv2.absdiff(one, without_camera_motion(other, model)[0]), MAX_MISFIT).mean()
        for model in (shift, homography)
    )
    return homography if full < MAX_HOMOGRAPHY_MISFIT * simple else shift


def without_camera_motion(second: Image, homography: Array) -> tuple[Image, FloatMap]:
    """`second` as the camera of the first frame would have seen it, and where that is known."""
    size, flags = second.shape[::-1], cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    stabilised = cv2.warpPerspective(
        second, homography, size, flags=flags, borderMode=cv2.BORDER_REPLICATE
    )
    known = cv2.warpPerspective(np.ones_like(second), homography, size, flags=flags)
    return stabilised, known
