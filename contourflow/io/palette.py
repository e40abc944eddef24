"""The colour of each object id in masks: the PASCAL VOC palette, which DAVIS uses too."""

from typing import Any

import numpy as np

from contourflow.limits import MAX_OBJECT_ID

_IDS = np.arange(256)[:, None]
# An id's bits are dealt in turn to red, green and blue, from each channel's highest bit down.
MASK_PALETTE = np.sum(
    [((_IDS >> (3 * place + np.arange(3))) & 1) << (7 - place) for place in range(3)], axis=0
).astype(np.uint8)


def mask_value(ids: Any) -> Any:
    """What stands for an id in a mask: the id, which starts over at 1 past what a PNG holds."""
    return np.where(ids > MAX_OBJECT_ID, (ids - 1) % MAX_OBJECT_ID + 1, ids)
