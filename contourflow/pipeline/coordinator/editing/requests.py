"""Answers clients' requests about a file: its frames, its timeline, and edits."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import cache, cached_property, lru_cache, partial

import numpy as np
from pydantic_core import to_json

from contourflow.algorithms.arrays import Mask
from contourflow.algorithms.outline import Outline
from contourflow.errors import InputError
from contourflow.frames import Frame
from contourflow.io.edits import identities
from contourflow.io.edits.merge import MergedFrame
from contourflow.io.edits.objects import object_of
from contourflow.io.edits.store import RUN
from contourflow.io.edits.timeline import timeline
from contourflow.io.prompts.command_log import CommandLog, Present, Reply, check_known, named_by
from contourflow.io.prompts.stored import Edit, Prompt, Scope, encode_mask
from contourflow.limits import check_object_count
from contourflow.pipeline.coordinator.commands import (
    REWRITING_KINDS,
    SHAPE_KINDS,
    Answer,
    Change,
    added,
    label_in,
    outcome_of,
    prompt_in,
)
from contourflow.pipeline.coordinator.editing.doubt_list import DoubtList
from contourflow.pipeline.coordinator.editing.file_status import FileStatus
from contourflow.pipeline.coordinator.editing.previews import Previews
from contourflow.pipeline.coordinator.editing.session import FileSession
from contourflow.pipeline.coordinator.parts import StreamParts
from contourflow.pipeline.coordinator.result_buffer import encode_jpeg, max_side_of
from contourflow.pipeline.executors.local import one_thread
from contourflow.results import render
from contourflow.tracking.outlining.initialise import Initialiser
from contourflow.tracking.types import Remove, Start, Track
from contourflow.transports.codec import Body, Message

_NEXT_FRAME_KINDS = (*SHAPE_KINDS, "remove")
_MAX_BINS = 4096
_KEPT_OUTLINES = 16


class FileRequests:
    """They are served one at a time, in a thread, so that none holds up tracking or `status`."""

    def __init__(self, parts: StreamParts, session: FileSession) -> None:
        self._session, self._file, self._state = session, session.file, parts.state
        self._commands, self._settings = parts.server.commands, parts.launch.full_settings
        self._fps = parts.source.fps
        self._doubt_list: DoubtList | None = None
        self._previews = Previews(
            parts.stream, parts.folder, self._file.frames, lambda: session.state != "running"
        )
        self._thread = ThreadPoolExecutor(1, "requests")
        self.status = FileStatus(parts, session, self._submit_count)
        # After the first frame is sent, since only a page seeks.
        self._prepare = cache(lambda: self._thread.submit(self._previews.prepare))
        self._outline_of = lru_cache(_KEPT_OUTLINES)(self._outline_of_prompt)
        self._queries: dict[str, Callable[[Message], Body]] = {
            "frame": self._frame,
            "mask": self._mask,
            "outline": self._outline,
            "timeline": self._timeline,
            "prompts": self._prompts,
            "doubts": self._doubts,
        }
        self._edits: dict[str, Callable[[Message], Change | None]] = {
            "edit": self._edit,
            "erase": self._erase,
            **dict.fromkeys(REWRITING_KINDS, lambda _: None),
            **dict.fromkeys(("merge", "split", "swap", "label"), self._edit_identity),
            **dict.fromkeys(_NEXT_FRAME_KINDS, self._on_next_frame),
        }

    def takes(self, message: Message) -> bool:
        if message.kind in _NEXT_FRAME_KINDS:
            return not self._is_for_run(message.optional("object", int))
        if message.kind in REWRITING_KINDS:
            return self._file.editable
        return message.kind in self._queries or message.kind in self._edits

    def submit(self, message: Message, answer: Answer) -> None:
        def reply(body: Body, kind: str) -> None:
            """After an edit, so that `status` lists a new object at once."""
            if self._commands.log.has_edits:
                outcome_of(lambda: {"ids": self._file.results().ids})
            answer(body, kind)

        def handle() -> Body:
            if not self._file.editable:
                raise InputError(
                    "results under a size cap cannot be edited: track without --max-mb"
                )
            with one_thread():
                if message.kind in self._queries:
                    return self._queries[message.kind](message)
                # A request that is sent again may name an id that it has ended.
                if (known := self._commands.reply_to(message)) is not None:
                    reply(known, "ok")
                    return {}
                self._file.check_source()
                self._commands.submit(message, reply, self._edits[message.kind](message))
            return {}

        def serve() -> None:
            body, kind = outcome_of(handle)
            if kind != "ok" or message.kind in self._queries:
                answer(body, kind)

        self._thread.submit(serve)

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
        self._previews.close()

    def _submit_count(self, count: Callable[..., None], *arguments: object) -> Future[None]:
        """A client may ask for the status while the run closes. It then gets the last totals."""
        try:
            return self._thread.submit(count, *arguments)
        except RuntimeError:
            return Future()

    def _is_for_run(self, object_id: int | None) -> bool:
        """Whether a command for the next frame goes to the run itself, and is no edit."""
        session, edits = self._session, self._commands.log.all_edits
        is_edited = object_id in named_by(each for each in edits if each.kind != "label")
        return session.is_waiting or (session.is_run_unfinished and not is_edited)

    def _next_frame(self) -> int:
        session, frames = self._session, self._file.frames
        if session.state == "finished":
            raise InputError("the file has ended, so there is no next frame: give a frame's index")
        index = self._state.position if session.is_run_unfinished else session.task.frame
        return frames.first if index is None else index + frames.every

    def _frame(self, message: Message) -> Body:
        max_side = max_side_of(message)
        frame, size = self._previews.shown(message.field("frame", int), max_side)
        merged = self._merged(frame.index, size)
        self._prepare()
        record = {
            "frame": frame.index,
            "time": round(frame.time if merged.time is None else merged.time, 6),
            "size": size,
            "objects": [each.record() for each in merged.objects],
            **self._file.view_on(frame.index),
            "fixed": merged.fixed,
            "pending": merged.pending or self._awaits_run(frame.index),
        }
        line = np.frombuffer(to_json(record), np.uint8)
        return {"jpeg": encode_jpeg(frame, max_side), "line": line, "size": size}

    def _mask(self, message: Message) -> Body:
        index = message.field("frame", int)
        return {"mask": self._present_mask(index, self._size_of(index), self._known_id(message))}

    def _outline(self, message: Message) -> Body:
        frame = self._previews.exact(message.field("frame", int))
        object_id = self._known_id(message) if "object" in message.body else 0
        masks = self._candidates(frame, self._prompt(message, frame, object_id))
        records = [object_of(0, mask).record() for mask in masks]
        return {"candidates": [{k: r[k] for k in ("contours", "bbox", "area")} for r in records]}

    def _timeline(self, message: Message) -> Body:
        if not 1 <= (bins := message.field("bins", int)) <= _MAX_BINS:
            raise InputError(f"bins must be 1 to {_MAX_BINS}, not {bins}")
        return timeline(self._file.results(), self._file.frames.indices, bins)

    def _doubts(self, message: Message) -> Body:
        if self._doubt_list is None or self._doubt_list.is_outdated:
            self._doubt_list = DoubtList(self._file, self._fps)
        return self._doubt_list.reply(message.field("limit", int))

    def _prompts(self, _: Message) -> Body:
        hidden = {"mask", "size", "remove", "number", "new", "previous"}
        return {
            "prompts": [
                {"frame": each.frame, "kind": each.kind}
                | each.model_dump(exclude=hidden, exclude_defaults=True)
                for each in self._commands.log.prompts
            ]
        }

    def _edit(self, message: Message, scope: Scope = "both") -> Change:
        frame = self._previews.exact(message.field("frame", int))
        object_id = self._known_id(message) if "object" in message.body else 0
        if not object_id:
            check_object_count(len(self._merged(frame.index, frame.size).objects) + 1)
        prompt, choice = self._prompt(message, frame, object_id), message.optional("candidate", int)
        start = prompt.command()
        assert isinstance(start, Start)
        if choice or prompt.kind in ("mask", "points") or self._initialiser.previews_better(start):
            # Pixels are stored: the run lacks SAM, or a later edit may change what these build on.
            masks, choice = self._candidates(frame, prompt), choice or 0
            if not 0 <= choice < len(masks):
                raise InputError(f"candidate must be 0 to {len(masks) - 1}, not {choice}")
            if not masks[choice].any():
                raise InputError("nothing of the object would be left: erase it instead")
            kept = prompt.model_dump(include={"frame", "id", "scope", "size", "label"})
            prompt = Prompt(**kept, mask=encode_mask(masks[choice]))
        results = self._file.results()
        is_automatic = results.is_automatic(results.track_at(object_id, frame.index))
        changes = {"scope": scope, "automatic": is_automatic}
        return partial(self._add, prompt.model_copy(update=changes))

    def _edit_identity(self, message: Message) -> Change:
        results, frames = self._file.results(), self._file.frames
        object_id = self._known_id(message)
        if message.kind == "label":
            return partial(self._add, label_in(message, object_id))
        if message.kind == "merge":
            other, fps = self._known_id(message, "other"), self._fps
            return partial(
                self._add, identities.merge(results, frames.indices, object_id, other, fps)
            )
        self._size_of(index := message.field("frame", int))
        if message.kind == "swap":
            other = self._known_id(message, "other")
            edit = identities.swap(results, frames.indices, object_id, other, index)
        elif message.kind == "split":
            edit = identities.split(results, frames.indices, object_id, index)
        else:
            is_tracked = self._session.state == "finished"
            edit = identities.trim(results, frames.indices, object_id, index, is_tracked)
        return partial(self._add, edit)

    def _erase(self, message: Message, scope: Scope = "both") -> Change:
        if message.optional("up_to", bool):
            if message.optional("onward", bool) or message.optional("frame", int) is None:
                raise InputError("a removal up to a frame needs that frame, and cannot go onward")
            return self._edit_identity(message)
        index, size = message.optional("frame", int), self._file.frames.size
        if index is not None:
            size = self._size_of(index)
        prompt = Prompt.of(Remove(self._known_id(message)), index, size, scope)
        onward = bool(message.optional("onward", bool))
        return partial(self._add, prompt.model_copy(update={"onward": onward}))

    def _on_next_frame(self, message: Message) -> Change:
        message = replace(message, body=message.body | {"frame": self._next_frame()})
        return (self._erase if message.kind == "remove" else self._edit)(message, "forward")

    def _add(self, edit: Edit, log: CommandLog, now: Present) -> tuple[CommandLog, Reply]:
        # A folder without a checkpoint shows its ids only in its records.
        next_id = max([now.next_id, *(each + 1 for each in self._file.results().first_frames)])
        return added(edit, log, replace(now, next_id=next_id, ids=(), pending=()))

    def _known_id(self, message: Message, key: str = "object") -> int:
        return check_known(message.field(key, int), self._file.results().ids)

    def _prompt(self, message: Message, frame: Frame, object_id: int) -> Prompt:
        shapes = (message.body.get(name) for name in ("box", "point", "polygon", "mask"))
        refines = bool(object_id) and all(each is None for each in shapes)
        refines = refines and bool(self._present_mask(frame.index, frame.size, object_id).any())
        return prompt_in(message, object_id, frame.index, frame.size, refines)

    def _candidates(self, frame: Frame, prompt: Prompt) -> list[Mask]:
        if (given := prompt.exact_mask) is not None:
            return [given]
        start, current = prompt.command(), None
        assert isinstance(start, Start)
        if not start.has_shape:
            current = Outline.of_mask(self._present_mask(frame.index, frame.size, start.id))
        found = self._initialiser.preview(frame.image, [start], current)
        tracks = (Track(1, "tracked", 1.0, each.outline, 0, 0) for each in found)
        return [render(frame, [track], frame.size, False).objects[0].mask for track in tracks]

    def _outline_of_prompt(self, prompt: Prompt) -> Mask:
        assert prompt.frame is not None
        return self._candidates(self._previews.exact(prompt.frame), prompt)[0]

    def _merged(self, index: int, size: tuple[int, int]) -> MergedFrame:
        return self._file.results().on(index, size, self._outline_of)

    def _awaits_run(self, index: int) -> bool:
        return self._session.is_run_unfinished and not self._file.store.record(RUN, index)

    def _size_of(self, index: int) -> tuple[int, int]:
        return self._previews.shown(index, 0)[1]

    def _present_mask(self, index: int, size: tuple[int, int], object_id: int) -> Mask:
        objects = self._merged(index, size).objects
        masks = (each.mask for each in objects if each.id == object_id)
        return next(masks, np.zeros(size[::-1], bool))

    @cached_property
    def _initialiser(self) -> Initialiser:
        return Initialiser(self._settings)
