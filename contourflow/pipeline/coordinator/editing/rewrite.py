"""Writes the merged results over the folder's, from the first frame.

They take the same way as a run's own, so masks, records, events and the overlay agree, and zones
and lines count from the start.
"""

import time
from collections.abc import Generator
from dataclasses import replace
from functools import partial

from contourflow.io.output import layout
from contourflow.pipeline.coordinator.checkpoint import RunState
from contourflow.pipeline.coordinator.editing.edited_file import EditedFile
from contourflow.pipeline.coordinator.editing.merge import Results
from contourflow.pipeline.coordinator.output_thread import OutputJob, OutputThread
from contourflow.pipeline.coordinator.parts import StreamParts
from contourflow.zones import ZoneSet

SAVED = "saved"  # The name of its state in the store.
_CHECKPOINT_INTERVAL_S = 1.0
_STORED = ("position", "frames", "skipped", "zone_state", "written")


class Rewriter:
    def __init__(self, parts: StreamParts, file: EditedFile) -> None:
        self._parts, self._store, self._frames = parts, file.store, file.frames
        saved = file.store.state(SAVED)
        self.has_begun = saved is not None  # If not, the folder holds the run's own results.
        self.key: str | None = saved["key"] if saved else None  # Names what is being written.
        self.state = RunState("", {}, **{name: saved[name] for name in _STORED if saved})
        self.was_whole = bool(saved and saved["whole"])  # The run may have added frames since.

    @property
    def is_whole(self) -> bool:
        return self._frames.end is not None and self.state.position == self._frames.end

    def clear(self, key: str) -> Generator[None, None, None]:
        yield from self._store.copy_masks()
        self._store.follow_log(False)
        self.has_begun, self.key, self.state = True, None, RunState("", {})
        self._save(self.state)
        self._store.sync()
        layout.clear_frames(self._parts.folder)
        self.key = key
        self._save(self.state)

    def run(
        self, key: str, results: Results, zones: ZoneSet, last: int | None
    ) -> Generator[int | None, None, None]:
        """Up to frame `last`, if given. Yields each frame's index, and may be closed there."""
        if key != self.key:
            yield from self.clear(key)
        elif self.was_whole and self._frames.ends_at(self.state.position):
            return
        state, due = self.state, time.monotonic() + _CHECKPOINT_INTERVAL_S
        with self._parts.open_output(state) as output:
            try:
                for captured in self._frames.after(state.position):
                    frame = captured.frame
                    merged = results.on(frame.index, frame.size)
                    job = OutputJob(captured, (), frame.size, zones, merged.skipped)
                    output.deliver(replace(job, objects=merged.objects))
                    state.position, state.frames = frame.index, state.frames + 1
                    state.skipped += bool(merged.skipped)
                    if time.monotonic() >= due:
                        output.then(partial(self._checkpoint, output, replace(state)))
                        due = time.monotonic() + _CHECKPOINT_INTERVAL_S
                    yield frame.index
                    if frame.index == last:
                        break
            finally:
                output.drain()
                output.then(partial(self._checkpoint, output, state))
                output.drain()

    def _checkpoint(self, output: OutputThread, state: RunState) -> None:
        state.written, state.zone_state = output.writer.sync(), output.zone_state
        self._save(state)

    def _save(self, state: RunState) -> None:
        self.was_whole = state.position is not None and state.position == self._frames.end
        stored = {name: getattr(state, name) for name in _STORED}
        self._store.save_state(SAVED, stored | {"key": self.key, "whole": self.was_whole})
