"""Reads a user's text file."""

from pathlib import Path

from contourflow.errors import InputError
from contourflow.limits import MAX_TEXT_FILE_BYTES, check_file_size


def read_text(path: Path) -> str:
    try:
        check_file_size(path, MAX_TEXT_FILE_BYTES)
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    if not text.strip():
        raise InputError(f"{path}: the file is empty")
    return text
