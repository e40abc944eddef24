"""Serves a stream's events, alerts, snapshots and totals to clients, from its result folder."""

import heapq
import json
from contextlib import suppress
from pathlib import Path

import numpy as np

from contourflow.io.output import layout
from contourflow.io.output.alert_log import AlertLog, StoredAlerts
from contourflow.io.output.append_file import frame_of
from contourflow.io.output.event_log import EventLog
from contourflow.transports.codec import Body, Message, MessageError
from contourflow.transports.keys import NAME
from contourflow.zones import Totals, ZoneSet
from contourflow.zones.events import Event, reported_frame

_MAX_READERS = 64
_ORDER = {"appear": -1, "end": 1}  # Within one frame.
_IMAGES = (layout.SNAPSHOTS, layout.OBJECT_IMAGES)


class EventFeed:
    """The output thread posts, and any thread may read."""

    def __init__(self) -> None:
        self._folder: Path | None = None
        self._log: EventLog | None = None
        self._alerts: AlertLog | StoredAlerts | None = None
        self._totals: Totals | None = None
        self._recent: list[Event] = []
        self._written = self._opened_after = -1
        self.latest = -1  # The last frame that raised an event or an alert.
        self.view: Body | None = None  # For `status`.
        self._delivered: dict[str, int] = {}  # By reader: the last frame whose events it has had.

    def open(
        self, folder: Path, log: EventLog, last_index: int | None, alerts: AlertLog | None = None
    ) -> None:
        """Without `alerts`, nothing is being written."""
        self._opened_after = -1 if last_index is None else last_index
        with suppress(FileNotFoundError, ValueError):
            readers = json.loads(_readers_path(folder).read_bytes())["readers"]
            self._delivered = {name: min(at, self._opened_after) for name, at in readers.items()}
        self._totals, self._log, self._alerts = None, log, alerts or StoredAlerts(folder)
        self.post(self._opened_after)
        self._folder = folder

    def post(self, index: int) -> None:
        """Call once that frame's record is written: until then a kill would drop its events."""
        assert self._log and self._alerts
        recent, alerted = self._log.recent, self._alerts.last_frame
        raised = reported_frame(recent[-1]) if recent else -1
        if self._totals is None or raised == index:
            self._totals, self._recent = Totals(self._log.totals.stored()), list(recent)
        self.latest, self._written = max(raised, -1 if alerted is None else alerted), index

    def status(self, zone_set: ZoneSet) -> Body:
        totals = self._totals and self._totals.table(zone_set.zones, zone_set.lines)
        return {"totals": totals, "events": self._recent, "view": self.view}

    def poll(self, request: Message, epoch: str, cursor: list | None) -> tuple[Body, bool]:
        """The next frame that has events. A cursor says that the reader has dealt with the last."""
        reader = request.optional("reader", str)
        if reader is not None and not NAME.fullmatch(reader):
            raise MessageError("a reader's name may hold only letters, digits, - and _, 40 at most")
        written, latest, folder = self._written, self.latest, self._folder
        if folder is None:
            return {"cursor": cursor, "events": []}, False
        if cursor and cursor[0] == epoch:
            after = cursor[1]
        elif reader is not None:
            after = self._delivered.get(reader, self._opened_after)
        else:
            after = self._opened_after if cursor else written
        if reader is not None and self._delivered.get(reader) != after:
            self._remember(folder, reader, after)
        events: list[Event] = []
        if latest > after:
            logs = self._log, self._alerts if request.optional("alerts", bool) else None
            for line in heapq.merge(*(log.lines(after) for log in logs if log), key=frame_of):
                if (index := frame_of(line)) > written or (events and index > after):
                    break
                content, after = json.loads(line), index
                events += content.get("alerts", [content])
            events.sort(key=lambda each: _ORDER.get(each["type"], 0))
        return {"cursor": [epoch, after], "events": events}, bool(events) or cursor is None

    def snapshot(self, request: Message) -> Body:
        kind, _, name = request.field("path", str).rpartition("/")
        kind = kind or layout.SNAPSHOTS
        if kind not in _IMAGES or not layout.SNAPSHOT_NAME.fullmatch(name):
            raise MessageError("give the `snapshot` of an event")
        if self._folder is not None:
            path = (self._folder / kind / name).resolve()
            with suppress(FileNotFoundError):
                if path.is_relative_to(self._folder.resolve()):  # It may be a link.
                    return {"jpeg": np.frombuffer(path.read_bytes(), np.uint8)}
        return {}

    def _remember(self, folder: Path, reader: str, index: int) -> None:
        if reader not in self._delivered and len(self._delivered) >= _MAX_READERS:
            raise MessageError(f"a stream remembers {_MAX_READERS} readers at most")
        self._delivered[reader] = index
        with suppress(layout.OutputError):  # The writer meets a full disk too, and reports it.
            content = {"format": layout.FORMAT, "readers": self._delivered}
            layout.write_json(_readers_path(folder), content)


def _readers_path(folder: Path) -> Path:
    return folder / layout.STATE / "readers.json"
