"""Takes users' commands between two frames, and stores the log before each is answered."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from contourflow.errors import InputError
from contourflow.io.output import layout
from contourflow.io.prompts.command_log import CommandLog, Present, Reply, check_known, write_log
from contourflow.io.prompts.stored import SHAPES, Edit, IdentityEdit, Places, Prompt, checked_label
from contourflow.pipeline.launch.model import StreamConfig
from contourflow.tracking.types import Remove
from contourflow.transports.codec import Body, Message
from contourflow.zones import ZoneSet, check_zone_set, label_problem

log = logging.getLogger(__name__)

SHAPE_KINDS = ("add", "correct", "refine")
REWRITING_KINDS = ("label", "set-zones", "set-ground", "undo", "redo")  # On a file: every frame.
COMMAND_KINDS = (*SHAPE_KINDS, *REWRITING_KINDS, "remove", "pause", "play")
SPARE_LOG = Path(layout.STATE, layout.PROMPTS)  # So that the loss of either loses nothing.
# Takes a reply's body and kind, from any thread.
Answer = Callable[[Body, str], None]
Change = Callable[[CommandLog, Present], tuple[CommandLog, Reply]]
_MAX_QUEUED = 1024
# A client gives up after 10 s, and would not expect its command to be applied later.
_MAX_QUEUED_S = 8


class Commands:
    """Any thread may read `log` and submit. The loop closes it while it tracks a frame."""

    def __init__(self, stream: StreamConfig, folder: Path) -> None:
        self.stream, self._folder = stream, folder
        regions = check_zone_set(stream.zones, stream.lines, stream.ignore)
        self._launch_places = Places(regions=regions).with_calibration(stream.ground, stream.scale)
        self._warn_of_labels(regions)
        self.log = CommandLog().with_launch(self._launch_places, 0, recounts=False)
        self.settled = -1  # On a live source, no checkpoint on disk comes before this frame.
        self._pause_mark = folder / layout.STATE / "paused"
        self.paused = False
        self._changed = threading.Condition()
        self._queue: deque[tuple[float, Callable[[], Reply], Answer]] = deque(maxlen=_MAX_QUEUED)
        self._open: tuple[Present, int] | None = None  # With the last frame that had its commands.

    def load(self, stored: CommandLog, frame: int, recounts: bool) -> None:
        """What the launch file has changed since applies from `frame` on."""
        with self._changed:
            self.log, self.paused = stored, self._pause_mark.exists()
            self._store(stored.with_launch(self._launch_places, frame, recounts))

    def submit(self, message: Message, answer: Answer, change: Change | None = None) -> None:
        """`change` stands in for what a message of that kind does on the next frame."""
        with self._changed:
            self._queue.append((time.monotonic(), partial(self._take, message, change), answer))
            self._drain()

    def reply_to(self, message: Message) -> Reply | None:
        """If it has been taken before."""
        return self.log.replies.get(_token(message))

    @property
    def is_open(self) -> bool:
        return self._open is not None

    def open(self, now: Present, applied: int) -> None:
        with self._changed:
            self._store(self.log.with_size(now.size))
            self._open = now, applied
            self._drain()

    def close(self, unless: Callable[[], bool]) -> CommandLog | None:
        """Gives the log, which stays as it is until `open`. Or None, and it stays open."""
        with self._changed:
            if self.is_open and unless():
                return None
            self._open = None
            return self.log

    def drop_shapes(self, after_number: int) -> None:
        with self._changed:
            late = [e for e in self.log.prompts if e.number > after_number and not e.remove]
            self._store(self.log.without(late) if late else self.log)

    def change(self, change: Callable[[CommandLog], CommandLog]) -> None:
        """For what no user has asked for."""
        with self._changed:
            self._store(change(self.log))

    def wait(self, until: Callable[[], bool]) -> None:
        """The condition is checked after each command."""
        with self._changed:
            while not until():
                self._changed.wait(1)

    def history(self) -> Body:
        """For `status`."""
        stored = self.log
        stacks = {"undo": stored.undoable, "redo": stored.undone}
        return {
            **{way: len(stack) for way, stack in stacks.items()},
            **{f"next_{way}": _described(s[-1]) if s else None for way, s in stacks.items()},
            "revision": f"{stored.count}-{len(stored.undone)}",
        }

    def _drain(self) -> None:
        while self.is_open and self._queue:
            queued, take, answer = self._queue.popleft()
            if time.monotonic() - queued > _MAX_QUEUED_S:
                text = "the graph spent too long on one frame to take this command"
                answer({"text": text}, "bad-input")
            else:
                answer(*outcome_of(take))
            self._changed.notify_all()

    def _take(self, message: Message, change: Change | None) -> Reply:
        """A request that is sent again, as after a kill, changes nothing."""
        assert self._open is not None
        if (known := self.reply_to(message)) is not None:
            return known
        if message.kind in ("pause", "play"):
            self._set_paused(message.kind == "pause")
            return {}
        now = replace(self._open[0], pending=self.log.due(self._open[1]))
        changed, reply = (change or partial(self._on_next_frame, message))(self.log, now)
        if self.stream.drops_frames:
            changed = changed.trimmed(self.settled, now.next_ids())
        self._store(changed.with_reply(token, reply) if (token := _token(message)) else changed)
        return reply

    def _on_next_frame(
        self, message: Message, stored: CommandLog, now: Present
    ) -> tuple[CommandLog, Reply]:
        if message.kind in ("undo", "redo"):
            changed = stored.undo(now) if message.kind == "undo" else stored.redo(now)
            entry = (changed if message.kind == "undo" else stored).undone[-1]
            has_frame = not self.stream.drops_frames
            return changed, {"frame": _described(entry)["frame"] if has_frame else None}
        if message.kind == "set-zones":
            ignore = message.optional("ignore", list)
            regions = check_zone_set(
                message.field("zones", list),
                message.field("lines", list),
                stored.places_on().at(now.size).ignore if ignore is None else ignore,
            )
            self._warn_of_labels(regions)
            return stored.with_regions(regions, now), {}
        if message.kind == "set-ground":
            ground, scale = (message.optional(key, dict) for key in ("ground", "scale"))
            return stored.with_calibration(ground, scale, now), {}
        object_id = 0
        if message.kind != "add":
            object_id = check_known(message.field("object", int), now.next_ids())
        if message.kind == "label":
            return added(label_in(message, object_id, now.frame), stored, now)
        if message.kind == "remove":
            prompt = Prompt.of(Remove(object_id), now.frame, now.size, "run")
        else:
            prompt = prompt_in(message, object_id, now.frame, now.size, message.kind == "refine")
        return added(prompt, stored, now)

    def _set_paused(self, paused: bool) -> None:
        if self.stream.drops_frames:
            raise InputError("a live source cannot be paused")
        with layout.writing(self._pause_mark):
            self._pause_mark.touch() if paused else self._pause_mark.unlink(missing_ok=True)
        self.paused = paused

    def _store(self, changed: CommandLog) -> None:
        if changed is not self.log:
            store_log(self._folder, changed)
            self.log = changed

    def _warn_of_labels(self, zones: ZoneSet) -> None:
        """They are not refused, since the user may start an object with any label."""
        for name, label in zones.labels_outside(self.stream.classes):
            problem = label_problem(label, self.stream.classes)
            log.warning("%r counts only some labels, and %s", name, problem)


def store_log(folder: Path, stored: CommandLog) -> None:
    write_log(folder / layout.PROMPTS, stored)
    if (folder / layout.STATE).is_dir():
        write_log(folder / SPARE_LOG, stored, sync=False)


def prompt_in(
    message: Message, object_id: int, frame: int, size: tuple[int, int], refines: bool
) -> Prompt:
    message.optional("mask", np.ndarray)
    given = {name: message.body.get(name) for name in (*SHAPES, "label")}
    return Prompt.checked(object_id, frame, size, refines=refines, **given)


def label_in(message: Message, object_id: int, frame: int | None = None) -> IdentityEdit:
    label = checked_label(message.body.get("label"))
    return IdentityEdit(kind="label", id=object_id, label=label, frame=frame)


def added(entry: Edit, stored: CommandLog, now: Present) -> tuple[CommandLog, Reply]:
    if isinstance(entry, IdentityEdit):
        stored = stored.with_identity(entry, now)
        return stored, {
            "object": stored.identities[-1].other if entry.kind == "split" else entry.id
        }
    stored = stored.with_prompt(entry, now)
    return stored, {"object": stored.prompts[-1].id}


def outcome_of(work: Callable[[], Body]) -> tuple[Body, str]:
    """A reply's body and kind. No request, however strange, may end the loop."""
    try:
        return work(), "ok"
    except (InputError, layout.OutputError) as error:
        return {"text": str(error)}, "bad-input"
    except Exception as error:
        log.debug("a request failed", exc_info=True)
        return {"text": str(error)}, "refused"


def _token(message: Message) -> str:
    return (message.optional("token", str) or "")[:64]


def _described(entry: Edit | Places) -> Body:
    if isinstance(entry, Places):
        return {"kind": "zones", "object": None, "frame": None}
    if isinstance(entry, IdentityEdit):
        kind: str = "remove" if entry.kind == "trim" else entry.kind
    else:
        kind = "remove" if entry.remove else "add" if entry.new else "correct"
    return {"kind": kind, "object": entry.id, "frame": entry.frame}
