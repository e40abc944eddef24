"""All targets on one frame, and how they stand to each other."""

import math
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from contourflow.algorithms import portable
from contourflow.algorithms.arrays import Box
from contourflow.algorithms.geometry.boxes import (
    bottom_of,
    centre_of,
    common_area,
    covered_fraction,
    size_of,
)
from contourflow.algorithms.outline import Outline
from contourflow.algorithms.scene.model import SceneView
from contourflow.settings import Settings
from contourflow.tracking.life_cycle.box_filter import BoxFilter
from contourflow.tracking.life_cycle.target import NEVER_S, Target, side_margin
from contourflow.tracking.measurement import Measurement, Source
from contourflow.tracking.outlines import without
from contourflow.tracking.types import StreamOptions, Tick

# After this long, a source is down or at rest, and a lost object is not just hidden.
SILENT_S = 1.0
MAX_STEP_S = 0.5  # The most that one frame adds to an age.
FOLLOWED = (2.2, 0.7)  # Log-odds: undisturbed, and just after contact or a loss.
LEFT = (-0.2, -1.5)  # Likewise: alone, and among others.
MIN_VISIBLE_AREA = 0.05  # Of the usual one.


class Population:
    def __init__(
        self,
        tick: Tick,
        scene: SceneView,
        settings: Settings,
        options: StreamOptions,
        starting: Collection[Source],
    ) -> None:
        """`starting` are the sources from which the stream starts objects."""
        self.times, self.options, self.starting = settings.tracks, options, starting
        self.tick, self.scene, self.step_s = tick, scene, min(tick.elapsed_s, MAX_STEP_S)
        self.targets: dict[int, Target] = {}  # By a key that is never reported.
        # What gives each target's outline on this frame. A target without one is lost.
        self.shown: dict[int, Measurement] = {}
        self.silent_s: dict[Source, float] = {}
        self.jumped: set[int] = set()  # Found again far from their paths.
        self.absent: set[int] = set()  # The ids that a keyframe has not shown.
        self.next_key, self.next_id, self.is_overfull = 1, tick.next_id, False
        # With `auto.mode=once`, motion starts objects on one frame. After a restart any id counts.
        self.once, self.had_started = settings.auto.mode == "once", False
        self.has_started = tick.restored is not None and tick.next_id > 1

    @property
    def keys(self) -> dict[int, int]:
        """By id."""
        return {each.id: key for key, each in self.targets.items() if each.id is not None}

    @property
    def in_view(self) -> list[int]:
        """The keys of the reported objects that have an outline."""
        return [key for key in self.shown if self.targets[key].id is not None]

    @property
    def has_detector(self) -> bool:
        return self.silent_s.get("detector", NEVER_S) < SILENT_S

    def add(self, target: Target) -> int:
        key, self.next_key = self.next_key, self.next_key + 1
        self.targets[key] = target
        return key

    def change(self, key: int, **changes: Any) -> None:
        self.targets[key] = portable.replace(self.targets[key], **changes)

    def drop(self, key: int) -> None:
        del self.targets[key]
        self.shown.pop(key, None)

    def move_to(self, key: int, box: Box) -> None:
        if (target := self.targets[key]).is_off_path(box):
            self.change(key, filter=BoxFilter.first(box), anchor=box)
            if target.lost_s:
                self.jumped.add(key)

    def overlapping(self, box: Box, besides: int | None = None) -> list[int]:
        """The other reported objects in view whose full boxes overlap `box`."""
        return [n for n in self.in_view if n != besides and shared(box, self.targets[n].box) > 0.05]

    def contact(self, key: int, behind: float = 1.0) -> float:
        """How much of its full box lies in that of another object, in view or just hidden.

        One that is behind it counts by the factor `behind`.
        """
        box, most = self.targets[key].box, 0.0
        for n, other in self.targets.items():
            if not common_area(box, other.box) or n == key or other.lost_s >= SILENT_S:
                continue
            if (other.id or other.has_travelled) and shared(box, other.box) > 0.05:
                is_behind = other.lost_s or bottom_of(other.box) < bottom_of(box) - box[3] / 20
                most = max(most, covered_fraction(box, other.box) * (behind if is_behind else 1))
        return most

    def neighbours_of(self, key: int) -> list[Target]:
        """The unreported objects that cannot be this one."""
        target, known = self.targets[key], (t for t in self.targets.values() if t.is_known)
        return [t for t in known if not t.id and (not target.lost_s or t.is_apart_from(target))]

    def hiding(self, key: int) -> dict[int, float]:
        """The objects in front of a target, and the fraction of it that each can hide."""
        box, found = self.targets[key].box, {}
        for n, shown in self.shown.items():
            if n != key and (key not in self.shown or self._is_in_front(n, box)):
                # One of its own size may be the same object, under another id.
                larger = min((size_of(shown.box) / size_of(box)) ** 2 / 1.5, 1)
                if fraction := covered_fraction(box, shown.box) * larger:
                    found[n] = fraction
        return found

    def exposed(self, key: int) -> float:
        """How much of it could be seen. What moves does not stay behind another for long."""
        stays = self.targets[key].stationary and key not in self.shown
        return 1 - max(self.hiding(key).values(), default=0) * (1 if stays else 0.65)

    def prior(self, key: int, is_followed: bool) -> float:
        """The log-odds that are added to those of a candidate for a target.

        `is_followed`: the candidate is the target's own outline, and nothing has put it in doubt.
        """
        target = self.targets[key]
        if target.id in self.absent:
            return -math.inf
        if is_followed:
            return FOLLOWED[0] + target.risk * (FOLLOWED[1] - FOLLOWED[0])
        # Newcomers enter where it went out.
        return target.left * LEFT[target.has_twin or len(self.keys) > 1]

    def velocity(self, target: Target) -> tuple[float, float]:
        """In the image."""
        x, y = (self.scene.camera_rate @ (*centre_of(target.box), 1)).tolist()
        across, down = target.filter.velocity
        return x + across, y + down

    def is_leaving(self, target: Target) -> bool:
        """Whether it reaches over a side of the frame, and moves that way."""
        (x, y, width, height), (right, bottom) = target.box, self.tick.size
        (across, down), margin = self.velocity(target), side_margin(target.box)
        gaps, speeds = (
            (x, right - x - width, y, bottom - y - height),
            (-across, across, -down, down),
        )
        fastest = max(*speeds, margin)
        return any(g < margin and v > fastest / 2 for g, v in zip(gaps, speeds, strict=True))

    def outline_anew(self, key: int, measurement: Measurement, in_contact: bool) -> bool:
        """Give a target the measured outline, less what hides it. False if too little shows."""
        box = self.targets[key].box_now(measurement)
        outline = measurement.outliner(box) if measurement.outliner else measurement.outline
        if outline is None:
            return False
        in_front = (
            self.shown[n].outline for n in self.overlapping(box, key) if self._is_in_front(n, box)
        )
        outline = without(outline, filter(None, in_front))
        if outline.area_px2 <= MIN_VISIBLE_AREA * common_area(box, (0, 0, *self.tick.size)):
            return False
        self.show(key, measurement, outline.trimmed(), in_contact)
        for n in self.overlapping(outline.box, key):
            if (other := self.shown[n]).outline is not None and other.source != "user":
                rest = without(other.outline, [outline])
                if not rest.area_px2:
                    del self.shown[n]
                elif rest.area_px2 < 0.9 * other.outline.area_px2:
                    self.show(n, measurement, rest.trimmed(), in_contact=True)
        return True

    def show(self, key: int, measurement: Measurement, outline: Outline, in_contact: bool) -> None:
        self.shown[key] = replace(measurement, box=outline.box, outline=outline)
        is_exempt = self.scene.share_on(self.scene.foreground, outline) < 0.5
        target = self.targets[key].with_new_outline(outline, in_contact)
        self.targets[key] = replace(target, start_outline=outline if is_exempt else None)

    def _is_in_front(self, key: int, box: Box) -> bool:
        """Nearer objects stand lower in the image, and what the user has just drawn stays."""
        return self.shown[key].source == "user" or bottom_of(self.targets[key].box) > bottom_of(box)


def shared(one: Box, other: Box) -> float:
    """How much of the smaller box lies in the other."""
    return common_area(one, other) / min(size_of(one), size_of(other)) ** 2
