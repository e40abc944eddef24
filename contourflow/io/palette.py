"""The colour of each object id, in images and in masks."""

import numpy as np

# Bright enough to carry dark text, and with neighbours far apart in hue.
OBJECT_COLOURS = (
    *("#19e3c0", "#ff9f1c", "#ff6ec7", "#5cb8ff", "#f4e409"),
    *("#b794ff", "#8be04e", "#ff6b5e", "#9ff0ff", "#ffc9a3"),
)

# That of PASCAL VOC, which DAVIS uses too.
_IDS = np.arange(256)[:, None]
# An id's bits are dealt in turn to red, green and blue, from each channel's highest bit down.
MASK_PALETTE = np.sum(
    [((_IDS >> (3 * place + np.arange(3))) & 1) << (7 - place) for place in range(3)], axis=0
).astype(np.uint8)


def colour_of(object_id: int) -> str:
    """As CSS writes it."""
    return OBJECT_COLOURS[(object_id - 1) % len(OBJECT_COLOURS)]
