"""Objects compete for pixels."""

from collections.abc import Sequence

import numpy as np

from contourflow.algorithms.arrays import Field
from contourflow.algorithms.window import Window, regrid

NO_CLAIM = -8.0
# A lost object must not come back on top of one that is being followed.
INCUMBENT_ADVANTAGE = 10.0


def compete(
    windows: Sequence[Window], log_odds: Sequence[Field], present: Sequence[bool]
) -> list[Field]:
    """Each object's log-odds against the background or its strongest rival, whichever is more."""
    if len(windows) == 1:
        return list(log_odds)
    settled = []
    for position, (window, own) in enumerate(zip(windows, log_odds, strict=True)):
        rival = np.zeros(window.shape, np.float32)
        for other, theirs in enumerate(log_odds):
            if other != position and present[other] and window.overlaps(windows[other]):
                np.maximum(rival, regrid(theirs, windows[other], window, fill=NO_CLAIM), out=rival)
        settled.append(own - rival * np.float32(1 if present[position] else INCUMBENT_ADVANTAGE))
    return settled
