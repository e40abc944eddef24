"""The numbers by which a measurement is scored against a target. Most are made on demand."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from contourflow.algorithms.arrays import Array
from contourflow.algorithms.geometry.boxes import (
    centre_of,
    covered_fraction,
    gap_to_border,
    iou,
    moved_over,
    size_of,
)
from contourflow.tracking.colours import unit, unlikeness
from contourflow.tracking.measurement import Measurement
from contourflow.tracking.target import Target, proportions_of

SPREADS = (0.22, 1.5)  # The least and most, of a measured centre about the true one, in sizes.
UNKNOWN = [0.15, 0.15]  # How unlike colours are taken to be before any are known.
COLOUR_NOISE = 0.03


class PairFeatures:
    """`others` are the targets that are known to be other objects."""

    bias = 1.0

    def __init__(
        self, target: Target, seen: Measurement, others: Sequence[Target], size: tuple[int, int]
    ) -> None:
        self._target, self._seen, self._others = target, seen, others
        box = target.box_on(seen.index)
        self.score, self.twin = seen.score, target.twin
        self.least_score = min(target.least_score, seen.score)
        self.weak_among_twins = target.twin * (1 - self.least_score)
        self.tentative = float(target.id is None)
        self.is_lost = float(target.lost_s > 0 and target.id is not None)

        # An outline may be a part, which only has to lie in the full box.
        place = moved_over(box, seen.box) if seen.source == "segmenter" else seen.box
        (x, y), (u, v), size_px = centre_of(box), centre_of(place), size_of(box)
        across, down = (
            min(math.hypot(px / size_px, SPREADS[0]), SPREADS[1]) for px in target.filter.spread[:2]
        )
        self.spreads_away = math.hypot((u - x) / across, (v - y) / down) / size_px
        self.distance = math.log1p(self.spreads_away**2)
        self.spread = math.log(math.sqrt(across * down) / SPREADS[0])
        self.overlap = iou(box, seen.box)
        self.overlap_in_view = self.overlap * (1 - self.is_lost)
        self.cut = float(gap_to_border(seen.box, size) < size_of(seen.box) / 20)
        self.outside = 1 - covered_fraction(place, (0, 0, *size))
        # The frame's edge cuts boxes short.
        trust = 0.5 if self.cut or gap_to_border(box, size) < size_px / 20 else 1
        self.taller = trust * math.log(seen.box[3] / box[3])
        self.width, self.height = trust * abs(math.log(seen.box[2] / box[2])), abs(self.taller)

    @property
    def contact(self) -> float:
        boxes = (each.box for each in self._others if not each.lost_s)
        return max((covered_fraction(self._seen.box, box) for box in boxes), default=0.0)

    @property
    def shrinkage(self) -> float:
        outline = self._seen.outline
        area_px2 = max(outline.area_px2, 1) if outline else self._target.usual_area_px2
        return min(max(math.log(self._target.usual_area_px2 / area_px2), 0), 2)

    @cached_property
    def _change(self) -> Array:
        usual, outline = self._target.proportions, self._seen.outline
        if usual is None or outline is None:
            return np.zeros(3)
        return np.clip(proportions_of(outline) - usual, -1, 1)

    @property
    def grown(self) -> float:
        return max(float(self._change[0]), 0)

    @property
    def reshaped(self) -> float:
        return abs(float(self._change[1]))

    @property
    def emptied(self) -> float:
        """It fills less of its box, as one does that has spread to a neighbour."""
        return max(-float(self._change[2]), 0)

    @cached_property
    def _unlike(self) -> tuple[list[float], list[float]]:
        """Its first and its recent colours, each in the outline and in the box."""
        known, colours = self._target.colours, self._seen.colours
        if known is None or colours is None:
            return UNKNOWN, UNKNOWN
        return unlikeness(colours, known.first), unlikeness(colours, known.recent)

    @property
    def first_colours(self) -> float:
        return self._unlike[0][0]

    @property
    def recent_colours(self) -> float:
        return self._unlike[1][0]

    @property
    def best_colours(self) -> float:
        return math.log(min(*self._unlike[0], *self._unlike[1]) + COLOUR_NOISE)

    # An object may change its colours. That means a mix-up only where one was possible.
    @property
    def risky_first_colours(self) -> float:
        return self._target.risk * self._unlike[0][1]

    @property
    def colours_among_twins(self) -> float:
        return self.twin * self._unlike[0][0]

    @property
    def distinct_colours(self) -> float:
        """Less what the scene's objects have in common."""
        known, colours = self._target.colours, self._seen.colours
        if known is None or colours is None:
            return UNKNOWN[0]
        crowd = [each.colours.recent for each in self._others if each.colours]
        mean = sum(crowd) * np.float32(1 / (len(crowd) + 0.5))
        return sum(unlikeness(unit(colours - mean), unit(known.recent - mean))) / 2
