"""Tracks one frame of a stream: gathers its commands, runs the graph, and commits or rolls back."""

import logging
import time
from dataclasses import replace
from itertools import count

from contourflow.algorithms.arrays import Box
from contourflow.algorithms.portable import UNREADABLE
from contourflow.errors import InputError
from contourflow.frames import Frame
from contourflow.io.prompts.command_log import Present, in_effect
from contourflow.io.prompts.schedule import PromptSchedule
from contourflow.limits import MAX_OBJECTS
from contourflow.pipeline.context import StopSignal
from contourflow.pipeline.coordinator.checkpoint import RunState
from contourflow.pipeline.coordinator.commands import Commands
from contourflow.pipeline.coordinator.look_ahead import LookAhead
from contourflow.pipeline.coordinator.saved_objects import restore_objects
from contourflow.pipeline.coordinator.status import StatusReporter
from contourflow.pipeline.engine import Engine, LoopState, StepResult, at_size
from contourflow.pipeline.executors.base import Executor, ReplayLog
from contourflow.pipeline.launch.model import StreamConfig
from contourflow.pipeline.watchdog import ATTEMPTS, StageFailed, describe
from contourflow.tracking.outlining.initialise import prompt_region
from contourflow.tracking.types import Command, Ports, Start

log = logging.getLogger(__name__)

_FAILURES_LOGGED = 5  # In a row; then one in every `_FAILURES_TO_RESET`.
_FAILURES_TO_RESET = 100


class StreamTracker:
    """Updates `state`. A stop may interrupt it wherever `state` is consistent."""

    def __init__(
        self,
        stream: StreamConfig,
        state: RunState,
        engine: Engine,
        executor: Executor,
        schedule: PromptSchedule,
        reporter: StatusReporter,
        stop: StopSignal,
        look_ahead: LookAhead | None = None,
    ) -> None:
        self._stream, self._state, self._reporter, self._stop = stream, state, reporter, stop
        self.engine, self.executor, self.schedule = engine, executor, schedule
        self._look_ahead = look_ahead
        self.had_commands = False  # On the latest frame.
        self.replays_until = -1  # A file's frames that are written, and must come out the same.
        self._warned: set[str] = set()  # The slow nodes that have failed, and `overfull`.

    @property
    def is_replaying(self) -> bool:
        position = self._state.position
        return (-1 if position is None else position) < self.replays_until

    @property
    def applied(self) -> int:
        """The last frame whose commands are done with.

        They wait for a frame that works, unless they seem to be why none does.
        """
        state = self._state
        index = state.loop.index if state.failures < ATTEMPTS else state.position
        return -1 if index is None else index

    def open_commands(self, commands: Commands, size: tuple[int, int], editable: bool) -> None:
        """Between frames: they are taken at once, for the next frame."""
        state = self._state
        assert state.first is not None
        if self.is_replaying:
            return
        step = 1 if self._stream.drops_frames else self._stream.every
        frame = state.first[0] if state.position is None else state.position + step
        next_id = max(state.loop.next_id, self.schedule.highest_id + 1)
        now = Present(frame, size, state.ids, next_id, (), state.tracks, state.first[1])
        commands.open(replace(now, editable_up_to=self.applied if editable else None), self.applied)

    def load(self, logs: dict[str, ReplayLog]) -> None:
        try:
            self.executor.load(logs)
        except ValueError as error:
            if UNREADABLE not in str(error):
                raise
            self._drop_cache()

    def track(self, frame: Frame, commands: list[Command], following: Frame | None) -> str | None:
        """Gives the reason if the frame had to be skipped."""
        try:
            return self._track(frame, commands, following)
        except InputError as error:
            if UNREADABLE not in str(error) or not self._state.objects:
                raise
        self._drop_cache()  # A worker cannot read what the checkpoint held for it.
        return self._track(frame, commands, following)

    def _track(self, frame: Frame, commands: list[Command], following: Frame | None) -> str | None:
        if self._state.lacks_cache:
            self._restore(frame)
        commands = in_effect(self._scheduled(frame, commands) + commands, self._state.ids)
        self.had_commands = bool(commands)
        boxes = self.schedule.detections(frame)
        # Objects that start by themselves must not take the ids of later prompts.
        next_id = max(self._state.loop.next_id, self.schedule.highest_id + 1)
        loop = replace(self._state.loop, next_id=next_id)
        try:
            with self._stop.interruptible():
                ahead = self._look_ahead
                empty = ahead.empty_scene(loop, frame, following) if ahead else None
                self.engine.options = replace(self.engine.options, empty=empty)
                result = self.engine.step(
                    loop, frame, self._call, commands, following, detections=boxes
                )
        except InputError:
            raise
        except StageFailed as error:
            return self._skip(frame, str(error))
        except Exception as error:
            # A stage's `cuts` run here, and its outputs are used here.
            log.debug("frame %d failed", frame.index, exc_info=True)
            return self._skip(frame, describe(error))
        self._commit(result, commands)
        return None

    def _restore(self, frame: Frame) -> None:
        """Start the saved objects on a synthetic frame, from which they are tracked to `frame`."""
        state, self.engine.options = self._state, replace(self.engine.options, empty=None)
        assert state.first is not None and state.loop.index is not None
        image, starts, restored = restore_objects(
            state.objects, at_size(frame, state.first[1]), frame.time
        )
        synthetic = Frame(state.loop.index, frame.time, image)
        loop, ids = LoopState(next_id=state.loop.next_id), state.ids
        try:
            with self._stop.interruptible():
                result = self.engine.step(loop, synthetic, self._call, starts, restored=restored)
        except StageFailed as error:
            log.warning("%s", error)
            self.executor.roll_back()
            state.loop = replace(state.loop, image=image)
        else:
            self.executor.commit()
            state.loop, state.tracks = result.loop, result.tracks
        if gone := sorted(set(ids) - set(state.ids)):
            log.warning("could not go on with these objects: %s", ", ".join(map(str, gone)))

    def _scheduled(self, frame: Frame, queued: list[Command]) -> list[Command]:
        state, schedule = self._state, self.schedule
        next_id = max([state.loop.next_id, *(c.id + 1 for c in queued if isinstance(c, Start))])
        commands = schedule.commands(frame, state.loop.index, state.tracks, next_id)
        if state.prompts_changed:
            next_id = max([next_id, schedule.highest_id + 1, *(c.id + 1 for c in commands)])
            commands += self._changed_prompts(frame, next_id)
        return commands

    def _changed_prompts(self, frame: Frame, next_id: int) -> list[Command]:
        """For a feed resumed with other prompts: one on a visible object corrects that object."""
        assert self._state.first is not None
        size, ids = self._state.first[1], count(next_id)
        first_only = self._stream.model_copy(update={"later": (), "detections": None})
        boxes = {each.id: each.outline.box for each in self._state.tracks if each.status != "lost"}
        commands: list[Command] = []
        for start in PromptSchedule(first_only, frame.index, size).commands(frame, None, (), 1):
            assert isinstance(start, Start)
            region = prompt_region(start, frame.size)
            x, y = region.centroid if region else start.point or (0, 0)
            x, y = x * size[0] / frame.size[0], y * size[1] / frame.size[1]
            known = next((each for each, box in boxes.items() if _contains(box, x, y)), 0)
            boxes.pop(known, None)
            commands.append(replace(start, id=known or next(ids)))
        return commands

    def _call(self, name: str, inputs: Ports) -> tuple[Ports, float]:
        began = time.monotonic()
        self._reporter.calling = name, began
        try:
            answer = self.executor(name, inputs)
        except StageFailed as error:
            if name not in self.engine.slow:
                raise
            if name not in self._warned:
                self._warned.add(name)
                log.warning("tracking goes on without %s where it fails: %s", name, error)
            return {}, 0.0
        finally:
            self._reporter.calling = None
        self._reporter.note_call(self.executor.serving(name), time.monotonic() - began)
        return answer

    def _commit(self, result: StepResult, commands: list[Command]) -> None:
        state, ids = self._state, {track.id for track in result.tracks}
        self.executor.commit()
        unprompted = ids - set(state.ids) - {command.id for command in commands}
        state.automatic = (state.automatic & ids) | unprompted
        state.loop, state.tracks = result.loop, result.tracks
        state.failures, state.prompts_changed = 0, False
        state.add_costs(result.cpu_seconds)
        if isinstance(note := result.loop.notes.get("levelset"), dict):
            # The stage counts from 0 again when its state is dropped.
            state.unlabelled = max(state.unlabelled, note.get("unlabelled", 0))
            if (frame := note.get("overfull_at")) is not None and "overfull" not in self._warned:
                self._warned.add("overfull")
                text = "frame %d: more than %d objects at a time; the others are not tracked"
                log.warning(text, frame, MAX_OBJECTS)

    def _skip(self, frame: Frame, reason: str) -> str:
        state = self._state
        self.executor.roll_back()
        state.failures += 1
        state.skipped += 1
        stuck = state.failures % _FAILURES_TO_RESET == 0
        if state.failures <= _FAILURES_LOGGED or stuck:
            log.warning("skipped frame %d (%d in a row): %s", frame.index, state.failures, reason)
        if stuck and self._stream.endless:
            log.warning("forgets every object, since the stages' state may be the cause")
            self._drop_cache()
            state.objects = []
        return reason

    def _drop_cache(self) -> None:
        self.executor.load(dict.fromkeys(self.engine.stages, ReplayLog()))
        self._state.drop_cache()


def _contains(box: Box, x: float, y: float) -> bool:
    return 0 <= x - box[0] <= box[2] and 0 <= y - box[1] <= box[3]
