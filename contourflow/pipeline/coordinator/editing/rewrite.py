"""Writes the merged results over the folder's, from the first frame.

They take the same way as a run's own, so masks, records, events and the overlay agree, and zones
and lines count from the start.
"""

import time
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from contourflow.io.output import layout
from contourflow.pipeline.coordinator.checkpoint import RunState
from contourflow.pipeline.coordinator.editing.file_frames import FileFrames
from contourflow.pipeline.coordinator.editing.merge import Results
from contourflow.pipeline.coordinator.editing.store import LayerStore
from contourflow.pipeline.coordinator.output_thread import OutputJob, OutputThread
from contourflow.zones import ZoneSet

SAVED = "saved"  # The name of its state in the store.
_CHECKPOINT_INTERVAL_S = 1.0
_STORED = ("position", "frames", "skipped", "zone_state", "written")


@dataclass
class Rewriter:
    folder: Path
    store: LayerStore
    frames: FileFrames
    open_output: Callable[[RunState], AbstractContextManager[OutputThread]]

    def __post_init__(self) -> None:
        saved = self.store.state(SAVED)
        self.has_begun = saved is not None  # If not, the folder holds the run's own results.
        self.key: str | None = saved and saved["key"]  # Names what is being written.
        self.state = RunState("", {}, **{name: saved[name] for name in _STORED if saved})
        self.was_whole = bool(saved and saved["whole"])  # The run may have added frames since.

    @property
    def is_whole(self) -> bool:
        return self.frames.end is not None and self.state.position == self.frames.end

    def clear(self, key: str) -> Generator[None, None, None]:
        yield from self.store.copy_masks()
        self.store.follow_log(False)
        self.has_begun, self.key, self.state = True, None, RunState("", {})
        self._save(self.state)
        self.store.sync()
        layout.clear_frames(self.folder)
        self.key = key
        self._save(self.state)

    def run(
        self, key: str, results: Results, zones: ZoneSet, last: int | None
    ) -> Generator[int | None, None, None]:
        """Up to frame `last`, if given. Yields each frame's index, and may be closed there."""
        if key != self.key:
            yield from self.clear(key)
        elif self.was_whole and next(self.frames.after(self.state.position), None) is None:
            return
        state, due = self.state, time.monotonic() + _CHECKPOINT_INTERVAL_S
        with self.open_output(state) as output:
            try:
                for captured in self.frames.after(state.position):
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
        self.was_whole = state.position is not None and state.position == self.frames.end
        stored = {name: getattr(state, name) for name in _STORED}
        self.store.save_state(SAVED, stored | {"key": self.key, "whole": self.was_whole})
