"""Shape modes and their transitions: Hu et al. (2013), sections VI-A and VI-B."""

import numpy as np

from contourflow.algorithms.arrays import Array, FloatMap
from contourflow.algorithms.jit import jit
from contourflow.algorithms.portable import portable
from contourflow.algorithms.shape.dominant_sets import dominant_sets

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


@jit
def _count_differences(these: Array, those: Array, out: Array) -> None:
    for i in range(len(these)):
        for j in range(len(those)):
            count = 0
            for word in range(these.shape[1]):
                bits = these[i, word] ^ those[j, word]
                while bits:
                    bits &= bits - 1
                    count += 1
            out[i, j] = count


def _as_bits(shapes: Array) -> Array:
    packed = np.packbits(shapes.reshape(len(shapes), -1) < 0, axis=1)
    words = np.zeros((len(shapes), -(-packed.shape[1] // 8)), np.int64)
    words.view(np.uint8)[:, : packed.shape[1]] = packed
    return words


def shape_distances(these: Array, those: Array) -> Array:
    """Eq. (24) for each pair: the cells that are inside one shape only."""
    distances = np.empty((len(these), len(those)))
    _count_differences(_as_bits(these), _as_bits(those), distances)
    return distances


def learn_modes(shapes: FloatMap) -> Modes:
    """From the aligned shapes of consecutive frames."""
    distances = shape_distances(shapes, shapes)
    noise = max(MIN_DISTANCE * np.count_nonzero(shapes < 0) / len(shapes), 1.0)
    labels = dominant_sets(
        distances, max(SIMILARITY_SCALE * float(np.median(distances)), noise), MAX_MODES
    )
    # Numbered as they first occur, a cycle reads off the matrix's diagonal.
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
