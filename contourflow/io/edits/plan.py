"""What a command log asks for: the passes to track, and what each edited id is made of.

A pass depends on nothing but its own frame's prompts. The other prompts only say where it ends.
So the results do not depend on when an edit was made, and it leaves most passes as they are.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from contourflow.io.digest import digest
from contourflow.io.edits.parts import END, EditedObject, FixedFrame, Source, TrackPart
from contourflow.io.edits.store import RUN
from contourflow.io.prompts.command_log import CommandLog
from contourflow.io.prompts.stored import SHAPES, Edit, IdentityEdit, Prompt

# Stored layers are named by these, in this order.
_TRACKED_BY = ("frame", "id", "size", "remove", *SHAPES)
_AND_IF_SET = ("label", "automatic")


@dataclass(frozen=True, slots=True)
class Pass:
    layer: str
    frame: int
    backward: bool
    prompts: tuple[Prompt, ...]
    end: int | None  # The last frame that it may have to track. None is the end of the file.

    @staticmethod
    def of(prompts: Sequence[Prompt], backward: bool, end: int | None = None) -> "Pass":
        layer = digest([list(map(_tracked_by, prompts)), backward])
        return Pass(layer, prompts[0].frame or 0, backward, tuple(prompts), end)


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
        edits, included, self._first = log.all_edits, set(included), first
        self.digests = list(map(edit_digest, edits))
        wanted = [e for e, name in zip(edits, self.digests, strict=True) if name not in included]
        # A `final` prompt of the run has been undone, so it fixes no frame.
        self.of_run = [each for each in log.of_run if not each.final]
        self.of_run += [each for each in log.edits if included and edit_digest(each) in included]
        self._run_marks: defaultdict[int, dict[int, Prompt | None]] = defaultdict(dict)
        for track, frame in [*first_frames.items(), *((e.id, e.frame) for e in self.of_run)]:
            if frame is not None:
                self._run_marks[track][frame] = None
        # Only those that were edited. All others are as the run left them.
        self.objects: dict[int, EditedObject] = {}
        self.labels: dict[int, str | None] = {}  # Those that were given.
        for edit in wanted:
            self._apply(edit)

        age = {id(edit): number for number, edit in enumerate(wanted)}
        shown = [
            (age[id(edit)], edit.model_copy(update={"id": object_id}))
            for object_id, each in self.objects.items()
            for part in each.parts
            for frame, edit in part.marks.items()
            if edit and part.first <= frame <= part.last
        ]
        # Those in force, oldest first, each with the id that its object has now.
        self.edits = [edit for _, edit in sorted(shown, key=lambda each: each[0])]
        in_force = {id(e) for part in self._parts() for e in (*part.marks.values(), part.lead)}
        passes = self._passes([e for e in wanted if id(e) in in_force and isinstance(e, Prompt)])
        # The latest edit first, since the user is looking at it.
        self.passes = sorted(
            passes, key=lambda p: (p.end is None, -max(age[id(e)] for e in p.prompts))
        )

    def is_removed(self, object_id: int, frame: int) -> bool:
        return object_id in self.objects and self.objects[object_id].is_removed(frame)

    def _parts(self) -> Iterator[TrackPart]:
        return (part for each in self.objects.values() for part in each.parts)

    def _object(self, object_id: int) -> EditedObject:
        if object_id not in self.objects:
            part = TrackPart(0, END, object_id, dict(self._run_marks[object_id]))
            self.objects[object_id] = EditedObject([part])
        return self.objects[object_id]

    def _apply(self, edit: Edit) -> None:
        edited = self._object(edit.id)
        if edit.label is not None:
            self.labels[edit.id] = edit.label or None
        if isinstance(edit, Prompt):
            edited.apply(edit)
            return
        # What a trim takes away goes to no id.
        other = self._object(edit.other) if edit.other else EditedObject([TrackPart(0, END, 0, {})])
        for frame in edit.cuts:
            edited.exchange(other, frame)
        edited.bridges += edit.gaps
        edited.radius = edit.radius or edited.radius
        if edit.kind == "merge":
            other.clear()
            if self.labels.get(edit.other):
                self.labels.setdefault(edit.id, self.labels[edit.other])
        elif edit.kind == "split" and edit.id in self.labels:
            self.labels[edit.other] = self.labels[edit.id]

    def _passes(self, prompts: list[Prompt]) -> Iterator[Pass]:
        """Gives each part its fixed frames."""
        groups: defaultdict[tuple[int | None, int, bool], list[Prompt]] = defaultdict(list)
        repeats: Counter[object] = Counter()
        for edit in sorted((each for each in prompts if not each.remove), key=lambda e: e.id):
            # After an edit of identity, one id may have named two objects on one frame.
            repeats[edit.frame, edit.id] += 1
            group = id(edit) if edit.scope == "backward" else repeats[edit.frame, edit.id]
            if edit.scope != "backward":
                groups[edit.frame, group, False].append(edit)
            if edit.scope != "forward" and (edit.frame or 0) > self._first:
                groups[edit.frame, group, True].append(edit)
        passes = [Pass.of(group, key[2]) for key, group in groups.items()]
        sources = {(id(e), p.backward): (p.layer, e.id) for p in passes for e in p.prompts}

        ends: defaultdict[str, list[int]] = defaultdict(list)
        for edited in self.objects.values():
            gone = min((frame for frame, last in edited.removed if last == END), default=END)
            for part in edited.parts:
                part.fixed = [_fixed(part, frame, sources) for frame in sorted(part.marks)]
                for before, after in part.gaps():
                    if before and before.forward:
                        end = after.frame if after else max(min(gone, part.last), before.frame)
                        ends[before.forward[0]].append(end)
                    if after and after.backward:
                        earliest = max(self._first, after.back_to)
                        ends[after.backward[0]].append(before.frame if before else earliest)
                    # Two passes are judged by the outline on the later fixed frame.
                    if after and after.forward and after.frame > part.last:
                        ends[after.forward[0]].append(after.frame)
        for each in passes:
            if wanted := ends[each.layer]:
                end = (min if each.backward else max)(wanted)
                yield Pass.of(each.prompts, each.backward, None if end == END else end)


def edit_digest(edit: Edit) -> str:
    if isinstance(edit, IdentityEdit):
        return digest(edit.model_dump(exclude_defaults=True))
    return digest([_tracked_by(edit), edit.number])


def _fixed(part: TrackPart, frame: int, sources: Mapping[tuple[int, bool], Source]) -> FixedFrame:
    if edit := part.marks[frame]:
        return FixedFrame(
            frame, sources.get((id(edit), False)), sources.get((id(edit), True)), edit
        )
    lead = part.lead
    if lead and frame == lead.frame == min(part.marks):
        return FixedFrame(
            frame, (RUN, part.track), sources.get((id(lead), True)), None, lead.back_to
        )
    return FixedFrame(frame, (RUN, part.track))


def _tracked_by(edit: Prompt) -> dict[str, object]:
    keys = [*_TRACKED_BY, *(key for key in _AND_IF_SET if getattr(edit, key))]
    return {key: getattr(edit, key) for key in keys}
