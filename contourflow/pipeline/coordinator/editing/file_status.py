"""What `status` says of a file."""

from collections.abc import Callable
from concurrent.futures import Future

from contourflow.io.digest import digest
from contourflow.pipeline.coordinator.editing.recount import Recount
from contourflow.pipeline.coordinator.editing.session import FileSession
from contourflow.pipeline.coordinator.parts import StreamParts
from contourflow.tracking.outlining.initialise import click_model
from contourflow.transports.codec import Body


class FileStatus:
    """It never waits: counting is left to the thread of `submit`, and shows in later replies."""

    def __init__(
        self, parts: StreamParts, session: FileSession, submit: Callable[..., Future[None]]
    ) -> None:
        self._parts, self._session, self._submit = parts, session, submit
        self._recount: Recount | None = None
        self._counting: Future[None] | None = None

    def __call__(self) -> Body:
        parts, session, file = self._parts, self._session, self._session.file
        state, task, frames = session.state, session.task, file.frames
        commands = parts.server.commands
        history, count = commands.history(), parts.state.frames
        if file.contents.last >= 0 and (held := file.held()) is not None:
            count = (held - frames.first) // frames.every + 1
        changes = parts.context.restarts, history["revision"], parts.server.reporter.own_meter.calls
        status = {
            "state": state,
            "frame": frames.last if state == "finished" else session.frame,
            "frames": count,
            "frame_count": (frames.last - frames.first) // frames.every + 1,
            "objects": file.ids if commands.log.has_edits else parts.state.ids,
            "file": {
                "folder": str(parts.folder.absolute()),
                "first": frames.first,
                "last": frames.last,
                "every": frames.every,
                "fps": parts.source.fps,
                "revision": digest([parts.context.run, changes]),
                "undo": history["undo"],
                "redo": history["redo"],
                "task": task.name if state in ("running", "paused") else None,
                "progress": 1.0 if state == "finished" else round(task.progress, 3),
                "editable": file.editable,
                "model": click_model(parts.launch.full_settings),
            },
        }
        if self._is_provisional():
            status["totals"] = self._provisional_totals()
        return status

    def _is_provisional(self) -> bool:
        """Not while results with the same zones are being saved, which takes a moment."""
        session, file = self._session, self._session.file
        has_same_zones = file.contents.scene == file.scene(self._parts.server.commands.log)
        is_brief = has_same_zones and session.task.name != "tracking"
        return session.state != "finished" and session.is_rewritten and not is_brief

    def _provisional_totals(self) -> Body:
        log = self._parts.server.commands.log
        zones = log.places_on().regions
        if self._recount is None or self._recount.log is not log:
            self._recount = Recount(self._session.file, log)
        if (zones.zones or zones.lines) and (self._counting is None or self._counting.done()):
            self._counting = self._submit(self._count, self._recount)
        return self._recount.totals

    def _count(self, recount: Recount) -> None:
        is_wanted = recount is self._recount and self._is_provisional()
        if is_wanted and recount.advance(self._session.has_run):
            self._counting = self._submit(self._count, recount)
