"""Tracks one frame's edits, forwards or backwards, into a layer."""

import time
from collections.abc import Generator, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

from pydantic_core import to_json

from contourflow.errors import InputError
from contourflow.frames import Frame
from contourflow.io.edits.merge import Results
from contourflow.io.edits.plan import Pass
from contourflow.io.output.writer import encode_mask
from contourflow.io.prompts.schedule import PromptSchedule
from contourflow.io.prompts.spec import PromptSpec
from contourflow.pipeline.capture.base import CapturedFrame
from contourflow.pipeline.coordinator.checkpoint import RunState
from contourflow.pipeline.coordinator.editing.edited_file import EditedFile
from contourflow.pipeline.coordinator.parts import StreamParts
from contourflow.pipeline.coordinator.stream_tracker import StreamTracker
from contourflow.pipeline.engine import Engine
from contourflow.pipeline.executors.base import ReplayLog
from contourflow.results import render
from contourflow.tracking.types import Track

_SNAPSHOT_INTERVAL_S = 1.0


class PassTracker:
    """Uses the run's executor, and puts its state back. The stages' costs are added to `spent`."""

    def __init__(self, parts: StreamParts, file: EditedFile, spent: RunState) -> None:
        self._parts, self._store, self._frames, self._spent = parts, file.store, file.frames, spent
        self._writes_masks = parts.output_spec.writes_masks
        self._ended: set[Pass] = set()  # Their last frames may be missing or damaged.

    def reached(self, job: Pass) -> int | None:
        return self._store.span(job.layer)[0 if job.backward else 1]

    def is_done(self, job: Pass, results: Results) -> bool:
        if (reached := self.reached(job)) is None:
            return False
        if job in self._ended:
            return True
        if job.backward:
            return reached <= results.spans.backward_end(job)
        return any(end is not None and reached >= end for end in (job.end, self._frames.end))

    def run(self, job: Pass, results: Results) -> Generator[int | None, None, None]:
        """Yields each frame's index. Once it is closed or killed, a later call goes on."""
        reached, snapshot = self.reached(job), self._store.state(job.layer)
        if reached is not None and not (snapshot or job.backward) and self._frames.ends_at(reached):
            return
        state = RunState("", {}, first=(self._frames.first, self._frames.size))
        logs = self._parts.checkpoints.read_cache(snapshot, state)
        origin_s = None
        if snapshot is not None and state.loop.index is not None:
            state.position, origin_s = snapshot["position"], snapshot["origin_s"]
        self._ended = {each for each in self._ended if each.layer != job.layer}
        tracker = self._make_tracker(state)
        executor, others = tracker.executor, tracker.executor.save()
        blank = dict.fromkeys([*others, *tracker.engine.stages], ReplayLog())
        tracker.load(blank | logs)

        def save() -> None:
            cache = self._parts.checkpoints.cache_of(state, executor.save())
            where = {"position": state.position, "origin_s": origin_s}
            self._store.save_state(
                job.layer, None if self.is_done(job, results) else cache and cache | where
            )

        due = time.monotonic() + _SNAPSHOT_INTERVAL_S
        try:
            for captured in self._frames_of(job, state.position):
                if captured is not None:
                    origin_s = captured.frame.time if origin_s is None else origin_s
                    executor.want_snapshots = time.monotonic() >= due
                    self._track(job, captured.frame, origin_s, state, tracker)
                    self._parts.server.reporter.own_meter.note(time.monotonic() - captured.decoded)
                    if executor.want_snapshots:
                        save()
                        due = time.monotonic() + _SNAPSHOT_INTERVAL_S
                yield None if captured is None else captured.frame.index
                if (
                    job.backward
                    and captured
                    and captured.frame.index <= results.spans.backward_end(job)
                ):
                    return
            if state.position is None:
                raise InputError(f"frame {job.frame} is marked, but the file ends before it")
            self._ended.add(job)
        finally:
            executor.roll_back()
            save()
            executor.load(blank | others)
            self._spent.add_all_costs(state.costs)

    @cached_property
    def _engine(self) -> Engine:
        """Without the stages that find objects, since a pass follows only its own."""
        launch, name = self._parts.launch, self._parts.name
        without: dict[str, Any] = {"auto": False, "detect": (), "detector": None}
        streams = {name: self._parts.stream.model_copy(update=without)}
        graph = launch.model_copy(update={"streams": streams}).graph_of(name)
        return Engine(graph, launch.full_settings, name)

    def _make_tracker(self, state: RunState) -> StreamTracker:
        parts = self._parts
        schedule = PromptSchedule(PromptSpec(), self._frames.first, self._frames.size)
        executor, reporter = parts.tracker.executor, parts.server.reporter
        return StreamTracker(
            parts.stream, state, self._engine, executor, schedule, reporter, parts.context.stop
        )

    def _frames_of(self, job: Pass, done: int | None) -> Iterator[CapturedFrame | None]:
        frames = self._frames
        if job.backward:
            assert job.end is not None
            yield from frames.backwards(job.frame if done is None else done - frames.every, job.end)
            return
        for captured in frames.starting_at(job.frame) if done is None else frames.after(done):
            yield captured
            if job.end is not None and captured.frame.index >= job.end:
                return

    def _track(
        self, job: Pass, frame: Frame, origin_s: float, state: RunState, tracker: StreamTracker
    ) -> None:
        # Stages know only a time that goes forwards, so it is mirrored at the edited frame.
        seen = frame
        if job.backward:
            seen = Frame(2 * job.frame - frame.index, 2 * origin_s - frame.time, frame.image)
        commands = [each.command() for each in job.prompts] if state.loop.index is None else []
        skipped = tracker.track(seen, commands, None)
        tracks = [_mirrored(each) if job.backward else each for each in state.tracks]
        if skipped:
            tracks = [replace(each, status="lost", confidence=0.0) for each in tracks]
        whole = tracker.engine.settings.shape.output == "whole"
        result = render(frame, tracks, state.loop.size or frame.size, whole)
        record = result.record() | ({"skipped": skipped} if skipped else {})
        self._store.add(
            job.layer, to_json(record), encode_mask(result) if self._writes_masks else None
        )
        state.position = frame.index


def _mirrored(track: Track) -> Track:
    return replace(track, velocity_px_s=(0 - track.velocity_px_s[0], 0 - track.velocity_px_s[1]))
