"""Brings a file's folder up to date with its command log, and knows how far that has got."""

import shutil
from collections import defaultdict
from collections.abc import Generator
from functools import partial

import numpy as np

from contourflow.algorithms.arrays import Mask
from contourflow.io.edits.merge import Results
from contourflow.io.edits.parts import END
from contourflow.io.edits.store import RUN, SPENT
from contourflow.io.output import layout
from contourflow.io.output.description import Size
from contourflow.io.output.recorder import Recorder
from contourflow.io.output.revision import Revision
from contourflow.io.output.swap import delete_retired, new_draft, swap_in
from contourflow.io.output.writer import ResultWriter
from contourflow.pipeline.coordinator.checkpoint import RunState
from contourflow.pipeline.coordinator.editing.edited_file import EditedFile
from contourflow.pipeline.coordinator.output_thread import OutputJob
from contourflow.pipeline.coordinator.parts import StreamParts
from contourflow.results import TrackedObject

# Yields the frame that it is at, and may be closed there.
Steps = Generator[int | None, None, None]


class Saver:
    def __init__(self, parts: StreamParts, file: EditedFile) -> None:
        self._parts, self._file, self._folder = parts, file, parts.folder

    def is_outdated(self, results: Results, held: int) -> bool:
        """Whether the frames that the folder holds, up to `held`, have to be revised."""
        contents = self._file.contents
        # The run may have added frames, whose events do not follow from the revised ones.
        if contents.scene != self._file.scene(results.log) or 0 <= contents.last < held:
            return True
        if contents.spans is None:
            return contents.edits != results.plan.digests
        return bool(self._changed(results, held).any())

    def revise(self, results: Results, held: int, has_run: bool) -> Steps:
        """Replace all but the overlay, in one step."""
        parts, file, contents = self._parts, self._file, self._file.contents
        changed, scene = self._changed(results, held), self._file.scene(results.log)
        stale = np.flatnonzero(changed).tolist()
        yield from file.store.keep_masks(stale)
        with new_draft(self._folder) as draft:
            with layout.writing(draft):
                shutil.copyfile(self._folder / layout.SOURCE, draft / layout.SOURCE)
            spec = parts.output_spec.model_copy(update={"folder": draft, "overlay": False})
            with ResultWriter(spec, parts.source.name, parts.source.fps) as writer:
                recorder = Recorder(writer, None, results.log.places_on().ground, file.end_index)
                has_same_places = contents.scene == scene
                # Frames that the run has added since were counted without the edits before.
                same_until = min([*stale, held, held if contents.last < 0 else contents.last])
                recorder.take_over(self._folder, same_until if has_same_places else 0)
                revision = self._revision(results)
                for index, line in revision.write_records(recorder, changed.item, has_same_places):
                    parts.server.results.post(index, line)
                    yield index
                writer.sync()
            yield from revision.write_portraits(draft)
            firsts = [contents.overlay_from, *stale[:1], None if has_same_places else 0]
            if (self._folder / layout.OVERLAY).exists() or parts.stream.overlay:
                first = min((each for each in firsts if each is not None), default=None)
                contents = contents.changed(overlay_from=first)
            contents = contents.changed(
                scene=scene,
                spans=results.recipe(),
                last=max(held, contents.last) if has_run else END,
                zone_state=recorder.state,
            )
            contents.write(draft)
            file.store.sync()
            with file.store.lock:  # It reads the masks that it has not kept from the folder.
                swap_in(self._folder)
                file.contents = contents
        parts.show_events()
        file.store.keep_only([RUN, SPENT, *(each.layer for each in results.plan.passes)])
        delete_retired(self._folder)

    def append(self, results: Results, held: int | None, last: int, has_run: bool) -> Steps:
        """Add the frames after `held`, which no run is going to write."""
        file, places = self._file, results.log.places_on()
        stale, has_overlay = file.contents.overlay_from, self._parts.stream.overlay
        file.note(
            # A kill would leave the overlay behind the records.
            overlay_from=(held or 0) if stale is None and has_overlay else stale,
            scene=self._file.scene(results.log),
            spans=results.recipe(),
            last=file.contents.last if has_run else END,
        )
        state = RunState("", {}, zone_state=None if held is None else file.contents.zone_state)
        with self._parts.open_output(state, file.end_index) as output:
            try:
                for captured in file.frames.after(held):
                    frame = captured.frame
                    objects, skipped = self._objects_on(results, frame.index, frame.size)
                    output.deliver(OutputJob(captured, (), frame.size, places, skipped, objects))
                    yield frame.index
                    if frame.index >= last:
                        break
            finally:
                output.drain()
                output.writer.sync()
                file.note(zone_state=output.zone_state, overlay_from=stale)

    def draw_overlay(self, results: Results) -> Steps:
        file, fps = self._file, self._parts.source.fps
        with new_draft(self._folder) as draft:
            revision = self._revision(results)
            yield from revision.write_overlay(draft, file.contents.overlay_from or 0, fps)
            contents = file.contents.changed(overlay_from=None)
            contents.write(draft)
            swap_in(self._folder)
            file.contents = contents
        delete_retired(self._folder)

    def _changed(self, results: Results, held: int) -> Mask:
        """By frame: whether its objects differ from those in the folder."""
        contents, changed = self._file.contents, np.zeros(held + 1, bool)
        if contents.spans is None:
            return ~changed
        before = [(first, min(last, contents.last), tag) for first, last, tag in contents.spans]
        by_tag = defaultdict(list)
        for first, last, tag in [*before, *results.recipe()]:
            by_tag[tag].append(slice(first, min(last, held) + 1))
        for parts in by_tag.values():
            differs = np.zeros_like(changed)
            for part in parts:
                differs[part] ^= True
            changed |= differs
        return changed

    def _revision(self, results: Results) -> Revision:
        frames, objects_on = self._file.frames, partial(self._objects_on, results)
        places_at = results.log.places_on().at
        return Revision(self._folder, frames.size, objects_on, frames.at, places_at)

    @staticmethod
    def _objects_on(
        results: Results, index: int, size: Size
    ) -> tuple[list[TrackedObject], str | None]:
        merged = results.on(index, size)
        return merged.objects, merged.skipped
