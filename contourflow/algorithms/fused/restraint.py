"""Keeps an outline from swelling over hundreds of frames.

The net sees one frame at a time, and trusts the last outline. So a leak that nothing speaks
against stays, and leaks add up.
"""

import math

import numpy as np

from contourflow.algorithms.arrays import Field
from contourflow.algorithms.outline import centroid_of

FREE_GROWTH = 1.25
# Growth that got this far against the pull is real.
REAL_GROWTH = 2.5
PULL_PER_DOUBLING = 4.0
STRONGEST_PULL = 3.0  # In log-odds: clear evidence still wins.
LEAST_DOUBT = 0.2
MOVING_QUANTILE = 0.75
CLEAR_PACE_CELLS = 0.6
SCENERY_PULL = 3.0


def restrain(log_odds: Field, expected_cells: float) -> Field:
    """Lower the log-odds of outlying cells while the object is larger than its scale explains."""
    inside = log_odds > 0
    excess = np.count_nonzero(inside) / max(FREE_GROWTH * expected_cells, 1)
    if not 1 < excess < REAL_GROWTH:
        return log_odds
    pull = min(PULL_PER_DOUBLING * math.log2(excess), STRONGEST_PULL)
    x, y = centroid_of(inside)
    rows, columns = (np.arange(count, dtype=np.float32) for count in log_odds.shape)
    down, across = rows - y, columns - x
    # 1 at the rim of a disc of the expected area.
    outlying = (down[:, None] ** 2 + across**2) * (math.pi / max(expected_cells, 1))
    return log_odds - pull * np.clip(outlying - 0.5, 0, 1)


def without_scenery(log_odds: Field, stirring: Field, doubt: float) -> Field:
    """While a guessed outline is in doubt and part of it moves, cut the part that does not."""
    inside = log_odds > 0
    if doubt < LEAST_DOUBT or not inside.any():
        return log_odds
    # Motion that only much of the outline reaches: one swinging limb does not condemn the rest.
    pace = float(np.quantile(stirring[inside], MOVING_QUANTILE))
    clarity = min(max(pace / CLEAR_PACE_CELLS - 0.3, 0), 1)
    stillness = np.clip(1.5 - stirring * np.float32(4 / max(pace, 1e-3)), 0, 1)
    return log_odds - SCENERY_PULL * doubt * clarity * stillness
