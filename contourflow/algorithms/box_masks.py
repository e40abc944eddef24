"""A detector's mask, stretched over its box. So it is small, and moves and scales with the box."""

import math

import cv2
import numpy as np

from contourflow.algorithms.arrays import Array, Box

MAX_CELLS = 160 * 160


def mask_in_box(coverage: Array, box: Box, min_cell_px: float = 1.0) -> Array:
    """`coverage` is from 0 to 1 or boolean, and `box` is in its pixels. The result is uint8."""
    x, y, width, height = box
    left, top = (max(math.floor(each) - 1, 0) for each in (x, y))
    part = coverage[top : math.ceil(y + height) + 1, left : math.ceil(x + width) + 1]
    cell_px = max(math.sqrt(width * height / MAX_CELLS), min_cell_px)
    size = [min(max(round(side / cell_px), 1), MAX_CELLS // 8) for side in (width, height)]
    across, down = width / size[0], height / size[1]
    matrix = [[across, 0, x - left + across / 2 - 0.5], [0, down, y - top + down / 2 - 0.5]]
    levels = (part.clip(0, 1) * np.float32(255)).astype(np.uint8)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(levels, np.array(matrix), size, None, flags, cv2.BORDER_REPLICATE)
