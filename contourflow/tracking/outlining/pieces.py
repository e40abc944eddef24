"""An outline that has spread to something else falls in pieces as the two move apart."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import cv2
import numpy as np

from contourflow.algorithms.geometry.boxes import enclosing, size_of
from contourflow.algorithms.levelset import reinitialise
from contourflow.algorithms.outline import Outline
from contourflow.algorithms.window import View
from contourflow.tracking.colours import colours_in
from contourflow.tracking.measurement import Measurement

MIN_PIECE = 0.2  # Of the outline, for a piece to be an object by itself.
MAX_SPREAD = 1.2  # The size of a box around an object's pieces, over that of its usual one.


@dataclass(frozen=True, slots=True)
class PieceChoice:
    log_odds: Callable[[Measurement], float]
    usual_px: float  # The size of the object's box.

    def best(self, measurement: Measurement, view: View) -> Measurement:
        """The measurement, or that of the pieces that fit the object better."""
        assert measurement.outline is not None
        window, phi = measurement.outline.window, measurement.outline.phi
        count, labels, stats, _ = cv2.connectedComponentsWithStats((phi < 0).view(np.uint8))
        if count < 3:
            return measurement
        areas = {n: stats[n, cv2.CC_STAT_AREA] for n in range(1, count)}
        boxes = {n: window.part(*stats[n, :4].tolist()).box for n in areas}
        order = sorted(areas, key=areas.__getitem__, reverse=True)
        large = [n for n in order if areas[n] > MIN_PIECE * sum(areas.values())] or order[:1]
        usual_px = max(self.usual_px, size_of(boxes[order[0]]))

        def with_those_near(first: int) -> list[int]:
            kept = [first]
            for n in order:
                if size_of(enclosing(boxes[k] for k in (*kept, n))) <= usual_px:
                    kept.append(n)
            return kept

        def only(kept: list[int]) -> Measurement:
            is_kept = np.isin(labels, kept)
            rest = cv2.dilate(((labels > 0) & ~is_kept).view(np.uint8), np.ones((3, 3), np.uint8))
            cleared = np.where(rest.view(bool) & ~is_kept, np.float32(1), phi)
            outline = Outline(window, reinitialise(cleared)).trimmed()
            colours = colours_in(view, outline.box, outline)
            return replace(measurement, box=outline.box, outline=outline, colours=colours)

        if size_of(measurement.box) > MAX_SPREAD * usual_px:
            return max((only(with_those_near(n)) for n in large), key=self.log_odds)
        return measurement
