"""The check that runs on every frame: is the object at or near its predicted place?"""

import numpy as np

from contourflow.algorithms.arrays import Array, Image
from contourflow.algorithms.motion.look import Look, describe
from contourflow.algorithms.motion.matching import match_shifts, peak

REACH_CELLS = 5
_STEPS = np.arange(-REACH_CELLS, REACH_CELLS + 1) / REACH_CELLS
# A shift must earn its length, or a plain or half-hidden object would slide about.
_SHIFT_COST = (0.08 * (_STEPS[:, None] ** 2 + _STEPS**2)).astype(np.float32)


def match_nearby(look: Look, pixels: Image) -> tuple[Array, float, float]:
    """The best shift in cells, its match, and the match without any shift.

    `pixels` lie on the look's window, moved as predicted and widened by `REACH_CELLS` a side.
    """
    matches = match_shifts(describe(pixels, look.posterior)[0], look.features, look.weights)
    scores = matches - _SHIFT_COST
    row, column = divmod(int(scores.argmax()), scores.shape[1])
    shift = np.array(peak(scores, row, column)) - REACH_CELLS
    return shift, float(matches[row, column]), float(matches[REACH_CELLS, REACH_CELLS])
