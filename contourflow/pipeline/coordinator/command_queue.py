"""Takes users' commands between two frames, and journals each before it is answered.

A restarted coordinator applies the journal on the same frames, so its masks are the same.
"""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from contourflow.algorithms.outline import Outline
from contourflow.algorithms.window import Window
from contourflow.errors import InputError, nearest_name
from contourflow.io.output.layout import STATE, OutputError
from contourflow.limits import check_object_count
from contourflow.pipeline.coordinator import version1
from contourflow.pipeline.coordinator.state_file import DoubleBufferedFile
from contourflow.pipeline.launch.model import StreamConfig
from contourflow.tracking.commands import make_refinement, make_start, rescale
from contourflow.tracking.types import Command, Remove, Start
from contourflow.transports.codec import Body, Message
from contourflow.zones import ZoneSet, check_zone_set, with_launch_edits

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True, eq=False)
class JournalEntry:
    number: int  # From 1.
    after: int  # It applies to the frame after this one.
    size: tuple[int, int]
    command: Command | None = None
    zones: dict | None = None

    def stored(self) -> Body:
        """A stored format: its keys keep their names."""
        return {
            "number": self.number,
            "after": self.after,
            "size": self.size,
            "command": self.command and _stored_command(self.command),
            "places": self.zones,
        }

    @staticmethod
    def of(body: Body) -> "JournalEntry":
        command = body["command"] and _command(body["command"])
        return JournalEntry(
            body["number"], body["after"], tuple(body["size"]), command, body["places"]
        )


def _stored_command(command: Command) -> Body:
    if isinstance(command, Remove):
        return {"remove": command.id}
    outline = None
    if command.outline is not None:
        window = command.outline.window
        outline = {"grid": [window.x, window.y, window.cell_px], "phi": command.outline.phi}
    shapes: Body = {"box": command.box, "polygon": command.polygon, "point": command.point}
    shapes |= {"include": command.include, "exclude": command.exclude}
    return {"start": command.id, "outline": outline} | shapes


def _command(body: Body) -> Command:
    if "remove" in body:
        return Remove(body["remove"])
    outline = None
    if body["outline"] is not None:
        (x, y, side), phi = body["outline"]["grid"], body["outline"]["phi"]
        outline = Outline(Window(x, y, side, phi.shape[1], phi.shape[0]), phi)
    box, point = (body[key] and tuple(body[key]) for key in ("box", "point"))
    include, exclude = (tuple(map(tuple, body.get(key, ()))) for key in ("include", "exclude"))
    return Start(body["start"], outline, None, box, body["polygon"], point, include, exclude)


COMMAND_KINDS = ("add", "correct", "refine", "remove", "set-zones", "pause", "play")
# Takes a reply's body and kind, from any thread.
Answer = Callable[[Body, str], None]
SHAPES = ("box", "point", "polygon", "mask", "include", "exclude")
_KEPT_TOKENS = 64
_MAX_QUEUED = 1024
# A client gives up after 10 s, and would not expect its command to be applied later.
_MAX_QUEUED_S = 8


class CommandQueue:
    def __init__(self, stream: StreamConfig, folder: Path) -> None:
        self._stream = stream
        self._journal = DoubleBufferedFile(folder / STATE / "orders", sync=True)
        self._changed = threading.Condition()
        self._queue: deque[tuple[float, Message, Answer]] = deque(maxlen=_MAX_QUEUED)
        self._entries: list[JournalEntry] = []
        self._tokens: dict[str, Body] = {}
        self._count, self._done = 0, 0
        self._epoch = ""
        self._open = False
        self._position, self._caught_up = -1, -1
        self._size: tuple[int, int] | None = None
        self._ids: set[int] = set()
        self._next_id = 1
        self._base_zones = self._launch_zones = check_zone_set(
            stream.zones, stream.lines, stream.ignore
        )
        self._classes = stream.classes
        self._warn_of_labels(self._launch_zones)
        self.paused = False
        self.is_live, self.has_start = stream.drops_frames, stream.has_start
        self.has_late_zones = False  # Whether a file's zones changed after its first frame.

    @property
    def count(self) -> int:
        return self._count

    @property
    def is_open(self) -> bool:
        return self._open

    def load(self, done: int, written: int | None, epoch: str) -> None:
        """Go on from a checkpoint at which `done` commands were applied."""
        with self._changed:
            self._count, self._epoch = done, epoch
            if (body := self._journal.read()) and body["epoch"] == epoch:
                self._read_journal(version1.journal(body) if self._journal.version == 1 else body)
            self._done = done
            if not self._stream.drops_frames:
                # Frames that are done again must come out as they did, so new commands wait.
                known = [entry.after for entry in self._entries]
                self._caught_up = max([-1 if written is None else written, *known])

    def submit(self, message: Message, answer: Answer) -> None:
        with self._changed:
            if self._size is None and self._stream.endless:
                answer({"text": "no frame has come from the source yet"}, "bad-input")
                return
            self._queue.append((time.monotonic(), message, answer))
            self._drain()

    def open(
        self, position: int | None, size: tuple[int, int], ids: Iterable[int], next_id: int
    ) -> None:
        """Between frames: commands are taken at once, for the frame after `position`."""
        with self._changed:
            self._position = -1 if position is None else position
            self._size, self._ids, self._next_id = size, set(ids), next_id
            self._open = self._position >= self._caught_up
            self._drain()

    def is_waiting(self) -> bool:
        """Whether a file stands on its first frame until the user picks an object."""
        if self.has_start or self._stream.drops_frames or self._position >= 0:
            return False
        return not any(isinstance(entry.command, Start) for entry in self._entries)

    def note_late_zones(self) -> None:
        with self._changed:
            self._write_journal(self._entries, self._tokens, self._count, self.paused, True)
            self.has_late_zones = True

    def highest_id(self) -> int:
        """Of the commands that wait for their frame."""
        with self._changed:
            return max((each.command.id for each in self._entries if each.command), default=0)

    def wait(self, until: Callable[[], bool]) -> None:
        """The condition is checked after each command, and on `wake`."""
        with self._changed:
            while not until():
                self._changed.wait(1)

    def wake(self) -> None:
        with self._changed:
            self._changed.notify_all()

    def close(
        self, size: tuple[int, int], interrupted: Callable[[], bool]
    ) -> tuple[list[Command], int] | None:
        """Wait while the file is held. Gives the next frame's commands, and the entries so far.

        If `interrupted`, it gives None and stays open.
        """
        with self._changed:
            self.wait(
                lambda: not self._open or interrupted() or not (self.paused or self.is_waiting())
            )
            if self._open and interrupted():
                return None
            self._open = False
            due = self._due()
            commands = [_at_size(e.command, e.size, size) for e in due if e.command is not None]
            return commands, due[-1].number if due else self._done

    def mark_done(self, number: int) -> None:
        with self._changed:
            self._done = number

    def zones(self, number: int | None = None) -> ZoneSet:
        """The zones and lines as of that entry, or of the latest."""
        with self._changed:
            for entry in reversed(self._entries):
                if entry.zones is not None and (number is None or entry.number <= number):
                    return check_zone_set(**entry.zones)
            return self._base_zones

    def forget(self, number: int) -> None:
        """Drop the entries that no checkpoint on disk comes before."""
        with self._changed:
            self._base_zones = self.zones(number)
            self._entries = [entry for entry in self._entries if entry.number > number]

    def _read_journal(self, body: Body) -> None:
        def edited(zones: Body) -> ZoneSet:
            before = check_zone_set(**body["launch places"])
            return with_launch_edits(check_zone_set(**zones), before, self._launch_zones)

        self._entries = [
            replace(entry, zones=entry.zones and edited(entry.zones).model_dump(mode="json"))
            for entry in map(JournalEntry.of, body["orders"])
        ]
        self._base_zones, self._tokens = edited(body["places"]), body["tokens"]
        self._count, self.paused = max(self._count, body["count"]), body["paused"]
        self.has_late_zones = body.get("late places", False)

    def _due(self) -> list[JournalEntry]:
        live = self._stream.drops_frames
        pending = (entry for entry in self._entries if entry.number > self._done)
        return [entry for entry in pending if live or entry.after <= self._position]

    def _drain(self) -> None:
        while self._open and self._queue:
            queued, message, answer = self._queue.popleft()
            try:
                if time.monotonic() - queued > _MAX_QUEUED_S:
                    raise InputError("the graph spent too long on one frame to take this command")
                answer(self._take(message), "ok")
            except (InputError, OutputError) as error:
                answer({"text": str(error)}, "bad-input")
            except Exception as error:  # No command, however strange, may end the loop.
                answer({"text": f"{message.kind}: {error}"}, "refused")
            self._changed.notify_all()

    def _take(self, message: Message) -> Body:
        token = (message.optional("token", str) or "")[:64]
        if token in self._tokens:
            return self._tokens[token]
        entries, paused, reply = self._entries, self.paused, {}
        if message.kind in ("pause", "play"):
            if self._stream.drops_frames:
                raise InputError("a live source cannot be paused")
            paused = message.kind == "pause"
        else:
            entries = [*entries, self._new_entry(message)]
            if entries[-1].command is not None:
                reply = {"object": entries[-1].command.id}
        remembered = [*self._tokens.items(), *([(token, reply)] if token else [])]
        tokens = dict(remembered[-_KEPT_TOKENS:])
        count = self._count + len(entries) - len(self._entries)
        late_zones = self.has_late_zones or (
            message.kind == "set-zones" and self._position >= 0 and self._moves_zones(entries[-1])
        )
        self._write_journal(entries, tokens, count, paused, late_zones)
        self.has_late_zones = late_zones
        self._entries, self._tokens, self._count, self.paused = entries, tokens, count, paused
        return reply

    def _write_journal(
        self, entries: list[JournalEntry], tokens: Body, count: int, paused: bool, late_zones: bool
    ) -> None:
        self._journal.write(
            {
                "epoch": self._epoch,
                "orders": [entry.stored() for entry in entries],
                "tokens": tokens,
                "count": count,
                "paused": paused,
                "late places": late_zones,
                "places": self._base_zones.model_dump(mode="json"),
                "launch places": self._launch_zones.model_dump(mode="json"),
            }
        )

    def _moves_zones(self, entry: JournalEntry) -> bool:
        before, after = self.zones(), check_zone_set(**entry.zones or {})
        return (before.zones, before.lines) != (after.zones, after.lines)

    def _warn_of_labels(self, zones: ZoneSet) -> None:
        """They are not refused, since the user may start an object with any label."""
        for name, label in zones.labels_outside(self._classes):
            advice = nearest_name(label, self._classes)
            log.warning("%r counts %r, which is not being detected: %s", name, label, advice)

    def _new_entry(self, message: Message) -> JournalEntry:
        assert self._size is not None
        entry = JournalEntry(self._count + 1, self._position, self._size)
        if message.kind == "set-zones":
            ignore = message.optional("ignore", list)
            zones = check_zone_set(
                message.field("zones", list),
                message.field("lines", list),
                self.zones().ignore if ignore is None else ignore,
            )
            self._warn_of_labels(zones)
            return replace(entry, zones=zones.model_dump(mode="json"))
        ids, next_id = set(self._ids), self._next_id
        for command in (each.command for each in self._due() if each.command is not None):
            (ids.add if isinstance(command, Start) else ids.discard)(command.id)
            next_id = max(next_id, command.id + 1)
        if message.kind == "add":
            check_object_count(len(ids) + 1)
            object_id = next_id
        elif (object_id := message.field("object", int)) not in ids:
            raise InputError(f"no object has id {object_id}; the ids are {sorted(ids)}")
        if message.kind == "remove":
            return replace(entry, command=Remove(object_id))
        if message.kind == "refine":
            points = message.body.get("include"), message.body.get("exclude")
            return replace(entry, command=make_refinement(object_id, self._size, *points))
        message.optional("mask", np.ndarray)
        shapes = {name: message.body.get(name) for name in SHAPES}
        return replace(entry, command=make_start(object_id, self._size, **shapes))


def _at_size(command: Command, drawn_on: tuple[int, int], size: tuple[int, int]) -> Command:
    if drawn_on == size:
        return command
    return rescale(command, (size[0] / drawn_on[0], size[1] / drawn_on[1]))
