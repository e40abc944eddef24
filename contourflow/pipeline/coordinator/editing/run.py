"""A file's own run: the ordinary loop, which gives way to edits between its frames."""

from collections.abc import Callable
from contextlib import ExitStack

from contourflow.io.output.description import earlier_about
from contourflow.pipeline.context import Stopped
from contourflow.pipeline.coordinator.checkpoint import NO_CHECKPOINT
from contourflow.pipeline.coordinator.editing.edited_file import EditedFile
from contourflow.pipeline.coordinator.editing.rewrite import Rewriter
from contourflow.pipeline.coordinator.editing.store import RUN
from contourflow.pipeline.coordinator.loop import Coordinator
from contourflow.pipeline.coordinator.parts import StreamParts
from contourflow.pipeline.coordinator.result_buffer import ResultBuffer


class OwnRun:
    """It writes the folder as if there were no edits, and the rewrite waits for its end."""

    def __init__(
        self, parts: StreamParts, file: EditedFile, rewriter: Rewriter, was_finished: bool
    ) -> None:
        self._parts, self._file, self._rewriter = parts, file, rewriter
        self._commands = commands = parts.server.commands
        self._loop: Coordinator | None = None
        self._open_files = ExitStack()
        state, stream = parts.state, parts.stream
        self._ended = (parts.checkpoints.reopens and was_finished) or state.epoch == NO_CHECKPOINT
        finds_objects = stream.auto or stream.classes or stream.detections
        commands.has_start = bool(finds_objects or parts.tracker.schedule.planned)
        commands.load(state.commands_done, None, state.epoch)
        if state.position is not None and self._has_other_zones():
            commands.note_late_zones()
        file.store.follow_log(not rewriter.has_begun)
        if self._ended:
            file.frames.end = state.position
        if self.is_due():
            self._open()
        else:
            parts.show_results()
            parts.server.reporter.size = file.frames.size
            self._take_commands()

    @property
    def exists(self) -> bool:
        """A file whose only prompts are edits needs no run of its own."""
        listed = self._file.prompts.current
        return not (self._commands.is_waiting() and (listed.edits or listed.undone))

    @property
    def is_unfinished(self) -> bool:
        return self.exists and not self._ended

    @property
    def is_open(self) -> bool:
        return self._loop is not None

    @property
    def can_give_way(self) -> bool:
        """After a restart it takes no commands until it has caught up with its own records."""
        return self.is_open and self._commands.is_open

    def is_due(self) -> bool:
        """A resumed run adds to the folder, so a rewrite that was cut short is completed first."""
        if not self.is_unfinished or self.is_open or not self._rewriter.has_begun:
            return self.is_unfinished
        self._file.frames.end = self._file.store.span(RUN)[1]
        return self._rewriter.was_whole

    def track(self, interrupted: Callable[[], bool]) -> None:
        loop = self._loop or self._open()
        loop.run(interrupted)
        if loop.finished:
            self._ended, self._file.frames.end = True, loop.state.position
        elif self._parts.context.stop.requested:
            raise Stopped

    def give_up_folder(self) -> None:
        if self.is_open:
            self.close()
            if self._rewriter.has_begun:
                self._file.store.read_log()
                self._file.store.follow_log(False)
            self._take_commands()

    def reserve_id(self) -> tuple[int, int]:
        """Between frames: the last frame whose ids are settled, and an id that none has had."""
        state, listed = self._parts.state, self._file.prompts.current
        used = [*self._file.results().labels, *(each.id for each in listed.prompts)]
        used += [state.loop.next_id - 1, listed.highest_reserved(), self._commands.highest_id()]
        # Frames that have been written must come out the same after a restart.
        settled = (-1, state.position, self._file.store.span(RUN)[1])
        return max(each for each in settled if each is not None), max(used) + 1

    def close(self) -> None:
        self._loop = None
        self._open_files.close()

    def _open(self) -> Coordinator:
        parts, unread = self._parts, None
        if parts.stream.at is not None:
            # Readers get each frame once, so they wait for the results that have every object.
            unread = ResultBuffer()
            parts.server.results.open(parts.state.epoch, [])
        self._loop = self._open_files.enter_context(parts.open_loop(unread))
        self._file.frames.end = None
        self._file.store.follow_log(True)
        return self._loop

    def _take_commands(self) -> None:
        """Pauses and zones, while no loop takes them between its frames."""
        self._commands.open(self._parts.state.position, self._file.frames.size, (), 1)

    def _has_other_zones(self) -> bool:
        """Whether the launch file has moved one since the folder was written."""
        about, now = earlier_about(self._parts.folder), self._commands.zones()
        stored = (
            {(each.name, each.polygon or each.points) for each in about.places} if about else None
        )
        zones = {(each.name, each.polygon) for each in now.zones}
        return stored not in (None, zones | {(each.name, each.points) for each in now.lines})
