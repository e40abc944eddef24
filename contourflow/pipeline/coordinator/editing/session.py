"""Does what a file's command log asks for: the edits' passes, the run itself, and saving.

What is left to do follows from the log, the layers and the folder, so a restart needs no more.
"""

import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from functools import partial

from contourflow.io.edits.merge import Results
from contourflow.io.edits.parts import END
from contourflow.io.edits.plan import Pass
from contourflow.io.edits.store import SPENT
from contourflow.io.output import layout
from contourflow.io.output.description import read_versioned
from contourflow.io.output.swap import delete_retired
from contourflow.io.prompts.command_log import CommandLog
from contourflow.pipeline.context import Stopped
from contourflow.pipeline.coordinator.checkpoint import RunState
from contourflow.pipeline.coordinator.editing import second_look
from contourflow.pipeline.coordinator.editing.edited_file import EditedFile
from contourflow.pipeline.coordinator.editing.passes import PassTracker
from contourflow.pipeline.coordinator.editing.saving import Saver, Steps
from contourflow.pipeline.coordinator.editing.task import Task
from contourflow.pipeline.coordinator.loop import PROGRESS_S
from contourflow.pipeline.coordinator.parts import StreamParts
from contourflow.pipeline.coordinator.result_buffer import ResultBuffer
from contourflow.pipeline.coordinator.status import write_summary
from contourflow.pipeline.executors.local import one_thread

_REVIEW_S = 0.5  # How often a pass may give way to filling the folder.
# An empty folder is filled between turns of tracking. They grow, since each needs two seeks.
_FIRST_TURN_FRAMES, _LONGEST_TURN_FRAMES = 50, 1500
_OWN_RUN = "run"
_PREVIEW_FRAMES = 100  # Of the overlay, before hindsight. The rest would be drawn twice.


@dataclass(frozen=True, slots=True)
class Job:
    key: object  # A job that is under way goes on while the most urgent one has this key.
    task: Task = field(compare=False)
    steps: Callable[[], Steps] = field(compare=False)


class FileSession:
    """One thread calls `run`. Any may read the properties."""

    def __init__(self, parts: StreamParts) -> None:
        self._parts, self._commands = parts, parts.server.commands
        summary, state, stream = parts.folder / layout.SUMMARY, parts.state, parts.stream
        self._summary_is_final = summary.exists() and bool(read_versioned(summary).get("finished"))
        self.file = file = EditedFile(parts, self._summary_is_final)
        self._spent = RunState("", {}, **file.store.state(SPENT) or {})
        self._passes, self._saver = PassTracker(parts, file, self._spent), Saver(parts, file)
        self._second_look = second_look.SecondLook(parts, file, self._passes)
        finds_objects = stream.auto or stream.classes or stream.detections
        self._has_start = bool(finds_objects or parts.tracker.schedule.planned)
        self._done_log: CommandLog | None = None  # The latest for which nothing was left to do.
        self.task = Task("tracking", file.frames.first, file.frames.last, state.position)
        self._report_due, self._is_own_run = 0.0, False
        held = file.held()
        self._commands.load(parts.stored_log, 0 if held is None else held + 1, file.editable)
        # Readers get each frame once, so with `at` they wait for the results with every object.
        parts.show_records(are_final=not self._holds_back_records)
        parts.show_events(are_final=not self._holds_back_records)
        parts.server.reporter.size = file.frames.size
        # Frames that are tracked again must come out as they did, so commands wait until then.
        # The frame before a command was tracked, even if a kill kept it from being written.
        given = (e.frame - stream.every for e in self._commands.log.of_run if e.number and e.frame)
        tracked = max(
            [-1 if held is None else held, *(at for at in given if at >= file.frames.first)]
        )
        parts.tracker.replays_until = tracked if self.is_run_unfinished else -1
        parts.tracker.open_commands(self._commands, file.frames.size, file.editable)
        delete_retired(parts.folder)

    @property
    def has_run(self) -> bool:
        """A file whose only prompts are edits needs no run of its own."""
        has_begun = self._parts.state.position is not None
        return self._has_start or has_begun or bool(self._commands.log.of_run)

    @property
    def is_waiting(self) -> bool:
        """Whether the file stands on its first frame until the user picks an object."""
        return not (self.has_run or self._commands.log.edits or self.file.contents.last >= 0)

    @property
    def is_run_unfinished(self) -> bool:
        end, position = self.file.frames.end, self._parts.state.position
        if end is not None and position is None:
            position = self.file.held()
        return self.has_run and (end is None or position is None or position < end)

    @property
    def is_rewritten(self) -> bool:
        """Whether the results differ from the run's own."""
        log, contents = self._commands.log, self.file.contents
        has_other_scene = contents.scene != self.file.scene(log) and self.file.held() is not None
        return self.file.editable and bool(log.has_edits or contents.last >= 0 or has_other_scene)

    @property
    def frame(self) -> int | None:
        """The latest that was worked on. The run answers a `pause` before it tells `task`."""
        return self._parts.state.position if self._is_own_run else self.task.frame

    @property
    def state(self) -> str:
        if self.is_waiting:
            return "waiting"
        if self._done_log is self._commands.log:
            return "finished"
        return "paused" if self._commands.paused else "running"

    def run(self) -> bool:
        """Until all is saved and no page is open, or a stop. Returns whether all is saved."""
        with suppress(Stopped), one_thread():
            while self._work(self._commands.log):
                pass
        if self.state != "finished":
            self._write_summary(finished=False)
        return self.state == "finished"

    def close(self) -> None:
        self.file.store.close()

    @property
    def _awaits_hindsight(self) -> bool:
        is_due = self.file.contents.wants_hindsight and not self.is_run_unfinished
        return is_due and self._commands.log.hindsight.last != self.file.frames.last

    @property
    def _holds_back_records(self) -> bool:
        return self._parts.stream.at is not None and self.file.contents.last < 0

    def _work(self, log: CommandLog) -> bool:
        """Do the most urgent job, or wait for a command. False if none may come."""

        def has_changed() -> bool:
            return self._commands.log is not log

        if (job := self._next_job()) is not None:
            if self._summary_is_final:
                self._write_summary(finished=False)
            self._do(job, log)
            return True
        if self.is_waiting:
            if first := self._parts.frames.peek(None):
                self._parts.server.results.show_waiting(first)
        else:
            if not self._summary_is_final:
                self._write_summary(finished=True)
                if self.is_rewritten:  # For the totals.
                    self._report_progress(replace(self.task, frame=self.task.last))
            self._done_log = log
            if not self._parts.server.is_kept_open:
                return self._commands.close(unless=has_changed) is None
        self._wait(has_changed)
        return True

    def _next_job(self) -> Job | None:
        frames, held, has_run = self.file.frames, self.file.held(), self.has_run
        whole = frames.first, frames.last
        tracking = Task("tracking", *whole)
        run = Job(_OWN_RUN, tracking, self._track) if self.is_run_unfinished else None
        # Release 0.2 could be killed with the folder half emptied. The run needs it whole.
        is_cut = has_run and (-1 if held is None else held) < self.file.contents.last < END
        is_undrawn = self.file.contents.overlay_from is not None
        has_work = self.is_rewritten or self._awaits_hindsight or is_undrawn
        if not has_work or (run and not (self._commands.is_open or is_cut)):
            return run
        results, saver = self.file.results(), self._saver
        passes = [each for each in results.plan.passes if not self._passes.is_done(each, results)]
        if run and not (passes or is_cut):
            return run
        if self._awaits_hindsight and not (passes or is_cut):
            steps = partial(self._second_look.run, results)
            return Job(second_look.left_alone(results.log), Task("hindsight", *whole), steps)
        is_outdated = held is not None and saver.is_outdated(results, held)
        last = self.file.contents.last if is_cut else None
        if not (has_run or is_outdated):
            last = self._ready_until(passes, held)
        if passes and (last is None or has_run):
            return self._pass_job(passes[0], results)
        key = id(results.log), held
        if held is not None and is_outdated:
            steps = partial(saver.revise, results, held, has_run)
            return Job(("revise", *key), Task("saving", *whole), steps)
        if last is not None:
            steps = partial(saver.append, results, held, last, has_run)
            return Job(("append", *key), Task("saving", *whole), steps)
        if (stale := self.file.contents.overlay_from) is not None:
            steps = partial(saver.draw_overlay, results)
            return Job(("overlay", *key), Task("overlay", stale, frames.last), steps)
        return None

    def _ready_until(self, passes: list[Pass], held: int | None) -> int | None:
        """How far a folder that no run fills should be filled now, if at all."""
        frames = self.file.frames
        if not passes:
            return None if held is not None and held == frames.end else END
        # Frames are final once only passes to the end of the file are left.
        if passes[0].end is not None:
            return None
        ready = min(self._passes.reached(each) or 0 for each in passes)
        have, new = ((at - frames.first) // frames.every for at in (held or frames.first, ready))
        turn = min(max(have, _FIRST_TURN_FRAMES), _LONGEST_TURN_FRAMES)
        return ready if new - have >= turn else None

    def _pass_job(self, job: Pass, results: Results) -> Job:
        task = Task("tracking", job.frame, self.file.frames.last if job.end is None else job.end)
        return Job(job, task, partial(self._passes.run, job, results))

    def _track(self) -> Steps:
        """The run itself writes the folder as if there were no edits."""
        parts, file = self._parts, self.file
        file.frames.end = None
        wants_hindsight = file.editable and second_look.is_wanted(parts)
        drawn_until = file.frames.first + _PREVIEW_FRAMES * file.frames.every
        unread = ResultBuffer() if self._holds_back_records else None

        def before_frame(log: CommandLog) -> None:
            if file.contents.wants_hindsight != wants_hindsight:
                file.note(wants_hindsight=wants_hindsight)
            is_undrawn = (parts.state.position or 0) >= drawn_until and parts.stream.overlay
            if wants_hindsight and is_undrawn and file.contents.overlay_from is None:
                file.note(overlay_from=drawn_until)
            if log.hindsight.last >= 0:  # It has not seen this frame.
                self._commands.change(CommandLog.without_unused_hindsight)
            scene, is_first = file.scene(log), parts.state.position is None and file.held() is None
            if file.contents.scene != scene:
                file.note(scene=scene if is_first else None)

        with parts.open_loop(unread, file.editable) as loop:
            if wants_hindsight:
                loop.output.writer.draws_until = drawn_until
            yield from loop.steps(lambda: self._commands.paused or not self.has_run, before_frame)
        if loop.finished:
            file.frames.end = parts.state.position

    def _do(self, job: Job, log: CommandLog) -> None:
        """Until it is done, or no longer the most urgent."""
        commands, stop, is_run = self._commands, self._parts.context.stop, job.key == _OWN_RUN
        self.task = replace(job.task, frame=self.task.frame, has_begun=is_run)
        self._is_own_run = is_run
        if self._wait_if_paused(log):
            return
        if not is_run:
            self.file.check_source()
        began = reviewed = time.monotonic()
        try:
            with closing(job.steps()) as steps:
                for index in steps:
                    if index is not None:
                        self.task = replace(job.task, frame=index)
                        if not is_run:
                            self._report_progress(self.task)
                    self._wait_if_paused(log)
                    if stop.requested:
                        break
                    is_due = isinstance(job.key, Pass) and time.monotonic() > reviewed + _REVIEW_S
                    if is_due or commands.log is not log:
                        log, reviewed = commands.log, time.monotonic()
                        if self._next_job() != job:
                            break
        finally:
            if not is_run:
                self._spent.seconds += time.monotonic() - began
                spent = {"seconds": self._spent.seconds, "costs": self._spent.costs}
                self.file.store.save_state(SPENT, spent)
        if stop.requested:
            raise Stopped

    def _wait_if_paused(self, log: CommandLog) -> bool:
        """Until `play` or another command. Gives whether it has waited."""
        commands = self._commands
        if is_paused := commands.paused and commands.is_open:
            self._wait(lambda: not commands.paused or commands.log is not log)
        return is_paused

    def _wait(self, until: Callable[[], bool]) -> None:
        with (stop := self._parts.context.stop).interruptible():
            self._commands.wait(lambda: until() or stop.requested)

    def _write_summary(self, finished: bool) -> None:
        parts, self._summary_is_final = self._parts, finished
        state = replace(parts.state)
        if self.file.contents.last >= 0:
            state.position, state.frames, state.skipped = None, 0, 0
        state.seconds += self._spent.seconds
        state.add_all_costs(self._spent.costs)
        write_summary(parts.launch, parts.name, state, parts.server.reporter, finished)
        if finished and parts.server.is_kept_open:
            text = f"Saved in {parts.folder}. The page stays open for edits, until Ctrl-C."
            parts.context.report("announce", {"text": text})

    def _report_progress(self, task: Task) -> None:
        if time.monotonic() >= self._report_due or task.frame == task.last:
            self._report_due = time.monotonic() + PROGRESS_S
            total = abs(task.last - task.first) // self.file.frames.every + 1
            fps = self._parts.server.reporter.own_meter.rate()
            progress = {"frames": round(task.progress * total), "total": total, "fps": fps}
            name = {"task": task.name} if task.name != "tracking" else {}
            counts = self._parts.server.reporter.totals_text()
            self._parts.context.report("progress", {**progress, **name, "counts": counts})
