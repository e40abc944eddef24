"""What a command log asks for: the passes to track, and each object's fixed frames.

A pass depends on nothing but its own frame's prompts. The other prompts only say where it ends.
So the results do not depend on when an edit was made, and it leaves most passes as they are.
"""

import sys
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise

from contourflow.io.digest import digest
from contourflow.io.edits.store import RUN
from contourflow.io.prompts.command_log import CommandLog
from contourflow.io.prompts.stored import SHAPES, Prompt

END = sys.maxsize  # A frame past the end of any file.
# Stored layers are named by these, in this order.
_TRACKED_BY = ("frame", "id", "size", "remove", *SHAPES)
_AND_IF_SET = ("label", "automatic")


@dataclass(frozen=True, slots=True)
class FixedFrame:
    """A frame on which an object is as the user said, and the layers that are tracked from it."""

    frame: int
    forward: str | None  # None after a removal.
    backward: str | None = None
    edit: Prompt | None = None


@dataclass(frozen=True, slots=True)
class Pass:
    layer: str
    frame: int
    backward: bool
    prompts: tuple[Prompt, ...]
    end: int | None  # The last frame that it may have to track. None is the end of the file.


class Plan:
    """`first_frames` says where the run itself first saw each of its objects.

    The run's layer already has the edits whose digests are `included`.
    """

    def __init__(
        self,
        log: CommandLog,
        first_frames: Mapping[int, int],
        first: int,
        included: Collection[str] = (),
    ) -> None:
        self.digests = list(map(edit_digest, log.edits))
        wanted = [
            e for e, name in zip(log.edits, self.digests, strict=True) if name not in included
        ]
        # A `final` prompt of the run has been undone, so it fixes no frame.
        self.of_run = [each for each in log.of_run if not each.final]
        self.of_run += [each for each in log.edits if each not in wanted]
        # Only for the objects that were edited. All others are as the run left them.
        marks: dict[int, dict[int, Prompt | None]] = {each.id: {} for each in wanted}
        for object_id, frame in [*first_frames.items(), *((e.id, e.frame) for e in self.of_run)]:
            if object_id in marks and frame is not None:
                marks[object_id][frame] = None
        # The first and last frames of removals that cut into what has been tracked.
        self.removed: dict[int, list[tuple[int, int]]] = {each: [] for each in marks}
        for edit in wanted:
            _apply(edit, marks[edit.id], self.removed[edit.id])
        # Those in force, oldest first.
        self.edits = [e for e in wanted if marks[e.id].get(-1 if e.frame is None else e.frame) is e]

        groups: defaultdict[tuple[int, bool], list[Prompt]] = defaultdict(list)
        for edit in sorted(self.edits, key=lambda each: each.id):
            if edit.frame is not None and not edit.remove:
                groups[edit.frame, False].append(edit)
                if edit.scope == "both" and edit.frame > first:
                    groups[edit.frame, True].append(edit)
        layers = {key: digest([list(map(_tracked_by, g)), key[1]]) for key, g in groups.items()}

        def fixed(frame: int, edit: Prompt | None) -> FixedFrame:
            forward, backward = (
                layers[frame, way] if edit in groups.get((frame, way), ()) else None
                for way in (False, True)
            )
            return FixedFrame(frame, forward, backward, edit) if edit else FixedFrame(frame, RUN)

        self.fixed = {each: [fixed(f, by[f]) for f in sorted(by)] for each, by in marks.items()}
        ends: defaultdict[str | None, list[int]] = defaultdict(list)
        for object_id, removed in self.removed.items():
            gone = min((frame for frame, last in removed if last == END), default=END)
            for before, after in self.gaps(object_id):
                if before is not None:
                    ends[before.forward].append(after.frame if after else max(gone, before.frame))
                if after is not None:
                    ends[after.backward].append(before.frame if before else first)
        passes = []
        for (frame, backward), group in groups.items():
            end = (min if backward else max)(ends[layer := layers[frame, backward]])
            passes.append(Pass(layer, frame, backward, tuple(group), None if end == END else end))
        # The latest edit first, since the user is looking at it.
        age = {edit: -number for number, edit in enumerate(self.edits)}
        self.passes = sorted(passes, key=lambda p: (p.end is None, min(age[e] for e in p.prompts)))

    def gaps(self, object_id: int) -> Iterator[tuple[FixedFrame | None, FixedFrame | None]]:
        """An edited object's fixed frames in neighbouring pairs. None is an end of the file."""
        return pairwise([None, *self.fixed[object_id], None])

    def is_removed(self, object_id: int, frame: int) -> bool:
        return any(first <= frame <= last for first, last in self.removed.get(object_id, ()))


def edit_digest(edit: Prompt) -> str:
    return digest([_tracked_by(edit), edit.number])


def _apply(edit: Prompt, marks: dict[int, Prompt | None], removed: list[tuple[int, int]]) -> None:
    """To one object's fixed frames, which are the run's own where they have no edit."""
    frame = edit.frame
    if frame is None:
        marks.clear()
        removed.clear()
    elif edit.remove and edit.number and any(each >= frame for each in marks):
        # The frames before it may have been tracked back from a later one, which therefore stays.
        # The prompt that first names an object is no correction, and does not end a removal.
        later = [each for each in sorted(marks)[1:] if each > frame and not edit.onward]
        removed.append((frame, later[0] - 1 if later else END))
    else:
        marks[frame] = edit
        if not edit.remove:
            removed[:] = [
                (a, frame - 1 if a <= frame <= b else b) for a, b in removed if a != frame
            ]


def _tracked_by(edit: Prompt) -> dict[str, object]:
    keys = [*_TRACKED_BY, *(key for key in _AND_IF_SET if getattr(edit, key))]
    return {key: getattr(edit, key) for key in keys}
