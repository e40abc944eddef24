"""An index of a folder's `objects.jsonl`, with a short row for each object. It is a cache.

Rows have a fixed width, so that NumPy filters a month of them in a millisecond. The head says how
many are complete, and how much of the log they cover.
"""

import logging
import os
import threading
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import BinaryIO

import numpy as np
from pydantic import BaseModel
from pydantic_core import from_json

from contourflow.algorithms.arrays import Array
from contourflow.errors import InputError
from contourflow.io.output import layout
from contourflow.limits import MAX_OBJECTS
from contourflow.zones.summaries import FORMAT, Summary, is_real

log = logging.getLogger(__name__)

_COPIED = {"start": "<f8", "end": "<f8", "id": "<i8", "first_frame": "<i8", "last_frame": "<i8"}
ROW = np.dtype([*_COPIED.items(), ("kind", "<u4")])
_KEY = ["id", "first_frame"]
_VERSION = 1
_ROWS, _HEAD = Path(layout.STATE, "review.rows"), Path(layout.STATE, "review.json")
_BATCH_BYTES = 2**20
_CHECKED_BYTES = 4096
_CHUNK_ROWS = 2**16

# What objects are filtered by: the label, and the key and the name of each zone that was visited.
Kind = tuple[str, tuple[tuple[str, str], ...]]


class Head(BaseModel, frozen=True):
    version: int = _VERSION
    rows: int = 0
    kinds: tuple[Kind, ...] = ()
    length: int = 0  # Of the log.
    mark: tuple[int, int] = (0, 0)  # Tells whether that much of the log is still the same.


@dataclass(frozen=True, slots=True)
class FolderObjects:
    """A folder's objects at one moment."""

    path: Path
    stored: int
    unwritten: Array
    going_on: Array
    kinds: list[Kind]
    progress: float  # Below 1 while the index is being made.

    def chunks(self) -> Iterator[Array]:
        for first in range(0, self.stored, _CHUNK_ROWS):
            count = min(_CHUNK_ROWS, self.stored - first)
            yield np.fromfile(self.path, ROW, count, offset=first * ROW.itemsize)
        yield self.unwritten
        yield self.going_on


class ObjectIndex:
    """Any thread may use it."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._lock = folder, threading.Lock()
        self._head: Head | None = None

    def objects(self, last_index: int, going_on: Iterable[Summary]) -> FolderObjects:
        """With those `going_on`, but for any that the record `last_index` has just ended."""
        with self._lock:
            progress, unwritten = self._extend(last_index)
            head, path = self._head or Head(), self._folder / _ROWS
        numbers = {kind: number for number, kind in enumerate(head.kinds)}
        ended, rows = _rows_of(unwritten, numbers), _rows_of(going_on, numbers)
        known = set(ended[_KEY].tolist())
        if len(rows) and head.rows:
            first = max(head.rows - MAX_OBJECTS, 0)
            latest = np.fromfile(path, ROW, head.rows - first, offset=first * ROW.itemsize)
            known.update(latest[_KEY].tolist())
        rows = rows[np.array([key not in known for key in rows[_KEY].tolist()], bool)]
        return FolderObjects(path, head.rows, ended, rows, list(numbers), progress)

    def catch_up(self, last_index: int) -> None:
        while self.objects(last_index, ()).progress < 1:
            time.sleep(0.001)  # Lets a question take the lock.

    def _extend(self, last_index: int) -> tuple[float, list[Summary]]:
        """By one batch. Gives the share of the log that is read, and what a full disk left out.

        The lines of frames after `last_index` wait, since a restart drops them.
        """
        with (self._folder / layout.OBJECTS).open("rb") as file:
            head = self._head = self._valid_head(file)
            summaries, length = [], file.seek(head.length)
            for line in takewhile(lambda each: each.endswith(b"\n"), file.readlines(_BATCH_BYTES)):
                if summary := self._parsed(line):
                    if summary["reported_frame"] > last_index:
                        break
                    summaries.append(summary)
                length += len(line)
            has_more = length - head.length >= _BATCH_BYTES
            try:
                if length > head.length:
                    self._head = self._append(head, summaries, length, _mark(file, length))
            except layout.OutputError:
                if has_more:
                    raise
                return 1.0, summaries
            return length / os.fstat(file.fileno()).st_size if has_more else 1.0, []

    def _valid_head(self, file: BinaryIO) -> Head:
        with suppress(FileNotFoundError, ValueError):
            head = self._head or Head.model_validate_json((self._folder / _HEAD).read_bytes())
            is_whole = (self._folder / _ROWS).stat().st_size >= head.rows * ROW.itemsize
            if is_whole and (head.version, head.mark) == (_VERSION, _mark(file, head.length)):
                return head
        return Head()

    def _parsed(self, line: bytes) -> Summary | None:
        try:
            summary: Summary = from_json(line)
            version = summary["format"]
        except (ValueError, KeyError, TypeError):
            log.warning("%s: skipped a damaged line", self._folder / layout.OBJECTS)
            return None
        if version != FORMAT:
            raise InputError(f"its objects have format {version!r}; this release reads {FORMAT}")
        return summary

    def _append(
        self, head: Head, summaries: list[Summary], length: int, mark: tuple[int, int]
    ) -> Head:
        numbers = {kind: number for number, kind in enumerate(head.kinds)}
        rows, path = _rows_of(summaries, numbers), self._folder / _ROWS
        with layout.writing(path):
            path.parent.mkdir(exist_ok=True)
            with path.open("ab") as file:
                file.truncate(head.rows * ROW.itemsize)
                file.write(rows.tobytes())
                file.flush()
                os.fsync(file)
        head = Head(rows=head.rows + len(rows), kinds=tuple(numbers), length=length, mark=mark)
        layout.write_whole(self._folder / _HEAD, head.model_dump_json().encode())
        return head


def _mark(file: BinaryIO, length: int) -> tuple[int, int]:
    """An edit replaces the log, and a power cut may change its end."""
    begin = file.seek(max(length - _CHECKED_BYTES, 0))
    return os.fstat(file.fileno()).st_ino, zlib.crc32(file.read(length - begin))


def _rows_of(summaries: Iterable[Summary], numbers: dict[Kind, int]) -> Array:
    """Of the objects that are probably real. New kinds are added to `numbers`."""
    rows = []
    for each in summaries:
        if each["frames"] and is_real(each):
            names = {key: name for _, kind, key, name, _ in each["places"] if kind == "zone"}
            zones = tuple((key, names.get(key, key)) for key in sorted(each["zones"]))
            kind = numbers.setdefault((each["label"] or "object", zones), len(numbers))
            rows.append((*(each[key] for key in _COPIED), kind))
    return np.array(rows, ROW)
