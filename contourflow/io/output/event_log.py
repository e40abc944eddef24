"""`events.jsonl`, which a cap leaves alone, and the totals that are counted from it."""

import json
import logging
import os
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from contourflow.errors import InputError
from contourflow.io.output import layout
from contourflow.io.output.append_file import (
    AppendOnlyFile,
    cut_after,
    last_lines,
)
from contourflow.zones import Totals
from contourflow.zones.events import Event, Record, stamped_events

log = logging.getLogger(__name__)

RECENT_EVENTS = 50
_RECENT_BYTES = 2**16
# A feed's totals are saved whenever the file has grown by so much, and a restart counts the rest.
_SAVE_EVERY_BYTES = 2**20


class EventLog:
    """Opens without the events that a kill left with no record, the last of which is `last_index`.

    Only an `endless` source's totals are saved, since a file's events may be rewritten.
    """

    def __init__(self, folder: Path, last_index: int | None, endless: bool) -> None:
        path = folder / layout.EVENTS
        if not path.exists():
            _collect(folder)
        self._file = AppendOnlyFile(path, cut_after(path, last_index)[0], holds=endless)
        self._saved_path = folder / layout.STATE / "totals.json" if endless else None
        self._is_synced = False
        self.totals, self._saved_length = self._saved_totals()
        try:
            with path.open("rb") as file:
                file.seek(self._saved_length)
                for line in file:
                    self.totals.add(json.loads(line))
            latest = last_lines(path, _RECENT_BYTES)[-RECENT_EVENTS:]
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{path}: a line is not an event; was it edited?") from None
        self.recent = deque((json.loads(line) for _, line in latest), RECENT_EVENTS)

    def add(self, record: Record) -> None:
        events = stamped_events(record)
        self._file.append(_lines(events))
        self._is_synced = False
        for event in events:
            self.totals.add(event)
        self.recent.extend(events)

    def lines(self, after: int) -> Iterator[bytes]:
        return self._file.lines(after)

    def sync(self) -> None:
        if not self._is_synced:
            self._file.sync()
            self._is_synced = True
        length = self._file.length
        if self._saved_path and length - self._saved_length >= _SAVE_EVERY_BYTES:
            content = {"format": layout.FORMAT, "length": length} | self.totals.stored()
            layout.write_json(self._saved_path, content)
            self._saved_length = length

    def close(self) -> None:
        self._file.close()

    def _saved_totals(self) -> tuple[Totals, int]:
        if self._saved_path:
            with suppress(FileNotFoundError, ValueError):
                saved = json.loads(self._saved_path.read_bytes())
                if saved["format"] == layout.FORMAT and saved["length"] <= self._file.length:
                    return Totals(saved), saved["length"]
            self._saved_path.unlink(missing_ok=True)
        return Totals(), 0


def _lines(events: list[Event]) -> bytes:
    return "".join(f"{json.dumps(each, separators=(',', ':'))}\n" for each in events).encode()


def _collect(folder: Path) -> None:
    """From the records, for a folder that was written without this file."""
    path = folder / layout.EVENTS
    with layout.writing(path):
        with layout.draft_of(path).open("wb") as draft:
            for part in (*layout.archived_parts(folder), folder):
                with (part / layout.TRACKS).open("rb") as records:
                    # Parsing every record's contours would take long.
                    for line in (line for line in records if b'"type"' in line):
                        try:
                            draft.write(_lines(stamped_events(json.loads(line))))
                        except (ValueError, KeyError):
                            log.warning("%s: skipped a damaged record", records.name)
            draft.flush()
            os.fsync(draft.fileno())
        layout.draft_of(path).replace(path)
