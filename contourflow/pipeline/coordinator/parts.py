"""What a coordinator is made of, and how its results are opened for writing."""

import json
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from contourflow.io.output import layout
from contourflow.io.output.append_file import count_records, last_lines, log_end
from contourflow.io.output.event_log import EventLog
from contourflow.io.output.writer import ResultWriter
from contourflow.io.prompts.command_log import CommandLog
from contourflow.pipeline.context import RunContext
from contourflow.pipeline.coordinator.checkpoint import Checkpoints, RunState
from contourflow.pipeline.coordinator.control_server import ControlServer
from contourflow.pipeline.coordinator.loop import Coordinator, FrameQueue
from contourflow.pipeline.coordinator.output_thread import OutputThread
from contourflow.pipeline.coordinator.result_buffer import KEPT_BYTES, ResultBuffer
from contourflow.pipeline.coordinator.stream_tracker import StreamTracker
from contourflow.pipeline.launch.model import Launch, StreamConfig

_PENDING_WRITES, _PENDING_LIVE_WRITES = 6, 2


@dataclass
class StreamParts:
    launch: Launch
    name: str
    context: RunContext
    server: ControlServer
    state: RunState
    frames: FrameQueue
    tracker: StreamTracker
    checkpoints: Checkpoints
    stored_log: CommandLog  # As it was found, without what the launch file has changed since.
    in_process: bool
    output: OutputThread | None = None  # The latest that was opened.

    def __post_init__(self) -> None:
        self.source = self.frames.reader.facts()

    @property
    def stream(self) -> StreamConfig:
        return self.launch.streams[self.name]

    @property
    def folder(self) -> Path:
        return self.launch.out_of(self.name)

    @property
    def output_spec(self) -> layout.OutputSpec:
        """Only the source knows whether a URL holds a finished video."""
        spec = self.launch.output_of(self.name)
        is_feed = self.source.live and not (self.stream.live and self.source.frame_count)
        return spec.model_copy(update={"endless": spec.endless and is_feed})

    @property
    def end_index(self) -> int | None:
        """The last frame to track, as the source states it."""
        count = self.server.reporter.frame_count
        return count and self.stream.start + (count - 1) * self.stream.every

    @contextmanager
    def open_output(
        self,
        state: RunState,
        end_index: int | None,
        results: ResultBuffer | None = None,
        holds: bool = False,
    ) -> Iterator[OutputThread]:
        """Goes on from `state`. Records are posted to `results`, or else to the clients."""
        spec, source, live = self.output_spec, self.source, self.stream.drops_frames
        with ResultWriter(spec, source.name, source.fps, state.written) as writer:
            output = self.output = OutputThread(
                writer,
                results or self.server.results,
                self.server.reporter.own_meter,
                whole=self.launch.full_settings.shape.output == "whole",
                zone_state=state.zone_state,
                end_index=end_index,
                depth=_PENDING_LIVE_WRITES if live else _PENDING_WRITES,
                holds=holds,
                zones_in=self.stream.zones_in,
                live=live,
            )
            with closing(output):
                yield output

    def show_records(self, are_final: bool = True) -> None:
        """Once, for readers that an earlier process left behind."""
        log = self.folder / layout.TRACKS
        recorded = last_lines(log, KEPT_BYTES) if are_final and log.exists() else []
        whole = [(index, line) for index, line in recorded if line.endswith(b"\n")]
        self.server.results.open(self.state.epoch, whole)

    def show_events(self, are_final: bool = True) -> None:
        """Let clients read those that a file's folder holds, while nothing is being written."""
        if are_final and (last := log_end(self.folder / layout.TRACKS)[1]) is not None:
            with closing(EventLog(self.folder, last, False)) as events:
                self.server.results.events.open(self.folder, events, last)

    @contextmanager
    def open_loop(
        self, results: ResultBuffer | None = None, editable: bool = False
    ) -> Iterator[Coordinator]:
        state, stream, server = self.state, self.stream, self.server
        holds = not (self.in_process or stream.drops_frames)
        with self.open_output(state, self.end_index, results, holds) as output:
            last_index = output.writer.last_index
            if state.lacks_cache:  # Later records may hold ids that the checkpoint does not know.
                recorded = last_lines(self.folder / layout.TRACKS, KEPT_BYTES)
                later = (line for at, line in recorded if at > (state.position or -1))
                ids = [each["id"] + 1 for line in later for each in json.loads(line)["objects"]]
                state.loop = replace(state.loop, next_id=max([state.loop.next_id, *ids]))
            is_ahead = last_index is not None and last_index > (state.position or -1)
            if stream.drops_frames and is_ahead:
                # Those frames cannot be read again, but their records stay.
                frames, skipped = count_records(self.folder, state.position)
                state.frames, state.skipped = state.frames + frames, state.skipped + skipped
                state.position = last_index
                self.frames.ahead.clear()
            yield Coordinator(
                *(stream, state, self.frames, server.commands, self.tracker, output),
                *(self.checkpoints, server.reporter, self.context, editable),
            )
