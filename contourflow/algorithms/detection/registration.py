"""A quick estimate of the camera's motion, from a few points of a small image."""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from contourflow.algorithms.arrays import Affine, Array, Image, Mask
from contourflow.algorithms.jit import jit

ZOOM = 2  # Cells to a pixel of a thumbnail.
BLOCK = 8  # Pixels a side.


@dataclass(frozen=True, slots=True)
class RegistrationParams:
    points: int = 70
    min_points: int = 8  # With texture. An image with fewer counts as still.
    still_cells: float = 0.4
    min_still_fraction: float = 0.15  # Of the blocks; water or passing objects may move the rest.
    min_texture: float = 2.0  # The mean squared step between neighbours, in grey levels.
    tolerance_cells: float = 1.5
    min_fitting_fraction: float = 0.45
    max_misfit: int = 12  # In grey levels; more is an object.


PARAMS = RegistrationParams()


@dataclass(frozen=True, slots=True, eq=False)
class Registration:
    matrix: Affine  # In cells.
    still: bool = False
    fits: bool = False  # Whether most of the image follows `matrix`.


STILL = Registration(np.eye(3), still=True, fits=True)


def thumbnail(grey: Image) -> Image:
    """A grey image at half its size, and at a standard exposure."""
    rows, columns = (side // ZOOM for side in grey.shape)
    even = grey[: ZOOM * rows, : ZOOM * columns]
    small = cv2.resize(even, (columns, rows), interpolation=cv2.INTER_AREA)
    return cv2.convertScaleAbs(small, alpha=100 / max(cv2.mean(small)[0], 40))


@lru_cache(maxsize=16)
def _grid_points(rows: int, columns: int) -> Array:
    step = min((rows * columns / PARAMS.points) ** 0.5, rows, columns)
    points = np.mgrid[step / 2 : columns - 1 : step, step / 2 : rows - 1 : step].reshape(2, -1).T
    return np.ascontiguousarray(points, np.float32)


@jit
def _block_errors(first: Image, second: Image, covered: Mask, out: Array) -> int:
    """Write a row for each block free of objects, and give their number.

    A row has the variance of the difference, unshifted and then shifted right, left, down and
    up; and the two images' own mean squared steps across and down.
    """
    count = 0
    for top in range(1, first.shape[0] - BLOCK, BLOCK):
        for left in range(1, first.shape[1] - BLOCK, BLOCK):
            if covered[ZOOM * top + BLOCK, ZOOM * left + BLOCK]:
                continue
            for n in range(9):
                one, other = (second if n > 6 else first), (first if n in (5, 6) else second)
                u, v = (0, 1, -1, 0, 0, 1, 0, 1, 0)[n], (0, 0, 0, 1, -1, 0, 1, 0, 1)[n]
                total = squares = 0
                for y in range(top, top + BLOCK):
                    a, b = one[y, left : left + BLOCK], other[y + v, left + u : left + u + BLOCK]
                    for x in range(BLOCK):
                        step = np.int32(a[x]) - np.int32(b[x])
                        total += step
                        squares += step * step
                out[count, n] = squares / BLOCK**2 - (total / BLOCK**2) ** 2
            count += 1
    return count


def _is_still(first: Image, second: Image, covered: Mask) -> bool:
    """Whether enough of the blocks with texture match best where they are."""
    errors = np.empty((first.size // BLOCK**2, 9))
    errors = errors[: _block_errors(first, second, covered, errors)]
    unshifted, forth, back = errors[:, :1], errors[:, 1:5:2], errors[:, 2:5:2]
    one, other = errors[:, 5:7], errors[:, 7:9]
    least = np.minimum(one, other)
    # Where the amount of texture has changed, something is passing.
    textured = (least > PARAMS.min_texture) & (np.maximum(one, other) < 2 * least)
    # A parabola through the three errors has its minimum at (back - forth) / (2 * rise).
    rise = forth + back - 2 * unshifted
    centred = np.abs(forth - back) < 2 * rise * PARAMS.still_cells / ZOOM
    still, voters = (textured & centred & (rise > unshifted)).sum(axis=0), textured.sum(axis=0)
    return bool(
        ((voters < PARAMS.min_points) | (still >= PARAMS.min_still_fraction * voters)).all()
    )


def register(first: Image, second: Image, covered: Mask, shear: bool = False) -> Registration:
    """The shift, turn and zoom between two thumbnails. Objects lie on the `covered` cells.

    A camera that shakes also shears its image, since it reads it line by line.
    """
    if _is_still(first, second, covered):
        return STILL
    points = _grid_points(*first.shape)
    columns, rows = (ZOOM * points).astype(np.intp).T
    if np.count_nonzero(free := ~covered[rows, columns]) >= 2 * PARAMS.min_points:
        points = points[free]
    # On a smooth slope of brightness, any change of light would pass for a shift.
    first, second = (cv2.addWeighted(f, 1, cv2.blur(f, (15, 15)), -1, 128) for f in (first, second))
    stop = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 6, 0.03)
    moved, found, _ = cv2.calcOpticalFlowPyrLK(
        first, second, points, points.copy(), winSize=(8, 8), criteria=stop, minEigThreshold=3e-4
    )
    textured = found[:, 0] == 1
    points, moved = (ZOOM * (each[textured] + 0.5) - 0.5 for each in (points, moved))
    if len(points) < PARAMS.min_points:
        return Registration(np.eye(3))
    estimate = cv2.estimateAffine2D if shear else cv2.estimateAffinePartial2D
    matrix, fitting = estimate(
        points, moved, ransacReprojThreshold=PARAMS.tolerance_cells, maxIters=40, refineIters=2
    )
    if matrix is None or not 0.5 < np.linalg.det(matrix[:, :2]) < 2:
        return Registration(np.eye(3))
    if np.median(np.hypot(*(moved - points).T)) < PARAMS.still_cells:
        return STILL
    fits = np.count_nonzero(fitting) >= PARAMS.min_fitting_fraction * len(points)
    return Registration(np.vstack([matrix, (0, 0, 1)]), fits=bool(fits))


def aligns_better(first: Image, second: Image, matrix: Affine) -> bool:
    """Whether two thumbnails agree better after `matrix` than without it."""
    flags, small = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, matrix[:2] / (1, 1, ZOOM)
    aligned = cv2.warpAffine(
        second, small, first.shape[::-1], second.copy(), flags, cv2.BORDER_TRANSPARENT
    )
    after, before = (
        np.minimum(cv2.absdiff(first, f), PARAMS.max_misfit).sum() for f in (aligned, second)
    )
    return bool(after < 0.9 * before)
