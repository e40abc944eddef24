"""Axis-aligned boxes, as x, y, width and height."""

import math
from collections.abc import Iterable

from contourflow.algorithms.arrays import Box


def centre_of(box: Box) -> tuple[float, float]:
    return box[0] + box[2] / 2, box[1] + box[3] / 2


def size_of(box: Box) -> float:
    """The side of a square of the same area."""
    return math.sqrt(box[2] * box[3])


def shifted(box: Box, x: float, y: float) -> Box:
    return box[0] + x, box[1] + y, box[2], box[3]


def padded(box: Box, margin: float) -> Box:
    return box[0] - margin, box[1] - margin, box[2] + 2 * margin, box[3] + 2 * margin


def contains(box: Box, point: tuple[float, float]) -> bool:
    return 0 <= point[0] - box[0] <= box[2] and 0 <= point[1] - box[1] <= box[3]


def common_area(one: Box, other: Box) -> float:
    (x, y, width, height), (u, v, wide, high) = one, other
    if x >= u + wide or u >= x + width or y >= v + high or v >= y + height:
        return 0.0  # As for most pairs in a crowd.
    return (min(x + width, u + wide) - max(x, u)) * (min(y + height, v + high) - max(y, v))


def iou(one: Box, other: Box) -> float:
    common = common_area(one, other)
    return common / (one[2] * one[3] + other[2] * other[3] - common)


def covered_fraction(one: Box, other: Box) -> float:
    """How much of `one` lies in `other`."""
    return common_area(one, other) / (one[2] * one[3])


def enclosing(boxes: Iterable[Box]) -> Box:
    lefts, tops, rights, bottoms = zip(*((x, y, x + w, y + h) for x, y, w, h in boxes), strict=True)
    return min(lefts), min(tops), max(rights) - min(lefts), max(bottoms) - min(tops)


def moved_over(box: Box, part: Box) -> Box:
    """`box`, shifted as little as makes it contain `part`, or lie within a larger `part`."""

    def shift(axis: int) -> float:
        low = part[axis] - box[axis]
        high = low + part[axis + 2] - box[axis + 2]
        return min(max(0, min(low, high)), max(low, high))

    return shifted(box, shift(0), shift(1))


def gap_to_border(box: Box, size: tuple[int, int]) -> float:
    """To the nearest side of a frame of `size`. Negative if the box reaches beyond it."""
    return min(box[0], box[1], size[0] - box[0] - box[2], size[1] - box[1] - box[3])


def bottom_of(box: Box) -> float:
    return box[1] + box[3]
