"""Whether an object's shape repeats, as a walker's does."""

import numpy as np

from contourflow.algorithms.arrays import Array
from contourflow.algorithms.shape.modes import shape_distances

MIN_PAIRS = 16  # Fewer pairs of frames at a lag can agree by chance.
MIN_SWING = 0.1  # Of the area: smaller changes may be the outline's own noise.
RETURN = 0.82  # How near the shape must come back, as a share of how far it went.


def period(shapes: Array) -> int | None:
    """The frames after which these aligned, consecutive shapes come back, if they do."""
    lags = range(1, len(shapes) - MIN_PAIRS + 1)
    if not lags:
        return None
    distances = shape_distances(shapes, shapes)
    by_lag = np.array([distances.trace(lag) / (len(shapes) - lag) for lag in lags])
    farthest = np.maximum.accumulate(by_lag)
    swing = MIN_SWING * np.count_nonzero(shapes < 0) / len(shapes)
    returned = (by_lag < RETURN * farthest) & (farthest >= swing)
    # Jitter is as far off after one frame as it ever gets.
    returned &= by_lag[0] < RETURN**2 * farthest
    returned[:-1] &= by_lag[:-1] <= by_lag[1:]
    return lags[int(returned.argmax())] if returned.any() else None
