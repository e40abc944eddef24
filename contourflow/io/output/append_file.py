"""Append-only files: the overlay, `tracks.jsonl`, and `events.jsonl`."""

import json
import os
from contextlib import suppress
from pathlib import Path

from contourflow.errors import InputError
from contourflow.io.output import layout
from contourflow.zones.events import reported_frame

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
        return begin + len(lines) + 1, reported_frame(json.loads(lines.rpartition(b"\n")[2]))
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(f"{path}: its last line is not a record; was it edited?") from None


def last_lines(path: Path, max_bytes: int) -> list[tuple[int, bytes]]:
    """The end of a track log, as each line with its frame."""
    with path.open("rb") as file:
        if file.seek(max(path.stat().st_size - max_bytes, 0)):
            file.readline()
        return [(frame_of(line), line) for line in file]


def frame_of(line: bytes) -> int:
    """Records and events begin with the record's frame, and parsing the rest would take long."""
    (frame,) = json.loads(line.partition(b",")[0] + b"}").values()
    return int(frame)
