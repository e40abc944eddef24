"""Answers clients' requests about a file: its frames, its timeline, and edits."""

import logging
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
from contourflow.io.output.layout import OutputError
from contourflow.io.prompts.stored import Prompt, PromptList, Scope, encode_mask
from contourflow.limits import check_object_count
from contourflow.pipeline.coordinator.command_queue import SHAPES, Answer
from contourflow.pipeline.coordinator.editing.file_status import FileStatus
from contourflow.pipeline.coordinator.editing.merge import MergedFrame, object_of
from contourflow.pipeline.coordinator.editing.previews import Previews
from contourflow.pipeline.coordinator.editing.session import FileSession
from contourflow.pipeline.coordinator.editing.store import RUN
from contourflow.pipeline.coordinator.editing.timeline import timeline
from contourflow.pipeline.coordinator.parts import StreamParts
from contourflow.pipeline.coordinator.result_buffer import encode_jpeg, max_side_of
from contourflow.pipeline.executors.local import one_thread
from contourflow.results import render
from contourflow.tracking.commands import make_refinement, make_start
from contourflow.tracking.initialise import Initialiser
from contourflow.tracking.types import Remove, Start, Track
from contourflow.transports.codec import Body, Message

log = logging.getLogger(__name__)

_NEXT_FRAME_KINDS = ("add", "correct", "refine", "remove")
_MAX_BINS = 4096
_KEPT_OUTLINES = 16
# Gives the reply, or else what the loop's thread must do to get it.
Handler = Callable[[Message], Body | Callable[[], Body]]


class FileRequests:
    """They are served one at a time, in a thread, so that none holds up tracking or `status`."""

    def __init__(self, parts: StreamParts, session: FileSession) -> None:
        self._session, self._file, self._state = session, session.file, parts.state
        self._settings = parts.launch.full_settings
        self._previews = Previews(
            parts.stream, parts.folder, self._file.frames, lambda: session.state != "running"
        )
        self._thread = ThreadPoolExecutor(1, "requests")
        self.status = FileStatus(parts, session, self._submit_count)
        # After the first frame is sent, since only a page seeks.
        self._prepare = cache(lambda: self._thread.submit(self._previews.prepare))
        self._outline_of = lru_cache(_KEPT_OUTLINES)(self._outline_of_prompt)
        self._handlers: dict[str, Handler] = {
            "frame": self._frame,
            "mask": self._mask,
            "outline": self._outline,
            "timeline": self._timeline,
            "prompts": self._prompts,
            "edit": self._edit,
            "erase": self._erase,
            "undo": self._undo,
            "redo": self._redo,
            **dict.fromkeys(_NEXT_FRAME_KINDS, self._on_next_frame),
        }

    def takes(self, message: Message) -> bool:
        if message.kind in _NEXT_FRAME_KINDS:
            return not self._is_for_run(message.optional("object", int))
        return message.kind in self._handlers

    def submit(self, message: Message, answer: Answer) -> None:
        def serve() -> None:
            with one_thread():
                self._serve(partial(self._handle, message), answer)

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
        edited = any(each.id == object_id for each in self._file.prompts.current.edits)
        return self._session.own_run.is_unfinished and not edited

    def _next_frame(self) -> int:
        session, frames = self._session, self._file.frames
        if session.state == "finished":
            raise InputError("the file has ended, so there is no next frame: give a frame's index")
        index = self._state.position if session.own_run.is_unfinished else session.task.frame
        return frames.first if index is None or session.state == "waiting" else index + frames.every

    def _handle(self, message: Message) -> Body | Callable[[], Body]:
        if not self._file.editable:
            raise InputError("results under a size cap cannot be edited: track without --max-mb")
        return self._handlers[message.kind](message)

    def _serve(self, work: Callable[[], Body | Callable[[], Body]], answer: Answer) -> None:
        try:
            outcome = work()
        except (InputError, OutputError) as error:
            answer({"text": str(error)}, "bad-input")
        except Exception as error:  # No request, however strange, may end the loop.
            log.debug("a request failed", exc_info=True)
            answer({"text": str(error)}, "refused")
        else:
            if callable(outcome):
                self._session.between_frames(partial(self._serve, outcome, answer))
            else:
                answer(outcome, "ok")

    def _frame(self, message: Message) -> Body:
        max_side = max_side_of(message)
        frame, size = self._previews.shown(message.field("frame", int), max_side)
        merged = self._merged(frame.index, size)
        self._prepare()
        record = {
            "frame": frame.index,
            "time": round(frame.time, 6),
            "size": size,
            "objects": [each.record() for each in merged.objects],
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
        object_id = self._known_id(message) if "object" in message.body else None
        masks = self._candidates(frame, self._start(message, frame, object_id))
        records = [object_of(0, mask).record() for mask in masks]
        return {"candidates": [{k: r[k] for k in ("contours", "bbox", "area")} for r in records]}

    def _timeline(self, message: Message) -> Body:
        if not 1 <= (bins := message.field("bins", int)) <= _MAX_BINS:
            raise InputError(f"bins must be 1 to {_MAX_BINS}, not {bins}")
        return timeline(self._file.store, self._file.results(), self._file.frames, bins)

    def _prompts(self, _: Message) -> Body:
        hidden = {"mask", "size", "remove"}
        return {
            "prompts": [
                {"frame": each.frame, "kind": each.kind}
                | each.model_dump(exclude=hidden, exclude_defaults=True)
                for each in self._file.prompts.current.prompts
            ]
        }

    def _edit(self, message: Message, scope: Scope = "both") -> Callable[[], Body]:
        frame = self._previews.exact(message.field("frame", int))
        object_id = self._known_id(message) if "object" in message.body else None
        if object_id is None:
            check_object_count(len(self._merged(frame.index, frame.size).objects) + 1)
        start = self._start(message, frame, object_id)
        choice = message.optional("candidate", int) or 0
        prompt = Prompt.of(start, frame.index, frame.size, scope)
        if choice or start.outline is not None or not start.has_shape:
            # Pixels are stored, since what these build on may change with a later edit.
            masks = self._candidates(frame, start, message.body.get("mask"))
            if not 0 <= choice < len(masks):
                raise InputError(f"candidate must be 0 to {len(masks) - 1}, not {choice}")
            if not masks[choice].any():
                raise InputError("nothing of the object would be left: erase it instead")
            prompt = Prompt(
                frame=frame.index, id=start.id, scope=scope, size=frame.size,
                mask=encode_mask(masks[choice]),
            )  # fmt: skip
        return partial(self._add, prompt, _token(message))

    def _erase(self, message: Message, scope: Scope = "both") -> Callable[[], Body]:
        index, size = message.optional("frame", int), self._file.frames.size
        if index is not None:
            size = self._size_of(index)
        prompt = Prompt.of(Remove(self._known_id(message)), index, size, scope)
        return partial(self._add, prompt, _token(message))

    def _on_next_frame(self, message: Message) -> Callable[[], Body]:
        message = replace(message, body=message.body | {"frame": self._next_frame()})
        return (self._erase if message.kind == "remove" else self._edit)(message, "forward")

    def _undo(self, message: Message) -> Callable[[], Body]:
        def change(listed: PromptList) -> tuple[PromptList, Body]:
            return (listed := listed.undo()), {"frame": listed.undone[-1].frame}

        return partial(self._change, change, _token(message))

    def _redo(self, message: Message) -> Callable[[], Body]:
        def change(listed: PromptList) -> tuple[PromptList, Body]:
            return (listed := listed.redo()), {"frame": listed.prompts[-1].frame}

        return partial(self._change, change, _token(message))

    def _add(self, prompt: Prompt, token: str | None) -> Body:
        def change(listed: PromptList) -> tuple[PromptList, Body]:
            object_id = prompt.id
            if not object_id:
                after, object_id = self._session.own_run.reserve_id()
                reserved = (*listed.reserved, (after, object_id))
                listed = listed.model_copy(update={"reserved": reserved})
            return listed.with_edit(prompt.model_copy(update={"id": object_id})), {
                "object": object_id
            }

        return self._change(change, token)

    def _change(
        self, change: Callable[[PromptList], tuple[PromptList, Body]], token: str | None
    ) -> Body:
        """In the loop's thread. A request that is sent again, as after a kill, changes nothing."""
        listed = self._file.prompts.current
        if token in listed.replies:
            return listed.replies[token]
        listed, reply = change(listed)
        self._file.prompts.set(listed.with_reply(token, reply) if token else listed)
        self._file.results()  # So that `status` lists a new object at once.
        return reply

    def _known_id(self, message: Message) -> int:
        ids = self._file.results().ids
        if (object_id := message.field("object", int)) not in ids:
            raise InputError(f"no object has id {object_id}; the ids are {ids}")
        return object_id

    def _start(self, message: Message, frame: Frame, object_id: int | None) -> Start:
        message.optional("mask", np.ndarray)
        shapes = {name: message.body.get(name) for name in SHAPES}
        points = shapes["include"], shapes["exclude"]
        is_shapeless = all(shapes[name] is None for name in ("box", "point", "polygon", "mask"))
        if (
            object_id
            and is_shapeless
            and self._present_mask(frame.index, frame.size, object_id).any()
        ):
            return make_refinement(object_id, frame.size, *points)
        return make_start(object_id or 0, frame.size, **shapes)

    def _candidates(self, frame: Frame, start: Start, given: Mask | None = None) -> list[Mask]:
        if given is not None and not (start.include or start.exclude):
            return [given > 0.5]  # An outline would round a very large mask.
        current = (
            None
            if start.has_shape
            else Outline.of_mask(self._present_mask(frame.index, frame.size, start.id))
        )
        found = self._initialiser.preview(frame.image, [start], current)
        tracks = (Track(1, "tracked", 1.0, each.outline, 0, 0) for each in found)
        return [render(frame, [track], frame.size, False).objects[0].mask for track in tracks]

    def _outline_of_prompt(self, prompt: Prompt) -> Mask:
        start = prompt.command()
        assert prompt.frame is not None and isinstance(start, Start)
        return self._candidates(self._previews.exact(prompt.frame), start)[0]

    def _merged(self, index: int, size: tuple[int, int]) -> MergedFrame:
        return self._file.results().on(index, size, self._outline_of)

    def _awaits_run(self, index: int) -> bool:
        return self._session.own_run.is_unfinished and not self._file.store.record(RUN, index)

    def _size_of(self, index: int) -> tuple[int, int]:
        return self._previews.shown(index, 0)[1]

    def _present_mask(self, index: int, size: tuple[int, int], object_id: int) -> Mask:
        objects = self._merged(index, size).objects
        masks = (each.mask for each in objects if each.id == object_id)
        return next(masks, np.zeros(size[::-1], bool))

    @cached_property
    def _initialiser(self) -> Initialiser:
        return Initialiser(self._settings)


def _token(message: Message) -> str | None:
    return (message.optional("token", str) or "")[:64] or None
