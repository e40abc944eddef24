"""Shares the foreground of a fixed camera out among the objects."""

from dataclasses import dataclass

import cv2
import numpy as np

from contourflow.algorithms.arrays import Array, Mask

FEWEST_CELLS = 30  # Of a new object.
NEAR_SHARE = 0.15  # Of an object's size: a piece this near to its main one is part of it.
_NEIGHBOURS = np.ones((3, 3), np.uint8)


@dataclass(frozen=True, slots=True, eq=False)
class Shares:
    owners: Array  # Per cell: the number of the object that it goes to, or 0.
    companions: dict[int, list[int]]  # Per object with a blob: the others in that blob.
    strays: list[Mask]  # Blobs that are nobody's.


def share_out(foreground: Mask, expected: Array) -> Shares:
    """`expected` holds the objects' numbers, from 1, on the cells where they should be."""
    grown = cv2.dilate(foreground.view(np.uint8), _NEIGHBOURS)
    count, blobs, stats, _ = cv2.connectedComponentsWithStats(grown)
    objects = int(expected.max()) + 1
    pairs = expected[foreground].astype(np.intp) * count + blobs[foreground]
    overlaps = np.bincount(pairs, minlength=objects * count).reshape(objects, count)
    areas = overlaps.sum(axis=0)
    low, high = stats[:, :2], stats[:, :2] + stats[:, 2:4]
    main = {n: int(overlaps[n].argmax()) for n in range(1, objects) if overlaps[n].any()}

    owners, strays = np.zeros_like(expected), []
    for blob in range(1, count):
        part = np.s_[low[blob, 1] : high[blob, 1], low[blob, 0] : high[blob, 0]]
        cells = foreground[part] & (blobs[part] == blob)
        claimants = [n for n in main if main[n] == blob] or [
            n
            for n, home in main.items()
            if overlaps[n, blob] > 0.3 * areas[blob]
            and np.maximum(low[blob] - high[home], low[home] - high[blob]).max()
            < NEAR_SHARE * np.sqrt(areas[home])
        ]
        if claimants:
            owners[part][cells] = _nearest(expected[part], claimants)[cells]
        elif areas[blob] >= FEWEST_CELLS:
            strays.append(foreground & (blobs == blob))
    companions = {n: [m for m in main if m != n and main[m] == main[n]] for n in main}
    return Shares(owners, companions, strays)


def _nearest(expected: Array, claimants: list[int]) -> Array:
    if len(claimants) == 1:
        return np.full_like(expected, claimants[0])
    gaps = [
        cv2.distanceTransform((expected != n).view(np.uint8), cv2.DIST_L2, 3) for n in claimants
    ]
    return np.array(claimants)[np.argmin(gaps, axis=0)]
