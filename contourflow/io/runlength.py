"""COCO's run-length masks: down each column in turn, beginning with a run of background."""

import numpy as np

from contourflow.algorithms.arrays import Mask

# In the text form each character holds five bits of a count, lowest first.
FIRST_CHARACTER = ord("0")
MORE_FOLLOWS = 0b100000
NEGATIVE = 0b010000


def encode_runs(mask: Mask) -> list[int]:
    changes = np.flatnonzero(np.diff(mask.ravel(order="F"), prepend=False))
    return np.diff(changes, prepend=0, append=mask.size).tolist()


def decode_runs(counts: list[int] | str, size: tuple[int, int]) -> Mask:
    runs = _runs_of(counts) if isinstance(counts, str) else counts
    if sum(runs) != size[0] * size[1] or min(runs) < 0:
        raise ValueError("a run-length mask does not add up to the picture's size")
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(size).T


def _runs_of(text: str) -> list[int]:
    runs: list[int] = []
    value = shift = 0
    for character in text:
        bits = ord(character) - FIRST_CHARACTER
        value, shift = value + ((bits % MORE_FOLLOWS) << shift), shift + 5
        if not bits & MORE_FOLLOWS:
            value -= (1 << shift) if bits & NEGATIVE else 0
            # From the fourth on, a count is stored as its change from the last of its colour.
            runs.append(value + (runs[-2] if len(runs) > 2 else 0))
            value = shift = 0
    return runs
