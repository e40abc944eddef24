"""A file's doubtful moments, read from its results a little at a time."""

import time

from contourflow.errors import InputError
from contourflow.hindsight.doubts import MAX_DOUBTS, Doubt, Doubts
from contourflow.io.edits.store import RUN
from contourflow.io.prompts.command_log import named_by
from contourflow.pipeline.coordinator.editing.edited_file import EditedFile
from contourflow.transports.codec import Body

_TURN_S = 0.1  # Then other requests are served.


class DoubtList:
    """Of the results as they were when it was made."""

    def __init__(self, file: EditedFile, fps: float) -> None:
        self._file, self._results, self._fps = file, file.results(), fps
        self._version, self._doubts = file.store.version, Doubts(file.frames.every / fps)
        layers = [RUN, *(each.layer for each in self._results.plan.passes)]
        last = max(file.store.span(each)[1] or 0 for each in layers)
        self._left = iter(range(file.frames.first, last + 1, file.frames.every))
        self._found: list[Doubt] | None = None

    @property
    def is_outdated(self) -> bool:
        """While frames are being tracked, a list that has been begun is finished first."""
        if self._file.results().log.all_edits != self._results.log.all_edits:
            return True
        return self._found is not None and self._file.store.version != self._version

    def reply(self, limit: int) -> Body:
        if not 1 <= limit <= MAX_DOUBTS:
            raise InputError(f"limit must be 1 to {MAX_DOUBTS}, not {limit}")
        deadline = time.monotonic() + _TURN_S
        for index in self._left:
            if record := self._results.record(index):
                self._doubts.add({"size": self._file.frames.size} | record)
            if time.monotonic() > deadline:
                return {"doubts": [], "complete": False}
        if self._found is None:
            self._found = [each for each in self._doubts.finish() if not self._is_settled(each)]
        return {"doubts": self._found[:limit], "complete": True}

    def _is_settled(self, doubt: Doubt) -> bool:
        """The user has decided that moment, and not much speaks against it."""
        edits = [each for each in self._results.log.identities if each.frame is not None]
        near = (each for each in edits if abs((each.frame or 0) - doubt["frame"]) <= self._fps)
        return doubt["doubt"] < 0.5 and named_by(near) >= set(doubt["ids"])
