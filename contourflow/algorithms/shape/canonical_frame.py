"""The grid on which an object's shapes are compared, without its position, size and rotation.

A shape is φ on that grid, in its cells. A pose maps the grid's cells to the frame.
"""

import math

import cv2
import numpy as np

from contourflow.algorithms.arrays import Affine, Box, FloatMap
from contourflow.algorithms.geometry.affine import invert, scale_of
from contourflow.algorithms.outline import Outline
from contourflow.algorithms.window import Window

CELLS = 3000  # Hu et al. (2013), section VIII-C.
MARGIN = 0.25  # Of the object's size: room for limbs to swing.
# Distances are clipped here, so that a hidden part changes only its own surroundings.
REACH_CELLS = 5.0


def canonical_grid(box: Box) -> Window:
    x, y, width, height = box
    margin = MARGIN * max(math.sqrt(width * height), max(width, height) / 2)
    return Window.over((x - margin, y - margin, width + 2 * margin, height + 2 * margin), CELLS)


def shape_of(outline: Outline, pose: Affine, grid: tuple[int, int]) -> FloatMap:
    """The outline as a shape of `grid` rows and columns."""
    phi = cv2.warpAffine(
        outline.phi,
        (outline.window.cell_from_frame @ pose)[:2],
        grid[::-1],
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderValue=(1.0,),
    )
    return distance_map(phi * np.float32(outline.window.cell_px / scale_of(pose)))


def distance_map(phi: FloatMap) -> FloatMap:
    """Extend φ from the cells next to its contour, which keep their place between cells.

    A chamfer distance is 4% off at worst, and takes a third of the time of the exact one.
    """
    inside = phi < 0
    depth = cv2.distanceTransform(inside.view(np.uint8), cv2.DIST_L2, 3)
    depth = depth + cv2.distanceTransform((~inside).view(np.uint8), cv2.DIST_L2, 3)
    distance = np.minimum(
        np.where(depth < 1.1, np.minimum(np.abs(phi), 1), depth - 0.5), REACH_CELLS
    )
    return np.copysign(distance, phi)


def place(shape: FloatMap, pose: Affine, window: Window) -> FloatMap:
    """The shape as φ on a window of the frame, in that window's cells."""
    return cv2.warpAffine(
        shape * np.float32(scale_of(pose) / window.cell_px),
        (invert(pose) @ window.frame_from_cell)[:2],
        (window.columns, window.rows),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )


def area(shape: FloatMap) -> int:
    return int(np.count_nonzero(shape < 0))
