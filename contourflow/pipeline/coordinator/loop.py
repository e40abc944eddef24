"""One stream's loop: reads a frame, tracks it, hands it to the output, and checkpoints."""

import math
import time
from collections import deque
from collections.abc import Callable, Generator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace

from contourflow.frames import Frame
from contourflow.io.prompts.command_log import CommandLog
from contourflow.pipeline.capture.base import CapturedFrame, FrameReader
from contourflow.pipeline.context import RunContext, Stopped
from contourflow.pipeline.coordinator.checkpoint import Checkpoints, RunState
from contourflow.pipeline.coordinator.commands import Commands
from contourflow.pipeline.coordinator.empty_view import EmptyView
from contourflow.pipeline.coordinator.output_thread import OutputJob, OutputThread
from contourflow.pipeline.coordinator.pace import Pace
from contourflow.pipeline.coordinator.saved_objects import save_objects
from contourflow.pipeline.coordinator.status import StatusReporter
from contourflow.pipeline.coordinator.stream_tracker import StreamTracker
from contourflow.pipeline.executors.local import one_thread
from contourflow.pipeline.launch.model import StreamConfig

PROGRESS_S, FEED_PROGRESS_S = 0.2, 1.0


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
    commands: Commands
    tracker: StreamTracker
    output: OutputThread
    checkpoints: Checkpoints
    reporter: StatusReporter
    context: RunContext
    editable: bool
    finished: bool = False

    def __post_init__(self) -> None:
        self._report_due, self._pace = 0.0, Pace()
        self._unsaved = False  # Whether a live source has a change that is urgent to save.
        self._applied_when_saved = self.tracker.applied
        self._began: float | None = None
        self._earlier_s = self.state.seconds
        # A user's own stages and boxes may need every frame.
        stages = (spec.stage for spec in self.tracker.engine.graph.nodes.values())
        is_standard = all(stage.startswith("contourflow.nodes.") for stage in stages)
        is_camera = self.stream.is_camera and self.output.writer.spec.endless
        may_rest = is_camera and is_standard and not self.stream.detections
        self._empty_view = EmptyView() if may_rest else None

    def steps(
        self,
        is_held: Callable[[], bool] = lambda: False,
        before_frame: Callable[[CommandLog], None] = lambda _: None,
    ) -> Generator[int | None, None, None]:
        """Yields each frame's index, or None while it `is_held`.

        It ends with the source or on a stop, and may be closed. The results are then complete.
        """
        writer = self.reporter.writer = self.output.writer
        with ExitStack() as stack, suppress(Stopped, GeneratorExit), one_thread():
            is_live = writer.spec.endless or self.stream.live
            if is_live and (writer.spec.record != "off" or writer.spec.keep_days):
                stack.enter_context(writer.recording_from(self.frames.reader.packets))
                stack.callback(self.output.drain)  # The last records say what is wanted.
            while not self._has_enough() and (captured := self._next_frame()) is not None:
                if (log := self.commands.close(unless=is_held)) is None:
                    self.frames.ahead.appendleft(captured)
                    yield None
                    continue
                before_frame(log)
                self._process(captured, log)
                self._open_commands()
                yield captured.frame.index
            self.finished, self.tracker.replays_until = True, -1
            self._open_commands()
        self.tracker.executor.roll_back()
        if self.finished or (self.stream.endless and self.context.stop.ends_run):
            self.output.finish()
        self.output.drain()
        self._checkpoint()
        self.output.drain()
        self._report_progress()

    def _has_enough(self) -> bool:
        is_enough = self.stream.frames is not None and self.state.frames >= self.stream.frames
        return is_enough and not self.tracker.is_replaying

    def _open_commands(self) -> None:
        if self.reporter.size is not None:
            self.tracker.open_commands(self.commands, self.reporter.size, self.editable)

    def _next_frame(self) -> CapturedFrame | None:
        asked, count = time.monotonic(), self.commands.log.count
        with self.context.stop.interruptible():
            captured = self.frames.take(self.state.position)
        if self.stream.is_camera and self.reporter.is_stall(time.monotonic() - asked):
            self.commands.drop_shapes(count)  # They were drawn on a picture that is long gone.
        if captured is not None and captured.frame.size != self.reporter.size:
            self.reporter.size = captured.frame.size
            self._open_commands()
        return captured

    def _process(self, captured: CapturedFrame, log: CommandLog) -> None:
        state, frame, tracker = self.state, captured.frame, self.tracker
        assert state.first is not None
        self._began = self._began or time.monotonic()
        with self.context.stop.interruptible():
            needs_next = state.loop.index is None and "detect" in tracker.engine.stages
            following = self.frames.peek(frame.index) if needs_next else None
        saving, ids = self.checkpoints.is_due(), state.ids
        tracker.executor.want_snapshots = saving and self.checkpoints.keeps_cache
        # A file's frame may be tracked again, and must then get what it got the first time.
        up_to = math.inf if self.stream.drops_frames else frame.index
        ignore = self.output.ignored_on(frame, log.places_on(up_to), state.tracks, state.first[1])
        every = self._pace.outline_every
        tracker.engine.options = replace(tracker.engine.options, ignore=ignore, outline_every=every)
        if (taken := log.highest_reserved(up_to)) >= state.loop.next_id:
            state.loop = replace(state.loop, next_id=taken + 1)
        commands = [each.command(frame.size) for each in log.due(tracker.applied, up_to)]
        skipped, is_empty = None, not (ids or commands or state.failures)
        if not (self._empty_view and self._empty_view.is_unchanged(frame, is_empty)):
            before, began = state.loop, time.monotonic()
            skipped = tracker.track(frame, commands, following)
            if self.stream.drops_frames and before.index is not None and frame.time > before.time:
                period_s = (frame.time - before.time) / max(frame.index - before.index, 1)
                self._pace.note(time.monotonic() - began, period_s * self.stream.every)
            # A live source cannot be replayed, so objects that come or go are saved at once.
            self._unsaved |= self.stream.drops_frames and (tracker.had_commands or state.ids != ids)
        state.position = frame.index
        state.frames += 1
        state.dropped += captured.dropped
        state.add_costs({"capture": captured.cpu_s, "coordinator": 0.0})
        size, places = state.loop.size or frame.size, log.places_on()
        tracks = state.tracks if self.editable else log.labelled(state.tracks, up_to)
        self.output.deliver(OutputJob(captured, tracks, size, places, skipped))
        if saving or (self._unsaved and self.checkpoints.is_due(urgent=True)):
            self._checkpoint()
        if time.monotonic() >= self._report_due:
            self._report_progress()

    def _checkpoint(self) -> None:
        state = self.state
        if self._began is not None:
            state.seconds = self._earlier_s + time.monotonic() - self._began
        state.add_costs({"coordinator": self.output.take_cpu_s()}, calls=0)
        state.restarts = self.reporter.restarts()
        if (image := state.loop.image) is not None:
            state.objects = save_objects(
                state.tracks, image, state.automatic, state.objects, state.loop.time
            )
        saved, logs = replace(state, saved_at=time.time()), self.tracker.executor.save()
        # The other of the two files may be the one that survives, and needs the commands since.
        settled, self._applied_when_saved = self._applied_when_saved, self.tracker.applied

        def write() -> None:
            saved.written, saved.zone_state = self.output.writer.sync(), self.output.zone_state
            with self.output.writer.surviving_full_disk():
                self.checkpoints.write(saved, logs)
                self.commands.settled = settled

        self.output.then(write)
        self.checkpoints.postpone()
        self._unsaved = False

    def _report_progress(self) -> None:
        interval_s = FEED_PROGRESS_S if self.stream.endless else PROGRESS_S
        self._report_due = time.monotonic() + interval_s
        frames, fps = self.state.frames, self.reporter.own_meter.rate()
        total = frames if self.finished else self.reporter.frame_count
        progress = {"frames": frames, "total": total, "fps": fps}
        self.context.report("progress", progress | {"counts": self.reporter.totals_text()})
