"""Masks as COCO stores them: polygons, or run lengths down each column, background first."""

import numpy as np
import shapely

from contourflow.algorithms.arrays import Array, Mask

# In the text form each character holds five bits of a count, lowest first. From the fourth on,
# a count is stored as its change from the last of its colour.
FIRST_CHARACTER = ord("0")
MORE_FOLLOWS = 0b100000
NEGATIVE = 0b010000


def fill_polygon(corners: Array, size: tuple[int, int]) -> Mask:
    """The pixels whose centres lie in the polygon."""
    if len(corners) < 3:
        return np.zeros(size[::-1], bool)
    left, top = np.clip(corners.min(axis=0), 0, size).astype(int)
    right, bottom = np.ceil(np.clip(corners.max(axis=0), 0, size)).astype(int)
    rows, columns = np.ogrid[top:bottom, left:right]
    mask = np.zeros(size[::-1], bool)
    mask[top:bottom, left:right] = shapely.contains_xy(
        shapely.Polygon(corners), columns + 0.5, rows + 0.5
    )
    return mask


def encode_runs(patch: Mask, corner: tuple[int, int], size: tuple[int, int]) -> str:
    """The text form of a mask that is empty but for `patch`, whose top left is at `corner`."""
    (left, top), (width, height) = corner, size
    columns = np.pad(patch, ((top, height - top - len(patch)), (0, 0))).ravel(order="F")
    changes = left * height + np.flatnonzero(np.diff(columns, prepend=False, append=False))
    runs = np.diff(changes[changes < width * height], prepend=0, append=width * height).tolist()
    characters = bytearray()
    for at, run in enumerate(runs):
        value = run - (runs[at - 2] if at > 2 else 0)
        while not -NEGATIVE <= value < NEGATIVE:
            characters.append(FIRST_CHARACTER + MORE_FOLLOWS + value % MORE_FOLLOWS)
            value >>= 5
        characters.append(FIRST_CHARACTER + value % MORE_FOLLOWS)
    return characters.decode()


def decode_runs(counts: list[int] | str, size: tuple[int, int]) -> Mask:
    runs = _runs_of(counts) if isinstance(counts, str) else counts
    if sum(runs) != size[0] * size[1] or min(runs) < 0:
        raise ValueError("a run-length mask does not add up to the image's size")
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(size).T


def _runs_of(text: str) -> list[int]:
    runs: list[int] = []
    value = shift = 0
    for character in text:
        bits = ord(character) - FIRST_CHARACTER
        value, shift = value + ((bits % MORE_FOLLOWS) << shift), shift + 5
        if not bits & MORE_FOLLOWS:
            value -= (1 << shift) if bits & NEGATIVE else 0
            runs.append(value + (runs[-2] if len(runs) > 2 else 0))
            value = shift = 0
    return runs
