"""`.state/layers.db`: each layer's records and masks, and how far the work has got."""

import math
import sqlite3
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgpack
from pydantic_core import from_json

from contourflow.errors import InputError
from contourflow.io.output import layout
from contourflow.transports.codec import Body, Message, decode, encode

RUN = "run"  # The layer of the run's own results, without edits.
VERSION = 1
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

    While the folder holds the run's own results, `RUN` follows its log and reads its masks.
    """

    def __init__(self, folder: Path) -> None:
        self._folder, self._path = folder, folder / layout.STATE / "layers.db"
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        self._log_offset: int | None = None  # None while the log is not followed.

    def follow_log(self, follows: bool) -> None:
        with self._lock:
            self._log_offset = 0 if follows else None

    def read_log(self) -> None:
        """Add the records that the run has written since this was last called."""
        with self._lock, suppress(FileNotFoundError):
            if self._log_offset is None:
                return
            known = self.span(RUN)[1]
            with (self._folder / layout.TRACKS).open("rb") as log, self._transaction():
                log.seek(self._log_offset)
                for line in (line for line in log if line.endswith(b"\n")):
                    record = _parsed(line, log.name)
                    if known is None or record["frame"] > known:
                        self._add_record(RUN, record, line)
                    self._log_offset += len(line)

    def copy_masks(self) -> Iterator[None]:
        """Take over the run's masks, a few at a time, before the folder's are replaced."""
        query = "SELECT frame FROM records WHERE layer = ?1 AND frame > ?2 ORDER BY frame LIMIT ?3"
        after = self._rows("SELECT ifnull(max(frame), -1) FROM masks WHERE layer = ?", RUN)[0][0]
        while frames := self._rows(query, RUN, after, _BATCH_FRAMES):
            with self._transaction():
                for (after,) in frames:
                    self._add_mask(RUN, after, self._mask_in_folder(after))
            yield

    def add(self, layer: str, line: bytes, png: bytes | None) -> None:
        with self._transaction():
            self._add_mask(layer, self._add_record(layer, from_json(line), line), png)

    def record(self, layer: str, frame: int) -> Body | None:
        rows = self._rows("SELECT line FROM records WHERE layer = ? AND frame = ?", layer, frame)
        return from_json(rows[0][0]) if rows else None

    def mask(self, layer: str, frame: int) -> bytes | None:
        with self._lock:
            rows = self._rows("SELECT png FROM masks WHERE layer = ? AND frame = ?", layer, frame)
            return rows[0][0] if rows else self._mask_in_folder(frame) if layer == RUN else None

    def span(self, layer: str) -> tuple[int, int] | tuple[None, None]:
        """A layer's first and last frames."""
        end = "(SELECT {}(frame) FROM records WHERE layer = ?1)"
        return self._rows(f"SELECT {end.format('min')}, {end.format('max')}", layer)[0]

    def confidences(self, layer: str, object_id: int, first: int, last: int) -> list[Any]:
        """Each frame that lists the object, with its confidence, or None where it is lost."""
        query = "SELECT frame, confidence FROM confidences WHERE layer = ? AND id = ?"
        return self._rows(f"{query} AND frame BETWEEN ? AND ?", layer, object_id, first, last)

    def objects(self) -> dict[int, tuple[int, str | None]]:
        """The run's own objects by id, each with its first frame and its label."""
        return {row[0]: row[1:] for row in self._rows("SELECT id, first, label FROM objects")}

    def state(self, name: str) -> Body | None:
        if not self._path.exists():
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
        others = f"layer NOT IN ({', '.join('?' * len(names))})"
        with self._transaction() as database:
            for table in ("records", "masks", "confidences", "states"):
                database.execute(f"DELETE FROM {table} WHERE {others}", tuple(names))

    def close(self) -> None:
        with self._lock:
            if self._connection is not None:
                self._connection.close()

    def _add_record(self, layer: str, record: Body, line: bytes) -> int:
        assert self._connection is not None
        run = self._connection.execute
        frame: int = record["frame"]
        run("REPLACE INTO records VALUES (?, ?, ?)", (layer, frame, line))
        for each in record["objects"]:
            row = layer, each["id"], frame, each["confidence"] if each["bbox"] else None
            run("REPLACE INTO confidences VALUES (?, ?, ?, ?)", row)
            if layer == RUN:
                run(
                    "INSERT INTO objects VALUES (?1, ?2, ?3) "
                    "ON CONFLICT (id) DO UPDATE SET label = ifnull(?3, label)",
                    (each["id"], frame, each.get("label")),
                )
        return frame

    def _add_mask(self, layer: str, frame: int, png: bytes | None) -> None:
        self._rows("REPLACE INTO masks VALUES (?, ?, ?)", layer, frame, png)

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
        with self._lock:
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


def _parsed(line: bytes, path: str) -> Body:
    try:
        return dict(from_json(line))
    except (ValueError, TypeError):
        raise InputError(f"{path}: a line is not a record; was it edited?") from None
