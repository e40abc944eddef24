"""Brings a coordinator to where it can take its next frame, afresh or from a checkpoint.

The order matters: everything that can be wrong with the input is found before old results are
touched, and the cheap checks come before the wait for compilation.
"""

import json
import time
from collections import deque
from contextlib import ExitStack, closing
from dataclasses import replace

import cv2

from contourflow.algorithms.portable import UNREADABLE
from contourflow.errors import InputError, error_context
from contourflow.frames import Frame
from contourflow.io.output.append_file import last_lines
from contourflow.io.output.layout import (
    RUN_LOCK,
    RUN_LOCK_PATIENCE_S,
    STATE,
    TRACKS,
    clear_output,
    exclusive,
    write_json,
    writing,
)
from contourflow.io.output.writer import ResultWriter
from contourflow.io.prompts.schedule import PromptSchedule
from contourflow.pipeline.capture.base import CapturedFrame, FrameReader
from contourflow.pipeline.capture.client import RemoteFrameReader
from contourflow.pipeline.context import RunContext
from contourflow.pipeline.coordinator.checkpoint import Checkpoint, Checkpoints, RunState
from contourflow.pipeline.coordinator.command_queue import CommandQueue
from contourflow.pipeline.coordinator.control_server import ControlServer
from contourflow.pipeline.coordinator.output_thread import OutputThread
from contourflow.pipeline.coordinator.result_buffer import KEPT_BYTES, ResultBuffer
from contourflow.pipeline.coordinator.status import StatusReporter
from contourflow.pipeline.engine import Engine, at_size
from contourflow.pipeline.executors.base import Executor, ReplayLog
from contourflow.pipeline.executors.peers import Peers
from contourflow.pipeline.executors.remote import RemoteExecutor
from contourflow.pipeline.launch.model import Launch
from contourflow.pipeline.launch.processes import Process, endpoint_of, peers_of
from contourflow.transports.discovery import ENDPOINT_FILE, endpoint_record

_DECODERS_DIFFER = 1.0  # At most, as a mean in levels of 255.
_PENDING_WRITES, _PENDING_LIVE_WRITES = 6, 2


class Setup:
    """The coordinator's parts. `stack` closes them."""

    def __init__(
        self,
        launch: Launch,
        process: Process,
        run_context: RunContext,
        stack: ExitStack,
        in_process: bool,
    ) -> None:
        assert process.stream is not None
        self.launch, self.process, self.run_context, self._stack = (
            launch,
            process,
            run_context,
            stack,
        )
        self.stream_name, self.stream = process.stream, launch.streams[process.stream]
        self._folder, self._in_process = launch.out_of(process.stream), in_process
        self._capture = next(p for p in peers_of(launch, process) if p.role == "capture")
        self._first: tuple[int, tuple[int, int]] | None = None
        self._ahead: deque[CapturedFrame] = deque()
        self._peers = Peers(launch, process.host)
        self.checkpoints = Checkpoints(launch, self.stream_name)
        with run_context.stop.interruptible():
            self._open_control_server()
            self._feed = stack.enter_context(closing(self._open_feed()))
            facts = self._feed.facts()
            counts = [count for count in (facts.frame_count, self.stream.frames) if count]
            self.reporter.frame_count = min(counts, default=None)
            # Pulling starts a live source's clock, so that waits until the stages are ready.
            if not (self.stream.drops_frames or run_context.resume or run_context.restarts):
                self._plan(None)
            self._open_stages()
            saved = self.checkpoints.latest(run_context)
            self.stages.prepare()
            self._plan(saved.progress.first if saved else None)
            if saved is not None:
                self._check_last_frame(saved)
                self._load_stages(saved)
        self.progress = self._resumed(saved.progress) if saved else self._fresh()
        self._open_results(facts.name, facts.fps, resumed=saved is not None)
        self.reporter.progress, self.reporter.phase = self.progress, "running"
        run_context.report("started", {})

    def take(self, after: int | None) -> CapturedFrame | None:
        if self._ahead:
            return self._ahead.popleft()
        began = self.reporter.asked_for_frame = time.monotonic()
        captured = self._feed.take(after)
        self.reporter.asked_for_frame = None
        if captured is not None:
            waited_s = time.monotonic() - max(began, captured.decoded - captured.cpu_s)
            self.reporter.meters[self._capture.name].note(waited_s)
        return captured

    def peek(self, after: int | None) -> Frame | None:
        """The frame that `take` will give next."""
        if not self._ahead and (captured := self.take(after)) is not None:
            self._ahead.append(captured)
        return self._ahead[0].frame if self._ahead else None

    def tell_readers_of_the_end(self) -> None:
        self.reporter.phase = "finished"
        self.result_buffer.end()
        if self.launch.mqtt is not None:
            self._control_server.expect_reader()

    def _open_control_server(self) -> None:
        stack, state = self._stack, self._folder / STATE
        with writing(state):
            state.mkdir(parents=True, exist_ok=True)
        stack.enter_context(exclusive(state / RUN_LOCK, self._folder, RUN_LOCK_PATIENCE_S))
        self.command_queue, self.result_buffer = (
            CommandQueue(self.stream, self._folder),
            ResultBuffer(),
        )
        self.reporter = StatusReporter(
            self.launch, self.process, self.command_queue, self._peers, self._in_process
        )
        endpoint = endpoint_of(self.launch, self.process, self.process.host)
        self._control_server = ControlServer(
            endpoint, self.command_queue, self.result_buffer, self.reporter, self._folder
        )
        stack.callback(self._control_server.close)
        write_json(self._folder / ENDPOINT_FILE, endpoint_record(self.stream_name, endpoint))
        if not self.run_context.run:  # Otherwise the supervisor does, so that it outlasts restarts.
            stack.callback((self._folder / ENDPOINT_FILE).unlink, missing_ok=True)
        self.run_context.report("ready", {})

    def _open_feed(self) -> FrameReader:
        if not self._in_process:
            return RemoteFrameReader(self.launch, self._capture, self._peers)
        from contourflow.pipeline.capture.server import LocalFrameReader

        return LocalFrameReader(self.launch, self._capture, self.run_context)

    def _plan(self, first: tuple[int, tuple[int, int]] | None) -> None:
        if first is None:
            if (frame := self.peek(None)) is None:
                raise InputError(f"{self._feed.facts().name}: it has no frames")
            first = frame.index, frame.size
        else:
            self._ahead.clear()
        if self._first != first:
            source = "" if self.stream.endless else self.stream.source
            self.plan = PromptSchedule(self.stream, *first, every=self.stream.every, source=source)
            self._first = first

    def _open_stages(self) -> None:
        launch, name = self.launch, self.stream_name
        with error_context(launch.file):
            self.engine = Engine(launch.graph_of(name), launch.full_settings, name)
        self.stages: Executor
        if self._in_process:
            from contourflow.pipeline.executors.local import LocalExecutor

            self.stages = LocalExecutor(self.engine.stages, self.run_context.report)
        else:
            self.stages = RemoteExecutor(launch, self.process, self._peers, self._use_idle)
        self._stack.callback(self.stages.close)

    def _check_last_frame(self, saved: Checkpoint) -> None:
        index, first = saved.progress.loop.index, saved.progress.first
        if saved.last_image is None or index is None or first is None or self.stream.drops_frames:
            return
        captured = self._feed.take(None if index == first[0] else index - self.stream.every)
        if captured is None or (
            cv2.absdiff(at_size(captured.frame, first[1]), saved.last_image).mean()
            > _DECODERS_DIFFER
        ):
            raise self.checkpoints.refusal("source")

    def _load_stages(self, saved: Checkpoint) -> None:
        try:
            self.stages.load(saved.histories)
        except ValueError as error:
            if UNREADABLE not in str(error):
                raise
            self.drop_state(saved.progress)

    def drop_state(self, progress: RunState) -> None:
        self.stages.load(dict.fromkeys(self.engine.stages, ReplayLog()))
        progress.drop_state()

    def _use_idle(self) -> None:
        """Work that is not urgent waits for a long call: beside the short ones it delays them."""
        self.output.release()
        self._feed.ask_ahead()

    def _fresh(self) -> RunState:
        progress = RunState(self.run_context.run, self.checkpoints.recipe(), first=self._first)
        if self.run_context.overwrite:
            clear_output(self.launch.output_of(self.stream_name))
        # Before any result, so that a restart knows the results as its own.
        self.checkpoints.write(progress, {})
        return progress

    def _resumed(self, progress: RunState) -> RunState:
        name = self.process.name
        if progress.run == self.run_context.run:
            restarts = progress.restarts | {name: progress.restarts.get(name, 0) + 1}
            self.reporter.inherited_restarts = restarts
        else:
            progress.earlier_restarts, progress.restarts = progress.all_restarts(), {}
        if progress.run == self.run_context.run != "" and progress.frames:
            progress.seconds += max(time.time() - progress.saved_at, 0)
        progress.run = self.run_context.run
        return progress

    def _open_results(self, source: str, fps: float, resumed: bool) -> None:
        progress, spec = self.progress, self.launch.output_of(self.stream_name)
        writer = self._stack.enter_context(ResultWriter(spec, source, fps, progress.written))
        written = last_lines(self._folder / TRACKS, KEPT_BYTES)
        if progress.lacks_state:
            _pass_recorded_ids(progress, written)
        self.result_buffer.open(progress.epoch, written)
        self.command_queue.load(progress.orders_done, writer.last_index, progress.epoch)
        if self.stream.drops_frames and writer.last_index not in (None, progress.position):
            # Those frames cannot be had again, but their records stand.
            saved = -1 if progress.position is None else progress.position
            progress.frames += sum(index > saved for index, _ in written) if resumed else 0
            progress.position = writer.last_index
            self._ahead.clear()
        self.output = OutputThread(
            writer,
            self.result_buffer,
            self.reporter.meters[self.process.name],
            whole=self.launch.full_settings.shape.output == "whole",
            zone_state=progress.zone_state,
            depth=_PENDING_LIVE_WRITES if self.stream.drops_frames else _PENDING_WRITES,
            holds=not (self._in_process or self.stream.drops_frames),
        )
        self._stack.callback(self.output.close)


def _pass_recorded_ids(progress: RunState, written: list[tuple[int, bytes]]) -> None:
    """Records after the checkpoint may hold ids that it does not know, and none is used twice."""
    position = -1 if progress.position is None else progress.position
    later = [json.loads(line) for index, line in written if index > position]
    ids = [each["id"] + 1 for record in later for each in record["objects"]]
    progress.loop = replace(progress.loop, next_id=max([progress.loop.next_id, *ids]))
