"""`.state/layers.db`: each layer's records and masks, and how far the work has got."""

import math
import sqlite3
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgpack
from pydantic_core import from_json

from contourflow.errors import InputError
from contourflow.io.output import layout
from contourflow.io.output.append_file import whole_lines
from contourflow.transports.codec import Body, Message, decode, encode

RUN = "run"  # The layer of the run's own results, without edits.
SPENT = "spent"  # The name of the state that says what the edits have cost.
VERSION = 1
_NAME = "layers.db"
_BATCH_FRAMES = 256
_SCHEMA = f"""
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA user_version = {VERSION};
CREATE TABLE IF NOT EXISTS records (layer, frame, line, PRIMARY KEY (layer, frame));
CREATE TABLE IF NOT EXISTS masks (layer, frame, png, PRIMARY KEY (layer, frame));
CREATE TABLE IF NOT EXISTS confidences
    (layer, id, frame, confidence, PRIMARY KEY (layer, id, frame)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS objects (id PRIMARY KEY, first, label);
CREATE TABLE IF NOT EXISTS states (layer PRIMARY KEY, content);
"""


class LayerStore:
    """For any thread. The file is made on first use, so a run without edits has none.

    `RUN` reads from the folder those of its masks that no edit has replaced.
    """

    def __init__(self, folder: Path) -> None:
        self._folder, self._path = folder, folder / layout.STATE / _NAME
        self.lock = threading.RLock()
        self.version = 0  # It rises with each record that is added.
        self._connection: sqlite3.Connection | None = None

    @property
    def exists(self) -> bool:
        return self._path.exists()

    def read_log(self, edited_until: int) -> None:
        """Add the records that the run has written after that frame, and that are new here."""
        path = self._folder / layout.TRACKS
        with self._transaction():
            known = self.span(RUN)[1]
            after = edited_until if known is None else max(known, edited_until)
            try:
                for line in whole_lines(path, after):
                    self._add_record(RUN, from_json(line), line)
            except (ValueError, KeyError, TypeError):
                raise InputError(f"{path}: a line is not a record; was it edited?") from None

    def keep_masks(self, frames: Sequence[int]) -> Iterator[None]:
        """Take over the run's masks of those frames, a few at a time, before they are replaced."""
        last = self.span(RUN)[1]
        frames = [each for each in frames if last is not None and each <= last]
        for start in range(0, len(frames), _BATCH_FRAMES):
            with self._transaction():
                for frame in frames[start : start + _BATCH_FRAMES]:
                    row = RUN, frame, self._mask_in_folder(frame)
                    self._rows("INSERT OR IGNORE INTO masks VALUES (?, ?, ?)", *row)
            yield

    def add(self, layer: str, line: bytes, png: bytes | None) -> None:
        with self._transaction():
            frame = self._add_record(layer, from_json(line), line)
            self._rows("REPLACE INTO masks VALUES (?, ?, ?)", layer, frame, png)

    def record(self, layer: str, frame: int) -> Body | None:
        rows = self._rows("SELECT line FROM records WHERE layer = ? AND frame = ?", layer, frame)
        return from_json(rows[0][0]) if rows else None

    def mask(self, layer: str, frame: int) -> bytes | None:
        with self.lock:
            rows = self._rows("SELECT png FROM masks WHERE layer = ? AND frame = ?", layer, frame)
            return rows[0][0] if rows else self._mask_in_folder(frame) if layer == RUN else None

    def span(self, layer: str) -> tuple[int, int] | tuple[None, None]:
        """A layer's first and last frames."""
        end = "(SELECT {}(frame) FROM records WHERE layer = ?)"
        return self._rows(f"SELECT {end.format('min')}, {end.format('max')}", layer, layer)[0]

    def listed(self, object_id: int) -> tuple[int, int] | None:
        """The first and last frames on which the run lists an object."""
        query = "SELECT min(frame), max(frame) FROM confidences WHERE layer = ? AND id = ?"
        first, last = self._rows(query, RUN, object_id)[0]
        return None if first is None else (first, last)

    def frame_before(self, layer: str, frame: int) -> int | None:
        query = "SELECT max(frame) FROM records WHERE layer = ? AND frame < ?"
        return self._rows(query, layer, frame)[0][0]

    def confidences(self, layer: str, object_id: int, first: int, last: int) -> list[Any]:
        """Each frame that lists the object, with its confidence, or None where it is lost."""
        query = "SELECT frame, confidence FROM confidences WHERE layer = ? AND id = ?"
        return self._rows(f"{query} AND frame BETWEEN ? AND ?", layer, object_id, first, last)

    def objects(self) -> dict[int, tuple[int, str | None]]:
        """The run's own objects by id, each with its first frame and its label."""
        return {row[0]: row[1:] for row in self._rows("SELECT id, first, label FROM objects")}

    def state(self, name: str) -> Body | None:
        if not self.exists:
            return None
        rows = self._rows("SELECT content FROM states WHERE layer = ?", name)
        parts = msgpack.unpackb(rows[0][0]) if rows and rows[0][0] else None
        return parts and decode(parts, math.inf).body

    def save_state(self, name: str, body: Body | None) -> None:
        content = body and msgpack.packb(encode(Message("state", 0, body), math.inf))
        with self._transaction() as database:
            database.execute("REPLACE INTO states VALUES (?, ?)", (name, content))

    def sync(self) -> None:
        """From now on, a power cut loses nothing that was added."""
        self._rows("PRAGMA wal_checkpoint(TRUNCATE)")

    def keep_only(self, names: Collection[str]) -> None:
        with self._transaction() as database:
            stored = self._rows("SELECT layer FROM records UNION SELECT layer FROM states")
            others = set(stored) - {(each,) for each in names}
            for table in ("records", "masks", "confidences", "states"):
                database.executemany(f"DELETE FROM {table} WHERE layer = ?", others)

    def close(self) -> None:
        with self.lock:
            if self._connection is not None:
                self._connection.close()

    def _add_record(self, layer: str, record: Body, line: bytes) -> int:
        assert self._connection is not None
        run = self._connection.execute
        frame: int = record["frame"]
        self.version += 1
        run("REPLACE INTO records VALUES (?, ?, ?)", (layer, frame, line))
        for each in record["objects"]:
            row = layer, each["id"], frame, each["confidence"] if each["bbox"] else None
            run("REPLACE INTO confidences VALUES (?, ?, ?, ?)", row)
            if layer == RUN:
                run(
                    "INSERT INTO objects VALUES (?, ?, ?) "
                    "ON CONFLICT (id) DO UPDATE SET label = ifnull(excluded.label, label)",
                    (each["id"], frame, each.get("label")),
                )
        return frame

    def _mask_in_folder(self, frame: int) -> bytes | None:
        try:
            return (self._folder / layout.MASKS / layout.mask_name(frame)).read_bytes()
        except FileNotFoundError:
            return None

    def _rows(self, query: str, *values: Any) -> list[Any]:
        with self._database() as database:
            return database.execute(query, values).fetchall()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._database() as database, database:
            yield database

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        with self.lock:
            try:
                self._connection = self._connection or self._connect()
                yield self._connection
            except sqlite3.Error as error:
                raise layout.OutputError(f"cannot use {self._path}: {error}") from None

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self._path, check_same_thread=False)
        # So the write-ahead log needs no shared memory, which network disks lack.
        connection.execute("PRAGMA locking_mode = EXCLUSIVE")
        if (version := connection.execute("PRAGMA user_version").fetchone()[0]) > VERSION:
            raise InputError(f"{self._path}: it is of format {version}, but this reads {VERSION}")
        connection.executescript(_SCHEMA)
        return connection


def set_aside(folder: Path) -> None:
    """For layers whose log has been lost. The folder's results then take the run's place."""
    with layout.writing(folder):
        for path in (folder / layout.STATE).glob(f"{_NAME}*"):
            path.replace(path.with_name(f"unused-{path.name}"))
