"""The colour of each object id in masks: the PASCAL VOC palette, which DAVIS uses too."""

import numpy as np

_IDS = np.arange(256)[:, None]
# An id's bits are dealt in turn to red, green and blue, from each channel's highest bit down.
MASK_PALETTE = np.sum(
    [((_IDS >> (3 * place + np.arange(3))) & 1) << (7 - place) for place in range(3)], axis=0
).astype(np.uint8)
