"""Puts a failure in the one line that a user sees, with its exit status."""

from contourflow.errors import InputError
from contourflow.io.live.credentials import redact
from contourflow.io.output.layout import OutputError
from contourflow.pipeline.context import RunError
from contourflow.transports.endpoint import AddressError
from contourflow.transports.keys import KeysError

BAD_INPUT, FAILED = 2, 1


def exit_status_of(error: BaseException) -> tuple[int, str] | None:
    """None for what nobody foresaw, which deserves its traceback."""
    if isinstance(error, InputError | AddressError | KeysError):
        return BAD_INPUT, one_line(str(error))
    if isinstance(error, RunError | OutputError):
        return FAILED, one_line(str(error))
    if isinstance(error, MemoryError):
        return FAILED, "out of memory"
    if isinstance(error, OSError):
        place = f"{error.filename}: " if error.filename else ""
        return FAILED, one_line(place + (error.strerror or str(error)))
    return None


def one_line(text: str) -> str:
    return " ".join(redact(line) for line in text.splitlines())
