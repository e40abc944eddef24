"""A quick estimate of the camera's motion, from a few points of a small image."""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from contourflow.algorithms.arrays import Affine, Array, Image, Mask
from contourflow.algorithms.geometry.affine import transform_points
from contourflow.algorithms.jit import jit
from contourflow.algorithms.portable import portable

ZOOM = 2  # Cells to a pixel of a thumbnail.


@dataclass(frozen=True, slots=True)
class RegistrationParams:
    still_cells: float = 0.5
    min_edge: float = 5.0  # In grey levels.
    min_edges: int = 60
    # Fractions of the edges that have not moved. Chance alone gives 0.01.
    surely_still: float = 0.3
    maybe_still: float = 0.07
    points: int = 70
    min_points: int = 8  # With texture.
    tolerance_cells: float = 1.5
    min_fitting_fraction: float = 0.45
    max_misfit: int = 12  # In grey levels; more is an object.


PARAMS = RegistrationParams()


@portable
class Registration:
    """The map from one view to another."""

    matrix: Affine  # In cells.
    still: bool = False
    fits: bool = False  # Whether most of the image follows `matrix`.

    @property
    def zoom(self) -> float:
        """As a log."""
        return self.fits * float(np.linalg.slogdet(self.matrix)[1]) / 2

    def shift_at(self, points: Array) -> Array:
        return transform_points(self.matrix, points) - points

    def apply(self, values: Array) -> Array:
        """An image or a mask of the first view, on the second. Beyond its edge a mask is empty."""
        return self._warp(values, 0)

    def undo(self, values: Array) -> Array:
        return self._warp(values, cv2.WARP_INVERSE_MAP)

    def _warp(self, values: Array, flags: int) -> Array:
        if self.still:
            return values
        matrix, size = self.matrix[:2], values.shape[1::-1]
        if values.dtype == bool:
            return cv2.warpAffine(values.view(np.uint8), matrix, size, flags=flags).view(bool)
        flags |= cv2.INTER_LINEAR
        return cv2.warpAffine(values, matrix, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)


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
def _count_edges(
    first: Image,
    second: Image,
    covered: Mask,
    gain: np.float32,
    min_edge: np.float32,
    tolerance: np.float32,
) -> tuple[int, int]:
    """How many pixels lie on a step from left to right in both images, and how many match."""
    edges = matching = 0
    for y in range(first.shape[0]):
        one, other, hidden = first[y], second[y], covered[y]
        for x in range(first.shape[1] - 2):
            step = np.float32(one[x + 2]) - np.float32(one[x])
            other_step = gain * (np.float32(other[x + 2]) - np.float32(other[x]))
            least = min(abs(step), abs(other_step))
            change = np.float32(one[x + 1]) - gain * np.float32(other[x + 1])
            # The constants allow for rounding.
            same = abs(change) < tolerance * least + np.float32(0.6)
            same &= abs(step - other_step) < np.float32(2) * tolerance * least + np.float32(0.6)
            is_edge = (least > min_edge) & (not hidden[x + 1])
            edges += int(is_edge)
            matching += int(is_edge & same)
    return edges, matching


def _unmoved_fraction(first: Image, second: Image, covered: Mask) -> float:
    """Of the edges, in the direction in which fewer have stayed. A blank image gives 1."""
    ratios = ((first[::5, ::5] + 1.0) / (second[::5, ::5] + 1.0)).ravel()
    gain = np.float32(np.partition(ratios, len(ratios) // 2)[len(ratios) // 2])
    planes = first, second, np.ascontiguousarray(covered[1::ZOOM, 1::ZOOM])
    min_edge, tolerance = np.float32(PARAMS.min_edge), np.float32(PARAMS.still_cells / ZOOM / 2)
    counts = (
        _count_edges(one, other, hidden, gain, min_edge, tolerance)
        for one, other, hidden in (planes, [plane.T.copy() for plane in planes])
    )
    return min(matching / edges if edges >= PARAMS.min_edges else 1.0 for edges, matching in counts)


def register(
    first: Image, second: Image, covered: Mask, shear: bool = False, measures: bool = True
) -> Registration:
    """The shift, turn and zoom between two thumbnails. Objects lie on the `covered` cells.

    A camera that shakes also shears its image, since it reads it line by line. Without
    `measures`, only `still` is wanted.
    """
    unmoved = _unmoved_fraction(first, second, covered)
    if unmoved >= PARAMS.surely_still:
        return STILL
    if unmoved < PARAMS.maybe_still and not measures:
        return Registration(np.eye(3))
    found = _fit(first, second, covered, shear)
    # Few edges stay where water or traffic fills the view, but also under a moving camera's clock.
    if unmoved >= PARAMS.maybe_still and not (
        found.fits and aligns_better(first, second, found.matrix)
    ):
        return STILL
    return found


def _fit(first: Image, second: Image, covered: Mask, shear: bool) -> Registration:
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
