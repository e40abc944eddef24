"""What a list of prompts asks for: the passes to track, and each object's fixed frames.

A pass depends on nothing but its own frame's prompts. The other prompts only say where it ends.
So the results do not depend on when an edit was made, and it leaves most passes as they are.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise

from contourflow.io.prompts.stored import Prompt, PromptList
from contourflow.pipeline.coordinator.editing.store import RUN
from contourflow.pipeline.coordinator.run_identity import digest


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
    end: int | None  # The last frame to track. None is the end of the file.


class Plan:
    """`first_frames` says where the run itself first saw each of its objects."""

    def __init__(self, prompts: PromptList, first_frames: Mapping[int, int], first: int) -> None:
        edits, erased = _in_force(prompts.edits)
        groups: defaultdict[tuple[int, bool], list[Prompt]] = defaultdict(list)
        for (frame, _), edit in sorted(edits.items()):
            if not edit.remove:
                groups[frame, False].append(edit)
                if edit.scope == "both" and frame > first:
                    groups[frame, True].append(edit)
        layers = {key: _layer_name(group, key[1]) for key, group in groups.items()}

        fixed: dict[int, dict[int, FixedFrame]] = {each.id: {} for each in prompts.edits}
        of_run = [(each.id, each.frame) for each in prompts.of_run if each.frame is not None]
        for object_id, frame in [*first_frames.items(), *of_run]:
            if object_id in fixed and object_id not in erased:
                fixed[object_id][frame] = FixedFrame(frame, RUN)
        for (frame, object_id), edit in edits.items():
            forward, backward = (
                layers[frame, way] if edit in groups.get((frame, way), ()) else None
                for way in (False, True)
            )
            fixed[object_id][frame] = FixedFrame(frame, forward, backward, edit)
        # Only for the objects that were edited. All others are as the run left them.
        self.fixed = {each: [by[frame] for frame in sorted(by)] for each, by in fixed.items()}

        ends: defaultdict[str | None, list[int | None]] = defaultdict(list)
        for object_id in self.fixed:
            for before, after in self.gaps(object_id):
                if before is not None:
                    ends[before.forward].append(after.frame if after else None)
                if after is not None:
                    ends[after.backward].append(before.frame if before else first)
        passes = [
            Pass(layers[key], *key, tuple(group), _farthest(ends[layers[key]], key[1]))
            for key, group in groups.items()
        ]
        self.edits = list(edits.values())  # Those in force, oldest first.
        # The latest edit first, since the user is looking at it.
        age = {edit: -number for number, edit in enumerate(self.edits)}
        self.passes = sorted(passes, key=lambda p: (p.end is None, min(age[e] for e in p.prompts)))

    def gaps(self, object_id: int) -> Iterator[tuple[FixedFrame | None, FixedFrame | None]]:
        """An edited object's fixed frames in neighbouring pairs. None is an end of the file."""
        return pairwise([None, *self.fixed[object_id], None])


def _in_force(edits: list[Prompt]) -> tuple[dict[tuple[int, int], Prompt], set[int]]:
    """The last edit by frame and id, oldest first, and the ids that were erased everywhere."""
    latest: dict[tuple[int, int], Prompt] = {}
    erased = set()
    for edit in edits:
        if edit.frame is None:
            latest = {key: each for key, each in latest.items() if each.id != edit.id}
            erased.add(edit.id)
        else:
            latest.pop((edit.frame, edit.id), None)
            latest[edit.frame, edit.id] = edit
    return latest, erased


def _layer_name(prompts: list[Prompt], backward: bool) -> str:
    shapes = [each.model_dump(exclude={"scope"}) for each in prompts]
    return digest([shapes, backward])


def _farthest(ends: list[int | None], backward: bool) -> int | None:
    frames = [end for end in ends if end is not None]
    return None if None in ends else min(frames) if backward else max(frames)
