"""Serves a stream's events, snapshots and totals to clients, from its result folder."""

import json
from contextlib import suppress
from pathlib import Path

import numpy as np

from contourflow.io.output import layout
from contourflow.io.output.event_log import EventLog, events_after
from contourflow.transports.codec import Body, Message, MessageError
from contourflow.transports.keys import NAME
from contourflow.zones import Totals, ZoneSet
from contourflow.zones.events import Event, reported_frame

_MAX_READERS = 64


class EventFeed:
    """The output thread posts, and any thread may read."""

    def __init__(self) -> None:
        self._folder: Path | None = None
        self._totals: Totals | None = None
        self._recent: list[Event] = []
        self._written = self._opened_after = -1
        self._delivered: dict[str, int] = {}  # By reader: the last frame whose events it has had.

    def open(self, folder: Path, log: EventLog, last_index: int | None) -> None:
        self._opened_after = -1 if last_index is None else last_index
        with suppress(FileNotFoundError, ValueError):
            readers = json.loads(_readers_path(folder).read_bytes())["readers"]
            self._delivered = {name: min(at, self._opened_after) for name, at in readers.items()}
        self._totals = None
        self.post(log, self._opened_after)
        self._folder = folder

    def post(self, log: EventLog, index: int) -> None:
        """Call once that frame's record is written: until then a kill would drop its events."""
        if self._totals is None or (log.recent and reported_frame(log.recent[-1]) == index):
            self._totals, self._recent = Totals(log.totals.stored()), list(log.recent)
        self._written = index

    def status(self, zone_set: ZoneSet) -> Body:
        totals = self._totals and self._totals.table(zone_set.zones, zone_set.lines)
        return {"totals": totals, "events": self._recent}

    def poll(self, request: Message, epoch: str, cursor: list | None) -> tuple[Body, bool]:
        """The next frame that has events. A cursor says that the reader has dealt with the last."""
        reader = request.optional("reader", str)
        if reader is not None and not NAME.fullmatch(reader):
            raise MessageError("a reader's name may hold only letters, digits, - and _, 40 at most")
        written, recent, folder = self._written, self._recent, self._folder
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
        if recent and reported_frame(recent[-1]) > after:
            for index, line in events_after(folder, after):
                if index > written or (events and index > after):
                    break
                events.append(json.loads(line))
                after = index
        return {"cursor": [epoch, after], "events": events}, bool(events) or cursor is None

    def snapshot(self, request: Message) -> Body:
        name = request.field("path", str).removeprefix(f"{layout.SNAPSHOTS}/")
        if not layout.SNAPSHOT_NAME.fullmatch(name):
            raise MessageError("give the `snapshot` of an event")
        if self._folder is not None:
            path = (self._folder / layout.SNAPSHOTS / name).resolve()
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
