"""Reads a file's run and its frames again, and adds hindsight's edits to the command log."""

import logging
from collections.abc import Generator
from contextlib import closing

from contourflow.algorithms.geometry.boxes import covered_fraction
from contourflow.errors import InputError
from contourflow.frames import Frame
from contourflow.hindsight.edits import edits_of, misfit
from contourflow.hindsight.scan import Scan
from contourflow.io.edits.merge import Results
from contourflow.io.edits.plan import Pass
from contourflow.io.edits.spans import LayerFrame
from contourflow.io.edits.store import RUN
from contourflow.io.prompts.command_log import CommandLog, named_by
from contourflow.io.prompts.stored import Hindsight, Places, Prompt, encode_mask
from contourflow.pipeline.coordinator.editing.edited_file import EditedFile
from contourflow.pipeline.coordinator.editing.passes import PassTracker
from contourflow.pipeline.coordinator.editing.saving import Steps
from contourflow.pipeline.coordinator.parts import StreamParts

log = logging.getLogger(__name__)

# Frames that may be tracked backwards: in any case, and for each frame of the file.
_BACK_FRAMES, _BACK_SHARE = 60, 0.15
_MIN_CONFIDENCE = 0.7  # It sinks as an outline loses its object.
_MAX_COVERED = 0.5  # Of an outline's box, by another object's.
_SMOOTH_S = 0.5  # To either side.


def is_wanted(parts: StreamParts) -> bool:
    stream = parts.stream
    finds_objects = stream.auto or stream.classes or stream.detections
    return bool(finds_objects and parts.launch.full_settings.tracks.hindsight)


def left_alone(stored: CommandLog) -> frozenset[int]:
    """The ids that have been named. Hindsight keeps out of them, so that each keeps its meaning."""
    undone = [each for each in stored.undone if not isinstance(each, Places)]
    return frozenset(named_by([*stored.all_edits, *stored.of_run, *undone]))


class SecondLook:
    """If it is stopped, it starts again, and reuses what it has tracked."""

    def __init__(self, parts: StreamParts, file: EditedFile, passes: PassTracker) -> None:
        self._parts, self._file, self._passes = parts, file, passes
        self._credit = 0.0

    def run(self, results: Results) -> Steps:
        parts, frames, named = self._parts, self._file.frames, left_alone(results.log)
        tracks = {at for at in results.first_frames if at not in named and results.is_automatic(at)}
        others = len(set(results.ids) - tracks)
        count = parts.stream.count and max(parts.stream.count - others, 0)
        not_ours = results.first_frames.keys() - tracks
        scan = Scan(frames.every / parts.source.fps, count or None, not_ours)
        starts = {at for at in tracks if results.first_frames[at] > frames.first}
        leads, self._credit = dict[int, Prompt](), _BACK_FRAMES + _BACK_SHARE * len(frames.indices)
        for frame in frames.sweep() if tracks else ():
            if record := self._file.store.record(RUN, frame.index):
                scan.add(record | {"size": frame.size}, frame.image)
                for track in sorted(starts & {e["id"] for e in record["objects"] if e["bbox"]}):
                    starts.remove(track)
                    lead = yield from self._lead(track, frame, results, len(starts))
                    leads |= {track: lead} if lead else {}
            yield frame.index
        objects = scan.finish()
        if problem := misfit(objects, frames.indices):
            log.warning("the count is %d, but %s", parts.stream.count, problem)
        has_boxes = parts.stream.classes or parts.stream.detections
        radius = round(_SMOOTH_S * parts.source.fps) if has_boxes else 0

        def decide(stored: CommandLog) -> CommandLog:
            if left_alone(stored) != named:
                return stored
            earlier, taken = stored.hindsight, {*named, *not_ours}
            used = [stored.highest_reserved(), *taken, *results.first_frames]
            next_id = max(parts.state.loop.next_id, max(used) + 1)
            edits = edits_of(objects, leads, frames.indices, next_id, taken, radius)
            number = earlier.count if earlier.edits else stored.count
            return stored.with_hindsight(
                Hindsight(last=frames.last, count=number, edits=(*earlier.edits, *edits))
            )

        self._file.store.sync()
        parts.server.commands.change(decide)

    def _lead(
        self, track: int, frame: Frame, results: Results, later_starts: int
    ) -> Generator[None, None, Prompt | None]:
        """Track an object backwards from its start, for as long as it is surely itself."""
        store, frames, index, size = self._file.store, self._file.frames, frame.index, frame.size
        mask = encode_mask(LayerFrame(store, RUN, index, size).object(track).mask)
        lead = Prompt(frame=index, id=track, scope="backward", size=size, mask=mask, automatic=True)
        try:
            lead.command()
        except InputError:  # Too little of it shows to start from.
            return None
        # Most need a few frames and some need many, so each may take more than its share.
        share = min(3 / (later_starts + 1), 1)
        most = int(min(share * self._credit, frames.cheap_backwards))
        job = Pass.of([lead], True, max(index - most * frames.every, frames.first))
        start = index
        with closing(self._passes.run(job, results)) as steps:
            for at in range(index - frames.every, (job.end or 0) - 1, -frames.every):
                while store.record(job.layer, at) is None and next(steps, False) is not False:
                    yield None
                self._credit -= 1
                if not self._is_itself(job, at):
                    break
                start = at
        store.save_state(job.layer, None)
        return lead.model_copy(update={"back_to": start}) if start < index else None

    def _is_itself(self, job: Pass, index: int) -> bool:
        own, run = (LayerFrame(self._file.store, n, index, (0, 0)).listed for n in (job.layer, RUN))
        found = own.get(job.prompts[0].id)
        if not (found and found["bbox"] and found["confidence"] >= _MIN_CONFIDENCE):
            return False
        boxes = (each["bbox"] for each in run.values() if each["bbox"])
        return all(covered_fraction(found["bbox"], box) < _MAX_COVERED for box in boxes)
