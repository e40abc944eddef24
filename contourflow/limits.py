"""Stated limits. Input past them is refused before memory is spent on it."""

from pathlib import Path

from contourflow.errors import InputError

MAX_FRAME_SIDE_PX = 16_384
MAX_FRAME_PIXELS = 8192 * 8192
MIN_FRAME_SIDE_PX = 16
MAX_OBJECTS = 255  # At a time.
MAX_OBJECT_ID = 65_535  # That a user may choose; the most that a 16-bit PNG holds.
MAX_TEXT_FILE_BYTES = 128 * 2**20  # Polygon and detection files.
MAX_MODEL_BYTES = 2**31 - 1  # ONNX's own: a larger model keeps its weights in a second file.
MAX_MODEL_PIXELS = 4096 * 4096  # Of a detector's input.


def check_frame_size(width: int, height: int, name: str) -> None:
    """Refuse an image of an unsupported size; `name` says where it came from."""
    if max(width, height) > MAX_FRAME_SIDE_PX or width * height > MAX_FRAME_PIXELS:
        raise InputError(
            f"{name}: {width}x{height} is past the limit of {MAX_FRAME_SIDE_PX} pixels a side "
            f"and {MAX_FRAME_PIXELS:,} pixels in all"
        )
    if min(width, height) < MIN_FRAME_SIDE_PX:
        raise InputError(f"{name}: {width}x{height} is under {MIN_FRAME_SIDE_PX} pixels a side")


def check_file_size(path: Path, max_bytes: int) -> None:
    if path.stat().st_size > max_bytes:
        raise InputError(f"{path}: the file is past the limit of {max_bytes:,} bytes")


def check_object_count(count: int) -> None:
    if count > MAX_OBJECTS:
        raise InputError(f"{count} objects are past the limit of {MAX_OBJECTS} at a time")
