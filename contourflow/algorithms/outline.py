"""A contour, held as a level-set function on a window."""

from functools import cached_property

import cv2
import numpy as np
from contourpy import contour_generator

from contourflow.algorithms.arrays import Affine, Array, Box, FloatMap, Mask
from contourflow.algorithms.geometry.affine import scale_of, transform_points
from contourflow.algorithms.portable import portable
from contourflow.algorithms.window import Window, warp

FAR_CELLS = 1e4
MARGIN_CELLS = 4
MAX_MASK_CELLS = 1024 * 1024
TOLERANCE_CELLS = 0.1  # Of a traced polygon.


def signed_distance(inside: Mask) -> FloatMap:
    """Hu et al. (2013), eq. (1), in cells. The contour runs between the cells' centres."""
    if not inside.any() or inside.all():
        return np.full(inside.shape, -FAR_CELLS if inside.any() else FAR_CELLS, np.float32)
    ones = inside.astype(np.uint8)
    depth = cv2.distanceTransform(ones, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    gap = cv2.distanceTransform(1 - ones, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    # The squares are whole numbers. OpenCV's roots vary in the last bit from run to run.
    distance = np.sqrt(np.rint(np.square(depth + gap, dtype=np.float64))) - 0.5
    return np.where(inside, -distance, distance).astype(np.float32)


def centroid_of(inside: Mask) -> tuple[float, float]:
    """The mean column and row of the marked cells, or of all cells if none is marked."""
    sums = cv2.moments(inside.view(np.uint8))
    if not sums["m00"]:
        return (inside.shape[1] - 1) / 2, (inside.shape[0] - 1) / 2
    return sums["m10"] / sums["m00"], sums["m01"] / sums["m00"]


@portable
class Outline:
    """An object's contour, as the zero level of a function on a grid.

    Attributes:
        window: The grid, and where it lies in the frame.
        phi: float32, of `window.shape`, and negative inside the object. Near the contour it is
            the distance to it in cells; farther away it may be clipped.
    """

    window: Window
    phi: FloatMap

    @staticmethod
    def of_mask(mask: Mask) -> "Outline":
        """From a boolean `mask` of the frame's size. Exact, unless the object spans a megapixel."""
        x, y, width, height = cv2.boundingRect(mask.astype(np.uint8))
        inside: FloatMap = mask[y : y + height, x : x + width].astype(np.float32)
        step = max(int(np.ceil(np.sqrt(width * height / MAX_MASK_CELLS))), 1)
        if step > 1:
            inside = np.pad(inside, ((0, -height % step), (0, -width % step)))
            inside = cv2.resize(
                inside, None, fx=1 / step, fy=1 / step, interpolation=cv2.INTER_AREA
            )
        phi = signed_distance(np.pad(inside >= 0.5 * inside.max(), MARGIN_CELLS))
        left, top = float(x - MARGIN_CELLS * step), float(y - MARGIN_CELLS * step)
        return Outline(Window(left, top, float(step), phi.shape[1], phi.shape[0]), phi)

    @cached_property
    def area_px2(self) -> float:
        return int(np.count_nonzero(self.phi < 0)) * self.window.cell_px**2

    @cached_property
    def box(self) -> Box:
        """In frame coordinates, to the nearest cell. An empty outline gives its window's box."""
        x, y, width, height = cv2.boundingRect((self.phi < 0).view(np.uint8))
        if width == 0:
            return self.window.box
        return self.window.part(x, y, width, height).box

    @cached_property
    def centroid(self) -> tuple[float, float]:
        """In frame coordinates. An empty outline gives its window's centre."""
        window, (column, row) = self.window, centroid_of(self.phi < 0)
        return window.x + (column + 0.5) * window.cell_px, window.y + (row + 0.5) * window.cell_px

    def on(self, window: Window, motion: Affine | None = None) -> FloatMap:
        """φ on `window`, in its cells, after `motion`: a 3×3 affine map of frame coordinates."""
        if window is self.window and motion is None:
            return self.phi
        growth = self.window.cell_px / window.cell_px * (1 if motion is None else scale_of(motion))
        outside = max(float(self.phi.max()), 1.0)
        return warp(self.phi, self.window, window, motion, outside) * np.float32(growth)

    def trimmed(self) -> "Outline":
        """The same contour without the empty surroundings, which makes messages smaller."""
        x, y, width, height = cv2.boundingRect((self.phi < 0).view(np.uint8))
        left, top = max(x - MARGIN_CELLS, 0), max(y - MARGIN_CELLS, 0)
        phi = self.phi[top : y + height + MARGIN_CELLS, left : x + width + MARGIN_CELLS].copy()
        return Outline(self.window.part(left, top, *phi.shape[::-1]), phi)


def trace_contours(outline: Outline) -> list[Array]:
    """Polygons in frame coordinates, largest first. Holes have a negative shoelace area."""
    # The border closes contours that reach the window's edge; zero itself counts as outside.
    padded = cv2.copyMakeBorder(outline.phi, 1, 1, 1, 1, cv2.BORDER_CONSTANT, value=(1.0,))
    polygons, (rows, columns) = [], np.indices(padded.shape, float)  # Quicker than its own grid.
    for path in contour_generator(columns, rows, -padded, line_type="Separate").lines(1e-6):
        cells = np.asarray(path, np.float32)[:-1] - 1
        simple = cv2.approxPolyDP(cells, TOLERANCE_CELLS, closed=True)[:, 0]
        polygons.append(simple if len(simple) >= 3 else cells)
    polygons.sort(key=cv2.contourArea, reverse=True)
    return [
        transform_points(outline.window.frame_from_cell, p.astype(np.float64)) for p in polygons
    ]
