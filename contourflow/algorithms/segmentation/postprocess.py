"""Keeps an outline from swelling over hundreds of frames.

The net sees one frame at a time, and trusts the last outline. So a leak that nothing speaks
against stays, and leaks add up.
"""

import math

import cv2
import numpy as np

from contourflow.algorithms.arrays import Array, FloatMap, Mask
from contourflow.algorithms.outline import centroid_of
from contourflow.algorithms.segmentation.cues.stack import CueStack
from contourflow.algorithms.segmentation.cues.template import ReferenceTemplate

FREE_GROWTH = 1.25
# Growth that got this far against the pull is real.
REAL_GROWTH = 2.5
PULL_PER_DOUBLING = 4.0
STRONGEST_PULL = 3.0  # In log-odds: clear evidence still wins.
MIN_INIT_UNCERTAINTY = 0.2
MOVING_QUANTILE = 0.75
CLEAR_PACE_CELLS = 0.6
BACKGROUND_PULL = 3.0


def penalise_growth(logits: FloatMap, expected_cells: float) -> FloatMap:
    """Lower the log-odds of outlying cells while the object is larger than its scale explains."""
    inside = logits > 0
    excess = np.count_nonzero(inside) / max(FREE_GROWTH * expected_cells, 1)
    if not 1 < excess < REAL_GROWTH:
        return logits
    pull = min(PULL_PER_DOUBLING * math.log2(excess), STRONGEST_PULL)
    x, y = centroid_of(inside)
    rows, columns = (np.arange(count, dtype=np.float32) for count in logits.shape)
    down, across = rows - y, columns - x
    # 1 at the rim of a disc of the expected area.
    outlying = (down[:, None] ** 2 + across**2) * (math.pi / max(expected_cells, 1))
    return logits - pull * np.clip(outlying - 0.5, 0, 1)


def suppress_static(logits: FloatMap, residual_flow: FloatMap, init_uncertainty: float) -> FloatMap:
    """While a guessed outline is in doubt and part of it moves, cut the part that does not."""
    inside = logits > 0
    if init_uncertainty < MIN_INIT_UNCERTAINTY or not inside.any():
        return logits
    # Motion that only much of the outline reaches: one swinging limb does not condemn the rest.
    pace = float(np.quantile(residual_flow[inside], MOVING_QUANTILE))
    clarity = min(max(pace / CLEAR_PACE_CELLS - 0.3, 0), 1)
    stillness = np.clip(1.5 - residual_flow * np.float32(4 / max(pace, 1e-3)), 0, 1)
    return logits - BACKGROUND_PULL * init_uncertainty * clarity * stillness


SPECK_FRACTION = 0.1
SPECK_LOGITS = 3.0
# Gaps to the main piece, in sides of a square of the object's area.
MAX_GAP = 0.7
MAX_DOUBTFUL_GAP = 0.35  # For a piece that is new, or lies still while the object moves.
GAP_PER_MISSING_AREA = 1.7  # What is hidden may show again beyond its cover.
NEW_BELOW_MEAN_MASK = 0.2
ANCHORED_FROM = 0.4
MOVING_CELLS, STILL_FRACTION = 0.6, 0.3
MIN_PART_FRACTION = 0.02
DROPPED_LOGITS = -1.0


class _Pieces:
    """Figures per piece leave out the background, and so are indexed by label less one."""

    def __init__(self, inside: Mask, labels: Array) -> None:
        self.labels, self.cells = labels, np.flatnonzero(inside)
        self.owners = labels.take(self.cells) - 1
        self.areas = np.bincount(self.owners)

    def means(self, values: Array) -> Array:
        return np.bincount(self.owners, values.take(self.cells)) / self.areas

    def gaps_to(self, chosen: Mask) -> Array:
        elsewhere = np.append(True, ~chosen).view(np.uint8).take(self.labels)
        gaps = np.full(len(chosen), np.inf, np.float32)
        distances = cv2.distanceTransform(elsewhere, cv2.DIST_L2, 3)
        np.minimum.at(gaps, self.owners, distances.take(self.cells))
        return gaps


def filter_components(
    logits: FloatMap, in_frame: Mask, stack: CueStack, cell_px: float
) -> FloatMap:
    """Drop specks whose evidence is not clear, and pieces that lie too far from the rest."""
    inside = (logits > 0) & in_frame
    count, labels = cv2.connectedComponents(inside.view(np.uint8))
    if count <= 2:
        return logits
    pieces = _Pieces(inside, labels)
    dropped = pieces.areas < SPECK_FRACTION * pieces.areas.max()
    dropped &= pieces.means(logits > SPECK_LOGITS) == 0
    if np.count_nonzero(~dropped) > 1:
        dropped |= _too_far(pieces, stack, cell_px)
    logits = logits.copy()
    logits.put(pieces.cells[dropped[pieces.owners]], DROPPED_LOGITS)
    return logits


def _too_far(pieces: _Pieces, stack: CueStack, cell_px: float) -> Mask:
    template = stack.template.template
    first = template.original or template
    mean_mask, anchored = pieces.means(stack.mean_mask), pieces.means(stack.template.probability)
    main = ((mean_mask + anchored) * pieces.areas).argmax()
    # A later anchor may itself hold the stray.
    sure = (anchored > ANCHORED_FROM) & (template is first)
    sure[main] = True
    first_cells, new = first.area_px2 / cell_px**2, mean_mask < NEW_BELOW_MEAN_MASK
    pace = pieces.means(stack.residual_flow)
    still = (pace[main] > MOVING_CELLS) & (pace < STILL_FRACTION * pace[main])
    widest = np.where(new | still, MAX_DOUBTFUL_GAP, MAX_GAP)
    widest += GAP_PER_MISSING_AREA * max(1 - pieces.areas[main] / max(first_cells, 1), 0)
    far = pieces.gaps_to(sure) > widest * max(pieces.areas[main], first_cells) ** 0.5
    # What was started in pieces may drift apart.
    return far & new if far.any() and _is_in_pieces(first) else far


def _is_in_pieces(template: ReferenceTemplate) -> bool:
    inside = cv2.dilate((template.picture[..., 3] > 127).view(np.uint8), np.ones((5, 5), np.uint8))
    areas = cv2.connectedComponentsWithStats(inside)[2][1:, cv2.CC_STAT_AREA]
    return bool(np.count_nonzero(areas > MIN_PART_FRACTION * areas.sum()) > 1)
