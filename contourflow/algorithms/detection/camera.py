"""The camera's own motion between two frames."""

import cv2
import numpy as np

from contourflow.algorithms.arrays import Array, Field, Image

FITTED_POINTS = 300
WATCHED_POINTS = 80
FEWEST_POINTS = 10
TOLERANCE_CELLS = 0.4
STILL_SHARE = 0.4  # Of the points; passing objects may cover the rest.


def _follow_grid(first: Image, second: Image, count: int) -> tuple[Array, Array]:
    """Those of about `count` evenly spread points that have texture, and where they went."""
    rows, columns = first.shape
    step = (first.size / count) ** 0.5
    points = np.mgrid[step / 2 : columns : step, step / 2 : rows : step].reshape(2, -1).T
    points = np.ascontiguousarray(points, np.float32)
    if not len(points):
        return points, points
    stop = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.03)
    moved, found, _ = cv2.calcOpticalFlowPyrLK(
        first, second, points, points.copy(), winSize=(11, 11), criteria=stop, minEigThreshold=3e-4
    )
    return points[found[:, 0] == 1], moved[found[:, 0] == 1]


def camera_is_still(first: Image, second: Image) -> bool:
    """Whether two grey frames show the same view. A blank one counts as still."""
    points, moved = _follow_grid(first, second, WATCHED_POINTS)
    steps = moved - points
    if len(points) < FEWEST_POINTS or (np.hypot(*steps.T) < TOLERANCE_CELLS).mean() >= STILL_SHARE:
        return True
    # On plain ground, noise throws single points about, but in no one direction.
    quarters = (2 * points > first.shape[::-1]) @ (1, 2)
    drifts = [np.median(steps[quarters == quarter], axis=0) for quarter in np.unique(quarters)]
    return sum(np.hypot(*drift) < TOLERANCE_CELLS for drift in drifts) >= 3


def camera_homography(first: Image, second: Image) -> Array:
    """The map from `first` to `second` that most of the picture follows; both are grey.

    Points are spread evenly and not put on corners, which crowd on the object. Those near the
    frame's edge count double, as cameras keep their subject in the middle.
    """
    points, moved = _follow_grid(first, second, FITTED_POINTS)
    if len(points) < FEWEST_POINTS:
        return np.eye(3)
    outer = np.abs(points / first.shape[::-1] - 0.5).max(axis=1) > 0.3
    chosen = np.r_[: len(points), np.flatnonzero(outer)]
    homography, _ = cv2.findHomography(
        points[chosen], moved[chosen], cv2.RANSAC, TOLERANCE_CELLS, maxIters=200
    )
    return np.eye(3) if homography is None else homography


def without_camera_motion(second: Image, homography: Array) -> tuple[Image, Field]:
    """`second` as the camera of the first frame would have seen it, and where that is known."""
    size, flags = second.shape[::-1], cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    steadied = cv2.warpPerspective(
        second, homography, size, flags=flags, borderMode=cv2.BORDER_REPLICATE
    )
    known = cv2.warpPerspective(np.ones_like(second), homography, size, flags=flags)
    return steadied, known
