"""Finds a stored image of a scene in a later frame, under other light and from another angle.

A view is a homography from the stored image to the frame, both in fractions of their size.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, product
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike

from contourflow.algorithms.arrays import Array, Image, Mask


@dataclass(frozen=True, slots=True)
class LandmarkParams:
    """Lengths are in cells: the pixels of a frame that is scaled to `cells` in all."""

    cells: int = 43_200
    grid: tuple[int, int] = (12, 8)  # Each of its squares has one landmark at most.
    caption_fraction: float = 0.1  # At the top and the bottom, where cameras print their clock.
    patch: int = 13
    min_contrast: float = 0.5  # In grey levels a cell, in the direction that has less.
    min_explained: float = 0.6  # Of a patch's variance.
    still: float = 0.4
    near: float = 1.0
    max_zoom: float = 3.0
    quick_step: int = 3  # The quick test takes every so many landmarks.
    coarse_size: tuple[int, int] = (48, 36)


PARAMS = LandmarkParams()
_CORNERS = np.array([[0.0, 0], [1, 0], [1, 1], [0, 1]])
_GRID = np.mgrid[0.05:1:0.1, 0.15:0.9:0.1].reshape(2, -1).T
_OFFSETS = np.mgrid[: PARAMS.patch, : PARAMS.patch][::-1].reshape(2, -1).T - PARAMS.patch // 2


class Agreement(NamedTuple):
    """How many landmarks are about where they should be, and how many exactly."""

    near: int
    still: int


def project(matrix: Array, points: Array) -> Array:
    """Points as (..., 2) through a homography. Those behind the camera come out far away."""
    moved = points @ matrix[:, :2].T + matrix[:, 2]
    return moved[..., :2] / np.maximum(moved[..., 2:], 1e-3)


def displacement(one: Array, other: Array) -> float:
    """Between two views: how far a corner moves at most, as a fraction of the frame."""
    return float(np.abs(project(one, _CORNERS) - project(other, _CORNERS)).max())


def cell_size(frame_size: Sequence[int]) -> tuple[int, int]:
    aspect = math.sqrt(min(max(frame_size[0] / frame_size[1], 0.25), 4) * PARAMS.cells)
    return round(aspect), round(PARAMS.cells / aspect)


def _pixels_of(image: Array) -> Array:
    """From fractions to OpenCV's coordinates, in which a pixel's centre is whole."""
    return np.array([[image.shape[1], 0, -0.5], [0, image.shape[0], -0.5], [0, 0, 1]])


class Sample:
    """A BGR or grey image as it is matched. Objects lie in `boxes`, which are in fractions."""

    def __init__(self, image: Image, size: tuple[int, int], boxes: ArrayLike = ()) -> None:
        self.image, self._size, self._boxes = image, size, np.reshape(boxes, (-1, 2, 2))

    @cached_property
    def small(self) -> Image:
        if self.image.ndim == 2:
            return self.image
        double = cv2.resize(self.image, (2 * self._size[0], 2 * self._size[1]))
        grey = cv2.cvtColor(double, cv2.COLOR_BGR2GRAY)
        return cv2.resize(grey, self._size, interpolation=cv2.INTER_AREA)

    @cached_property
    def even(self) -> Image:
        """With the same brightness and contrast everywhere."""
        detail: Array = self.small - cv2.blur(self.small.astype(np.float32), (15, 15))
        return cv2.convertScaleAbs(detail / (cv2.blur(abs(detail), (15, 15)) + 1), None, 45, 128)

    @cached_property
    def features(self) -> tuple[Array, Array | None]:
        """Their points and their ORB descriptors."""
        orb = cv2.ORB.create(500, nlevels=4, edgeThreshold=16, patchSize=21)
        found, descriptors = orb.detectAndCompute(self.even, None)
        return np.array([each.pt for each in found], np.float32), descriptors

    @property
    def is_filled(self) -> bool:
        """Whether objects leave too little of the scene to go by."""
        return bool(self.shows(_GRID).mean() < 0.3)

    def shows(self, points: Array) -> Mask:
        """Whether each lies in the frame, and under no object."""
        shown: Mask = abs(points - 0.5).max(axis=1) < 0.48
        if len(self._boxes):
            within = points[:, None] - self._boxes[:, 0]
            shown &= ~((within > 0) & (within < self._boxes[:, 1])).all(axis=2).any(axis=1)
        return shown


def coarse(small: Image) -> Image:
    """So small that noise does not show in it."""
    margin = round(PARAMS.caption_fraction * len(small))
    return cv2.resize(small[margin:-margin], PARAMS.coarse_size, interpolation=cv2.INTER_AREA)


def _steps(image: Image) -> list[Array]:
    return [np.diff(image.astype(float), axis=axis).ravel() for axis in (0, 1)]


def similarity(one: Image, other: Image) -> float:
    """Of two coarse images, from 0 to 1. The lesser direction counts: a pan keeps the horizon."""
    return min(
        float(abs(a @ b) / math.sqrt((a @ a) * (b @ b) + 1))
        for a, b in zip(*([np.tanh(s / 8) for s in _steps(i)] for i in (one, other)), strict=True)
    )


def contrast(image: Image) -> float:
    """The usual step in grey levels between neighbours in a coarse image."""
    return min(float(np.percentile(abs(steps), 75)) for steps in _steps(image))


class Landmarks:
    """The patches of a small grey image that can be told from their surroundings.

    `kept` is what `confirmed` gave, and leaves out the others.
    """

    def __init__(self, small: Image, kept: str | None = None) -> None:
        self.size = small.shape[1], small.shape[0]
        self.sample, self._cells = Sample(small, self.size), _pixels_of(small)
        self._fractions = np.linalg.inv(self._cells)
        self._points = _spread_corners(small)
        if kept is not None and len(kept) == len(self._points):
            self._points = self._points[np.array([each == "1" for each in kept], bool)]
        self._patch_points = self._points[:, None] + _OFFSETS
        x, y = np.moveaxis(self._patch_points, 2, 0)
        down, across = np.gradient(small.astype(float))
        # A patch is explained by a slope of brightness, and the stored one at any gain and shift.
        terms = np.broadcast_arrays(1.0, *_OFFSETS.T, small[y, x], across[y, x], down[y, x])
        basis, weights = np.linalg.qr(np.stack(terms, axis=2))
        self._basis, self._solve = basis.astype(np.float32), np.linalg.pinv(weights[:, 3:, 3:])
        self._maps: dict[object, tuple[Array, Array]] = {}

    def estimate(self, frame: Sample, view: Array) -> Agreement:
        """About the `agreement`, from a few of the frame's own pixels."""
        shifts = self._shifts(frame, frame.image, view, np.s_[:: PARAMS.quick_step])
        return _counted(shifts, PARAMS.quick_step)

    def agreement(self, frame: Sample, view: Array) -> Agreement:
        return _counted(self._shifts(frame, frame.small, view, np.s_[:]), 1)

    def confirmed(self, frame: Sample, view: Array) -> str:
        """1 for each that this later frame shows too, and 0 for what was only passing."""
        shifts = self._shifts(frame, frame.small, view, np.s_[:])
        return "".join("1" if each < PARAMS.near else "0" for each in shifts)

    def resembles(self, frame: Sample, view: Array) -> float:
        """The `similarity` of the whole, which outlasts more noise and darkness than patches do."""
        matrix = self._cells @ view @ self._fractions
        seen = cv2.warpPerspective(
            self.sample.small, matrix, self.size, borderMode=cv2.BORDER_REPLICATE
        )
        return similarity(coarse(seen), coarse(frame.small))

    def follow(self, frame: Sample, near: Array) -> Array | None:
        """The view, if it is within about a tenth of the frame of `near`."""
        if not len(self._points):
            return None
        matrix, points = self._cells @ near @ self._fractions, self._points.astype(np.float32)
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        back = cv2.warpPerspective(frame.even, matrix, self.size, flags=flags, borderValue=(128,))
        stop = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.03)
        moved, found, _ = cv2.calcOpticalFlowPyrLK(
            self.sample.even, back, points, points.copy(), winSize=(16, 16), criteria=stop
        )
        moved = project(matrix, moved)
        usable = (found[:, 0] == 1) & frame.shows(project(self._fractions, moved))
        return self._fitted(points[usable], moved[usable], PARAMS.near / 2, 200)

    def search(self, frame: Sample) -> Array | None:
        """The view, wherever it is."""
        (points, stored), (others, seen) = self.sample.features, frame.features
        if stored is None or seen is None:
            return None
        matches = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True).match(stored, seen)
        points = points[[each.queryIdx for each in matches]]
        moved = others[[each.trainIdx for each in matches]]
        usable = frame.shows(project(self._fractions, moved))
        rough = self._fitted(points[usable], moved[usable], 3 * PARAMS.near, 1000)
        return None if rough is None else self.follow(frame, rough)

    def _fitted(self, points: Array, moved: Array, tolerance: float, tries: int) -> Array | None:
        if len(points) < 8:
            return None
        options: dict[str, Any] = {"ransacReprojThreshold": tolerance, "maxIters": tries}
        rigid, fitting = cv2.estimateAffinePartial2D(points, moved, **options)
        matrix, count = None if rigid is None else np.vstack([rigid, (0, 0, 1)]), fitting.sum()
        if count < 0.9 * len(points):
            # A homography bends freely where it has no points, so it must fit clearly more.
            full, fitting = cv2.findHomography(points, moved, cv2.RANSAC, **options)
            if full is not None and fitting.sum() > 1.1 * count + 4:
                matrix, count = full, fitting.sum()
        if matrix is None or count < 8:
            return None
        is_plausible = PARAMS.max_zoom**-2 < np.linalg.det(matrix) < PARAMS.max_zoom**2
        return self._fractions @ matrix @ self._cells if is_plausible else None

    def _shifts(self, frame: Sample, image: Image, view: Array, chosen: slice) -> Array:
        """How far each is from where it should be. Infinite if it is not found there."""
        if not len(self._points):
            return np.zeros(0)
        if (key := (view.tobytes(), image.shape, chosen.step)) not in self._maps:
            matrix, points = view @ self._fractions, self._patch_points[chosen]
            pixels = project(_pixels_of(image) @ matrix, points).astype(np.float32)
            made = pixels, project(matrix, self._points[chosen])
            self._maps = dict([*self._maps.items()][-1:]) | {key: made}
        pixels, centres = self._maps[key]
        patches = cv2.remap(image, pixels, None, cv2.INTER_LINEAR)
        patches = cv2.cvtColor(patches, cv2.COLOR_BGR2GRAY) if image.ndim == 3 else patches
        patches = patches - patches[:, :1].astype(np.float32)
        parts = (patches[:, None] @ self._basis[chosen])[:, 0]
        variance = np.square(patches).sum(axis=1) - np.square(parts[:, :3]).sum(axis=1)
        fits = np.square(parts[:, 3:]).sum(axis=1) > PARAMS.min_explained * variance + 1
        gain, x, y = (self._solve[chosen] @ parts[:, 3:, None])[..., 0].T
        return np.where(fits & frame.shows(centres), np.hypot(x, y) / (abs(gain) + 1e-9), np.inf)


def _counted(shifts: Array, weight: int) -> Agreement:
    near, still = (int(np.count_nonzero(shifts < n)) for n in (PARAMS.near, PARAMS.still))
    return Agreement(weight * near, weight * still)


def _spread_corners(small: Image) -> Array:
    """The best of each square of the grid, as x and y."""
    # OpenCV's unit is the square of a slope of 255 / 2 grey levels a pixel.
    strength = cv2.cornerMinEigenVal(cv2.GaussianBlur(small, (3, 3), 0), PARAMS.patch - 4)
    (rows, columns), half = small.shape, PARAMS.patch // 2
    top = round(PARAMS.caption_fraction * rows) + half
    xs = np.linspace(half + 1, columns - half - 1, PARAMS.grid[0] + 1).astype(int)
    ys = np.linspace(top, rows - top, PARAMS.grid[1] + 1).astype(int)
    points = []
    for (x, right), (y, bottom) in product(pairwise(xs), pairwise(ys)):
        # Not to the square's edge, or one corner would count for four.
        _, best, _, at = cv2.minMaxLoc(strength[y + 2 : bottom - 2, x + 2 : right - 2])
        if best > (2 * PARAMS.min_contrast / 255) ** 2:
            points.append((x + 2 + at[0], y + 2 + at[1]))
    return np.array(points, np.intp).reshape(-1, 2)
