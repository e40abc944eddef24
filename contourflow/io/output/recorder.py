"""Gives each record its events, snapshots and ground positions, and has it written."""

import json
from typing import Any

from contourflow.frames import Frame
from contourflow.io.output import layout
from contourflow.io.output.append_file import last_lines
from contourflow.io.output.writer import ResultWriter
from contourflow.io.overlay import draw_snapshot
from contourflow.results import FrameResult, TrackedObject
from contourflow.zones import Ground, ZoneSet
from contourflow.zones.events import Record, from_version_1, with_occupants
from contourflow.zones.scene import Scene

# Plain data, and a stored format: `format`, the `frame` of the last record that it has seen, and
# the states of `zones` and of `ground`. Release 0.1.0's has no `format`.
State = dict[str, Any]
_FORMAT = 2
_CATCH_UP_BYTES = 2**25  # Of each log: minutes of records, where a checkpoint is seconds old.


class Recorder:
    """Goes on from `zone_state`, which may be older than the writer's records, or None.

    The stored events decide who is inside, so none is raised twice, however old the state is.
    `end_index` is a file's last frame.
    """

    def __init__(
        self,
        writer: ResultWriter,
        zone_state: State | None = None,
        ground: Ground | None = None,
        end_index: int | None = None,
    ) -> None:
        self._writer, writer.ground = writer, ground
        self.state: State = {"format": _FORMAT, "frame": -1, "zones": None, "ground": None}
        if zone_state and "format" in zone_state:
            self.state = zone_state
        elif zone_state and writer.first_size:
            zones = from_version_1(zone_state, writer.first_size)
            self.state |= {"frame": writer.synced_index or 0, "zones": zones}
        self._end_index, self._has_caught_up = end_index, False
        # For the snapshot of an object that is lost or removed.
        self._last_seen: dict[int, tuple[Frame, TrackedObject]] = {}

    def add(self, result: FrameResult, record: Record, zone_set: ZoneSet) -> bytes | None:
        """Gives the record's line, if the folder lacked it. Its events and ground are replaced."""
        writer, frame = self._writer, result.frame
        writer.places = [*zone_set.zones, *zone_set.lines]
        writer.places_at(frame.size)
        is_new = writer.lacks(frame.index)
        if is_new and not self._has_caught_up:
            self._catch_up(frame.size)
        record = self._advance(record | {"size": list(frame.size)})
        self._last_seen |= {each.id: (frame, each) for each in result.objects if each.bbox}
        snapshots = self._add_snapshots(record, frame) if is_new else {}
        awaited = self._awaited()
        self._last_seen = {at: seen for at, seen in self._last_seen.items() if at in awaited}
        return writer.write(result, record, snapshots)

    def _advance(self, record: Record) -> Record:
        writer, size = self._writer, (record["size"][0], record["size"][1])
        if record["frame"] > self.state["frame"]:
            scene = Scene(writer.places_at(size), writer.ground, writer.first_size or size)
            state, record = scene.apply(self.state, record, record["frame"] == self._end_index)
            self.state = state | {"format": _FORMAT, "frame": record["frame"]}
        return record

    def _catch_up(self, size: tuple[int, int]) -> None:
        """Apply the stored records that the state has not seen, as a feed's frames are gone."""
        writer, folder = self._writer, self._writer.spec.folder
        if writer.last_index is not None and writer.last_index > self.state["frame"]:
            parts = [*layout.archived_parts(folder)[-1:], folder]
            for part in parts if writer.places or writer.ground else ():
                for index, line in last_lines(part / layout.TRACKS, _CATCH_UP_BYTES):
                    if index > self.state["frame"]:
                        self._advance({"size": list(size)} | json.loads(line))
        inside = writer.events.totals.inside
        if self.state["zones"] or any(inside.values()):
            self.state = self.state | {"zones": with_occupants(self.state["zones"], inside)}
        self.state = self.state | {"frame": -1 if writer.last_index is None else writer.last_index}
        self._has_caught_up = True

    def _add_snapshots(self, record: Record, frame: Frame) -> dict[str, bytes]:
        snapshots: dict[str, bytes] = {}
        for event in record.get("events", ()):
            name = layout.snapshot_name(frame.index, event["id"])
            event["snapshot"] = name if self._writer.spec.snapshots else None
            if event["snapshot"] and name not in snapshots:
                shown, tracked = self._last_seen.get(event["id"], (frame, None))
                places = self._writer.places_at(shown.size)
                snapshots[name] = draw_snapshot(shown.image, tracked, places)
        return snapshots

    def _awaited(self) -> set[int]:
        """The objects that raise an event if they are not seen again."""
        state = self.state["zones"] or {"zones": {}, "lines": {}}
        ids = {at for visits in state["zones"].values() for at in visits}
        for line in state["lines"].values():
            ids |= {at for at, passage in line["passages"].items() if "label" in passage}
        return set(map(int, ids))
