"""First outlines from a box, a rough outline or a point."""

import cv2
import numpy as np

from contourflow.algorithms.outline import Outline, signed_distance
from contourflow.algorithms.window import View


def refine(view: View, hint: Outline) -> Outline:
    phi = hint.on(view.window)
    labels = np.where(phi < 0, cv2.GC_PR_FGD, cv2.GC_BGD).astype(np.uint8)
    labels[phi < 0.8 * phi.min()] = cv2.GC_FGD
    cv2.setRNGSeed(0)
    cv2.grabCut(view.pixels, labels, None, None, None, 2, cv2.GC_INIT_WITH_MASK)
    return Outline(view.window, signed_distance(labels & 1 > 0))
