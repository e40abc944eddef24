"""What a coordinator is made of, and how its results are opened for writing."""

import json
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from contourflow.io.output import layout
from contourflow.io.output.append_file import last_lines
from contourflow.io.output.event_log import EventLog
from contourflow.io.output.writer import ResultWriter
from contourflow.pipeline.context import RunContext
from contourflow.pipeline.coordinator.checkpoint import Checkpoints, RunState
from contourflow.pipeline.coordinator.control_server import ControlServer
from contourflow.pipeline.coordinator.loop import Coordinator, FrameQueue
from contourflow.pipeline.coordinator.output_thread import OutputThread
from contourflow.pipeline.coordinator.prompt_file import PromptFile
from contourflow.pipeline.coordinator.result_buffer import KEPT_BYTES, ResultBuffer
from contourflow.pipeline.coordinator.stream_tracker import StreamTracker
from contourflow.pipeline.launch.model import Launch, StreamConfig
from contourflow.zones import check_ground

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
    prompts: PromptFile | None  # A live source has none.
    in_process: bool
    resumed: bool
    output: OutputThread | None = None  # The latest that was opened.

    def __post_init__(self) -> None:
        self.source = self.frames.reader.facts()

    @property
    def stream(self) -> StreamConfig:
        return self.launch.streams[self.name]

    @property
    def folder(self) -> Path:
        return self.launch.out_of(self.name)

    @contextmanager
    def open_output(
        self, state: RunState, results: ResultBuffer | None = None, holds: bool = False
    ) -> Iterator[OutputThread]:
        """Goes on from `state`. Records are posted to `results`, or else to the clients."""
        spec, source, live = self.launch.output_of(self.name), self.source, self.stream.drops_frames
        count = source.frame_count
        with ResultWriter(spec, source.name, source.fps, state.written) as writer:
            output = self.output = OutputThread(
                writer,
                results or self.server.results,
                self.server.reporter.own_meter,
                whole=self.launch.full_settings.shape.output == "whole",
                zone_state=state.zone_state,
                ground=check_ground(self.stream.ground),
                end_index=count and self.stream.start + (count - 1) * self.stream.every,
                depth=_PENDING_LIVE_WRITES if live else _PENDING_WRITES,
                holds=holds,
            )
            with closing(output):
                yield output

    def show_results(self) -> None:
        """Let clients read what the folder holds, while nothing is being written."""
        log, results = self.folder / layout.TRACKS, self.server.results
        recorded = last_lines(log, KEPT_BYTES) if log.exists() else []
        recorded = [(index, line) for index, line in recorded if line.endswith(b"\n")]
        results.open(self.state.epoch, recorded)
        if recorded:
            with closing(EventLog(self.folder, recorded[-1][0], False)) as events:
                results.events.open(self.folder, events, recorded[-1][0])

    @contextmanager
    def open_loop(self, results: ResultBuffer | None = None) -> Iterator[Coordinator]:
        state, stream, server = self.state, self.stream, self.server
        holds = not (self.in_process or stream.drops_frames)
        with self.open_output(state, results, holds) as output:
            last_index = output.writer.last_index
            recorded = last_lines(self.folder / layout.TRACKS, KEPT_BYTES)
            output.results.open(state.epoch, recorded)
            server.commands.load(state.commands_done, last_index, state.epoch)
            later = [line for at, line in recorded if state.position is None or at > state.position]
            if state.lacks_cache:  # Those records may hold ids that the checkpoint does not know.
                ids = [each["id"] + 1 for line in later for each in json.loads(line)["objects"]]
                state.loop = replace(state.loop, next_id=max([state.loop.next_id, *ids]))
            if stream.drops_frames and last_index not in (None, state.position):
                # Those frames cannot be read again, but their records stay.
                state.frames += len(later) if self.resumed else 0
                state.position = last_index
                self.frames.ahead.clear()
            yield Coordinator(
                *(stream, state, self.frames, server.commands, self.tracker, output),
                *(self.checkpoints, server.reporter, self.context, self.prompts),
            )
