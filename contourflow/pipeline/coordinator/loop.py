"""One stream's loop: reads a frame, tracks it, hands it to the output, and checkpoints."""

import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from contourflow.frames import Frame
from contourflow.pipeline.capture.base import CapturedFrame, FrameReader
from contourflow.pipeline.context import RunContext, Stopped
from contourflow.pipeline.coordinator.checkpoint import Checkpoints, RunState
from contourflow.pipeline.coordinator.command_queue import CommandQueue
from contourflow.pipeline.coordinator.output_thread import OutputJob, OutputThread
from contourflow.pipeline.coordinator.prompt_file import PromptFile
from contourflow.pipeline.coordinator.saved_objects import save_objects
from contourflow.pipeline.coordinator.status import StatusReporter
from contourflow.pipeline.coordinator.stream_tracker import StreamTracker
from contourflow.pipeline.executors.local import one_thread
from contourflow.pipeline.launch.model import StreamConfig
from contourflow.pipeline.watchdog import ATTEMPTS
from contourflow.tracking.types import Command

PROGRESS_S = 0.2


@dataclass
class FrameQueue:
    """A frame reader that can look one frame ahead, and reports how long it waits."""

    reader: FrameReader
    reporter: StatusReporter
    capture_name: str
    ahead: deque[CapturedFrame] = field(default_factory=deque)

    def take(self, after: int | None) -> CapturedFrame | None:
        if self.ahead:
            return self.ahead.popleft()
        began = self.reporter.asked_for_frame = time.monotonic()
        captured = self.reader.take(after)
        self.reporter.asked_for_frame = None
        if captured is not None:
            waited_s = time.monotonic() - max(began, captured.decoded - captured.cpu_s)
            self.reporter.note_call(self.capture_name, waited_s)
        return captured

    def read(self, after: int | None) -> CapturedFrame | None:
        """As `take`, for a frame that need not be the next."""
        self.ahead.clear()
        return self.take(after)

    def peek(self, after: int | None) -> Frame | None:
        """The frame that `take` will give next."""
        if not self.ahead and (captured := self.take(after)) is not None:
            self.ahead.append(captured)
        return self.ahead[0].frame if self.ahead else None


@dataclass
class Coordinator:
    stream: StreamConfig
    state: RunState
    frames: FrameQueue
    commands: CommandQueue
    tracker: StreamTracker
    output: OutputThread
    checkpoints: Checkpoints
    reporter: StatusReporter
    context: RunContext
    prompts: PromptFile | None  # A live source has none.
    finished: bool = False

    def __post_init__(self) -> None:
        self._use_zones()
        self._report_due = 0.0
        self._unsaved = False  # Whether a live source has a change that is urgent to save.
        self._commands_saved = self.state.commands_done

    def run(self, interrupted: Callable[[], bool] = lambda: False) -> None:
        """Until the source ends, a stop is requested, or it is `interrupted` between two frames.

        In each case the results are complete, and after an interruption it may be run again.
        """
        self._began: float | None = None
        self._earlier_s = self.state.seconds
        with suppress(Stopped), one_thread():
            while not self._has_enough() and (captured := self._next_frame()) is not None:
                if not self._process(captured, interrupted):
                    self.frames.ahead.appendleft(captured)
                    break
            else:
                self.finished = True
        self.tracker.executor.roll_back()
        self.output.drain()
        self._checkpoint()
        self.output.drain()
        self._report_progress()

    def _use_zones(self) -> None:
        self._zones, engine = self.commands.zones(self.state.commands_done), self.tracker.engine
        ignore = tuple(np.array(region.polygon) for region in self._zones.ignore)
        engine.options = replace(engine.options, ignore=ignore)

    def _has_enough(self) -> bool:
        return self.stream.frames is not None and self.state.frames >= self.stream.frames

    def _next_frame(self) -> CapturedFrame | None:
        if self.reporter.size is not None:
            self._accept_commands(self.reporter.size)
        with self.context.stop.interruptible():
            captured = self.frames.take(self.state.position)
        if captured is not None and captured.frame.size != self.reporter.size:
            self.reporter.size = captured.frame.size
            self._accept_commands(captured.frame.size)
        return captured

    def _accept_commands(self, size: tuple[int, int]) -> None:
        next_id = max(self.state.loop.next_id, self.tracker.schedule.highest_id + 1)
        if self.prompts is not None:
            next_id = max(next_id, self.prompts.current.highest_reserved() + 1)
        self.commands.open(self.state.position, size, self.state.ids, next_id)

    def _process(self, captured: CapturedFrame, interrupted: Callable[[], bool]) -> bool:
        state, frame, tracker = self.state, captured.frame, self.tracker
        if self.commands.is_waiting():
            self.output.results.show_waiting(frame)
        with self.context.stop.interruptible():
            asked = time.monotonic()
            if (due := self.commands.close(frame.size, interrupted)) is None:
                return False
            commands, commands_done = due
            captured = replace(captured, decoded=captured.decoded + time.monotonic() - asked)
            self._began = self._began or time.monotonic()
            needs_next = state.loop.index is None and "detect" in tracker.engine.stages
            following = self.frames.peek(frame.index) if needs_next else None
        saving, ids = self.checkpoints.is_due(), state.ids
        tracker.executor.want_snapshots = saving and self.checkpoints.keeps_cache
        if self.prompts is not None:
            self._apply_prompt_file(self.prompts, frame, commands)
        skipped = tracker.track(frame, commands, following)
        # A live source cannot be replayed, so objects that come or go are saved at once.
        self._unsaved |= self.stream.drops_frames and (tracker.had_commands or state.ids != ids)
        # Commands wait for a frame that works, unless they seem to be why none does.
        if commands_done != state.commands_done and not 0 < state.failures < ATTEMPTS:
            state.commands_done = commands_done
            self._use_zones()
            self.commands.mark_done(commands_done)
        state.position = frame.index
        state.frames += 1
        state.dropped += captured.dropped
        state.add_costs({"capture": captured.cpu_s, "coordinator": 0.0})
        size = state.loop.size or frame.size
        self.output.deliver(OutputJob(captured, state.tracks, size, self._zones, skipped))
        if saving or (self._unsaved and self.checkpoints.is_due(urgent=True)):
            self._checkpoint()
        if time.monotonic() >= self._report_due:
            self._report_progress()
        return True

    def _apply_prompt_file(
        self, prompts: PromptFile, frame: Frame, commands: list[Command]
    ) -> None:
        if commands:
            prompts.note_commands(frame, commands)
        if (taken := prompts.current.highest_reserved(frame.index)) >= self.state.loop.next_id:
            self.state.loop = replace(self.state.loop, next_id=taken + 1)

    def _checkpoint(self) -> None:
        state = self.state
        if self._began is not None:
            state.seconds = self._earlier_s + time.monotonic() - self._began
        state.add_costs({"coordinator": self.output.take_cpu_s()}, calls=0)
        state.restarts = self.reporter.restarts()
        if (image := state.loop.image) is not None:
            state.objects = save_objects(state.tracks, image, state.automatic, state.objects)
        saved, logs = replace(state, saved_at=time.time()), self.tracker.executor.save()
        # The other of the two files may be the one that survives, and needs the commands since.
        obsolete, self._commands_saved = self._commands_saved, state.commands_done

        def write() -> None:
            saved.written, saved.zone_state = self.output.writer.sync(), self.output.zone_state
            self.checkpoints.write(saved, logs)
            self.commands.forget(obsolete)

        self.output.then(write)
        self.checkpoints.postpone()
        self._unsaved = False

    def _report_progress(self) -> None:
        self._report_due = time.monotonic() + PROGRESS_S
        frames, fps = self.state.frames, self.reporter.own_meter.rate()
        total = frames if self.finished else self.reporter.frame_count
        progress = {"frames": frames, "total": total, "fps": fps}
        self.context.report("progress", progress | {"counts": self.reporter.totals_text()})
