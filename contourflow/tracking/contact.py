"""Objects that overlap: which one is in front."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np

from contourflow.algorithms.arrays import Box
from contourflow.algorithms.geometry.boxes import common_area
from contourflow.algorithms.outline import Outline
from contourflow.algorithms.window import Window

MIN_OVERLAP = 0.05  # Of the smaller of two full boxes.
COMPARED_CELLS = 16 * 16


def boxes_overlap(one: Box, other: Box) -> bool:
    return common_area(one, other) > MIN_OVERLAP * min(one[2] * one[3], other[2] * other[3])


def front_and_back(
    outlines: Mapping[int, Outline], boxes: Mapping[int, Box]
) -> list[tuple[int, int]]:
    """The ids of each two objects whose full boxes overlap. The first shows more there."""
    pairs = []
    for one, other in combinations(outlines, 2):
        if not boxes_overlap(boxes[one], boxes[other]):
            continue
        corners = np.reshape([boxes[one], boxes[other]], (2, 2, 2)).cumsum(axis=1)
        (x, y), (right, bottom) = corners[:, 0].max(axis=0), corners[:, 1].min(axis=0)
        window = Window.over((x, y, right - x, bottom - y), COMPARED_CELLS)
        shown = [np.count_nonzero(outlines[each].on(window) < 0) for each in (one, other)]
        pairs.append((one, other) if shown[0] >= shown[1] else (other, one))
    return pairs
