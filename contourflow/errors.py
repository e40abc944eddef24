"""The error for bad input, and helpers for its messages."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class InputError(ValueError):
    """Bad usage or input. The message is one line that names the cause; commands exit with 2."""


@contextmanager
def error_context(file: object) -> Iterator[None]:
    """Name the file, if there is one, in the errors raised within."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{file}: {error}" if file else str(error)) from None


def nearest_name(wrong: str, valid: Iterable[str]) -> str:
    """Say which valid name was probably meant."""
    names = sorted(valid)
    close = get_close_matches(wrong, names, n=1, cutoff=0.5)
    return f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(names)}"
