"""State on disk that survives a kill at any moment: two alternating, checksummed files.

A file holds the magic line, the format's version, a sequence number, a CRC-32 and a count of
parts; then each part's length, and the parts of one message of the wire codec.
"""

import math
import os
import struct
import zlib
from pathlib import Path

from contourflow.errors import InputError
from contourflow.io.output.layout import writing
from contourflow.transports.codec import Body, Message, decode, encode

VERSION = 2  # Of the content too. Version 1 is read through `version1`.
_MAGIC = b"contourflow state\n"
_HEAD = struct.Struct(f"<{len(_MAGIC)}sIQII")


class DoubleBufferedFile:
    def __init__(self, stem: Path, sync: bool) -> None:
        """With `sync`, a write has reached the disk when it returns."""
        self._paths = [stem.with_suffix(".a"), stem.with_suffix(".b")]
        self._sync = sync
        self._sequence = 0
        self.version = VERSION  # Of what `read` gave.

    def read(self) -> Body | None:
        """The latest whole content, if any."""
        whole = [found for path in self._paths if (found := _read(path)) is not None]
        if not whole:
            return None
        self._sequence, self.version, body = max(whole, key=lambda found: found[0])
        return body

    def write(self, body: Body) -> int:
        """Gives the number of bytes written."""
        parts = encode(Message("state", 0, body), math.inf)
        parts.insert(0, struct.pack(f"<{len(parts)}Q", *map(len, parts)))
        sequence = self._sequence + 1
        checksum = sequence % 2**32
        for part in parts:
            checksum = zlib.crc32(part, checksum)
        # In place: truncating or renaming would make some file systems write each one out.
        path = self._paths[sequence % 2]
        with writing(path), os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
            file.write(_HEAD.pack(_MAGIC, VERSION, sequence, checksum, len(parts) - 1))
            file.writelines(parts)
            if self._sync:
                file.flush()
                os.fsync(file)
        self._sequence = sequence
        return _HEAD.size + sum(map(len, parts))


def _read(path: Path) -> tuple[int, int, Body] | None:
    try:
        content = memoryview(path.read_bytes())
        magic, version, sequence, checksum, count = _HEAD.unpack_from(content)
        if magic != _MAGIC:
            return None
        if not 1 <= version <= VERSION:
            raise InputError(f"{path}: it is of format {version}, but this release reads {VERSION}")
        lengths = struct.unpack_from(f"<{count}Q", content, _HEAD.size)
    except (FileNotFoundError, struct.error):
        return None
    parts, end = [], _HEAD.size + 8 * count
    for length in lengths:
        parts.append(content[end : end + length])
        end += length
    if zlib.crc32(content[_HEAD.size : end], sequence % 2**32) != checksum:
        return None
    return sequence, version, decode(parts, math.inf).body
