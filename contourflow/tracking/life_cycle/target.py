"""What is believed about one object. A `Track` is what is reported of that on a frame."""

import math
from dataclasses import dataclass, field

import numpy as np

from contourflow.algorithms.arrays import Affine, Array, Box
from contourflow.algorithms.geometry.affine import transform_box
from contourflow.algorithms.geometry.boxes import (
    centre_of,
    gap_to_border,
    shifted,
    size_of,
)
from contourflow.algorithms.outline import Outline
from contourflow.algorithms.portable import portable, replace
from contourflow.tracking.colours import Colours
from contourflow.tracking.life_cycle.box_filter import BoxFilter
from contourflow.tracking.measurement import Measurement, Source
from contourflow.tracking.types import Origin, Start

NEVER_S = 1e9
CERTAIN = math.inf
TWIN_UNLIKENESS = 0.5  # An object whose colours differ more is no twin at all.
CUT_PX = 2  # A detection that is this near a side of the frame is cut off.
BUS_VOTE = 0.2  # Detectors often call a van a bus, and seldom call a bus anything else.


@dataclass(frozen=True, slots=True, kw_only=True)
class TargetParams:
    clear_area: tuple[float, float] = (0.8, 1.25)  # As fractions of the usual area.
    usual_area_s: float = 0.5
    travel_sizes: float = 0.25  # Both its leading and its trailing edge must go this far...
    travel_s: float = 8.0  # within about this time.
    max_growth: float = 4.5  # Over its area of the last seconds.
    new_s: float = 0.5
    stationary_s: float = 3.0
    fast_heights_s: float = 1.3  # Faster than a walker.


TARGET = TargetParams()


def touches_border(outline: Outline, frame_size: tuple[int, int]) -> bool:
    return gap_to_border(outline.box, frame_size) < outline.window.cell_px


def side_margin(box: Box) -> float:
    """A box that is this near a side of the frame counts as reaching it."""
    return size_of(box) / 20


def is_cut(box: Box, frame_size: tuple[int, int]) -> bool:
    """Whether a box reaches a side of the frame, or nearly."""
    return gap_to_border(box, frame_size) < side_margin(box)


def proportions_of(outline: Outline) -> Array:
    """The logs of its area, and of its box's size."""
    return np.log([max(outline.area_px2, 1.0), size_of(outline.box)])


@portable
class LastSure:
    """When a target was last surely itself."""

    index: int
    filter: BoxFilter  # As of then, and only predicted since.
    usual: Colours | None = None
    age_s: float = 0.0

    def predicted(self, elapsed_s: float, camera: Affine) -> "LastSure":
        path = self.filter.predicted(elapsed_s, camera)
        return LastSure(self.index, path, self.usual, self.age_s + elapsed_s)


@portable
class Target:
    """Without an id it is tentative, or a neighbour that is followed but not reported."""

    filter: BoxFilter
    last_box: Box  # The full box when it was last in view.
    anchor: Box  # Where it stood before it last travelled.
    existence: float  # The log-odds that it is a real object.
    # The log-odds that it is the object that its id first named: by its last outlines...
    followed: float
    since: int  # The frame on which it was first seen.
    recognised: float = CERTAIN  # and by its last clear views.
    doubted: bool = False  # It was lost or in doubt since it was last sure.
    last_sure: LastSure | None = None  # None while it is sure.
    # While it is sure. Its views show a mix-up only after a while, so it may have to go back.
    earlier: tuple[LastSure, ...] = ()
    id: int | None = None
    origin: Origin = "motion"  # Only reported.
    sources: tuple[Source, ...] = ()  # Those that have seen it, and so can miss it.
    first: Colours | None = None  # These stay, since later ones may be of another object.
    usual: Colours | None = None
    lately: Colours | None = None  # Since it was last hidden or lost.
    votes: dict[str, float] = field(default_factory=dict)  # By label.
    fill: float = 1.0  # The outline's usual area, as a fraction of the full box.
    visible: float = 1.0  # The outline's area, as a fraction of the usual one.
    proportions: Array | None = None  # A slow mean of `proportions_of`.
    from_mask: bool = False  # Its first outline was given, and so had no stray parts.
    clear: Outline | None = None  # When nothing last hid or touched it.
    # Where it stood when it was started. The background model may have learned it there.
    start_outline: Outline | None = None
    drawn: bool = False  # Its outline descends from a prompt, so the foreground leaves it alone.
    left: bool = False  # It was lost at a side of the frame.
    risk: float = 0.0  # Of a mix-up, from recent contact and losses. From 0 to 1.
    least_score: float = 1.0  # The lowest of its recent outlines.
    twin: float = 0.0  # How like it the other objects have lately been, from 0 to 1.
    age_s: float = 0.0
    lost_s: float = 0.0  # Time behind another object counts for less.
    unsampled_s: float = NEVER_S  # Since its colours were last taken.
    still_s: float = NEVER_S
    unseen_s: float = 0.0  # By any source but its own outline.
    undetected_s: float = NEVER_S
    missed_s: float = 0.0  # For how long sources have looked for it in vain.
    trail: tuple[tuple[int, Box], ...] = ()  # Its full box on recent frames on which it showed.

    @property
    def box(self) -> Box:
        return self.filter.box

    @property
    def identity(self) -> float:
        return min(self.followed, self.recognised)

    @property
    def label(self) -> str | None:
        return max(self.votes, key=self.votes.__getitem__, default=None)

    @property
    def score(self) -> float:
        """The probability that it is real, and of its label rather than the next best."""
        best, second, *_ = *sorted(self.votes.values(), reverse=True), 0.0, 0.0
        is_open = self.existence < CERTAIN and best > 0
        return probability(self.existence) / (1 + (second / best) ** 2 if is_open else 1)

    @property
    def usual_area_px2(self) -> float:
        return self.fill * size_of(self.box) ** 2

    @property
    def usual_size_px(self) -> float:
        """That of its outline's box over the last seconds, unless it has shrunk since."""
        usual = self.proportions
        return min(size_of(self.box), math.inf if usual is None else math.exp(usual[1]))

    @property
    def past_area_px2(self) -> float:
        """That of its outline over the last seconds."""
        return 0.0 if self.proportions is None else math.exp(self.proportions[0])

    @property
    def is_new(self) -> bool:
        """An outline from a box takes some frames to find its object's edge."""
        return self.age_s < TARGET.new_s

    @property
    def is_known(self) -> bool:
        """Whether it is more than a flicker of the foreground or a stray detection."""
        return self.id is not None or self.has_travelled or "lookalike" in self.sources

    @property
    def has_twin(self) -> bool:
        return self.twin > 0.1

    @property
    def is_clear(self) -> bool:
        return self.visible >= TARGET.clear_area[0]

    @property
    def has_travelled(self) -> bool:
        return self.still_s < NEVER_S

    @property
    def stationary(self) -> bool:
        return self.still_s > TARGET.stationary_s

    @property
    def is_fast(self) -> bool:
        return math.hypot(*self.filter.velocity) > TARGET.fast_heights_s * self.box[3]

    def box_on(self, index: int) -> Box:
        """The full box on this frame or an earlier one."""
        if not self.showed_since(index):
            return self.box
        return next(box for frame, box in self.trail if frame >= index)

    def box_now(self, seen: Measurement) -> Box:
        """A late measurement's box, moved as this target has since."""
        (x, y), (u, v) = centre_of(self.box_on(seen.index)), centre_of(self.box)
        return shifted(seen.box, u - x, v - y)

    def showed_since(self, index: int) -> bool:
        """Whether it was in view on a past frame, or after that."""
        return bool(self.trail) and self.trail[-1][0] >= index

    def is_outgrown_by(self, outline: Outline, step_s: float) -> bool:
        """Whether an outline has flooded its surroundings: it is far larger, and all at once."""
        if self.proportions is None or self.is_new:
            return False
        possible_px2 = self.visible * self.usual_area_px2 * (1.5 + 8 * (step_s + self.lost_s))
        return outline.area_px2 > max(possible_px2, TARGET.max_growth * self.past_area_px2)

    def is_off_path(self, box: Box) -> bool:
        """Whether `box` lies far from the way between the last place and the predicted one."""
        start, end, at = (centre_of(each) for each in (self.last_box, self.box, box))
        detour = math.dist(start, at) + math.dist(at, end) - 2 * math.dist(start, end)
        return detour > 3 * size_of(self.box)

    def predicted(self, elapsed_s: float, step_s: float, camera: Affine) -> "Target":
        """`step_s` is what the frame adds to its ages."""
        return replace(
            self,
            filter=self.filter.predicted(elapsed_s, camera),
            last_sure=self.last_sure and self.last_sure.predicted(elapsed_s, camera),
            earlier=tuple(each.predicted(elapsed_s, camera) for each in self.earlier),
            last_box=transform_box(camera, self.last_box),
            anchor=transform_box(camera, self.anchor),
            age_s=self.age_s + step_s,
            still_s=self.still_s + step_s,
            unsampled_s=self.unsampled_s + step_s,
            unseen_s=self.unseen_s + step_s,
            undetected_s=self.undetected_s + step_s,
        )

    def with_travel(self, size: tuple[int, int], least_px: float, step_s: float) -> "Target":
        """A clock, a lamp or a ripple grows and shrinks. What travels moves both its edges."""
        ends = np.reshape([self.anchor, self.box], (2, 2, 2)).cumsum(axis=1)
        moves = ends[1] - ends[0]
        # An edge that the frame, or its black border, cuts off moves with the opposite one.
        margin = max(least_px, side_margin(self.box))
        at_side = (np.abs(ends - ((0, 0), size)) < margin).all(axis=0)
        moves = np.where(at_side, moves[::-1], moves)
        progress = np.maximum(np.maximum(moves.min(axis=0), -moves.max(axis=0)), 0)
        if math.hypot(*progress) > max(TARGET.travel_sizes * size_of(self.box), least_px):
            return replace(self, anchor=self.box, still_s=0.0)
        rate = step_s / TARGET.travel_s
        x, y, width, height = (
            a + rate * (b - a) for a, b in zip(self.anchor, self.box, strict=True)
        )
        return replace(self, anchor=(x, y, width, height))

    def with_outline(
        self, outline: Outline, size: tuple[int, int], step_s: float, in_contact: bool
    ) -> "Target":
        """After its outline was followed to this frame."""
        box, area_px2 = outline.box, outline.area_px2
        visible, (least, most) = area_px2 / self.usual_area_px2, TARGET.clear_area
        most *= math.exp(2 * self.filter.spread[3])
        if visible < least or (in_contact and visible > most):
            updated = self.filter.with_part(box)
        elif visible > 1 and not in_contact and touches_border(outline, size):
            return self._with_edges(outline, size)
        else:
            updated = self.filter.with_outline(box)
        rate = 0 if in_contact else min(step_s / TARGET.usual_area_s, 1)
        fill = self.fill + rate * (area_px2 / size_of(updated.box) ** 2 - self.fill)
        return replace(self, filter=updated, fill=fill, visible=visible)

    def with_region(self, seen: Measurement, size: tuple[int, int], step_s: float) -> "Target":
        """After a measurement that stands in for an outline of its own."""
        outline, target = seen.outline, self
        if seen.is_part:
            visible = outline.area_px2 / self.usual_area_px2 if outline else self.visible
            return replace(self, filter=self.filter.with_place(seen.box), visible=visible)
        if outline and (self.is_fast or not self.has_travelled or touches_border(outline, size)):
            target = self._with_edges(outline, size)
        elif seen.source != "detector":
            target = self.with_outline(outline, size, step_s, False) if outline else self
            if target.is_clear:
                target = replace(target, filter=target.filter.with_detection(seen.box))
        return replace(target, start_outline=None)

    def _with_edges(self, outline: Outline, size: tuple[int, int]) -> "Target":
        updated = self.filter.with_edges(outline.box, size, outline.window.cell_px, 0.5)
        return replace(self, filter=updated).with_new_outline(outline, in_contact=False)

    def with_new_outline(self, outline: Outline, in_contact: bool) -> "Target":
        """After its outline was made anew from another measurement."""
        filled = max(outline.area_px2, 1.0) / size_of(self.box) ** 2
        fill = self.fill if in_contact else filled
        box = self.box if filled < TARGET.clear_area[0] * fill else outline.box
        updated = self.filter.with_new_outline(box)
        return replace(self, filter=updated, fill=fill, visible=filled / fill)

    def is_apart_from(self, other: "Target") -> bool:
        """Whether the two are known to be different objects, since both were seen at once."""
        own, theirs = self.last_sure, other.last_sure
        return not (own and own.index < other.since) and not (theirs and theirs.index < self.since)

    def with_detection(
        self, seen: Measurement, size: tuple[int, int], is_alone: bool, is_firm: bool
    ) -> "Target":
        """Its clearest views decide its label: those that are large, whole and sure."""
        box, votes = self.box_now(seen), self.votes
        is_clear = is_alone and gap_to_border(box, size) > CUT_PX
        if seen.label is not None:
            weight = (min(max(seen.score, 0.01), 1) * size_of(box)) ** 2 * (1 if is_clear else 0.1)
            weight *= BUS_VOTE if seen.label == "bus" else 1
            votes = votes | {seen.label: votes.get(seen.label, 0.0) + weight}
        doubt = (1 if is_clear else 1.5) / min(max(seen.score, 0.3), 1) ** 0.5
        if is_alone and not is_clear and size_of(box) > size_of(self.box):
            updated = self.filter.with_edges(box, size, CUT_PX, doubt)
        else:
            updated = self.filter.with_detection(box, doubt)
        return replace(
            self,
            filter=updated,
            votes=votes,
            origin="detector" if self.origin == "motion" else self.origin,
            least_score=1.0,
            undetected_s=0.0 if is_firm else self.undetected_s,
        )

    def as_sure(self) -> "Target":
        return replace(
            self, followed=CERTAIN, recognised=CERTAIN, last_sure=None, earlier=(), doubted=False
        )

    def as_prompted(self, box: Box, start: Start, existence: float) -> "Target":
        """A label that the user gives outweighs all detections, and "" takes it away."""
        label = start.label
        return replace(
            self.as_sure(),
            filter=BoxFilter.first(box, self.filter.velocity),
            existence=max(self.existence, existence),
            votes=self.votes if label is None else {label: 1e18} if label else {},
            first=None,
            usual=None,
            lately=None,
            proportions=None,
            from_mask=start.outline is not None,
            drawn=True,
            age_s=0.0,
            risk=0.0,
            least_score=1.0,
            missed_s=0.0,
        )


def probability(log_odds: float) -> float:
    return (1 + math.tanh(log_odds / 2)) / 2
