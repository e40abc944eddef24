"""What each edited id is made of. Edits of identity move parts from one id to another."""

import sys
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise

from contourflow.io.prompts.stored import Gap, Prompt

END = sys.maxsize  # A frame past the end of any file.
Source = tuple[str, int]  # A layer, and an object's id in it.


@dataclass(frozen=True, slots=True)
class FixedFrame:
    """A frame on which an object is as the user said, and the layers that are tracked from it."""

    frame: int
    forward: Source | None  # None after a removal.
    backward: Source | None = None
    edit: Prompt | None = None
    back_to: int = 0  # The earliest frame that `backward` is good for.


@dataclass(slots=True)
class TrackPart:
    """Some frames of one track. It keeps the whole track's marks, so a cut changes no outline."""

    first: int
    last: int
    track: int  # Its id in the run's own layer.
    marks: dict[int, Prompt | None]  # By frame. None is the run's own.
    lead: Prompt | None = None  # Hindsight's, to track it backwards from its first mark.
    fixed: list[FixedFrame] = field(default_factory=list)  # Once all edits are in.

    @property
    def start(self) -> int | None:
        """The first frame on which it may be listed."""
        if not self.fixed:
            return None
        earliest = self.fixed[0]
        start = max(earliest.back_to if earliest.backward else earliest.frame, self.first)
        return start if start <= self.last else None

    def gaps(self) -> Iterator[tuple[FixedFrame | None, FixedFrame | None]]:
        """The neighbouring fixed frames that reach into it. None is an end of the file."""
        for before, after in pairwise([None, *self.fixed, None]):
            if (not before or before.frame <= self.last) and (
                not after or after.frame > self.first
            ):
                yield before, after


@dataclass(slots=True)
class EditedObject:
    parts: list[TrackPart]  # In order. Together they cover all frames.
    removed: list[tuple[int, int]] = field(default_factory=list)  # First and last frames.
    bridges: list[Gap] = field(default_factory=list)  # In order.
    radius: int = 0  # Over so many frames to either side, its full box is smoothed.

    def parts_in(self, first: int, last: int) -> list[TrackPart]:
        return self.parts[self._position(first) : self._position(last) + 1]

    def is_removed(self, frame: int) -> bool:
        return any(first <= frame <= last for first, last in self.removed)

    def bridge_over(self, frame: int) -> Gap | None:
        at = bisect_right(self.bridges, frame, key=lambda gap: between(gap)[0])
        return self.bridges[at - 1] if at and frame <= between(self.bridges[at - 1])[1] else None

    def clear(self) -> None:
        self.parts, self.removed, self.bridges = [TrackPart(0, END, 0, {})], [], []

    def exchange(self, other: "EditedObject", frame: int) -> None:
        """Each gets what the other has from that frame on."""
        for head, tail in ((other, self._cut(frame)), (self, other._cut(frame))):
            head.parts += tail.parts
            head.removed += tail.removed
            head.bridges += tail.bridges
        self.radius = other.radius = max(self.radius, other.radius)

    def apply(self, edit: Prompt) -> None:
        if (frame := edit.frame) is None:
            self.clear()
            return
        part, *later = self.parts_in(frame, END)
        has_later_marks = bool(later) or any(each >= frame for each in part.marks)
        if edit.scope == "backward":
            part.lead = edit
        elif edit.remove and edit.number and has_later_marks:
            # Earlier frames may have been tracked back from a later mark, which therefore stays.
            # The mark that first names a track is no correction, and does not end a removal.
            corrections = (
                at
                for each in (part, *later)
                for at in sorted(each.marks)[1:]
                if max(frame + 1, each.first) <= at <= each.last and not edit.onward
            )
            self.removed.append((frame, next(corrections, END + 1) - 1))
        else:
            part.marks[frame] = edit
            if not edit.remove:
                self.removed = [
                    (a, frame - 1 if a <= frame <= b else b) for a, b in self.removed if a != frame
                ]

    def _position(self, frame: int) -> int:
        return bisect_right(self.parts, frame, key=lambda part: part.first) - 1

    def _cut(self, frame: int) -> "EditedObject":
        """Takes away what it has from that frame on. A bridge over the cut is dropped."""
        at = self._position(frame)
        part, *later = self.parts[at:]
        tail = EditedObject(
            [replace(part, first=frame, marks=dict(part.marks)), *later],
            [(max(first, frame), last) for first, last in self.removed if last >= frame],
            [gap for gap in self.bridges if between(gap)[0] > frame],
        )
        self.parts[at:] = [replace(part, last=frame - 1)] * (part.first < frame)
        self.removed = [(a, min(b, frame - 1)) for a, b in self.removed if a < frame]
        self.bridges = [gap for gap in self.bridges if between(gap)[1] + 1 < frame]
        return tail


def between(gap: Gap) -> tuple[int, int]:
    """Its first and last frames."""
    return 0 if gap[0] is None else gap[0] + 1, END if gap[1] is None else gap[1] - 1
