"""Objects compete for pixels."""

from collections.abc import Sequence

import numpy as np

from contourflow.algorithms.arrays import FloatMap
from contourflow.algorithms.window import Window, warp

NO_CLAIM = -8.0
# A lost object must not come back on top of one that is being followed.
INCUMBENT_ADVANTAGE = 10.0


def resolve_overlaps(
    windows: Sequence[Window], logits: Sequence[FloatMap], present: Sequence[bool]
) -> list[FloatMap]:
    """Each object's log-odds against the background or its strongest rival, whichever is more."""
    if len(windows) == 1:
        return list(logits)
    settled = []
    for position, (window, own) in enumerate(zip(windows, logits, strict=True)):
        rival = np.zeros(window.shape, np.float32)
        for other, theirs in enumerate(logits):
            if other != position and present[other] and window.overlaps(windows[other]):
                np.maximum(rival, warp(theirs, windows[other], window, fill=NO_CLAIM), out=rival)
        settled.append(own - rival * np.float32(1 if present[position] else INCUMBENT_ADVANTAGE))
    return settled
