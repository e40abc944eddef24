"""Append-only files: videos, and logs such as `tracks.jsonl`."""

import json
import os
from bisect import bisect_right
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import dropwhile, takewhile
from pathlib import Path

from contourflow.errors import InputError
from contourflow.io.output import layout
from contourflow.zones.events import reported_frame

BLOCK_BYTES = 1 << 16
MAX_HELD_BYTES = 4 * 2**20  # Past it, the oldest are lost.


class AppendOnlyFile:
    """Opens at `length`, dropping what lies past it. Each append is all or nothing.

    If it `holds`, what cannot be written waits in memory, and only `sync` raises.
    """

    def __init__(self, path: Path, length: int, holds: bool = False) -> None:
        self.path, self.length, self._holds = path, length, holds
        self._held: deque[bytes] = deque()
        self._held_bytes = 0
        with layout.writing(path):
            self._file = path.open("ab", buffering=0)
            if self._file.tell() != length:  # Its time of change tells when it last grew.
                self._file.truncate(length)

    def append(self, piece: bytes) -> None:
        if not self._holds:
            self._write(piece)
            return
        self._held.append(piece)
        self._held_bytes += len(piece)
        try:
            self._write_held()
        except layout.OutputError:
            while self._held_bytes > MAX_HELD_BYTES:
                self._held_bytes -= len(self._held.popleft())

    def lines(self, after: int) -> Iterator[bytes]:
        """A log's lines of later frames, with those that are held. Any thread may call it."""
        held = list(self._held)
        for line in whole_lines(self.path, after):
            yield line
            after = frame_of(line) if held else after
        for piece in held:
            if frame_of(piece) > after:
                yield from piece.splitlines(keepends=True)

    def sync(self) -> None:
        self._write_held()
        with layout.writing(self.path):
            os.fsync(self._file.fileno())

    def close(self) -> None:
        with suppress(layout.OutputError):
            self._write_held()
        self._file.close()

    def _write_held(self) -> None:
        while self._held:
            self._write(self._held[0])
            self._held_bytes -= len(self._held.popleft())

    def _write(self, piece: bytes) -> None:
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


def cut_after(path: Path, last_index: int | None) -> tuple[int, int | None]:
    """As `log_end`, of a log without the lines whose frames have no record."""
    while True:
        length, frame = log_end(path)
        if frame is None or (last_index is not None and frame <= last_index):
            return length, frame
        with layout.writing(path):
            os.truncate(path, length - 1)  # The last line is now incomplete; `log_end` skips it.


def last_lines(path: Path, max_bytes: int) -> list[tuple[int, bytes]]:
    """The end of a track log, as each line with its frame."""
    with path.open("rb") as file:
        if file.seek(max(path.stat().st_size - max_bytes, 0)):
            file.readline()
        return [(frame_of(line), line) for line in file]


def whole_lines(path: Path, after: int | None = None) -> Iterator[bytes]:
    """A log's lines, or those of the frames `after` one. It may be growing, or missing."""
    with suppress(FileNotFoundError), path.open("rb") as file:

        def seek_line(offset: int) -> None:
            """To the first line that begins at `offset` or later."""
            file.seek(max(offset - 1, 0))
            if offset:
                file.readline()

        def frame_at(offset: int) -> float:
            seek_line(offset)
            line = file.readline()
            return frame_of(line) if line.endswith(b"\n") else float("inf")

        if after is not None:
            seek_line(bisect_right(range(file.seek(0, os.SEEK_END)), float(after), key=frame_at))
        # What was added during the search may be too early, and a line may be completed later.
        lines = takewhile(lambda line: line.endswith(b"\n"), file)
        yield from dropwhile(lambda line: after is not None and frame_of(line) <= after, lines)


def count_records(folder: Path, after: int | None) -> tuple[int, int]:
    """How many a folder has of the frames `after` one, and how many of those were skipped."""
    count = skipped = 0
    for part in (*layout.archived_parts(folder), folder):
        for line in whole_lines(part / layout.TRACKS, after):
            count, skipped = count + 1, skipped + (b',"skipped":' in line)
    return count, skipped


def frame_of(line: bytes) -> int:
    """Records and events begin with the record's frame, and parsing the rest would take long."""
    (frame,) = json.loads(line.partition(b",")[0] + b"}").values()
    return int(frame)
