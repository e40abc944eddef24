"""Draws, writes and publishes each frame's result in a thread, beside the loop."""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace

from contourflow.io.output.recorder import Recorder, State
from contourflow.io.output.writer import ResultWriter
from contourflow.io.prompts.stored import Places
from contourflow.pipeline.capture.base import CapturedFrame
from contourflow.pipeline.coordinator.result_buffer import ResultBuffer
from contourflow.pipeline.coordinator.status import Meter
from contourflow.results import FrameResult, TrackedObject, render
from contourflow.tracking.types import Track

_MAX_HOLD_S = 0.02


@dataclass(frozen=True, slots=True, eq=False)
class OutputJob:
    captured: CapturedFrame
    tracks: Sequence[Track]
    size: tuple[int, int]  # Of the frame that the tracks' coordinates refer to.
    places: Places
    skipped: str | None = None  # Why, if a stage failed on this frame.
    objects: list[TrackedObject] | None = None  # Stored ones, in place of `tracks`.


class OutputThread:
    """Does its jobs in order. One that fails ends the rest, and raises in the loop."""

    def __init__(
        self,
        writer: ResultWriter,
        results: ResultBuffer,
        meter: Meter,
        *,
        whole: bool,
        zone_state: State | None,
        depth: int,
        holds: bool,
        end_index: int | None = None,
    ) -> None:
        """If it `holds`, a frame waits briefly for `release`."""
        self.writer = writer
        self._recorder = Recorder(writer, zone_state, None, end_index)
        results.events.open(writer.spec.folder, writer.events, writer.last_index)
        self.results, self._meter, self._whole, self._depth = results, meter, whole, depth
        self._thread = ThreadPoolExecutor(1, "output")
        self._jobs: deque[Future[None]] = deque()
        self._holds, self._released = holds, threading.Event()
        self._failed = False
        self._cpu_s = self._cpu_s_taken = 0.0

    @property
    def zone_state(self) -> State:
        return self._recorder.state

    def deliver(self, job: OutputJob) -> None:
        self.release()
        released = self._released = threading.Event()

        def publish() -> None:
            released.wait(_MAX_HOLD_S if self._holds else 0)
            self._publish(job)

        self.then(publish)

    def release(self) -> None:
        self._released.set()

    def then(self, job: Callable[[], None]) -> None:
        """Waits while `depth` jobs are pending, which bounds memory and latency."""
        while self._jobs and (len(self._jobs) >= self._depth or self._jobs[0].done()):
            self._jobs.popleft().result()
        self._jobs.append(self._thread.submit(self._run, job))

    def drain(self) -> None:
        self.release()
        while self._jobs:
            self._jobs.popleft().result()

    def take_cpu_s(self) -> float:
        """The thread's CPU time since this was last asked."""
        before, self._cpu_s_taken = self._cpu_s_taken, self._cpu_s
        return self._cpu_s_taken - before

    def close(self) -> None:
        self._thread.shutdown()

    def _run(self, job: Callable[[], None]) -> None:
        if not self._failed:
            self._failed = True
            job()
            self._failed, self._cpu_s = False, time.thread_time()

    def _publish(self, job: OutputJob) -> None:
        frame, tracks = job.captured.frame, job.tracks
        if job.skipped:
            tracks = [replace(t, status="lost", confidence=0.0, aided_by=()) for t in tracks]
        if job.objects is None:
            result = render(frame, tracks, job.size, self._whole)
        else:
            result = FrameResult(frame, job.objects)
        record = result.record()
        if job.skipped:
            record["skipped"] = job.skipped
        self.writer.ground = job.places.ground
        if line := self._recorder.add(result, record, job.places.at(frame.size)):
            self.results.events.post(self.writer.events, frame.index)
            self.results.post(frame.index, line, frame)
            self._meter.note(time.monotonic() - job.captured.decoded)
