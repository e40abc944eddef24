"""An outline that has spread to a neighbour falls in pieces as the two move apart."""

from collections.abc import Callable
from dataclasses import replace

import cv2
import numpy as np

from contourflow.algorithms.levelset import reinitialise
from contourflow.algorithms.outline import Outline
from contourflow.algorithms.window import View
from contourflow.tracking.colours import colours_in
from contourflow.tracking.measurement import Measurement

MIN_PIECE = 0.2  # Of the outline, for a piece to be an object by itself.
Judge = Callable[[Measurement], float]


def best_piece(measurement: Measurement, view: View, judge: Judge) -> Measurement:
    """The measurement, or that of one piece of its outline, if that fits the object better."""
    assert measurement.outline is not None
    window, phi = measurement.outline.window, measurement.outline.phi
    _, labels, stats, _ = cv2.connectedComponentsWithStats((phi < 0).view(np.uint8))
    areas, candidates = stats[1:, cv2.CC_STAT_AREA], [measurement]
    large = 1 + np.flatnonzero(areas > MIN_PIECE * areas.sum())
    if len(large) < 2:
        return measurement
    for label in large:
        rest = ((labels > 0) & (labels != label)).view(np.uint8)
        is_cleared = cv2.dilate(rest, np.ones((3, 3), np.uint8)).view(bool) & (labels != label)
        alone = Outline(window, reinitialise(np.where(is_cleared, np.float32(1), phi))).trimmed()
        colours = colours_in(view, alone.box, alone)
        candidates.append(replace(measurement, box=alone.box, outline=alone, colours=colours))
    return max(candidates, key=judge)
