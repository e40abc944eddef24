"""Objects compete for pixels."""

from collections.abc import Sequence

import numpy as np

from contourflow.algorithms.arrays import FloatMap
from contourflow.algorithms.window import Window, warp

NO_CLAIM = -8.0
# A lost object must not come back on top of one that is being followed.
INCUMBENT_ADVANTAGE = 10.0


def resolve_overlaps(
    windows: Sequence[Window],
    logits: Sequence[FloatMap],
    present: Sequence[bool],
    resting: Sequence[tuple[Window, FloatMap]] = (),
) -> list[FloatMap]:
    """Each object's log-odds against the background or its strongest rival, whichever is more.

    `resting` holds the claims of objects that are not being moved on this frame.
    """
    settled = []
    for position, (window, own) in enumerate(zip(windows, logits, strict=True)):
        rivals = [
            (windows[n], logits[n]) for n in range(len(logits)) if n != position and present[n]
        ]
        claims = [
            warp(theirs, source, window, fill=NO_CLAIM)
            for source, theirs in (*rivals, *resting)
            if window.overlaps(source)
        ]
        if not claims:
            settled.append(own)
            continue
        rival = np.max(claims, axis=0, initial=0)
        settled.append(own - rival * np.float32(1 if present[position] else INCUMBENT_ADVANTAGE))
    return settled
