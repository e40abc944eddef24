"""A file's layers, frames and folder: what the loop's thread and the clients' requests share."""

import json
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from contourflow.errors import InputError
from contourflow.io.digest import digest
from contourflow.io.edits.merge import Results
from contourflow.io.edits.parts import END
from contourflow.io.edits.plan import edit_digest
from contourflow.io.edits.spans import Comparisons
from contourflow.io.edits.store import RUN, LayerStore
from contourflow.io.output import layout
from contourflow.io.output.append_file import log_end, whole_lines
from contourflow.io.output.description import earlier_about, read_versioned
from contourflow.io.prompts.command_log import CommandLog
from contourflow.io.prompts.stored import Stored
from contourflow.io.sources.fingerprint import Fingerprint
from contourflow.pipeline.coordinator.checkpoint import NO_CHECKPOINT
from contourflow.pipeline.coordinator.editing.file_frames import FileFrames
from contourflow.pipeline.coordinator.parts import StreamParts
from contourflow.zones.view import kept_view

_CONTENTS = Path(layout.STATE, "contents.json")


class Contents(Stored):
    """What a folder's results were made from. A stored format, which is replaced with them."""

    scene: str | None = None  # The `EditedFile.scene` of its events. None if they had several.
    last: int = -1  # Any frames after this one are the run's own, without edits.
    spans: Sequence[tuple[int, int, str]] | None = ()  # Up to there: `Results.recipe`, if known.
    edits: list[str] | None = None  # If not: the digests of their edits, if those are known.
    included: Sequence[str] = ()  # The edits that the run's layer has, since the layers were lost.
    zone_state: dict[str, Any] | None = None
    wants_hindsight: bool = False  # Not so for results from before there was any.
    overlay_from: int | None = None  # From this frame on, the overlay shows earlier results.

    def changed(self, **changes: Any) -> "Contents":
        return self.model_copy(update=changes)

    def write(self, folder: Path) -> None:
        layout.write_json(folder / _CONTENTS, {"format": layout.FORMAT} | self.model_dump(), True)


class EditedFile:
    def __init__(self, parts: StreamParts, was_finished: bool) -> None:
        assert parts.state.first is not None
        self._parts, self._folder, self.store = parts, parts.folder, LayerStore(parts.folder)
        first, held, stream = parts.state.first, self.held(), parts.stream
        self.frames = FileFrames(parts.frames, stream, first, parts.context.stop, held)
        if (parts.checkpoints.reopens and was_finished) or parts.state.epoch == NO_CHECKPOINT:
            self.frames.end = held
        about = earlier_about(self._folder)
        cap_mb = about and about.max_mb if stream.max_mb is None else stream.max_mb
        # A cap deletes old results, so they cannot be written again.
        self.editable = not (cap_mb or layout.archived_parts(self._folder))
        self.ids: list[int] = []  # As of the latest `results`.
        self._lock, self._comparisons = threading.Lock(), Comparisons()
        self._results: tuple[object, Results] | None = None
        self._sampled = first[0], held or first[0]
        self._fingerprint = Fingerprint(stream.source).up_to(*self._sampled)
        self.contents = self._read_contents(parts.stored_log, was_finished)
        self.contents.write(self._folder)

    def held(self) -> int | None:
        """The folder's last frame."""
        return log_end(self._folder / layout.TRACKS)[1]

    def view_on(self, index: int) -> dict[str, Any]:
        """For a record of that frame: the `view` of the folder's own, if it has one."""
        lines = whole_lines(self._folder / layout.TRACKS, index - 1)
        return kept_view(self.store.record(RUN, index) or json.loads(next(lines, "{}")))

    @property
    def end_index(self) -> int | None:
        return self._parts.end_index if self.frames.end is None else self.frames.end

    def scene(self, log: CommandLog) -> str:
        """A digest of what decides events besides the objects: the file's end raises some."""
        places = log.places_on().model_dump(mode="json")
        counted = places["regions"]["zones"] + places["regions"]["lines"]
        sizes, end = places["sizes"][: len(counted)], self.end_index if counted else None
        return digest([counted, sizes, places["ground"], end])

    def note(self, **changes: Any) -> None:
        """Change `contents`."""
        if (contents := self.contents.changed(**changes)) != self.contents:
            contents.write(self._folder)
            with self.store.lock:
                self.contents = contents

    def results(self) -> Results:
        with self._lock:
            with self.store.lock:  # Or edited frames could be written, and read as the run's.
                self.store.read_log(self.contents.last)
            log, objects = self._parts.server.commands.log, self.store.objects()
            if not (self._results and self._results[1].log is log and self._results[0] == objects):
                included, first = self.contents.included, self.frames.first
                results = Results(self.store, log, first, included, self._comparisons)
                self._results = objects, results
                self.ids = self._results[1].ids
            return self._results[1]

    def check_source(self) -> None:
        source = self._parts.stream.source
        if Fingerprint(source).up_to(*self._sampled) != self._fingerprint:
            raise InputError(
                f"{source}: it has been moved or replaced, and the results stay as they are; "
                "say where it is with `contourflow edit --source`"
            )

    def _read_contents(self, log: CommandLog, was_finished: bool) -> Contents:
        edits, path = list(map(edit_digest, log.all_edits)), self._folder / _CONTENTS
        if path.exists():
            contents = Contents.model_validate(read_versioned(path))
            if contents.last < 0 or self.store.exists:
                return contents
        # Release 0.2 wrote the folder, or a part of it has been lost.
        contents = Contents(scene=self.scene(log) if was_finished or not log.places[1:] else None)
        if not self.store.exists:
            return contents.changed(included=edits if was_finished else [])
        if self.store.state("saved") is None:
            return contents
        last = self.store.span(RUN)[1]
        # It emptied the folder before it saved an edit, so an unfinished one may hold anything.
        edits_held = edits if was_finished else None
        return contents.changed(last=END if last is None else last, spans=None, edits=edits_held)
