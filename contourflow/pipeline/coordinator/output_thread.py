"""Draws, writes and publishes each frame's result in a thread, beside the loop."""

import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace

from contourflow.algorithms.arrays import Array
from contourflow.frames import Frame
from contourflow.io.output.alert_log import AlertLog
from contourflow.io.output.recorder import Recorder, State
from contourflow.io.output.writer import ResultWriter
from contourflow.io.prompts.stored import Places
from contourflow.pipeline.capture.base import CapturedFrame
from contourflow.pipeline.coordinator.result_buffer import ResultBuffer
from contourflow.pipeline.coordinator.scene_follower import SceneFollower, SceneOnFrame
from contourflow.pipeline.coordinator.status import Meter
from contourflow.results import FrameResult, TrackedObject, render
from contourflow.tracking.types import Track
from contourflow.zones import ZoneSet, by_kind
from contourflow.zones.camera import ZonesIn
from contourflow.zones.summaries import Summary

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
        zones_in: ZonesIn = "auto",
        live: bool = False,
    ) -> None:
        """If it `holds`, a frame waits briefly for `release`."""
        self.writer, folder = writer, writer.spec.folder
        self._recorder = Recorder(writer, zone_state, None, end_index)
        self._camera_state = (zone_state or {}).get("camera")
        self._follower = SceneFollower(folder, zones_in, live, self._camera_state)
        self._scene: SceneOnFrame | None = None  # Of the frame that is being tracked.
        self._end_index, self._live = end_index, live
        going_on = writer.objects.summaries.going_on
        self._alerts = AlertLog(writer.spec, writer.last_index, going_on)
        results.events.open(folder, writer.events, writer.last_index, self._alerts)
        self.results, self._meter, self._whole, self._depth = results, meter, whole, depth
        self._thread = ThreadPoolExecutor(1, "output")
        self._jobs: deque[Future[None]] = deque()
        self._holds, self._released = holds, threading.Event()
        self._failed = False
        self._cpu_s = self._cpu_s_taken = 0.0

    @property
    def zone_state(self) -> State:
        return self._recorder.state | {"camera": self._camera_state}

    def ignored_on(
        self, frame: Frame, places: Places, tracks: Sequence[Track], size: tuple[int, int]
    ) -> tuple[Array, ...]:
        """Before a frame is tracked: its ignored polygons, at the `size` of the last `tracks`."""
        boxes = (each.outline.box for each in tracks if each.status != "lost")
        self._scene = self._follower.see(frame, places, size, boxes, size)
        return self._scene.ignored(frame.size, size)

    def deliver(self, job: OutputJob) -> None:
        self.release()
        released = self._released = threading.Event()
        frame, scene, self._scene = job.captured.frame, self._scene, None
        if scene is None:
            boxes = (each.bbox for each in job.objects or () if each.bbox)
            scene = self._follower.see(frame, job.places, job.size, boxes, frame.size)

        def publish() -> None:
            released.wait(_MAX_HOLD_S if self._holds else 0)
            self._publish(job, scene)

        self.then(publish)

    def finish(self) -> None:
        """The source has ended, so its objects end, and events wait for no more proof."""
        self.then(self._finish)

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
        self._alerts.close()

    def _run(self, job: Callable[[], None]) -> None:
        if not self._failed:
            self._failed = True
            job()
            self._failed, self._cpu_s = False, time.thread_time()

    def _publish(self, job: OutputJob, scene: SceneOnFrame) -> None:
        frame, tracks = job.captured.frame, job.tracks
        if job.skipped:
            tracks = [replace(t, status="lost", confidence=0.0, aided_by=()) for t in tracks]
        if job.objects is None:
            result = render(frame, tracks, job.size, self._whole)
        else:
            result = FrameResult(frame, job.objects)
        record = result.record() | scene.view
        if job.skipped:
            record["skipped"] = job.skipped
        writer, events = self.writer, self.results.events
        writer.ground = scene.ground if self._live else job.places.ground
        self._camera_state, events.view = scene.state, scene.status
        if line := self._recorder.add(result, record, self._regions(job, scene)):
            self._alert(frame.index, writer.objects.summaries.going_on)
            self.results.post(frame.index, line, frame)
            self._meter.note(time.monotonic() - job.captured.decoded)
            if frame.index == self._end_index:
                self._finish()

    def _regions(self, job: OutputJob, scene: SceneOnFrame) -> ZoneSet:
        """A file's frame that is tracked again keeps its ignored regions, but not its zones."""
        return scene.regions if self._live else job.places.at(job.captured.frame.size)

    def _finish(self) -> None:
        if (last := self.writer.last_index) is not None:
            # A reader may have had that frame already, if it raised anything.
            index = last + (self.results.events.latest >= last)
            if self._live:
                self._recorder.finish(index)
            self._alert(index, {})
            self.results.on_update()

    def _alert(self, index: int, going_on: Mapping[int, Summary]) -> None:
        writer = self.writer
        zones = {each.key: each.name for each in by_kind(writer.places)[0]}
        if self._alerts.add(index, going_on, zones) or not going_on:
            writer.add_portraits(every=True)
        self.results.events.post(index)
