"""Does what a file's prompts ask for: the edits' passes, the run itself, and then the rewrite."""

import time
from collections import deque
from collections.abc import Callable, Generator
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import cached_property

from contourflow.errors import InputError
from contourflow.io.output import layout
from contourflow.io.output.description import read_versioned
from contourflow.io.prompts.schedule import PromptSchedule
from contourflow.io.prompts.spec import PromptSpec
from contourflow.pipeline.context import Stopped
from contourflow.pipeline.coordinator.checkpoint import NO_CHECKPOINT, RunState
from contourflow.pipeline.coordinator.editing.edited_file import EditedFile
from contourflow.pipeline.coordinator.editing.file_frames import FileFrames
from contourflow.pipeline.coordinator.editing.passes import PassTracker
from contourflow.pipeline.coordinator.editing.plan import Pass
from contourflow.pipeline.coordinator.editing.rewrite import SAVED, Rewriter
from contourflow.pipeline.coordinator.editing.store import RUN
from contourflow.pipeline.coordinator.loop import Coordinator
from contourflow.pipeline.coordinator.parts import StreamParts
from contourflow.pipeline.coordinator.result_buffer import ResultBuffer
from contourflow.pipeline.coordinator.run_identity import digest
from contourflow.pipeline.coordinator.status import write_summary
from contourflow.pipeline.coordinator.stream_tracker import StreamTracker
from contourflow.pipeline.engine import Engine
from contourflow.pipeline.executors.local import one_thread
from contourflow.transports.codec import Body

_SPENT = "spent"  # The name in the store of what the edits have cost.
_PROGRESS_S = 0.2
# An empty folder is filled between turns of tracking. They grow, since each needs two seeks.
_FIRST_TURN_S, _LONGEST_TURN_S = 1.0, 30.0


class FileSession:
    """`run` is the loop's thread. `between_frames`, `next_frame` and `status` are for others."""

    def __init__(self, parts: StreamParts) -> None:
        assert parts.prompts is not None and parts.state.first is not None
        self._parts, self._commands, self._prompts = parts, parts.server.commands, parts.prompts
        self._frames = FileFrames(parts.frames, parts.stream, parts.state.first, parts.context.stop)
        self.file = EditedFile(parts.folder, parts.prompts, self._frames, parts.stream.max_mb)
        self._store = store = self.file.store
        self._rewriter = Rewriter(parts.folder, store, self._frames, parts.open_output)
        self._spent = RunState("", {}, **store.state(_SPENT) or {})
        masks = parts.launch.output_of(parts.name).writes_masks
        self._passes = PassTracker(
            *(store, self._frames, parts.checkpoints, self._pass_tracker),
            *(masks, self._spent, parts.server.reporter.own_meter),
        )
        self._calls: deque[Callable[[], None]] = deque()
        self._loop: Coordinator | None = None
        self._loop_files = ExitStack()
        self._summary_says_finished = _is_finished(parts)
        self._run_ended = parts.checkpoints.reopens and self._summary_says_finished
        self._run_ended |= parts.state.epoch == NO_CHECKPOINT
        self._resting_at: tuple[int, int] | None = None
        self._task: tuple[str, float] = ("tracking", 0.0)
        self._frame: int | None = None  # Of the latest pass or rewrite; None during the run.
        self._turn_s, self._report_due = _FIRST_TURN_S, 0.0
        self.finished = False
        self._open()

    def run(self) -> None:
        """Until all is saved and no page is open, or a stop is requested."""
        with self._loop_files, suppress(Stopped), one_thread():
            while self._work() or self._rest():
                pass
        self.finished = self._resting_at == self._version() and not self._is_empty()
        if not (self.finished and self._summary_says_finished):
            self._write_summary(self.finished)

    def close(self) -> None:
        self._store.close()

    def between_frames(self, call: Callable[[], None]) -> None:
        """Have the loop's thread make that call, and then look again at what is to be done."""
        self._calls.append(call)
        self._commands.wake()

    def reserve_id(self) -> tuple[int, tuple[tuple[int, int], ...]]:
        """Between frames: an id that no object has had, and the list's `reserved` with it."""
        state, listed = self._parts.state, self._prompts.current
        used = [*self.file.results().labels, *(each.id for each in listed.prompts)]
        object_id = 1 + max(
            *(state.loop.next_id - 1, listed.highest_reserved(), self._commands.highest_id(), *used)
        )
        # Frames that have been written must come out the same after a restart.
        after = max(
            each for each in (-1, state.position, self._store.span(RUN)[1]) if each is not None
        )
        return object_id, (*listed.reserved, (after, object_id))

    def run_takes(self, object_id: int | None) -> bool:
        """Whether a command for the next frame goes to the run itself, and is no edit."""
        edited = any(each.id == object_id for each in self._prompts.current.edits)
        return self._has_run() and not self._run_ended and not edited

    def next_frame(self) -> int:
        if self.status()["state"] == "finished":
            raise InputError("the file has ended, so there is no next frame: edit a frame by index")
        state, frames = self._parts.state, self._frames
        index = state.position if self._has_run() and not self._run_ended else self._frame
        return frames.first if index is None or self._is_empty() else index + frames.every

    def is_idle(self) -> bool:
        return self._resting_at == self._version() or self._commands.paused or self._is_empty()

    def status(self) -> Body:
        parts, frames, listed = self._parts, self._frames, self._prompts.current
        resting, (task, progress) = self._resting_at == self._version(), self._task
        frame = parts.state.position if self._frame is None else self._frame
        if self._is_empty():
            state = "waiting"
        else:
            state = "finished" if resting else "paused" if self._commands.paused else "running"
        if self._frame is None:
            progress = self._fraction(frames.first, frame, frames.last)
        changes = parts.context.restarts, *self._version(), parts.server.reporter.own_meter.calls
        return {
            "state": state,
            "frame": frames.last if state == "finished" else frame,
            "frames": self._summary_state().frames,
            "frame_count": (frames.last - frames.first) // frames.every + 1,
            "objects": self.file.ids if listed.edits else parts.state.ids,
            "file": {
                "folder": str(parts.folder.absolute()),
                "first": frames.first,
                "last": frames.last,
                "every": frames.every,
                "fps": parts.source.fps,
                "revision": digest(changes),
                "undo": len(listed.edits),
                "redo": len(listed.undone),
                "task": task if state in ("running", "paused") else None,
                "progress": 1.0 if state == "finished" else round(progress, 3),
                "editable": self.file.editable,
                "model": parts.launch.full_settings.prompt.model,
            },
        }

    def _open(self) -> None:
        parts, state = self._parts, self._parts.state
        stream, reporter = parts.stream, parts.server.reporter
        finds = stream.auto or stream.classes or stream.detections
        self._commands.has_start = bool(finds or parts.tracker.schedule.planned)
        self._commands.load(state.commands_done, None, state.epoch)
        self._store.follow_log(not self._rewriter.has_begun)
        if self._run_ended and self._has_run():
            self._frames.end = state.position
        if self._is_run_due():
            self._open_loop()
        else:
            parts.show_results()
            reporter.size = self._frames.size
            self._take_commands()

    def _open_loop(self) -> None:
        # Readers get each frame once, so they wait for the results that include `at`.
        unread = ResultBuffer() if self._parts.stream.at is not None else None
        if unread:
            self._parts.server.results.open(self._parts.state.epoch, [])
        self._loop = self._loop_files.enter_context(self._parts.open_loop(unread))
        self._frames.end = None
        self._store.follow_log(True)

    def _close_loop(self) -> None:
        self._loop_files.close()
        self._loop = None
        if self._rewriter.has_begun:
            self._store.read_log()
            self._store.follow_log(False)
        self._take_commands()

    def _take_commands(self) -> None:
        """Pauses and zones, while the run is not there to take them between its frames."""
        self._commands.open(self._parts.state.position, self._frames.size, (), 1)

    def _has_run(self) -> bool:
        """A file whose only prompts are edits needs no run of its own."""
        listed = self._prompts.current
        return not (self._commands.is_waiting() and (listed.edits or listed.undone))

    def _is_empty(self) -> bool:
        return self._commands.is_waiting() and not self._prompts.current.edits

    def _is_run_due(self) -> bool:
        """The run adds to the folder, so a rewrite that was cut short is completed first."""
        if self._run_ended or not self._has_run():
            return False
        if self._loop is not None or not self._rewriter.has_begun:
            return True
        self._frames.end = self._store.span(RUN)[1]
        return self._rewriter.was_whole

    def _version(self) -> tuple[int, int]:
        return self._prompts.changes, self._commands.count

    def _work(self) -> bool:
        """Do the most urgent thing, until something changes. False if nothing is left to do."""
        while self._calls:
            self._calls.popleft()()
        version, edits = self._version(), self._prompts.current.edits
        passes = self.file.results().plan.passes if edits else []
        passes = [each for each in passes if not self._passes.is_done(each)]
        if self._is_run_due():
            if not (passes and self._loop and self._commands.is_open):
                self._run_loop(yields=bool(passes))
                return True
        elif self._loop is not None:
            self._close_loop()
        key = self._results_key()
        if not passes and (key is None or self._is_saved(key)):
            self._resting_at = version
            return False
        if self._summary_says_finished:
            self._write_summary(finished=False)
        if self._commands.paused and not self._is_empty():
            self._wait(lambda: not self._commands.paused)
        elif passes:
            self._track(passes, key)
        elif key is not None:
            self._save(key, None)
        return True

    def _run_loop(self, yields: bool) -> None:
        if self._loop is None:
            self._open_loop()
        assert self._loop is not None
        self._frame, self._task = None, ("tracking", 0.0)
        self._summary_says_finished = False
        self._loop.run(lambda: yields or bool(self._calls))
        if self._loop.finished:
            self._run_ended, self._frames.end = True, self._parts.state.position
            self._close_loop()
        elif self._parts.context.stop.requested:
            raise Stopped

    def _results_key(self) -> str | None:
        """Names what the folder should hold. None if that is the run's own results."""
        listed = self._prompts.current
        differs = listed.edits or self._commands.has_late_zones or self._rewriter.has_begun
        if not (differs and self.file.editable):
            return None
        self._store.read_log()
        prompts = [each.model_dump() for each in listed.prompts]
        zones = self._commands.zones().model_dump(mode="json", exclude={"ignore"})
        return digest([prompts, zones, self._store.span(RUN)])

    def _is_saved(self, key: str) -> bool:
        return key == self._rewriter.key and (self._is_empty() or self._rewriter.is_whole)

    def _track(self, passes: list[Pass], key: str | None) -> None:
        job, rewriter = passes[0], self._rewriter
        # Frames are final once only passes to the end of the file are left.
        saves = job.end is None and not self._has_run()
        saves &= not rewriter.has_begun or key == rewriter.key
        seconds = self._turn_s if saves else None
        if self._do("tracking", self._passes.run(job), job.frame, job.end, seconds) and saves:
            self._turn_s = min(2 * self._turn_s, _LONGEST_TURN_S)
            reached = [self._passes.reached(each) or 0 for each in passes]
            if key is not None and min(reached) > (rewriter.state.position or self._frames.first):
                self._save(key, min(reached))

    def _save(self, key: str, last: int | None) -> None:
        results, first = self.file.results(), self._frames.first
        if self._is_empty():
            self._do("saving", self._rewriter.clear(key), first, None)
            return
        self._do(
            "saving", self._rewriter.run(key, results, self._commands.zones(), last), first, None
        )
        if self._is_saved(key):
            self._store.keep_only([RUN, SAVED, _SPENT, *(p.layer for p in results.plan.passes)])

    def _do(
        self,
        task: str,
        job: Generator[int | None, None, None],
        first: int,
        last: int | None,
        seconds: float | None = None,
    ) -> bool:
        """Run a job for up to `seconds`. False if a change or a pause has cut it short."""
        began, version, self._task = time.monotonic(), self._version(), (task, 0.0)
        try:
            with closing(job):
                for index in job:
                    if index is not None:
                        end = self._frames.last if last is None else last
                        self._frame, self._task = index, (task, self._fraction(first, index, end))
                        self._report_progress(first, index, end)
                    paused = self._commands.paused and not self._is_empty()
                    if self._calls or paused or version != self._version():
                        return False
                    if seconds is not None and time.monotonic() - began > seconds:
                        break
        finally:
            self._spent.seconds += time.monotonic() - began
            spent = {"seconds": self._spent.seconds, "costs": self._spent.costs}
            self._store.save_state(_SPENT, spent)
        return True

    def _rest(self) -> bool:
        """Wait for the next edit, if one may come."""
        parts, stays = self._parts, self._parts.server.is_kept_open or self._is_empty()
        if stays and not (self._summary_says_finished or self._is_empty()):
            self._write_summary(finished=True)
            text = f"Results are saved in {parts.folder}. The page stays open until Ctrl-C."
            parts.context.report("announce", {"text": text})
        if stays:
            self._wait(lambda: self._resting_at != self._version())
        return stays or bool(self._calls) or self._resting_at != self._version()

    def _wait(self, until: Callable[[], bool]) -> None:
        with self._parts.context.stop.interruptible():
            self._commands.wait(lambda: until() or bool(self._calls))

    @cached_property
    def _pass_engine(self) -> Engine:
        """Without the stages that find objects, since a pass follows only its own."""
        launch, name = self._parts.launch, self._parts.name
        stream = self._parts.stream.model_copy(
            update={"auto": False, "detect": (), "detector": None}
        )
        graph = launch.model_copy(update={"streams": {name: stream}}).graph_of(name)
        return Engine(graph, launch.full_settings, name)

    def _pass_tracker(self, state: RunState) -> StreamTracker:
        parts, frames = self._parts, self._frames
        return StreamTracker(
            *(parts.stream, state, self._pass_engine, parts.tracker.executor),
            PromptSchedule(PromptSpec(), frames.first, frames.size),
            *(parts.server.reporter.note_call, parts.context.stop),
        )

    def _summary_state(self) -> RunState:
        state, saved = replace(self._parts.state), self._rewriter.state
        if self._rewriter.has_begun and self._loop is None:
            state.frames, state.skipped, state.zone_state = (
                saved.frames,
                saved.skipped,
                saved.zone_state,
            )
        state.seconds += self._spent.seconds
        state.add_all_costs(self._spent.costs)
        return state

    def _write_summary(self, finished: bool) -> None:
        parts = self._parts
        write_summary(
            parts.launch, parts.name, self._summary_state(), parts.server.reporter, finished
        )
        self._summary_says_finished = finished

    def _report_progress(self, first: int, index: int, last: int) -> None:
        if time.monotonic() >= self._report_due:
            self._report_due = time.monotonic() + _PROGRESS_S
            done, total = (abs(each - first) // self._frames.every + 1 for each in (index, last))
            fps = self._parts.server.reporter.own_meter.rate()
            self._parts.context.report("progress", {"frames": done, "total": total, "fps": fps})

    @staticmethod
    def _fraction(first: int, index: int | None, last: int) -> float:
        return 0.0 if index is None else min(abs(index - first) / max(abs(last - first), 1), 1.0)


def _is_finished(parts: StreamParts) -> bool:
    path = parts.folder / layout.SUMMARY
    return path.exists() and bool(read_versioned(path).get("finished"))
