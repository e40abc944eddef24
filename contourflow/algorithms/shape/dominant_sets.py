"""Dominant-set clustering (Pavan and Pelillo), as in Hu et al. (2013), section VI-A."""

import numpy as np

from contourflow.algorithms.arrays import Array
from contourflow.algorithms.jit import jit

MAX_ROUNDS = 300
MIN_SUPPORT = 0.05  # Of the largest weight: what counts as membership.
MIN_MEMBERS = 3
# The method finds only a cluster's core. Samples with this fraction of its payoff are added.
MIN_PAYOFF_FRACTION = 0.75


@jit
def _replicate(similarity: Array, weights: Array, payoff: Array) -> None:
    """Replicator dynamics, which climb to a local maximum of wᵀAw on the simplex."""
    for _ in range(MAX_ROUNDS):
        cohesion = 1e-300
        for i in range(len(weights)):
            total = 0.0
            for j in range(len(weights)):
                total += similarity[i, j] * weights[j]
            payoff[i] = total
            cohesion += total * weights[i]
        moved = 0.0
        for i in range(len(weights)):
            grown = weights[i] * payoff[i] / cohesion
            moved += abs(grown - weights[i])
            weights[i] = grown if grown > 1e-12 else 0.0
        if moved < 1e-3:
            break


def dominant_sets(distances: Array, scale: float, limit: int) -> Array:
    """A cluster number for each sample, from their pairwise distances; at most `limit` clusters.

    The method needs similarities: exp(−distance / `scale`). Samples left over at the end join the
    cluster to which they are nearest.
    """
    similarity = np.exp(-distances / scale)
    np.fill_diagonal(similarity, 0)
    left, sets = np.arange(len(distances)), list[Array]()
    while len(left) >= MIN_MEMBERS and len(sets) < limit:
        graph = np.ascontiguousarray(similarity[np.ix_(left, left)])
        # Equal weights would balance for ever between clusters of one size.
        weights, payoff = (
            graph[graph.sum(axis=1).argmax()] + graph.mean() + 1e-9,
            np.empty(len(left)),
        )
        weights /= weights.sum()
        _replicate(graph, weights, payoff)
        members = (weights >= MIN_SUPPORT * weights.max()) | (
            payoff >= MIN_PAYOFF_FRACTION * weights @ payoff
        )
        if members.sum() >= MIN_MEMBERS:
            sets.append(left[members])
        left = left[~members]
    if not sets:
        return np.zeros(len(distances), int)
    labels = np.argmin([distances[:, members].mean(axis=1) for members in sets], axis=0)
    for label, members in enumerate(sets):
        labels[members] = label
    return labels
