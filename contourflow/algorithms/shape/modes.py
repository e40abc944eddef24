"""Shape modes and their transitions: Hu et al. (2013), sections VI-A and VI-B."""

import numpy as np

from contourflow.algorithms.arrays import Array, FloatMap
from contourflow.algorithms.portable import portable
from contourflow.algorithms.shape.dominant_sets import dominant_sets

MIN_PERIOD_PAIRS = 16  # Fewer pairs of frames at a lag can agree by chance.
MIN_PERIODIC_CHANGE = 0.1  # Of the area: smaller changes may be the outline's own noise.
MAX_RETURN_RATIO = 0.82  # How near the shape must come back, as a fraction of how far it went.
MAX_MODES = 12
MIN_SIGMA_CELLS = 0.85
UNSEEN_TRANSITIONS = 0.5  # Counts spread over each row, so that no transition is impossible.
MIN_DISTANCE = 0.05  # Of the area: shapes nearer than this differ by noise.
SIMILARITY_SCALE = 0.4  # Of the median distance.


@portable
class Modes:
    means: FloatMap  # φ_M of eq. (25): (modes, rows, columns).
    sigmas: FloatMap  # σ, likewise.
    rates: Array  # λ of eq. (30).
    transitions: Array  # T: from the row's mode to the column's.


def shape_distances(these: Array, those: Array) -> Array:
    """Eq. (24) for each pair: the cells that are inside one shape only."""
    a, b = ((each.reshape(len(each), -1) < 0).astype(np.float32) for each in (these, those))
    return (a.sum(axis=1)[:, None] + b.sum(axis=1) - 2 * a @ b.T).astype(float)


def learn_modes(shapes: FloatMap) -> Modes:
    """From the aligned shapes of consecutive frames."""
    distances = shape_distances(shapes, shapes)
    noise = max(MIN_DISTANCE * np.count_nonzero(shapes < 0) / len(shapes), 1.0)
    labels = dominant_sets(
        distances, max(SIMILARITY_SCALE * float(np.median(distances)), noise), MAX_MODES
    )
    # Numbered as they first occur, a cycle lies next to the matrix's diagonal.
    firsts = np.unique(labels, return_index=True)[1]
    labels, count = firsts.argsort().argsort()[labels], len(firsts)
    clusters = [shapes[labels == mode] for mode in range(count)]
    means = np.stack([cluster.mean(axis=0) for cluster in clusters])
    sigmas = np.sqrt(np.stack([cluster.var(axis=0) for cluster in clusters]) + MIN_SIGMA_CELLS**2)
    squared = shape_distances(shapes, means)[np.arange(len(shapes)), labels] ** 2
    rates = 1 / (np.bincount(labels, squared) / np.bincount(labels) + noise**2)
    transitions = np.full((count, count), UNSEEN_TRANSITIONS / count)
    np.add.at(transitions, (labels[:-1], labels[1:]), 1)
    return Modes(means, sigmas, rates, transitions / transitions.sum(axis=1, keepdims=True))


def mode_log_posteriors(modes: Modes, observed: FloatMap, previous: int | None) -> Array:
    """Eq. (28) for each mode, up to a constant. λ differs by mode, so eq. (29) keeps its factor."""
    distance = shape_distances(observed[None], modes.means)[0]
    chance = 1 / len(modes.rates) if previous is None else modes.transitions[previous]
    return np.log(modes.rates) - modes.rates * distance**2 + np.log(chance)


def period(shapes: Array) -> int | None:
    """The frames after which these aligned, consecutive shapes come back, if they do."""
    lags = range(1, len(shapes) - MIN_PERIOD_PAIRS + 1)
    if not lags:
        return None
    distances = shape_distances(shapes, shapes)
    by_lag = np.array([distances.trace(lag) / (len(shapes) - lag) for lag in lags])
    farthest = np.maximum.accumulate(by_lag)
    min_change = MIN_PERIODIC_CHANGE * np.count_nonzero(shapes < 0) / len(shapes)
    returned = (by_lag < MAX_RETURN_RATIO * farthest) & (farthest >= min_change)
    # Jitter is as far off after one frame as it ever gets.
    returned &= by_lag[0] < MAX_RETURN_RATIO**2 * farthest
    returned[:-1] &= by_lag[:-1] <= by_lag[1:]
    return lags[int(returned.argmax())] if returned.any() else None
