"""PNG files of label images, made from their runs. zlib takes twice as long."""

import struct
import zlib

import numpy as np

from contourflow.algorithms.arrays import Array
from contourflow.io.palette import MASK_PALETTE

_LONGEST, _END, _ADLER_MODULUS = 258, 256, 65521
# One Huffman code (RFC 1951) serves all files. The longest repeat, symbol 285, is a single 0.
_WIDTHS = np.array([9] * 227 + [10] * 58 + [1])


def _reversed(code: int, width: int) -> int:
    return int(f"{code:0{width}b}"[::-1], 2)


_CODES = np.array(
    [_reversed(256 + n, 9) for n in range(227)] + [_reversed(966 + n, 10) for n in range(58)]
)


def _repeats() -> Array:
    """The bits and their number for 3 to 257 more of the last byte. Its distance is a 0."""
    table = [(0, 0)] * 3
    for symbol, extra in enumerate([0] * 8 + [n // 4 for n in range(4, 24)], _END + 1):
        table += [(_CODES[symbol] | more << 10, 10 + extra + 1) for more in range(2**extra)]
    return np.array(table).T


def _header() -> Array:
    """A last block that states its code: 286 symbols, one distance, and their widths."""
    order = (16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1)
    codes = {9: (0, 1), 1: (1, 2), 10: (3, 2)}  # Of the widths themselves.
    fields = [(1, 1), (2, 2), (286 - 257, 5), (0, 5), (len(order) - 4, 4)]
    fields += [(codes.get(width, (0, 0))[1], 3) for width in order]
    return np.array(fields + [codes[width] for width in (*_WIDTHS, 1)]).T


_REPEATS, _HEADER = _repeats(), _header()


def encode_labels(labels: Array) -> bytes:
    """uint8 gives a palette image, and uint16 a grey one."""
    (height, width), is_wide = labels.shape, labels.dtype == np.uint16
    pixels = labels.astype(">u2").view(np.uint8) if is_wide else labels
    rows = np.empty((height, 1 + pixels.shape[1]), np.uint8)
    rows[:, 0], rows[:, 1:] = is_wide, pixels
    if is_wide:  # The filter "Sub" makes a run of pixels a run of bytes.
        rows[:, 3:] -= pixels[:, :-2]
    chunks = {
        b"IHDR": struct.pack(">IIBB3x", width, height, *((16, 0) if is_wide else (8, 3))),
        **({} if is_wide else {b"PLTE": MASK_PALETTE.tobytes()}),
        b"IDAT": _compressed(rows.ravel()),
        b"IEND": b"",
    }
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        for kind, data in chunks.items()
    )


def _compressed(data: Array) -> bytes:
    """As zlib's format. A run is its byte, the longest repeats that fit, and the rest."""
    starts = np.append(0, np.flatnonzero(data[1:] != data[:-1]) + 1)
    values, lengths = data[starts], np.diff(starts, append=len(data))
    longest, rest = np.divmod(lengths - 1, _LONGEST)
    byte, byte_width = _CODES[values], _WIDTHS[values]
    is_short = rest < 3  # Too short for a repeat.
    again = byte * (rest > 0) | (byte << byte_width) * (rest > 1)
    runs = np.empty((2, len(starts), 2), np.int64)
    runs[0, :, 0], runs[1, :, 0] = byte, byte_width + 2 * longest
    runs[0, :, 1] = np.where(is_short, again, _REPEATS[0, rest])
    runs[1, :, 1] = np.where(is_short, rest * byte_width, _REPEATS[1, rest])
    bits, widths = np.hstack([_HEADER, runs.reshape(2, -1), [[_CODES[_END]], [_WIDTHS[_END]]]])

    ends = np.cumsum(widths)
    places, size = ends - widths, -(-int(ends[-1]) // 8)
    # No two fields share a bit, so sums place them. Each reaches into the next word at most.
    sums = np.bincount(places >> 5, bits << (places & 31), size // 4 + 2).astype(np.int64)
    words = (sums & 0xFFFFFFFF) + np.roll(sums >> 32, 1)

    weights = lengths * (2 * (len(data) - starts) - lengths + 1) // 2 % _ADLER_MODULUS
    checks = (len(data) + weights @ values, 1 + lengths @ values)
    adler = struct.pack(">HH", *(each % _ADLER_MODULUS for each in checks))
    return b"\x78\x01" + words.astype("<u4").tobytes()[:size] + adler
