"""Totals from the first frame on, while the folder's own events are still to be written again."""

import time

from contourflow.io.edits.store import RUN
from contourflow.io.prompts.command_log import CommandLog
from contourflow.pipeline.coordinator.editing.edited_file import EditedFile
from contourflow.transports.codec import Body
from contourflow.zones import Totals, update_zones
from contourflow.zones.events import stamped_events
from contourflow.zones.ground import default_anchor

_TURN_S = 0.05  # Then other requests are served.


class Recount:
    """For one version of the log. One thread advances it; any may read `totals`."""

    def __init__(self, file: EditedFile, log: CommandLog) -> None:
        zones = self._zones = log.places_on().at(file.frames.size)
        self._file, self.log, self._ground = file, log, log.places_on().ground
        self._counted, self._index = Totals(), file.frames.first
        self._state: Body | None = None
        self.totals = self._counted.table(zones.zones, zones.lines)

    def advance(self, has_run: bool) -> bool:
        """Count on for a short while. Returns whether more frames are ready."""
        file, zones, deadline = self._file, self._zones, time.monotonic() + _TURN_S
        results = file.results()
        layers = [RUN] if has_run else [each.layer for each in results.plan.passes]
        last = max((file.store.span(each)[1] or 0 for each in layers), default=-1)
        while (is_ready := self._index <= last) and time.monotonic() < deadline:
            merged = results.on(self._index, file.frames.size, with_masks=False)
            if merged.pending:
                is_ready = False
                break
            if merged.time is not None and not merged.skipped:
                record: Body = {"frame": self._index, "time": merged.time}
                record |= {
                    "size": file.frames.size,
                    **file.view_on(self._index),
                    "objects": [o.record() for o in merged.objects],
                }
                is_last = self._index == file.end_index
                self._state, events = update_zones(
                    zones.zones,
                    zones.lines,
                    self._state,
                    record,
                    is_last,
                    default_anchor(self._ground),
                )
                for event in stamped_events(record | {"events": events}):
                    self._counted.add(event)
            self._index += file.frames.every
        self.totals = self._counted.table(zones.zones, zones.lines)
        return is_ready
