"""Assigns the foreground of a fixed camera to the objects."""

from dataclasses import dataclass

import cv2
import numpy as np

from contourflow.algorithms.arrays import Array, Mask

MIN_CELLS = 30  # Of a new object.
SMALL_FRACTION = 0.25
# In an object's sizes: a blob this near to its main one is a piece of it, such as a foot.
NEAR_FOR_SMALL, NEAR_FOR_LARGE = 0.7, 0.15
_NEIGHBOURS = np.ones((3, 3), np.uint8)


@dataclass(frozen=True, slots=True, eq=False)
class Assignment:
    owners: Array  # Per cell: the number of the object that it goes to, or 0.
    companions: dict[int, list[int]]  # Per object with a blob: the others in that blob.
    strays: list[Mask]  # Blobs that belong to no object.


def assign_foreground(foreground: Mask, expected: Array) -> Assignment:
    """`expected` holds the objects' numbers, from 1, on the cells where they should be."""
    grown = cv2.dilate(foreground.view(np.uint8), _NEIGHBOURS)
    count, blobs, stats, _ = cv2.connectedComponentsWithStats(grown)
    objects = int(expected.max()) + 1
    pairs = expected[foreground].astype(np.intp) * count + blobs[foreground]
    overlaps = np.bincount(pairs, minlength=objects * count).reshape(objects, count)
    areas = overlaps.sum(axis=0)
    low, high = stats[:, :2], stats[:, :2] + stats[:, 2:4]
    main = {n: int(overlaps[n].argmax()) for n in range(1, objects) if overlaps[n].any()}

    def is_piece(blob: int, number: int) -> bool:
        home = main[number]
        gap = np.maximum(low[blob] - high[home], low[home] - high[blob]).max() / areas[home] ** 0.5
        if areas[blob] < SMALL_FRACTION * areas[home]:
            return bool(gap < NEAR_FOR_SMALL)
        return bool(gap < NEAR_FOR_LARGE and overlaps[number, blob] > 0.3 * areas[blob])

    owners, strays = np.zeros_like(expected), []
    for blob in range(1, count):
        part = np.s_[low[blob, 1] : high[blob, 1], low[blob, 0] : high[blob, 0]]
        cells = foreground[part] & (blobs[part] == blob)
        if candidates := [n for n in main if main[n] == blob]:
            owners[part][cells] = _nearest(expected[part], candidates)[cells]
        elif wholes := [n for n in main if is_piece(blob, n)]:
            # A speck beside an object is no new object, but is not added to its outline either.
            owners[part][cells] = expected[part][cells] * np.isin(expected[part][cells], wholes)
        elif areas[blob] >= MIN_CELLS:
            strays.append(foreground & (blobs == blob))
    companions = {n: [m for m in main if m != n and main[m] == main[n]] for n in main}
    return Assignment(owners, companions, strays)


def _nearest(expected: Array, candidates: list[int]) -> Array:
    if len(candidates) == 1:
        return np.full_like(expected, candidates[0])
    gaps = [
        cv2.distanceTransform((expected != n).view(np.uint8), cv2.DIST_L2, 3) for n in candidates
    ]
    return np.array(candidates)[np.argmin(gaps, axis=0)]
