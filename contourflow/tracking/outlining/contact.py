"""Objects that overlap: which one is in front, and whose a pixel is when they look the same."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import cv2
import numpy as np

from contourflow.algorithms.arrays import Array, Box, FloatMap
from contourflow.algorithms.geometry.boxes import size_of
from contourflow.algorithms.outline import Outline, signed_distance
from contourflow.algorithms.segmentation.base import Observation
from contourflow.algorithms.segmentation.overlap import NO_CLAIM
from contourflow.algorithms.window import Window, warp

COMPARED_CELLS = 16 * 16


@dataclass(frozen=True, slots=True, kw_only=True)
class TwinParams:
    min_similarity: float = 0.9
    sure_depth: float = 0.1  # In sizes: this much deeper in one shape, a pixel is surely its own.
    # The most that the shapes and the segmenter add to the log-odds.
    shape_logit: float = 6.0
    claim_logit: float = 1.5


TWINS = TwinParams()


def shows_more(one: Outline, other: Outline, one_box: Box, other_box: Box) -> bool:
    """Whether `one` is in front: it has more of the pixels where the two full boxes overlap."""
    corners = np.reshape([one_box, other_box], (2, 2, 2)).cumsum(axis=1)
    (x, y), (right, bottom) = corners[:, 0].max(axis=0), corners[:, 1].min(axis=0)
    window = Window.over((x, y, right - x, bottom - y), COMPARED_CELLS)
    return bool(np.sum(one.on(window) < 0) > np.sum(other.on(window) < 0))


def share_among_twins(
    observations: Sequence[Observation],
    logits: Sequence[FloatMap],
    shapes: Sequence[Outline | None],
) -> dict[int, FloatMap]:
    """New log-odds, by position, for objects that touch and have the same colours.

    Appearance cannot tell whose a pixel is, and each outline would turn back with the other
    object. So what either claims goes by their `shapes`: as they were, where they are expected.
    """
    shared: dict[int, FloatMap] = {}
    shaped = {position: shape for position, shape in enumerate(shapes) if shape is not None}
    for pair in combinations(shaped, 2):
        if not _touch(*(shaped[each] for each in pair)):
            continue
        one, other = (_colours(observations[each]) for each in pair)
        if one @ other < TWINS.min_similarity:
            continue
        for own, twin in (pair, pair[::-1]):
            window, mine = observations[own].window, shared.get(own, logits[own])
            theirs = warp(logits[twin], observations[twin].window, window, fill=NO_CLAIM)
            depths = [signed_distance(shaped[each].on(window) < 0) for each in (own, twin)]
            unit_cells = TWINS.sure_depth * size_of(shaped[own].box) / window.cell_px
            by_shape = np.clip((depths[1] - depths[0]) / np.float32(unit_cells), -1, 1)
            by_claim = np.clip(mine - theirs, -TWINS.claim_logit, TWINS.claim_logit)
            preference = np.float32(TWINS.shape_logit) * by_shape + by_claim
            shared[own] = np.minimum(np.maximum(mine, theirs), preference)
    return shared


def _touch(one: Outline, other: Outline) -> bool:
    if not one.window.overlaps(other.window):
        return False
    return bool(((one.phi < 0) & (other.on(one.window) < 2)).any())


def _colours(observation: Observation) -> Array:
    """The root of a histogram, so that a dot product is a similarity."""
    shape = observation.window.shape[::-1]
    lab = cv2.cvtColor(cv2.resize(observation.before, shape), cv2.COLOR_BGR2Lab)
    inside = (observation.predicted < -1).view(np.uint8)
    counts = cv2.calcHist([lab], [0, 1, 2], inside, [12, 16, 16], [0, 256] * 3).ravel()
    return np.sqrt(counts / max(counts.sum(), 1))
