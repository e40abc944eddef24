"""Does what a file's prompts ask for: the edits' passes, the run itself, and then the rewrite."""

import time
from collections import deque
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from dataclasses import replace

from contourflow.io.output import layout
from contourflow.io.output.description import read_versioned
from contourflow.pipeline.context import Stopped
from contourflow.pipeline.coordinator.checkpoint import RunState
from contourflow.pipeline.coordinator.editing.edited_file import EditedFile
from contourflow.pipeline.coordinator.editing.passes import PassTracker
from contourflow.pipeline.coordinator.editing.plan import Pass
from contourflow.pipeline.coordinator.editing.rewrite import SAVED, Rewriter
from contourflow.pipeline.coordinator.editing.run import OwnRun
from contourflow.pipeline.coordinator.editing.store import RUN
from contourflow.pipeline.coordinator.editing.task import Task
from contourflow.pipeline.coordinator.loop import PROGRESS_S
from contourflow.pipeline.coordinator.parts import StreamParts
from contourflow.pipeline.coordinator.run_identity import digest
from contourflow.pipeline.coordinator.status import write_summary
from contourflow.pipeline.executors.local import one_thread

_SPENT = "spent"  # The name in the store of what the edits have cost.
# An empty folder is filled between turns of tracking. They grow, since each needs two seeks.
_FIRST_TURN_S, _LONGEST_TURN_S = 1.0, 30.0


class FileSession:
    """One thread calls `run`. Any may read the properties, and call `between_frames`."""

    def __init__(self, parts: StreamParts) -> None:
        self._parts, self._commands = parts, parts.server.commands
        self.file = file = EditedFile(parts)
        summary = parts.folder / layout.SUMMARY
        self._summary_is_final = summary.exists() and bool(read_versioned(summary).get("finished"))
        self._spent = RunState("", {}, **file.store.state(_SPENT) or {})
        self._passes = PassTracker(parts, file, self._spent)
        self._rewriter = Rewriter(parts, file)
        self.own_run = OwnRun(parts, file, self._rewriter, self._summary_is_final)
        self._calls: deque[Callable[[], None]] = deque()
        self._done_version: tuple[int, int] | None = None
        self._task: Task | None = None  # None while the run itself tracks.
        self._turn_s, self._report_due = _FIRST_TURN_S, 0.0

    @property
    def version(self) -> tuple[int, int]:
        """It changes with the prompts and the zones."""
        return self.file.prompts.changes, self._commands.count

    @property
    def state(self) -> str:
        if self._commands.is_waiting() and not self.file.prompts.current.edits:
            return "waiting"
        if self._done_version == self.version:
            return "finished"
        return "paused" if self._commands.paused else "running"

    @property
    def task(self) -> Task:
        frames, position = self.file.frames, self._parts.state.position
        return self._task or Task("tracking", frames.first, frames.last, position)

    @property
    def is_rewritten(self) -> bool:
        """Whether the results differ from the run's own."""
        edits = self.file.prompts.current.edits
        differs = edits or self._commands.has_late_zones or self._rewriter.has_begun
        return bool(differs) and self.file.editable

    @property
    def totals(self) -> RunState:
        """The counts of what the folder holds, and the costs of the run and its edits."""
        state, saved = replace(self._parts.state), self._rewriter.state
        if self._rewriter.has_begun and not self.own_run.is_open:
            state.frames, state.skipped = saved.frames, saved.skipped
        state.seconds += self._spent.seconds
        state.add_all_costs(self._spent.costs)
        return state

    def run(self) -> bool:
        """Until all is saved and no page is open, or a stop. Returns whether all is saved."""
        with closing(self.own_run), suppress(Stopped), one_thread():
            while self._work() or self._rest():
                pass
        if self.state != "finished":
            self._write_summary(finished=False)
        return self.state == "finished"

    def between_frames(self, call: Callable[[], None]) -> None:
        """Have the thread of `run` make that call, and then look again at what is to be done."""
        self._calls.append(call)
        self._commands.wake()

    def close(self) -> None:
        self.file.store.close()

    def _work(self) -> bool:
        """Do the most urgent thing, until something changes. False if nothing is left to do."""
        while self._calls:
            self._calls.popleft()()
        version, own_run = self.version, self.own_run
        passes = self.file.results().plan.passes if self.file.prompts.current.edits else []
        passes = [each for each in passes if not self._passes.is_done(each)]
        if not (run_is_due := own_run.is_due()):
            own_run.give_up_folder()
        key = None if run_is_due else self._results_key()
        if not (run_is_due or passes) and (key is None or self._is_saved(key)):
            if not self._summary_is_final and self.state != "waiting":
                self._write_summary(finished=True)
            self._done_version = version
            return False
        if self._summary_is_final:
            self._write_summary(finished=False)
        if run_is_due and not (passes and own_run.can_give_way):
            self._task = None
            own_run.track(lambda: bool(passes or self._calls))
        elif self.state == "paused":
            self._wait(lambda: self.state != "paused")
        elif passes:
            self._track(passes, key)
        elif key is not None:
            self._save(key)
        return True

    def _rest(self) -> bool:
        """Wait for the next edit, if one may come."""
        if self._parts.server.is_kept_open or self.state == "waiting":
            self._wait(lambda: self._done_version != self.version)
        return bool(self._calls) or self._done_version != self.version

    def _wait(self, until: Callable[[], bool]) -> None:
        with self._parts.context.stop.interruptible():
            self._commands.wait(lambda: until() or bool(self._calls))

    def _results_key(self) -> str | None:
        """Names what the folder should hold. None if that is the run's own results."""
        if not self.is_rewritten:
            return None
        self.file.store.read_log()
        prompts = [each.model_dump() for each in self.file.prompts.current.prompts]
        zones = self._commands.zones().model_dump(mode="json", exclude={"ignore"})
        return digest([prompts, zones, self.file.store.span(RUN)])

    def _is_saved(self, key: str) -> bool:
        return key == self._rewriter.key and (self.state == "waiting" or self._rewriter.is_whole)

    def _track(self, passes: list[Pass], key: str | None) -> None:
        job, rewriter, frames = passes[0], self._rewriter, self.file.frames
        task = Task("tracking", job.frame, frames.last if job.end is None else job.end)
        # Frames are final once only passes to the end of the file are left. Older results stay
        # until those are done, but a folder without any should not stay empty for that long.
        is_filling = not rewriter.has_begun or key == rewriter.key
        if key is None or job.end is not None or self.own_run.exists or not is_filling:
            self._do(task, self._passes.run(job))
        elif self._do(task, self._passes.run(job), self._turn_s):
            self._turn_s = min(2 * self._turn_s, _LONGEST_TURN_S)
            reached = min(self._passes.reached(each) or 0 for each in passes)
            if reached > (rewriter.state.position or frames.first):
                self._save(key, reached)

    def _save(self, key: str, last: int | None = None) -> None:
        results, frames, store = self.file.results(), self.file.frames, self.file.store
        task = Task("saving", frames.first, frames.last)
        if self.state == "waiting":
            self._do(task, self._rewriter.clear(key))
        else:
            self._do(task, self._rewriter.run(key, results, self._commands.zones(), last))
        if self._is_saved(key):
            store.keep_only([RUN, SAVED, _SPENT, *(each.layer for each in results.plan.passes)])

    def _do(
        self, task: Task, job: Generator[int | None, None, None], seconds: float | None = None
    ) -> bool:
        """Run a job for up to `seconds`. False if a change or a pause has cut it short."""
        began, version = time.monotonic(), self.version
        self._task = task = replace(task, frame=self.task.frame, has_begun=False)
        try:
            with closing(job):
                for index in job:
                    if index is not None:
                        self._task = replace(task, frame=index, has_begun=True)
                        self._report_progress(self._task)
                    if self._calls or self.state == "paused" or version != self.version:
                        return False
                    if seconds is not None and time.monotonic() - began > seconds:
                        break
        finally:
            self._spent.seconds += time.monotonic() - began
            spent = {"seconds": self._spent.seconds, "costs": self._spent.costs}
            self.file.store.save_state(_SPENT, spent)
        return True

    def _write_summary(self, finished: bool) -> None:
        parts, self._summary_is_final = self._parts, finished
        write_summary(parts.launch, parts.name, self.totals, parts.server.reporter, finished)
        if finished and parts.server.is_kept_open:
            text = f"Saved in {parts.folder}. The page stays open for edits, until Ctrl-C."
            parts.context.report("announce", {"text": text})

    def _report_progress(self, task: Task) -> None:
        if time.monotonic() >= self._report_due or task.frame == task.last:
            self._report_due = time.monotonic() + PROGRESS_S
            total = abs(task.last - task.first) // self.file.frames.every + 1
            fps = self._parts.server.reporter.own_meter.rate()
            progress = {"frames": round(task.progress * total), "total": total, "fps": fps}
            self._parts.context.report("progress", progress)
