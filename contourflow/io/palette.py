"""The colour of each object id, in images and in masks."""

from collections.abc import Mapping, Sequence

import numpy as np

# As many as can be told apart and carry dark text. Objects that are seen together have near ids,
# and the nearer two ids are, the more their colours differ.
OBJECT_COLOURS = (
    *("#19e3c0", "#ff9f1c", "#ff6ec7", "#5cb8ff", "#f4e409", "#b794ff", "#8be04e", "#ff6b5e"),
    *("#9ff0ff", "#ffc9a3", "#b4c396", "#ffd2f0", "#0fa55a", "#b4873c", "#f06987", "#b4c32d"),
    *("#5a87ff", "#b4ffc3", "#f09669", "#ffa5ff", "#5aa500", "#e1c378", "#c3d2ff", "#e13cff"),
    *("#2dd278", "#e1690f", "#ffffd2", "#ffa5a5", "#96961e"),
)

# That of PASCAL VOC, which DAVIS uses too.
_IDS = np.arange(256)[:, None]
# An id's bits are dealt in turn to red, green and blue, from each channel's highest bit down.
MASK_PALETTE = np.sum(
    [((_IDS >> (3 * place + np.arange(3))) & 1) << (7 - place) for place in range(3)], axis=0
).astype(np.uint8)


def colour_of(object_id: int) -> str:
    """Its usual one, as CSS writes it."""
    return OBJECT_COLOURS[(object_id - 1) % len(OBJECT_COLOURS)]


def colours_on_frame(boxes: Mapping[int, Sequence[int]]) -> dict[int, str]:
    """By id. Beside an older object of its colour, one takes the next that no neighbour has.

    Neighbours' boxes are closer than their mean height. The page has the same rule.
    """
    ids = sorted(boxes)
    table = np.array([boxes[n] for n in ids]).reshape(-1, 4)
    low, high = table[:, :2], table[:, :2] + table[:, 2:]
    gaps = np.maximum(low - high[:, None], low[:, None] - high).max(axis=2)
    are_near = 2 * gaps < table[:, 3] + table[:, 3, None]
    colours = [colour_of(n) for n in ids]
    for at, object_id in enumerate(ids):
        near = [other for other in np.flatnonzero(are_near[at]).tolist() if other != at]
        if any(other < at and colours[other] == colours[at] for other in near):
            taken = {colours[other] for other in near}
            later = (colour_of(object_id + step) for step in range(len(OBJECT_COLOURS)))
            colours[at] = next((each for each in later if each not in taken), colours[at])
    return dict(zip(ids, colours, strict=True))
