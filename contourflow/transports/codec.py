"""Messages: a versioned msgpack header, followed by arrays as raw parts.

A body is in the plain form: None, bool, int, float, str, bytes, lists, dicts with text keys, and
arrays of numbers. Nothing in a message can name code to run.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import msgpack
import numpy as np

VERSION = 1
MAX_MESSAGE_BYTES = 256 * 2**20
MAX_HEADER_BYTES = 8 * 2**20
ARRAY_EXTENSION = 1
# Below this a part of its own costs more than a copy into the header, while there is room.
_INLINE_BYTES, _INLINE_ROOM_BYTES = 2**16, 2**20
_MAX_DIMENSIONS = 8
_DTYPES = {
    np.dtype(code).newbyteorder("<").str: np.dtype(code).newbyteorder("<")
    for code in ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]
}
_CODES = {dtype: code for code, dtype in _DTYPES.items()}

T = TypeVar("T")
Body = dict[str, Any]
Part = bytes | memoryview


class MessageError(ValueError):
    """A message that cannot be encoded or is invalid. The text names the cause."""


@dataclass(frozen=True, slots=True, eq=False)
class Message:
    kind: str
    id: int  # Chosen by the client, and repeated in the reply.
    body: Body
    pieces: bool = False  # Whether the client takes its reply in pieces: see `sockets.split`.

    def field(self, name: str, kind: type[T]) -> T:
        found = self.optional(name, kind)
        if found is None:
            raise MessageError(f"the message lacks its field {name!r}")
        return found

    def optional(self, name: str, kind: type[T]) -> T | None:
        found = self.body.get(name)
        if found is not None and type(found) is not kind:
            raise MessageError(f"field {name!r} is {type(found).__name__}, not {kind.__name__}")
        return found


def encode(message: Message, max_bytes: float = MAX_MESSAGE_BYTES) -> list[Part]:
    """The message's parts. They share memory with its arrays."""
    parts: list[Part] = [b""]
    room = _INLINE_ROOM_BYTES

    def pack_array(value: Any) -> msgpack.ExtType:
        nonlocal room
        if type(value) is not np.ndarray or value.dtype not in _CODES:
            raise TypeError(f"it holds {getattr(value, 'dtype', type(value).__name__)} data")
        content: bytes | int
        if value.nbytes <= min(_INLINE_BYTES, room):
            content, room = value.tobytes(), room - value.nbytes
        else:
            content = len(parts)
            parts.append(np.ascontiguousarray(value).data.cast("B"))
        description = msgpack.packb([_CODES[value.dtype], value.shape, content])
        return msgpack.ExtType(ARRAY_EXTENSION, description)

    header = {"v": VERSION, "kind": message.kind, "id": message.id, "body": message.body}
    if message.pieces:
        header["pieces"] = True
    try:
        parts[0] = msgpack.packb(header, default=pack_array, unicode_errors="backslashreplace")
    except (TypeError, ValueError, OverflowError) as error:
        raise MessageError(f"the message cannot be encoded: {error}") from None
    _check_size(parts, max_bytes)
    return parts


def decode(parts: Sequence[Part], max_bytes: float = MAX_MESSAGE_BYTES) -> Message:
    """Undo `encode`. Arrays come back C-contiguous, aligned and writable."""
    if not parts:
        raise MessageError("the message is empty")
    _check_size(parts, max_bytes)
    unused = dict(enumerate(parts[1:], 1))
    try:
        header = msgpack.unpackb(
            parts[0], ext_hook=lambda code, data: _unpack_array(code, data, unused), timestamp=1
        )
    except (ValueError, TypeError, OverflowError, msgpack.UnpackException) as error:
        raise MessageError(f"the header is malformed: {error or type(error).__name__}") from None
    if type(header) is not dict or type(header.get("v")) is not int:
        raise MessageError("the header is not a map with a version")
    if header["v"] != VERSION:
        raise MessageError(f"the message is of version {header['v']}; this side speaks {VERSION}")
    if unused:
        raise MessageError(f"part {min(unused)} belongs to no array")
    field = Message("", 0, header).field
    pieces = header.get("pieces") is True
    return Message(field("kind", str), field("id", int), field("body", dict), pieces)


def _check_size(parts: Sequence[Part], max_bytes: float) -> None:
    if len(parts[0]) > MAX_HEADER_BYTES:
        raise MessageError(f"the header is past the limit of {MAX_HEADER_BYTES:,} bytes")
    if sum(map(len, parts)) > max_bytes:
        raise MessageError(f"the message is past the limit of {max_bytes:,} bytes")


def _unpack_array(code: int, description: bytes, unused: dict[int, Part]) -> np.ndarray:
    if code != ARRAY_EXTENSION:
        raise ValueError(f"extension type {code} is unknown")
    name, shape, content = msgpack.unpackb(description)
    if name not in _DTYPES:
        raise ValueError(f"arrays of type {str(name)[:20]!r} are not allowed")
    if type(shape) is not list or len(shape) > _MAX_DIMENSIONS:
        raise ValueError(f"an array's shape must list at most {_MAX_DIMENSIONS} sides")
    if not all(type(side) is int and side >= 0 for side in shape):
        raise ValueError("an array's sides must be whole numbers")
    # A part is used once, so that a small message cannot expand into a large one.
    data = content if type(content) is bytes else unused.pop(content, None)
    if data is None or len(data) != math.prod(shape) * _DTYPES[name].itemsize:
        raise ValueError(f"an array of shape {shape} lacks its data, or has too much")
    array = np.ndarray(shape, _DTYPES[name], data)
    if array.dtype.kind == "b":
        return np.asarray(array.view(np.uint8) != 0)
    # Sums can round differently at another alignment. Bytes, as in whole frames, need no copy.
    return array if array.itemsize == 1 and array.flags.writeable else array.copy()
