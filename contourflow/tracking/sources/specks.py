"""Objects that cover only a few cells of the scene's grid."""

import cv2
import numpy as np

from contourflow.algorithms.levelset import reinitialise
from contourflow.algorithms.outline import Outline, centroid_of
from contourflow.algorithms.window import View

RADIUS_CELLS = 2


def is_speck(outline: Outline) -> bool:
    return round(min(outline.box[2:]) / outline.window.cell_px) < 2 * RADIUS_CELLS


def widened(outline: Outline) -> Outline:
    """With a disc around its centre. Otherwise one cell more or less would double its size."""
    (x, y), (rows, columns) = centroid_of(outline.phi < 0), np.indices(outline.phi.shape)
    disc = np.hypot(columns - x, rows - y).astype(np.float32) - RADIUS_CELLS
    return Outline(outline.window, np.minimum(outline.phi, disc))


def speck_on(view: View, coarse: Outline) -> Outline:
    """On a finer view: the cells near `coarse` that stand out from the ground in the same way."""
    distance = coarse.on(view.window) * view.window.cell_px / coarse.window.cell_px
    inside, near, ring = distance < 0, distance < 1, (distance >= 1) & (distance < 2)
    if not (inside.any() and ring.any()):
        return coarse
    change = cv2.blur(view.pixels.astype(np.float32), (3, 3)) - np.median(view.pixels[ring], axis=0)
    contrast = (change @ change[inside].mean(axis=0)).astype(np.float32)
    level = np.percentile(contrast[inside], 90) / 2
    if level <= np.percentile(contrast[ring], 95):
        return coarse
    return Outline(
        view.window, reinitialise(np.where(near, 1 - contrast / level, 1).astype(np.float32))
    ).trimmed()
