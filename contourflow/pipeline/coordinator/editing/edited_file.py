"""A file's prompts, layers and frames: what the loop's thread and the clients' requests share."""

import threading

from contourflow.io.output import layout
from contourflow.io.output.description import earlier_about
from contourflow.pipeline.coordinator.editing.file_frames import FileFrames
from contourflow.pipeline.coordinator.editing.merge import Results
from contourflow.pipeline.coordinator.editing.store import LayerStore
from contourflow.pipeline.coordinator.parts import StreamParts


class EditedFile:
    def __init__(self, parts: StreamParts) -> None:
        assert parts.prompts is not None and parts.state.first is not None
        folder, max_mb = parts.folder, parts.stream.max_mb
        self.prompts, self.store = parts.prompts, LayerStore(folder)
        self.frames = FileFrames(parts.frames, parts.stream, parts.state.first, parts.context.stop)
        about = earlier_about(folder)
        cap_mb = about and about.max_mb if max_mb is None else max_mb
        # A cap deletes old results, so they cannot be written again.
        self.editable = not (cap_mb or layout.archived_parts(folder))
        self.ids: list[int] = []  # As of the latest `results`.
        self._lock = threading.Lock()
        self._results: tuple[object, Results] | None = None

    def results(self) -> Results:
        with self._lock:
            self.store.read_log()
            key = self.prompts.changes, self.store.objects()
            if self._results is None or self._results[0] != key:
                self._results = key, Results(self.store, self.prompts.current, self.frames.first)
                self.ids = self._results[1].ids
            return self._results[1]
