"""Texture from grey-level co-occurrence: Hu et al. (2013), section III-B, step 3."""

import cv2
import numpy as np

from contourflow.algorithms.arrays import FloatMap, Image

GREY_LEVELS = 32
SIDE_CELLS = 3


def cooccurrence_features(grey: Image) -> tuple[FloatMap, FloatMap]:
    """Haralick's contrast and homogeneity around each cell, for the next cell across and down.

    Both are means, over the pairs, of a function of the pair's difference. So a box filter gives
    them, and no matrix is built.
    """
    levels = cv2.copyMakeBorder(grey // (256 // GREY_LEVELS), 0, 1, 0, 1, cv2.BORDER_REPLICATE)
    here = levels[:-1, :-1].astype(np.float32)
    across, down = (here - levels[:-1, 1:]) ** 2, (here - levels[1:, :-1]) ** 2
    box = (SIDE_CELLS, SIDE_CELLS)
    return cv2.blur((across + down) / 2, box), cv2.blur(0.5 / (1 + across) + 0.5 / (1 + down), box)
