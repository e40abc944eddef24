"""Matches a detector's boxes to the objects that are being followed, or are lost."""

import math
from collections.abc import Sequence

import numpy as np

from contourflow.algorithms.arrays import Box
from contourflow.tracking.types import Track

COVERED_FRACTION = 0.5  # Of the smaller of two boxes.
REVIVAL_SIZE_RATIO = 2.0
REVIVAL_REACH_PER_FRAME = 0.1  # In diagonals of the lost object, on top of one.


def expected_box(track: Track, index: int) -> Box:
    x, y, width, height = track.outline.box
    frames = 0 if track.status == "lost" else index - track.seen
    return x + track.velocity[0] * frames, y + track.velocity[1] * frames, width, height


def is_covered(box: Box, others: Sequence[Box]) -> bool:
    boxes = np.reshape(others, (-1, 4))
    low = np.maximum(boxes[:, :2], box[:2])
    high = np.minimum(boxes[:, :2] + boxes[:, 2:], np.add(box[:2], box[2:]))
    common = (high - low).clip(0).prod(axis=1)
    smaller = np.minimum(boxes[:, 2:].prod(axis=1), box[2] * box[3])
    return bool((common >= COVERED_FRACTION * smaller).any())


def likeliest_lost(box: Box, lost: Sequence[Track], index: int) -> Track | None:
    """The nearest lost object of about this size that could have come this far."""

    def share_of_reach(track: Track) -> float:
        x, y, width, height = track.outline.box
        growth = math.sqrt(box[2] * box[3] / (width * height))
        if max(growth, 1 / growth) > REVIVAL_SIZE_RATIO:
            return math.inf
        way = math.dist((x + width / 2, y + height / 2), (box[0] + box[2] / 2, box[1] + box[3] / 2))
        reach = math.hypot(width, height) * (1 + REVIVAL_REACH_PER_FRAME * (index - track.seen))
        return way / reach

    nearest = min(lost, key=share_of_reach, default=None)
    return nearest if nearest is not None and share_of_reach(nearest) <= 1 else None
