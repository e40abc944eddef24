"""The coordinator process: builds the loop's parts, new or from a checkpoint, and runs it.

The order matters: everything that can be wrong with the input is found before old results are
touched, and the cheap checks come before the wait for compilation.
"""

import gc
import logging
import signal
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress

from contourflow.errors import InputError, error_context
from contourflow.io.edits.store import set_aside
from contourflow.io.output import layout
from contourflow.io.output.swap import finish_swap
from contourflow.io.prompts.command_log import CommandLog
from contourflow.io.sources.fingerprint import is_same_picture
from contourflow.pipeline.capture.base import FrameReader
from contourflow.pipeline.capture.client import RemoteFrameReader
from contourflow.pipeline.context import RunContext, RunError, Stopped
from contourflow.pipeline.coordinator import version2
from contourflow.pipeline.coordinator.checkpoint import Checkpoint, Checkpoints, RunState
from contourflow.pipeline.coordinator.commands import Commands, store_log
from contourflow.pipeline.coordinator.control_server import ControlServer
from contourflow.pipeline.coordinator.editing.requests import FileRequests
from contourflow.pipeline.coordinator.editing.session import FileSession
from contourflow.pipeline.coordinator.first_log import (
    FirstFrame,
    initial_log,
    run_schedule,
    stored_launch,
    stored_log,
)
from contourflow.pipeline.coordinator.look_ahead import look_ahead_of
from contourflow.pipeline.coordinator.loop import FrameQueue
from contourflow.pipeline.coordinator.parts import StreamParts
from contourflow.pipeline.coordinator.status import StatusReporter, write_summary
from contourflow.pipeline.coordinator.stream_tracker import StreamTracker
from contourflow.pipeline.engine import Engine, at_size, stream_options
from contourflow.pipeline.executors.background import BackgroundCall
from contourflow.pipeline.executors.base import Executor
from contourflow.pipeline.executors.local import LocalExecutor
from contourflow.pipeline.executors.peers import Peers
from contourflow.pipeline.executors.remote import RemoteExecutor
from contourflow.pipeline.late_prompts import LatePrompts
from contourflow.pipeline.launch.model import Launch, Process, StreamConfig
from contourflow.pipeline.launch.processes import endpoint_of, peers_of
from contourflow.transports.discovery import ENDPOINT_FILE, endpoint_record

log = logging.getLogger(__name__)

_SLOW_START_S = 10  # Then a feed starts without a slow node, which may be downloading its model.


def serve_coordinator(
    launch: Launch, process: Process, context: RunContext, in_process: bool = False
) -> None:
    assert process.stream is not None
    with suppress(Stopped), ExitStack() as stack:
        stack.enter_context(context.stop.on(signal.SIGTERM))
        peers = Peers(launch, process.host)
        with context.stop.interruptible():
            server = _open_control_server(launch, process, context, peers, in_process, stack)
        parts = _build(launch, process, context, peers, in_process, server, stack)
        finished = (_run_feed if parts.stream.drops_frames else _run_file)(parts)
        state, stop = parts.state, context.stop
        if finished and state.position is not None:
            if unused := parts.tracker.schedule.frames_marked_after(state.position):
                log.warning("frame %d is marked, but the run ended before it", unused[0])
            if state.unlabelled:
                things = "1 thing" if state.unlabelled == 1 else f"{state.unlabelled} things"
                text = "%s moved through the view that the detector did not name; %s"
                log.warning(text, things, "--auto follows anything that moves")
            if state.skipped == state.frames:
                raise RunError("a stage failed on every frame, so nothing was tracked")
        # A coordinator that is stopped on its own is started again, and serves an open page.
        if stop.ends_run or (finished and not (stop.requested and server.is_kept_open)):
            if finished:
                context.report("finished", {})
            phase = "finished" if finished or parts.stream.endless else "interrupted"
            server.announce_end(phase, wait_for_reader=bool(launch.mqtt or launch.webhook))


def _run_feed(parts: StreamParts) -> bool:
    parts.server.commands.load(parts.stored_log, 0, recounts=False)
    with parts.open_loop() as loop:
        parts.show_records()
        _report_start(parts)
        for _ in loop.steps():
            pass
    write_summary(parts.launch, parts.name, parts.state, parts.server.reporter, loop.finished)
    return loop.finished


def _run_file(parts: StreamParts) -> bool:
    server, session = parts.server, FileSession(parts)
    server.is_kept_open |= parts.checkpoints.reopens and parts.launch.view is not None
    with closing(session), closing(FileRequests(parts, session)) as requests:
        server.file = requests
        _report_start(parts)
        try:
            return session.run()
        finally:
            server.file, server.last_file_status = None, requests.status()


def _report_start(parts: StreamParts) -> None:
    if not parts.in_process:
        gc.freeze()  # Spares each full collection a walk through every module.
    parts.server.reporter.state, parts.server.reporter.phase = parts.state, "running"
    parts.context.report("started", {})


def _open_control_server(
    launch: Launch,
    process: Process,
    context: RunContext,
    peers: Peers,
    in_process: bool,
    stack: ExitStack,
) -> ControlServer:
    assert process.stream is not None
    folder = launch.out_of(process.stream)
    with layout.writing(folder / layout.STATE):
        (folder / layout.STATE).mkdir(parents=True, exist_ok=True)
    lock = folder / layout.STATE / layout.RUN_LOCK
    stack.enter_context(layout.exclusive(lock, folder, layout.RUN_LOCK_PATIENCE_S))
    finish_swap(folder)
    commands = Commands(launch.streams[process.stream], folder)
    reporter = StatusReporter(launch, process, commands, peers, in_process)
    endpoint = endpoint_of(launch, process, process.host)
    server = stack.enter_context(
        closing(ControlServer(endpoint, commands, reporter, folder, context.run))
    )
    layout.write_json(folder / ENDPOINT_FILE, endpoint_record(process.stream, endpoint))
    if not context.run:  # Otherwise the supervisor does, so that it outlasts restarts.
        stack.callback((folder / ENDPOINT_FILE).unlink, missing_ok=True)
    context.report("ready", {})
    return server


def _build(
    launch: Launch,
    process: Process,
    context: RunContext,
    peers: Peers,
    in_process: bool,
    server: ControlServer,
    stack: ExitStack,
) -> StreamParts:
    assert process.stream is not None
    name, stream, reporter = process.stream, launch.streams[process.stream], server.reporter
    capture = next(each for each in peers_of(launch, process) if each.role == "capture")
    has_second_look = launch.full_settings.tracks.hindsight and not stream.drops_frames
    if stream.count and not (stream.auto or has_second_look):
        raise InputError("a count of a detector's objects needs a file, and tracks.hindsight")
    checkpoints = Checkpoints(launch, name)

    def on_idle() -> None:
        """Work that is not urgent waits for a long call: beside the short ones it delays them."""
        if parts.output is not None:
            parts.output.release()
        reader.ask_ahead()

    def make_executor(nodes: list[str], on_idle: Callable[[], None]) -> Executor:
        if not in_process:
            return RemoteExecutor(launch, process, nodes, peers, on_idle)
        return LocalExecutor({n: engine.stages[n] for n in nodes}, engine.options, context.report)

    with context.stop.interruptible():
        reader: FrameReader
        if in_process:
            from contourflow.pipeline.capture.server import LocalFrameReader

            reader = LocalFrameReader(launch, capture, context)
        else:
            reader = RemoteFrameReader(launch, capture, peers)
        frames = FrameQueue(stack.enter_context(closing(reader)), reporter, capture.name)
        source, reporter.source_problem = reader.facts(), reader.problem
        reporter.frame_count = min(filter(None, (source.frame_count, stream.frames)), default=None)
        # Reading starts a live source's clock, so that waits until the stages are ready.
        is_new_file = not (stream.drops_frames or context.resume or context.restarts)
        schedule = run_schedule(stream, _first_frame(frames)) if is_new_file else None
        with error_context(launch.file):
            engine = Engine(
                launch.graph_of(name), launch.full_settings, name, stream_options(stream)
            )
        for stage in engine.stages.values():
            stage.prepare_cuts(engine.options)
        beside = engine.slow if stream.drops_frames else {}
        executor = make_executor([node for node in engine.stages if node not in beside], on_idle)
        stack.callback(executor.close)
        saved = checkpoints.latest(context)
        executor.prepare()
        if stream.drops_frames and "levelset" in engine.stages:
            engine.corrections = LatePrompts(launch.full_settings)
        for node, stage in beside.items():
            call = BackgroundCall(
                node, make_executor([node], lambda: None), stage.cpu_budget, reporter.note_call
            )
            engine.background[node] = reporter.slow_calls[node] = call
            if not context.restarts:
                call.wait_until_ready(_SLOW_START_S if stream.endless else None)
        if saved is None:
            state = RunState(context.run, checkpoints.config(), first=_first_frame(frames))
        else:
            state = _resumed(saved.state, process, context, reporter)
            frames.ahead.clear()
            if not _ends_on_the_same_frame(saved, stream, reader):
                raise checkpoints.refusal("source")
        assert state.first is not None
        schedule = schedule or run_schedule(stream, state.first)
        ahead = look_ahead_of(stream, launch.full_settings, reader)
        tracker = StreamTracker(
            stream, state, engine, executor, schedule, reporter, context.stop, ahead
        )
        tracker.load(saved.logs if saved else {})
        folder, goes_on = launch.out_of(name), bool(saved or (context.resume and stream.endless))
        found = stored_log(folder) if goes_on else None
        listed = found or CommandLog()
        if found is None and not stream.drops_frames:
            listed = initial_log(stream, schedule, state.first, frames.read)
    if saved is None:
        if context.overwrite:
            layout.clear_output(launch.output_of(name))
        checkpoints.write(state, {})  # Before any result, so that a restart knows them as its own.
    if found is None:
        set_aside(folder)
    if goes_on:
        step = 1 if stream.drops_frames else stream.every
        listed = version2.completed(listed, folder, step, tracker.applied if saved else None)
    if not stream.drops_frames:
        listed = listed.model_copy(update={"launch": stored_launch(launch, name)})
    elif saved is None:  # The objects that its commands name are gone.
        listed = listed.model_copy(update={"prompts": (), "identities": (), "undone": ()})
    if listed != found or not (folder / layout.PROMPTS).exists():
        store_log(folder, listed)
    parts = StreamParts(
        *(launch, name, context, server, state, frames, tracker, checkpoints, listed, in_process)
    )
    return parts


def _first_frame(frames: FrameQueue) -> FirstFrame:
    if (frame := frames.peek(None)) is None:
        raise InputError(f"{frames.reader.facts().name}: it has no frames")
    return frame.index, frame.size


def _ends_on_the_same_frame(saved: Checkpoint, stream: StreamConfig, reader: FrameReader) -> bool:
    """A checkpoint of version 1 has no fingerprint of its source, but holds its last frame."""
    index, first = saved.state.loop.index, saved.state.first
    if saved.last_image is None or index is None or first is None or stream.drops_frames:
        return True
    captured = reader.take(None if index == first[0] else index - stream.every)
    return captured is not None and is_same_picture(
        at_size(captured.frame, first[1]), saved.last_image
    )


def _resumed(
    state: RunState, process: Process, context: RunContext, reporter: StatusReporter
) -> RunState:
    if state.run == context.run:
        own = {process.name: state.restarts.get(process.name, 0) + 1}
        reporter.inherited_restarts = state.restarts | own
    else:
        state.earlier_restarts, state.restarts = state.all_restarts(), {}
    if state.run == context.run != "" and state.frames:
        state.seconds += max(time.time() - state.saved_at, 0)
    state.run = context.run
    return state
