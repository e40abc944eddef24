"""Append-only files: the overlay, `tracks.jsonl`, and `events.jsonl`, which a cap leaves alone."""

import json
import logging
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from contourflow.errors import InputError
from contourflow.io.output import layout

log = logging.getLogger(__name__)

BLOCK_BYTES = 1 << 16


class AppendOnlyFile:
    """Opens at `length`, dropping what lies past it. Each append is all or nothing."""

    def __init__(self, path: Path, length: int) -> None:
        self.path = path
        self.length = length
        with layout.writing(path):
            self._file = path.open("ab", buffering=0)
            self._file.truncate(length)

    def append(self, piece: bytes) -> None:
        with layout.writing(self.path):
            try:
                rest = memoryview(piece)
                while rest:
                    rest = rest[self._file.write(rest) :]
            except BaseException:
                with suppress(OSError):
                    self._file.truncate(self.length)
                raise
        self.length += len(piece)

    def sync(self) -> None:
        with layout.writing(self.path):
            os.fsync(self._file.fileno())

    def close(self) -> None:
        self._file.close()


def log_end(path: Path) -> tuple[int, int | None]:
    """Where the last complete line of a track log ends, and that line's frame."""
    if not path.exists():
        return 0, None
    with path.open("rb") as file:
        begin, tail = file.seek(0, os.SEEK_END), b""
        while begin and tail.count(b"\n") < 2:
            step = min(begin, max(BLOCK_BYTES, len(tail)))
            begin = file.seek(begin - step)
            tail = file.read(step) + tail
    lines, newline, _ = tail.rpartition(b"\n")
    if not newline:
        return 0, None
    try:
        return begin + len(lines) + 1, int(json.loads(lines.rpartition(b"\n")[2])["frame"])
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path}: its last line is not a record; was it edited?") from None


def last_lines(path: Path, max_bytes: int) -> list[tuple[int, bytes]]:
    """The end of a track log, as each line with its frame."""
    with path.open("rb") as file:
        if file.seek(max(path.stat().st_size - max_bytes, 0)):
            file.readline()
        # A record begins with its frame, and parsing the contours would take long.
        return [(json.loads(line.partition(b",")[0] + b"}")["frame"], line) for line in file]


def event_lines(record: dict[str, Any]) -> bytes:
    when = {"frame": record["frame"], "time": record["time"]}
    lines = (json.dumps(when | event, separators=(",", ":")) for event in record.get("events", ()))
    return "".join(f"{line}\n" for line in lines).encode()


def open_events(folder: Path, last_index: int | None) -> AppendOnlyFile:
    """Opens the file for adding, without the events that a kill left with no record."""
    path = folder / layout.EVENTS
    if not path.exists():
        _collect(folder)
    while True:
        length, frame = log_end(path)
        if frame is None or (last_index is not None and frame <= last_index):
            return AppendOnlyFile(path, length)
        with layout.writing(path):
            os.truncate(path, length - 1)  # The last line is now incomplete; `log_end` skips it.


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
                            draft.write(event_lines(json.loads(line)))
                        except (ValueError, KeyError):
                            log.warning("%s: skipped a damaged record", records.name)
            draft.flush()
            os.fsync(draft.fileno())
        layout.draft_of(path).replace(path)
