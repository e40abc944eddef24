"""Decides which of an outline's separate pieces are the object's.

The net trusts the last outline, so a piece of scenery or of another object stays once it is in.
"""

import cv2
import numpy as np

from contourflow.algorithms.arrays import Array, Field, Mask
from contourflow.algorithms.fused.anchor import Anchor
from contourflow.algorithms.fused.cues import Reading

SPECK_SHARE = 0.1
SPECK_LOG_ODDS = 3.0
# Gaps to the main piece, in sides of a square of the object's area.
WIDEST_GAP = 0.7
WIDEST_DOUBTFUL_GAP = 0.35  # For a piece that is new, or lies still while the object moves.
GAP_PER_MISSING_AREA = 1.7  # What is hidden may show again beyond its cover.
NEW_BELOW_HABIT = 0.2
ANCHORED_FROM = 0.4
MOVING_CELLS, STILL_SHARE = 0.6, 0.3
LEAST_PART_SHARE = 0.02
DROPPED_LOG_ODDS = -1.0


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


def without_strays(log_odds: Field, in_frame: Mask, reading: Reading, cell_px: float) -> Field:
    """Drop specks whose evidence is not clear, and pieces that lie too far from the rest."""
    inside = (log_odds > 0) & in_frame
    count, labels = cv2.connectedComponents(inside.view(np.uint8))
    if count <= 2:
        return log_odds
    pieces = _Pieces(inside, labels)
    dropped = pieces.areas < SPECK_SHARE * pieces.areas.max()
    dropped &= pieces.means(log_odds > SPECK_LOG_ODDS) == 0
    if np.count_nonzero(~dropped) > 1:
        dropped |= _too_far(pieces, reading, cell_px)
    log_odds = log_odds.copy()
    log_odds.put(pieces.cells[dropped[pieces.owners]], DROPPED_LOG_ODDS)
    return log_odds


def _too_far(pieces: _Pieces, reading: Reading, cell_px: float) -> Mask:
    anchor = reading.anchor.anchor
    first = anchor.original or anchor
    habit, anchored = pieces.means(reading.habit), pieces.means(reading.anchor.probability)
    main = ((habit + anchored) * pieces.areas).argmax()
    # A later anchor may itself hold the stray.
    sure = (anchored > ANCHORED_FROM) & (anchor is first)
    sure[main] = True
    first_cells, new = first.area_px2 / cell_px**2, habit < NEW_BELOW_HABIT
    pace = pieces.means(reading.stirring)
    still = (pace[main] > MOVING_CELLS) & (pace < STILL_SHARE * pace[main])
    widest = np.where(new | still, WIDEST_DOUBTFUL_GAP, WIDEST_GAP)
    widest += GAP_PER_MISSING_AREA * max(1 - pieces.areas[main] / max(first_cells, 1), 0)
    far = pieces.gaps_to(sure) > widest * max(pieces.areas[main], first_cells) ** 0.5
    # What was started in pieces may drift apart.
    return far & new if far.any() and _is_in_pieces(first) else far


def _is_in_pieces(anchor: Anchor) -> bool:
    inside = cv2.dilate((anchor.picture[..., 3] > 127).view(np.uint8), np.ones((5, 5), np.uint8))
    areas = cv2.connectedComponentsWithStats(inside)[2][1:, cv2.CC_STAT_AREA]
    return bool(np.count_nonzero(areas > LEAST_PART_SHARE * areas.sum()) > 1)
