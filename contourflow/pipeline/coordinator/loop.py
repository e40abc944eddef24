"""One stream's coordinator: pulls frames, fires the graph on them, and owns all state."""

import gc
import logging
import signal
import time
from contextlib import ExitStack, suppress
from dataclasses import replace

from contourflow.algorithms.portable import UNREADABLE
from contourflow.errors import InputError
from contourflow.frames import Frame
from contourflow.nodes.stage import Ports
from contourflow.pipeline.capture.base import CapturedFrame
from contourflow.pipeline.context import RunContext, RunError, Stopped
from contourflow.pipeline.coordinator.changed_prompts import new_starts
from contourflow.pipeline.coordinator.output_thread import OutputJob
from contourflow.pipeline.coordinator.saved_objects import restore_objects, save_objects
from contourflow.pipeline.coordinator.startup import Setup
from contourflow.pipeline.coordinator.status import write_summary
from contourflow.pipeline.engine import LoopState, StepResult, at_size
from contourflow.pipeline.executors.local import one_thread
from contourflow.pipeline.launch.model import Launch
from contourflow.pipeline.launch.processes import Process
from contourflow.pipeline.watchdog import ATTEMPTS, StageFailed, describe
from contourflow.tracking.types import Command, Start

log = logging.getLogger(__name__)

_PROGRESS_S = 0.2
_FAILURES_LOGGED = 5  # In a row; then one in every `_FAILURES_TO_FORGET`.
_FAILURES_TO_FORGET = 100


class Coordinator:
    def __init__(self, setup: Setup) -> None:
        self._setup, self._progress, self._stream = setup, setup.progress, setup.stream
        self._stop = setup.run_context.stop
        self._places = setup.command_queue.places(self._progress.orders_done)
        self._began: float | None = None
        self._earlier_s = self._progress.seconds
        self._report_due = 0.0
        self._unsaved = False  # Whether a live source has a change that is urgent to save.
        self._orders_saved = self._progress.orders_done
        self.finished = False

    def run(self) -> None:
        """Until the source ends, or a stop is asked for. Either way the results are left whole."""
        with suppress(Stopped), one_thread():
            while not self._has_enough() and (captured := self._next_captured()) is not None:
                self._process(captured)
            self.finished = True
        self._setup.stages.roll_back()
        self._setup.output.drain()
        self._count_time()
        self._checkpoint()
        self._setup.output.drain()
        self._report_progress()

    def _has_enough(self) -> bool:
        return self._stream.frames is not None and self._progress.frames >= self._stream.frames

    def _next_captured(self) -> CapturedFrame | None:
        setup, progress = self._setup, self._progress
        if setup.reporter.size is not None:
            self._open_command_queue(setup.reporter.size)
        with self._stop.interruptible():
            captured = setup.take(progress.position)
        if captured is not None and captured.frame.size != setup.reporter.size:
            setup.reporter.size = captured.frame.size
            self._open_command_queue(captured.frame.size)
        return captured

    def _open_command_queue(self, size: tuple[int, int]) -> None:
        progress = self._progress
        next_id = max(progress.loop.next_id, self._setup.plan.highest_id + 1)
        self._setup.command_queue.open(progress.position, size, progress.ids, next_id)

    def _process(self, captured: CapturedFrame) -> None:
        setup, progress, frame = self._setup, self._progress, captured.frame
        if setup.command_queue.is_waiting():
            setup.result_buffer.show_waiting(frame)
        with self._stop.interruptible():
            asked = time.monotonic()
            ordered, orders_done = setup.command_queue.close(frame.size)
            captured = replace(captured, decoded=captured.decoded + time.monotonic() - asked)
            self._began = self._began or time.monotonic()
        saving = setup.checkpoints.is_due()
        try:
            commands, outcome = self._track(frame, ordered, saving)
        except InputError as error:
            if UNREADABLE not in str(error) or not progress.objects:
                raise
            setup.drop_state(progress)  # A worker cannot read what the checkpoint held for it.
            commands, outcome = self._track(frame, ordered, saving)
        ids = progress.ids
        if isinstance(outcome, str):
            self._skip(frame, outcome)
        else:
            self._accept(outcome, commands)
        # A live source cannot be replayed, so objects that come or go are saved at once.
        self._unsaved |= self._stream.drops_frames and (bool(commands) or progress.ids != ids)
        # Orders wait for a frame that works, unless they seem to be why none does.
        if orders_done != progress.orders_done and not 0 < progress.failures < ATTEMPTS:
            progress.orders_done, self._places = (
                orders_done,
                setup.command_queue.places(orders_done),
            )
            setup.command_queue.mark_done(orders_done)
        progress.position = frame.index
        progress.frames += 1
        progress.dropped += captured.dropped
        self._charge({"capture": captured.cpu_s, "coordinator": 0.0})
        image = progress.loop.image
        size = frame.size if image is None else (image.shape[1], image.shape[0])
        skipped = outcome if isinstance(outcome, str) else None
        setup.output.deliver(OutputJob(captured, progress.tracks, size, self._places, skipped))
        if saving or (self._unsaved and setup.checkpoints.is_due(urgent=True)):
            self._count_time()
            self._checkpoint()
        if time.monotonic() >= self._report_due:
            self._report_progress()

    def _track(
        self, frame: Frame, ordered: list[Command], saving: bool
    ) -> tuple[list[Command], StepResult | str]:
        setup = self._setup
        if self._progress.lacks_state:
            self._restore(frame)
        with self._stop.interruptible():
            commands = self._planned(frame, ordered) + ordered
            setup.stages.want_snapshots = saving and setup.checkpoints.keeps_cache
            return commands, self._step(frame, commands)

    def _restore(self, frame: Frame) -> None:
        """Start the saved objects on a made-up frame, from which they are tracked to `frame`."""
        setup, progress = self._setup, self._progress
        assert progress.first is not None and progress.loop.index is not None
        image = at_size(frame, progress.first[1])
        picture, starts, restored = restore_objects(progress.objects, image)
        made_up = Frame(progress.loop.index, frame.time, picture)
        loop, ids = LoopState(next_id=progress.loop.next_id), progress.ids
        try:
            with self._stop.interruptible():
                outcome = setup.engine.step(loop, made_up, self._call, starts, restored=restored)
        except StageFailed as error:
            log.warning("%s", error)
            setup.stages.roll_back()
            progress.loop = replace(progress.loop, image=picture)
        else:
            setup.stages.commit()
            progress.loop, progress.tracks = outcome.loop, outcome.tracks
        if gone := sorted(set(ids) - set(progress.ids)):
            log.warning("could not go on with these objects: %s", ", ".join(map(str, gone)))

    def _planned(self, frame: Frame, ordered: list[Command]) -> list[Command]:
        progress, plan = self._progress, self._setup.plan
        next_id = max([progress.loop.next_id, *(c.id + 1 for c in ordered if isinstance(c, Start))])
        commands = plan.commands(frame, progress.loop.index, progress.tracks, next_id)
        if progress.new_marks:
            next_id = max([next_id, plan.highest_id + 1, *(c.id + 1 for c in commands)])
            commands += new_starts(self._stream, frame, progress, next_id)
        return commands

    def _step(self, frame: Frame, commands: list[Command]) -> StepResult | str:
        """The frame's outcome, or why it has none."""
        setup, loop = self._setup, self._progress.loop
        following = None
        if loop.image is None and "detect" in setup.engine.stages:
            following = setup.peek(frame.index)
        try:
            return setup.engine.step(loop, frame, self._call, commands, following)
        except InputError:
            raise
        except StageFailed as error:
            return str(error)
        except Exception as error:
            # A stage's `cuts` run here, and what it returned is used here.
            log.debug("frame %d failed", frame.index, exc_info=True)
            return describe(error)

    def _call(self, name: str, inputs: Ports) -> tuple[Ports, float]:
        began, stages = time.monotonic(), self._setup.stages
        answer = stages(name, inputs)
        self._setup.reporter.meters[stages.serving(name)].note(time.monotonic() - began)
        return answer

    def _accept(self, outcome: StepResult, commands: list[Command]) -> None:
        progress, ids = self._progress, {track.id for track in outcome.tracks}
        self._setup.stages.commit()
        unasked = ids - set(progress.ids) - {command.id for command in commands}
        progress.automatic = (progress.automatic & ids) | unasked
        progress.loop, progress.tracks = outcome.loop, outcome.tracks
        progress.failures, progress.new_marks = 0, False
        self._charge(outcome.cpu_seconds)

    def _skip(self, frame: Frame, reason: str) -> None:
        progress, stages = self._progress, self._setup.stages
        stages.roll_back()
        progress.failures += 1
        progress.skipped += 1
        stuck = progress.failures % _FAILURES_TO_FORGET == 0
        if progress.failures <= _FAILURES_LOGGED or stuck:
            log.warning(
                "skipped frame %d (%d in a row): %s", frame.index, progress.failures, reason
            )
        if stuck and self._stream.endless:
            log.warning("forgets every object, since the stages' state may be what fails them")
            self._setup.drop_state(progress)
            progress.objects = []

    def _charge(self, cpu_seconds: dict[str, float], calls: int = 1) -> None:
        costs = dict(self._progress.costs)
        for node, cpu_s in cpu_seconds.items():
            before = costs.get(node, (0, 0.0))
            costs[node] = (before[0] + calls, before[1] + cpu_s)
        self._progress.costs = costs

    def _count_time(self) -> None:
        if self._began is not None:
            self._progress.seconds = self._earlier_s + time.monotonic() - self._began
        self._charge({"coordinator": self._setup.output.take_cpu_s()}, calls=0)

    def _checkpoint(self) -> None:
        setup, progress = self._setup, self._progress
        progress.restarts = setup.reporter.restarts()
        if (image := progress.loop.image) is not None:
            before = progress.objects
            progress.objects = save_objects(progress.tracks, image, progress.automatic, before)
        saved, histories = replace(progress, saved_at=time.time()), setup.stages.save()
        # The other of the two files may be the one that survives, and needs the orders since.
        forgettable, self._orders_saved = self._orders_saved, progress.orders_done

        def write() -> None:
            saved.written = setup.output.writer.sync()
            saved.zone_state = setup.output.zone_state
            setup.checkpoints.write(saved, histories)
            setup.command_queue.forget(forgettable)

        setup.output.then(write)
        setup.checkpoints.postpone()
        self._unsaved = False

    def _report_progress(self) -> None:
        setup, frames = self._setup, self._progress.frames
        self._report_due = time.monotonic() + _PROGRESS_S
        total = frames if self.finished else setup.reporter.frame_count
        fps = setup.reporter.meters[setup.process.name].rate()
        setup.run_context.report("progress", {"frames": frames, "total": total, "fps": fps})


def serve_coordinator(
    launch: Launch, process: Process, run_context: RunContext, in_process: bool = False
) -> None:
    with suppress(Stopped), ExitStack() as stack:
        stack.enter_context(run_context.stop.on(signal.SIGTERM))
        setup = Setup(launch, process, run_context, stack, in_process)
        coordinator = Coordinator(setup)
        if not in_process:
            gc.freeze()  # Spares each full collection a walk through every module.
        coordinator.run()
        setup.output.writer.close()
        progress = setup.progress
        write_summary(launch, setup.stream_name, progress, setup.reporter, coordinator.finished)
        if coordinator.finished and progress.position is not None:
            if unused := setup.plan.frames_marked_after(progress.position):
                log.warning("frame %d is marked, but the run ended before it", unused[0])
            if progress.skipped == progress.frames:
                raise RunError("a stage failed on every frame, so nothing was tracked")
        if coordinator.finished:
            run_context.report("finished", {})
        if coordinator.finished or run_context.stop.ends_run:
            setup.tell_readers_of_the_end()
