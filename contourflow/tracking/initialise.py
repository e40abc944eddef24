"""From a prompt to the object's first outline."""

import cv2
import numpy as np

from contourflow.algorithms.arrays import Array
from contourflow.algorithms.geometry.affine import transform_points
from contourflow.algorithms.initialisation.prompt_segmenter import (
    POINT_SCALES,
    PromptSegmenter,
    point_window,
    prompt_window,
)
from contourflow.algorithms.outline import Outline, signed_distance
from contourflow.algorithms.window import View, Window
from contourflow.tracking.types import Start

POLYGON_CELLS = 256 * 256
AROUND_POINT_CELLS = 800 * 800
SUBPIXEL_BITS = 4


def prompt_region(start: Start, size: tuple[int, int]) -> Outline | None:
    """The region that a start marks. A point marks none."""
    if start.box is not None:
        x, y, width, height = start.box
        corners = np.array([[x, y], [x + width, y], [x + width, y + height], [x, y + height]])
        return _polygon_outline(corners, size)
    if start.polygon is not None:
        return _polygon_outline(start.polygon, size)
    return start.outline or start.rough


def outlining_window(start: Start, region: Outline | None, size: tuple[int, int]) -> Window:
    """What must be seen to outline a start that gives no exact outline."""
    if region is not None:
        return prompt_window(region, size)
    assert start.point is not None
    return point_window(start.point, max(POINT_SCALES) * min(size), AROUND_POINT_CELLS)


def first_outline(
    start: Start,
    region: Outline | None,
    view: View,
    prompt_segmenter: PromptSegmenter,
    size: tuple[int, int],
) -> Outline:
    if region is not None:
        return prompt_segmenter.from_region(
            view, "rough" if start.box is None else "box", region, size
        )
    assert start.point is not None
    return prompt_segmenter.from_point(view, start.point, size)


def _polygon_outline(corners: Array, size: tuple[int, int]) -> Outline:
    low, high = np.maximum(corners.min(axis=0), 0), np.minimum(corners.max(axis=0), size)
    margin = 0.03 * float((high - low).max())
    (x, y), (width, height) = low - margin, high - low + 2 * margin
    window = Window.over((x, y, width, height), POLYGON_CELLS)
    cells = np.clip(transform_points(window.cell_from_frame, corners), -1e6, 1e6)
    fixed_point = np.round(cells * 2**SUBPIXEL_BITS).astype(np.int32)
    inside = np.zeros(window.shape, np.uint8)
    cv2.fillPoly(inside, [fixed_point], (1,), shift=SUBPIXEL_BITS)
    return Outline(window, signed_distance((inside > 0) & window.within(size)))
