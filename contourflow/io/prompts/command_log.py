"""What the user did to a stream, frame by frame: for `Tracker`, feeds and files alike.

It checks each command, gives the ids, and undoes. Its stored form is `prompts.json`.
"""

import json
import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from pydantic import Field, ValidationError

from contourflow.errors import InputError
from contourflow.io.output.description import Size, first_problem, read_versioned
from contourflow.io.output.layout import FORMAT, write_whole
from contourflow.io.prompts.stored import (
    Edit,
    Entry,
    Hindsight,
    IdentityEdit,
    Places,
    Prompt,
    Stored,
    listed,
    resized,
)
from contourflow.limits import check_object_count
from contourflow.tracking.types import Command, Remove, Start, Track
from contourflow.zones import ZoneSet, with_identities, with_launch_edits

NO_PLACES = Places(regions=ZoneSet())
_KEPT_REPLIES = 64
_LIVE_UNDO_STEPS = 32
Reply = dict[str, int | None]
AnyEntry = TypeVar("AnyEntry", bound=Entry)


@dataclass(frozen=True, slots=True, eq=False)
class Present:
    """Where a run stands, between two frames."""

    frame: int  # The first that a new entry can act on.
    size: Size
    ids: Collection[int] = ()  # Of the objects on the latest frame.
    next_id: int = 1  # The lowest that the run has not given.
    pending: Sequence[Prompt] = ()  # The log's `run` prompts that are still to be applied.
    tracks: Sequence[Track] = ()  # On the latest frame, in the pixels of `track_size`.
    track_size: Size | None = None
    # Of a file whose results can be made again: the latest frame, or -1. Otherwise None.
    editable_up_to: int | None = None

    def next_ids(self) -> set[int]:
        ids = set(self.ids)
        for each in self.pending:
            (ids.discard if each.remove else ids.add)(each.id)
        return ids

    def shape_of(self, object_id: int) -> Prompt | None:
        """A prompt that would put the object back as it is, if it can be seen."""
        for each in reversed(self.pending):
            if each.id == object_id and each.kind not in ("points", "remove"):
                return each.model_copy(update={"previous": None, "new": False})
        for track in self.tracks:
            if track.id == object_id and track.status != "lost":
                start = Start(track.id, outline=track.outline, label=track.label)
                shown = resized(start, self.track_size or self.size, self.size)
                prompt = Prompt.of(shown, max(self.editable_up_to or 0, 0), self.size, "run")
                prompt = prompt.model_copy(update={"automatic": track.origin != "user"})
                return prompt if (mask := prompt.exact_mask) is not None and mask.any() else None
        return None


class CommandLog(Stored):
    """Each change gives a new log. Each kind of entry has its own list, in the order given."""

    # Of a file: as in a launch file, with one stream and none of its prompts.
    launch: dict[str, Any] = Field(default_factory=dict)
    prompts: tuple[Prompt, ...] = ()
    identities: tuple[IdentityEdit, ...] = ()
    hindsight: Hindsight = Hindsight()
    places: tuple[Places, ...] = ()  # Empty in the files of release 0.2.
    launch_places: Places = NO_PLACES  # As the launch file last had them.
    undone: tuple[Edit | Places, ...] = ()  # The last is redone first.
    count: int = 0  # The highest number that an entry has had.
    reserved: tuple[tuple[int, int], ...] = ()  # After a frame, the run gives only ids above one.
    replies: dict[str, Reply] = Field(default_factory=dict)  # To the latest requests, by token.

    @property
    def edits(self) -> list[Prompt]:
        return [each for each in self.prompts if each.scope != "run"]

    @property
    def user_edits(self) -> list[Edit]:
        """Of a file, in the order in which they apply."""
        return sorted([*self.edits, *self.identities], key=lambda each: each.number)

    @property
    def all_edits(self) -> list[Edit]:
        return [*self.hindsight.edits, *self.user_edits]

    @property
    def has_edits(self) -> bool:
        return bool(self.hindsight.edits or self.identities or self.edits)

    @property
    def of_run(self) -> list[Prompt]:
        return [each for each in self.prompts if each.scope == "run"]

    @property
    def undoable(self) -> list[Edit | Places]:
        """The last is undone first."""
        prompts = [each for each in self.prompts if each.number or each.scope != "run"]
        entries: list[Edit | Places] = [*prompts, *self.identities, *self.places[1:]]
        return sorted((each for each in entries if not each.final), key=lambda each: each.number)

    def due(self, after: int, up_to: float = math.inf) -> list[Prompt]:
        """The commands for the run on those frames. The launch's own are in its schedule."""
        return [e for e in self.of_run if e.number and after < (e.frame or 0) <= up_to]

    def places_on(self, frame: float = math.inf) -> Places:
        return next((each for each in reversed(self.places) if each.frame <= frame), NO_PLACES)

    def highest_reserved(self, frame: float = math.inf) -> int:
        reserved = [*self.reserved, (self.hindsight.last, self.hindsight.highest_id)]
        return max((highest for after, highest in reserved if after < frame), default=0)

    def labelled(self, tracks: Sequence[Track], frame: float) -> Sequence[Track]:
        """With the labels that were given by that frame, for results that are never made again."""
        given = {e.id: e for e in self.identities if (e.frame or 0) <= frame}
        return [
            replace(track, label=edit.label or None)
            if (edit := given.get(track.id)) and not _is_relabelled(edit, self.prompts)
            else track
            for track in tracks
        ]

    def with_prompt(self, prompt: Prompt, now: Present) -> "CommandLog":
        """An id of 0 starts a new object. The prompt, as it is stored, is the last of the list."""
        log, changes = self, dict[str, Any]()
        if not prompt.id:
            check_object_count(len(now.next_ids()) + 1)
            log = self._with_new_id(now)
            changes = {"id": log.reserved[-1][1], "new": True}
        elif prompt.scope == "run":
            check_known(prompt.id, now.next_ids())
            changes = {"previous": now.shape_of(prompt.id)}
        return log._with_new(prompt.model_copy(update=changes))

    def with_identity(self, edit: IdentityEdit, now: Present) -> "CommandLog":
        """A split gets its new id here. The edit, as it is stored, is the last of the list."""
        if edit.kind != "split":
            return self._with_new(edit)
        log = self._with_new_id(now)
        return log._with_new(edit.model_copy(update={"other": log.reserved[-1][1]}))

    def with_hindsight(self, hindsight: Hindsight) -> "CommandLog":
        return self if hindsight == self.hindsight else self._with(hindsight=hindsight)

    def without_unused_hindsight(self) -> "CommandLog":
        """Its ids must stay once the user has made an edit that may name one."""
        edits = [*self.user_edits, *(e for e in self.undone if not isinstance(e, Places))]
        is_used = any(each.number > self.hindsight.count for each in edits)
        return self if is_used else self.with_hindsight(Hindsight())

    def with_regions(self, regions: ZoneSet, now: Present) -> "CommandLog":
        """`regions` are in the pixels of the present frame."""
        latest = self.places_on()
        before = latest.at(now.size)
        regions = with_identities(before, regions)
        if regions.tables() == before.tables():
            return self
        sizes = (now.size,) * len(listed(regions))
        places = latest.model_copy(update={"frame": now.frame, "regions": regions, "sizes": sizes})
        return self._with_places(places, recounts=now.editable_up_to is not None)

    def with_calibration(self, ground: Any, scale: Any, now: Present) -> "CommandLog":
        places = self.places_on().with_calibration(ground, scale)
        if places.calibration == self.places_on().calibration:
            return self
        return self._with_new(places.model_copy(update={"frame": now.frame}))

    def with_launch(self, given: Places, frame: int, recounts: bool) -> "CommandLog":
        """With what the launch file has changed since it was last read, from `frame` on."""
        known, latest = self.launch_places, self.places_on()
        if self.places and given.model_dump() == known.model_dump():
            return self
        regions = with_launch_edits(latest.regions, known.regions, given.regions)
        grounds = [each.model_dump(include={"ground"}) for each in (known, given)]
        places = latest.with_regions(regions, None)
        if grounds[0] != grounds[1]:
            places = places.model_copy(update={"ground": given.ground, "scale": given.scale})
        log = self._with(launch_places=given)
        if not self.places:
            return log._with(places=(places,))
        if places.model_dump() == latest.model_dump():
            return log
        return log._with_places(places.model_copy(update={"frame": frame}), recounts)

    def with_size(self, size: Size) -> "CommandLog":
        """The launch file's regions refer to the first frame that they are applied to."""
        if not any(None in each.sizes for each in self.places):
            return self
        return self._with(places=tuple(e.with_regions(e.regions, size) for e in self.places))

    def with_reply(self, token: str, reply: Reply) -> "CommandLog":
        return self._with(replies=dict([*self.replies.items(), (token, reply)][-_KEPT_REPLIES:]))

    def without(self, dropped: Collection[Prompt]) -> "CommandLog":
        return self._with(prompts=tuple(each for each in self.prompts if each not in dropped))

    def trimmed(self, settled: float, ids: Collection[int] = ()) -> "CommandLog":
        """For a live source, on which the frames up to `settled` are never tracked again."""
        old, recent = self.prompts[:-_LIVE_UNDO_STEPS], self.prompts[-_LIVE_UNDO_STEPS:]
        dropped = [each for each in old if (each.frame or 0) <= settled]
        old_labels = {e.id: e for e in self.identities[:-_LIVE_UNDO_STEPS] if e.id in ids}
        labels = [*old_labels.values(), *self.identities[-_LIVE_UNDO_STEPS:]]
        return self._with(
            prompts=(*(each for each in old if (each.frame or 0) > settled), *recent),
            identities=tuple(each for each in labels if not _is_relabelled(each, dropped)),
            places=self.places[-_LIVE_UNDO_STEPS:],
            reserved=self.reserved[-1:],
        )

    def undo(self, now: Present) -> "CommandLog":
        """An entry that has acted on frames which are not tracked again stays, and is reversed."""
        if not (undoable := self.undoable):
            raise InputError("there is nothing to undo")
        entry = undoable[-1]
        log = self._with(undone=(*self.undone, entry))
        if isinstance(entry, Places):
            earlier = self.places[_position(entry, self.places) - 1]
            reverse = earlier.model_copy(update={"frame": now.frame, "final": True})
            return log._with(places=(*_marked_final(entry, self.places), reverse))
        if isinstance(entry, IdentityEdit):
            return log._with(identities=tuple(e for e in self.identities if e is not entry))
        if entry.scope != "run" or entry in now.pending:
            at = _position(entry, self.prompts)
            return log._with(prompts=self.prompts[:at] + self.prompts[at + 1 :])
        return log._with(prompts=(*_marked_final(entry, self.prompts), *_reversed(entry, now)))

    def redo(self, now: Present) -> "CommandLog":
        if not self.undone:
            raise InputError("there is nothing to redo")
        entry, log = self.undone[-1], self._with(undone=self.undone[:-1])
        if isinstance(entry, Places):
            return log._with(places=(*self.places, entry.model_copy(update={"frame": now.frame})))
        if isinstance(entry, IdentityEdit):
            return log._with(identities=(*self.identities, entry))
        if entry.scope != "run":
            return log._with(prompts=(*self.prompts, entry))
        same = [each for each in self.prompts if each.number == entry.number]
        if same and now.editable_up_to is not None:  # The run still has it, under an edit.
            prompts = (entry if each is same[0] else each for each in self.prompts)
            return log._with(prompts=tuple(each for each in prompts if each not in same[1:]))
        return log._with(prompts=(*self.prompts, _moved(entry, now)))

    def _with(self, **changes: Any) -> "CommandLog":
        return self.model_copy(update=changes)

    def _with_new_id(self, now: Present) -> "CommandLog":
        used = max([self.highest_reserved(), *(each.id for each in self.prompts)])
        return self._with(reserved=(*self.reserved, (now.frame - 1, max(now.next_id, used + 1))))

    def _with_new(self, entry: Edit | Places) -> "CommandLog":
        entry = entry.model_copy(update={"number": self.count + 1, "final": False})
        name = {Prompt: "prompts", IdentityEdit: "identities", Places: "places"}[type(entry)]
        return self._with(**{name: (*getattr(self, name), entry)}, count=entry.number, undone=())

    def _with_places(self, places: Places, recounts: bool) -> "CommandLog":
        """Events that are counted again from the first frame need no ids for their zones."""
        if recounts:
            regions = ZoneSet.model_validate(places.regions.tables())
            places = places.model_copy(update={"regions": regions})
        return self._with_new(places)


def check_known(object_id: int, ids: Collection[int]) -> int:
    if object_id not in ids:
        raise InputError(f"no object has id {object_id}; the ids are {sorted(ids)}")
    return int(object_id)


def named_by(edits: Iterable[Edit]) -> set[int]:
    return {at for e in edits for at in (e.id, getattr(e, "other", 0)) if at}


def in_effect(commands: Iterable[Command], ids: Collection[int]) -> list[Command]:
    """One frame's commands, for objects that have `ids` before it. Later ones replace earlier."""
    by_id: dict[int, list[Command]] = {}
    for command in commands:
        earlier = [each for each in by_id.get(command.id, ()) if isinstance(each, Start)]
        if isinstance(command, Remove):
            by_id[command.id] = [command] if command.id in ids else []
        elif command.has_shape:
            by_id[command.id] = [command]
        elif earlier or command.id in ids:
            by_id[command.id] = [*earlier, command]
    return [command for own in by_id.values() for command in own]


def read_log(path: Path) -> CommandLog:
    try:
        return CommandLog.model_validate(read_versioned(path))
    except ValidationError as error:
        raise InputError(f"{path}: {first_problem(error)}") from None


def write_log(path: Path, log: CommandLog, sync: bool = True) -> None:
    content = {"format": FORMAT} | log.model_dump(mode="json", exclude_defaults=True)
    write_whole(path, (json.dumps(content, indent=1) + "\n").encode(), sync)


def _is_relabelled(edit: IdentityEdit, prompts: Iterable[Prompt]) -> bool:
    later = (each for each in prompts if each.number > edit.number and not each.final)
    return any(each.id == edit.id and each.label is not None for each in later)


def _position(entry: Entry, entries: Sequence[Entry]) -> int:
    return next(at for at, each in enumerate(entries) if each is entry)


def _marked_final(entry: Entry, entries: Sequence[AnyEntry]) -> list[AnyEntry]:
    return [each.model_copy(update={"final": True}) if each is entry else each for each in entries]


def _moved(prompt: Prompt, now: Present) -> Prompt:
    """To the next frame, by which its object may have moved."""
    is_late = prompt.mask is not None and now.editable_up_to is None
    return prompt.model_copy(update={"frame": now.frame, "rough": is_late})


def _reversed(prompt: Prompt, now: Present) -> list[Prompt]:
    """What undoes a prompt that the run has applied. On a file that is an edit."""
    reverse = prompt.previous
    if reverse is None:
        if prompt.remove:
            return []  # The object was lost, so there is no outline to start it from.
        frame = None if prompt.new else prompt.frame
        reverse = Prompt.of(Remove(prompt.id), frame, prompt.size, "forward")
    if now.editable_up_to is None:
        reverse = _moved(reverse, now)
    scope = "run" if now.editable_up_to is None else "forward"
    return [reverse.model_copy(update={"scope": scope, "number": prompt.number, "final": True})]
