"""The numbers by which a measurement is scored against a target. Most are made on demand."""

import math
from collections.abc import Sequence
from functools import cached_property

from contourflow.algorithms.geometry.boxes import (
    centre_of,
    common_area,
    covered_fraction,
    iou,
    moved_over,
    size_of,
)
from contourflow.tracking.colours import Colours, unlikeness
from contourflow.tracking.life_cycle.target import Target
from contourflow.tracking.measurement import Measurement

SPREADS = (0.22, 1.5)  # The least and most, of a measured centre about the true one, in sizes.
# Nothing is scored that is farther away, or taller: that is the whole of which it is a part.
MAX_SPREADS, MAX_LOG_TALLER = 5.0, 0.7
STRANGER = 0.3  # How unlike an object's colours those of any other are taken to be.
COLOUR_NOISE = 0.015
BRIEF_VIEW_S = 0.1  # Colours that were seen for this long count for half.


def reach_px(target: Target) -> float:
    """No measurement whose centre is farther from the target's is near it."""
    size_px, path = size_of(target.box), target.filter
    return MAX_SPREADS * min(
        math.hypot(max(path.spread[:2]), SPREADS[0] * size_px), SPREADS[1] * size_px
    )


class PairFeatures:
    """`others` are the targets that are known to be other objects."""

    bias = 1.0

    def __init__(
        self,
        target: Target,
        seen: Measurement,
        others: Sequence[Target],
        size: tuple[int, int],
        is_own: bool,
    ) -> None:
        self._target, self._seen, self._others, self._size = target, seen, others, size
        # Where a detector works, what is like an object has an id and is among the `others`.
        self.score, self.twin = seen.score, target.twin * ("detector" not in target.sources)
        self.least_score, self.own_motion = min(target.least_score, seen.score), seen.own_motion
        self.own = is_own  # It was taken at this target's place.
        self.tentative = float(target.id is None)

        # Other views are compared with where the target was last surely going.
        sure = (
            target.last_sure if seen.source == "views" and (target.doubted or not is_own) else None
        )
        path = sure.filter if sure else target.filter
        self._box = box = path.box if sure else target.box_on(seen.index)
        # An outline may be a part, which only has to lie in the full box.
        self._place = moved_over(box, seen.box) if seen.source == "segmenter" else seen.box
        (x, y), (u, v), size_px = centre_of(box), centre_of(self._place), size_of(box)
        across, down = (
            min(math.hypot(px / size_px, SPREADS[0]), SPREADS[1]) for px in path.spread[:2]
        )
        self.spreads_away = math.hypot((u - x) / across, (v - y) / down) / size_px
        self.distance = math.log1p(self.spreads_away**2)
        self.spread = math.log(math.sqrt(across * down) / SPREADS[0])

    # Place and size.

    @property
    def is_near(self) -> bool:
        return self.spreads_away < MAX_SPREADS and self.taller < MAX_LOG_TALLER

    @property
    def taller(self) -> float:
        return math.log(self._seen.box[3] / self._box[3])

    @property
    def width(self) -> float:
        return abs(math.log(self._seen.box[2] / self._box[2]))

    @property
    def height(self) -> float:
        return abs(self.taller)

    @property
    def overlap(self) -> float:
        return iou(self._box, self._seen.box)

    @property
    def overlap_in_view(self) -> float:
        return self.overlap * (not (self._target.lost_s and self._target.id))

    @property
    def outside(self) -> float:
        return 1 - covered_fraction(self._place, (0, 0, *self._size))

    @property
    def shrinkage(self) -> float:
        outline = self._seen.outline
        area_px2 = max(outline.area_px2, 1) if outline else self._target.usual_area_px2
        return min(max(math.log(self._target.usual_area_px2 / area_px2), 0), 2)

    # Colours. Each is the log of an unlikeness over a stranger's, times how well both were seen.

    def _unlike(self, known: Colours | None) -> float:
        if known is None or self._seen.colours is None:
            return STRANGER
        return unlikeness(self._seen.colours, known.mean) + COLOUR_NOISE

    @cached_property
    def seen_well(self) -> float:
        known_s = self._target.usual.seconds if self._target.usual else 0.0
        return 1 / (1 + sum(BRIEF_VIEW_S / (s + 1e-3) for s in (known_s, self._seen.seconds)))

    @cached_property
    def usual_colours(self) -> float:
        return self.seen_well * math.log(self._unlike(self._target.usual) / STRANGER)

    @cached_property
    def first_colours(self) -> float:
        return self.seen_well * math.log(self._unlike(self._target.first) / STRANGER)

    @cached_property
    def others_colours(self) -> float:
        """Of the other object that fits best. This tells people apart who all wear black."""
        least = STRANGER
        for each in self._others:
            # One that is surely elsewhere only shows how alike this scene's objects are.
            is_elsewhere = not each.last_sure and not common_area(each.box, self._seen.box)
            least = min(least, self._unlike(each.usual) * (1 + is_elsewhere))
        return self.seen_well * math.log(least / STRANGER)

    @property
    def more_like_another(self) -> float:
        return max(self.usual_colours - self.others_colours, 0) * bool(self._others)

    # An object may change its colours. That means a mix-up only where one was possible.

    @property
    def change_among_twins(self) -> float:
        return self.twin * self._unlike(self._target.first)
