"""A folder's records as they are at one moment, though a run rotates or replaces them."""

import os
import re
import weakref
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from contourflow.errors import InputError
from contourflow.io.output.layout import ARCHIVE, MASKS, MOVING, TRACKS
from contourflow.io.output.swap import HeldMasks

PART_NAME = re.compile(rf"\d{{8}}({re.escape(MOVING)})?")
# An open log outlasts its deletion, and the oldest go first. macOS allows 256 open files.
MAX_OPEN_LOGS = 100


class SnapshotPart:
    """`folders` are where its files may be, in the order in which a rotation moves them."""

    def __init__(self, folders: list[Path], keep_open: bool) -> None:
        self.folders, self.log = folders, folders[0] / TRACKS
        self.number = int(folders[-1].name)  # From 1, in the whole run.
        self._file = self.log.open("rb") if keep_open else None
        if self._file:
            weakref.finalize(self, self._file.close)
        self._stat = os.fstat(self._file.fileno()) if self._file else self.log.stat()
        self.length = self._stat.st_size
        self._masks: HeldMasks | None = None

    def hold_masks(self) -> None:
        for folder in self.folders:
            with suppress(FileNotFoundError):
                self._masks = self._masks or HeldMasks(folder / MASKS)

    def read_mask(self, name: str) -> bytes | None:
        if self._masks is not None:
            with suppress(FileNotFoundError):
                return self._masks.read(name)
        elif len(self.folders) == 1:  # In the archive, where it stays.
            with suppress(FileNotFoundError):
                return (self.folders[0] / MASKS / name).read_bytes()
        return None

    def is_in(self, folder: Path) -> bool:
        with suppress(FileNotFoundError):
            return os.path.samestat(self._stat, (folder / TRACKS).stat())
        return False

    def lines(self) -> Iterator[bytes]:
        try:
            file = self._file or self.log.open("rb")
        except FileNotFoundError:
            raise InputError(f"{self.log}: the run's cap has just deleted it; try again") from None
        try:
            offset = 0
            while offset < self.length:
                file.seek(offset)  # Several passes may share the file.
                line = file.readline(self.length - offset)
                if not line.endswith(b"\n"):
                    return  # Cut short by a kill, or still being written.
                offset += len(line)
                yield line
        finally:
            if file is not self._file:
                file.close()


def snapshot(folder: Path) -> list[SnapshotPart]:
    """Oldest first. Empty if the folder has no log."""
    while True:
        names = _part_names(folder)
        parts = _open_parts(folder, names)
        if names == _part_names(folder):
            return parts


def _part_names(folder: Path) -> list[str]:
    return sorted(p.name for p in (folder / ARCHIVE).glob("*") if PART_NAME.fullmatch(p.name))


def _open_parts(folder: Path, names: list[str]) -> list[SnapshotPart]:
    parts: list[SnapshotPart] = []
    for name in names:
        if not name.endswith(MOVING):
            with suppress(FileNotFoundError, NotADirectoryError):
                parts.append(SnapshotPart([folder / ARCHIVE / name], len(parts) < MAX_OPEN_LOGS))
    number = int(parts[-1].folders[0].name) + 1 if parts else 1
    archived = folder / ARCHIVE / f"{number:08}"
    folders = [folder, archived.with_suffix(MOVING), archived]
    for first in (0, 1):  # The newest log is at the top, or on its way into the archive.
        with suppress(FileNotFoundError, NotADirectoryError):
            newest = SnapshotPart(folders[first:], keep_open=True)
            newest.hold_masks()
            return [*parts, newest]
    return parts
