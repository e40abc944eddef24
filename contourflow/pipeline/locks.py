"""Keeps two runs out of one folder of results."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from contourflow.errors import InputError

RUN_LOCK = "run.lock"  # The coordinator's, beside its checkpoints.
# An earlier coordinator whose supervisor was killed may still be closing its results.
RUN_LOCK_PATIENCE_S = 5


@contextmanager
def exclusive(path: Path, out: Path, patience_s: float) -> Iterator[None]:
    """The system lets go of the lock when its holder dies."""
    lock = FileLock(path)
    try:
        lock.acquire(timeout=patience_s)
    except Timeout:
        raise InputError(f"{out}: another run is writing its results there") from None
    try:
        yield
    finally:
        lock.release()
