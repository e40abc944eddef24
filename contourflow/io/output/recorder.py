"""Gives each record its events, snapshots and ground positions, and has it written."""

import json
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from contourflow.io.output import layout
from contourflow.io.output.append_file import last_lines, whole_lines
from contourflow.io.output.description import Size
from contourflow.io.output.object_log import Content, Portrait, portrait_in
from contourflow.io.output.writer import ResultWriter
from contourflow.io.overlay import draw_snapshot
from contourflow.results import FrameResult
from contourflow.zones import Ground, ZoneSet, by_kind, stretched
from contourflow.zones.events import Record, awaited, closing_events, from_version_1, with_occupants
from contourflow.zones.ground import default_anchor
from contourflow.zones.scene import CameraScene
from contourflow.zones.view import shown

# Plain data, and a stored format: `format`, the `frame` of the last record that it has seen, and
# the states of `zones` and of `ground`. Release 0.1.0's has no `format`.
State = dict[str, Any]
# Of one frame: takes an event's `snapshot` and its object's id.
Snapshot = Callable[[str, int], Content]
_FORMAT = 2
# A file's states are saved now and then, so that an edit's events are counted from near it.
_STATES, _SAVE_EVERY_FRAMES = Path(layout.STATE, "scenes.jsonl"), 100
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
        self.writer, writer.ground = writer, ground
        self.state: State = {"format": _FORMAT, "frame": -1, "zones": None, "ground": None}
        if zone_state and "format" in zone_state:
            self.state = zone_state
        elif zone_state and writer.first_size:
            zones = from_version_1(zone_state, writer.first_size)
            self.state |= {"frame": writer.synced_index or 0, "zones": zones}
        self._end_index, self._has_caught_up = end_index, False
        # For the snapshot of an object that is lost or removed.
        self._last_seen: dict[int, Snapshot] = {}
        self._latest: tuple[Record, Snapshot] | None = None

    def add(self, result: FrameResult, record: Record, zone_set: ZoneSet) -> bytes | None:
        """Gives the record's line, if the folder lacked it. Its events and ground are replaced.

        `zone_set` is in this frame's pixels.
        """
        frame = result.frame

        def snapshot(_: str, object_id: int) -> bytes:
            tracked = next((e for e in result.objects if e.id == object_id and e.bbox), None)
            return draw_snapshot(frame.image, tracked, shown(zone_set.places, record))

        record = record | {"size": list(frame.size)}
        mask, portrait = self.writer.mask_of(result), partial(portrait_in, frame.image)
        line = self.add_record(record, zone_set, mask, snapshot, portrait)
        self.writer.draw(result, record)
        return line

    def add_record(
        self,
        record: Record,
        zone_set: ZoneSet,
        mask: Content | None,
        snapshot: Snapshot,
        portrait: Portrait,
    ) -> bytes | None:
        """As `add`, without the overlay."""
        writer, size = self.writer, (record["size"][0], record["size"][1])
        writer.places = [*zone_set.zones, *zone_set.lines]
        is_new = writer.lacks(record["frame"])
        if is_new and not self._has_caught_up:
            self._catch_up(size)
        turn = self.state["frame"] // _SAVE_EVERY_FRAMES
        record = self._advance(record, size)
        is_due = self.state["frame"] // _SAVE_EVERY_FRAMES > turn and is_new
        if is_due and (writer.places or writer.ground) and writer.is_editable:
            self._save_state()
        self._last_seen |= {each["id"]: snapshot for each in record["objects"] if each["bbox"]}
        snapshots = self._snapshots(record, snapshot) if is_new else {}
        self._latest = (record, snapshot) if is_new else None
        ids = awaited(self.state["zones"])
        self._last_seen = {at: seen for at, seen in self._last_seen.items() if at in ids}
        wanted = portrait if writer.spec.snapshots else None
        return writer.add(record, size, mask, snapshots, wanted) if is_new else None

    def finish(self, index: int) -> None:
        """After a feed's last record: log what still awaited proof, as reported on `index`."""
        if self._latest is None or not self.state["zones"]:
            return
        (record, snapshot), self._latest = self._latest, None
        places, anchor = by_kind(self.writer.places), default_anchor(self.writer.ground)
        zones, events = closing_events(*places, self.state["zones"], record, anchor)
        if index == record["frame"]:  # Otherwise a resumed run drops them, and raises them again.
            self.state = self.state | {"zones": zones}
        record = {"frame": index, "time": record["time"], "events": events}
        self.writer.add_events(record, self._snapshots(record, snapshot))
        self.writer.objects.summaries.note(record)

    def take_over(self, folder: Path, before: int) -> None:
        """For an empty writer that gets `folder`'s records, unchanged `before` that frame.

        Up to the last state that was saved by then, their events are kept and not counted again.
        """
        with layout.writing(self.writer.spec.folder):
            (self.writer.spec.folder / _STATES).touch()  # So that the old ones are replaced.
        for line in whole_lines(folder / _STATES):
            with suppress(ValueError):  # A kill may have cut one short.
                if (state := json.loads(line))["frame"] < before:
                    self.state, self._has_caught_up = state, True
                    self._save_state()

    def _save_state(self) -> None:
        path = self.writer.spec.folder / _STATES
        with layout.writing(path), path.open("a") as file:
            file.write(json.dumps(self.state) + "\n")

    def _advance(self, record: Record, places_size: Size) -> Record:
        writer, size = self.writer, (record["size"][0], record["size"][1])
        if record["frame"] > self.state["frame"]:
            places = [stretched(each, places_size, size) for each in writer.places]
            scene = CameraScene(places, writer.ground, writer.first_size or size)
            state, record = scene.apply(self.state, record, record["frame"] == self._end_index)
            self.state = state | {"format": _FORMAT, "frame": record["frame"]}
        return record

    def _catch_up(self, size: tuple[int, int]) -> None:
        """Apply the stored records that the state has not seen, as a feed's frames are gone."""
        writer, folder = self.writer, self.writer.spec.folder
        if writer.last_index is not None and writer.last_index > self.state["frame"]:
            parts = [*layout.archived_parts(folder)[-1:], folder]
            for part in parts if writer.places or writer.ground else ():
                for index, line in last_lines(part / layout.TRACKS, _CATCH_UP_BYTES):
                    if index > self.state["frame"]:
                        self._advance({"size": list(size)} | json.loads(line), size)
        inside = writer.events.totals.inside
        if self.state["zones"] or any(inside.values()):
            self.state = self.state | {"zones": with_occupants(self.state["zones"], inside)}
        self.state = self.state | {"frame": -1 if writer.last_index is None else writer.last_index}
        self._has_caught_up = True

    def _snapshots(self, record: Record, of_frame: Snapshot) -> dict[str, Content]:
        snapshots: dict[str, Content] = {}
        for event in record.get("events", ()):
            name = layout.snapshot_name(record["frame"], event["id"])
            event["snapshot"] = name if self.writer.spec.snapshots else None
            if event["snapshot"] and name not in snapshots:
                snapshots[name] = self._last_seen.get(event["id"], of_frame)(name, event["id"])
        return snapshots
