"""Retries a stage that raises, and detects one that crashes or hangs."""

import faulthandler
import json
import logging
import mmap
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from traceback import extract_tb
from typing import TypeVar

from contourflow.errors import InputError

log = logging.getLogger(__name__)

T = TypeVar("T")
ATTEMPTS = 3
MAX_CALL_NAME = 32
_HEADER_BYTES = 512
_REMEMBERED_CALLS = 8
_TICK_S = 0.25
_HARD_TIMEOUT_FACTOR = 3


class StageFailed(Exception):
    """A stage cannot process this frame, which is therefore skipped."""


def retry(node: str, step: Callable[[], T]) -> T:
    for _ in range(ATTEMPTS):
        try:
            return step()
        except InputError:
            raise
        except (Exception, SystemExit) as error:
            cause = describe(error)
            log.debug("%s failed", node, exc_info=True)
    raise StageFailed(f"{node} failed {ATTEMPTS} times: {cause}")


def describe(error: BaseException) -> str:
    """One line, with the place where the error was raised."""
    frames = extract_tb(error.__traceback__)
    place = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}{place}"


class CrashRecord:
    """Ends a worker that hangs, and tells the next one which call crashed or hung it.

    The file holds the call in progress. Only a fault of the process itself adds a traceback after
    that, so kills and freezes from outside leave no mark.
    """

    def __init__(self, path: Path, hang_s: float, after_crash: bool) -> None:
        """`after_crash` reports a crash that left no traceback, such as a call to `exit`."""
        self._hang_s = hang_s
        self._call: str | None = None
        self._crashes: dict[str, int] = {}
        self._file = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        previous = path.read_bytes()
        with suppress(ValueError):  # There is no header yet.
            call = previous[:MAX_CALL_NAME].decode().strip()
            self._crashes = json.loads(previous[MAX_CALL_NAME:_HEADER_BYTES])
            traceback = previous[_HEADER_BYTES:].decode(errors="replace").strip()
            if call and (traceback or after_crash):
                self._crashes[call] = self._crashes.pop(call, 0) + 1
            if traceback:
                log.warning("the last process crashed or hung:\n%s", traceback)
        self._crashes = dict(list(self._crashes.items())[-_REMEMBERED_CALLS:])
        header = " " * MAX_CALL_NAME + json.dumps(self._crashes)
        os.write(self._file, header.encode().ljust(_HEADER_BYTES))
        os.ftruncate(self._file, _HEADER_BYTES)
        self._header = mmap.mmap(self._file, _HEADER_BYTES)  # Saves two system calls per step.
        faulthandler.enable(self._file, all_threads=False)
        threading.Thread(target=self._watch, name="watchdog", daemon=True).start()

    @contextmanager
    def guarding(self, node: str, call: str) -> Iterator[None]:
        if self._crashes.get(call, 0) >= ATTEMPTS:
            raise StageFailed(f"{node} crashed or hung {ATTEMPTS} times")
        self._set_call(call)
        try:
            yield
        finally:
            self._set_call(None)

    def _set_call(self, call: str | None) -> None:
        self._call = call
        self._header[:MAX_CALL_NAME] = (call or "").encode().ljust(MAX_CALL_NAME)

    def _watch(self) -> None:
        # Ticks are counted, and not seconds, since no tick passes while the process is frozen.
        seen, ticks = None, 0
        while True:
            # Code that hangs while it holds the GIL stops this thread too.
            timeout_s = self._hang_s * _HARD_TIMEOUT_FACTOR
            faulthandler.dump_traceback_later(timeout_s, file=self._file, exit=True)
            time.sleep(_TICK_S)
            seen, ticks = self._call, ticks + 1 if self._call == seen else 0
            if seen is not None and ticks * _TICK_S >= self._hang_s:
                faulthandler.dump_traceback(self._file)
                os._exit(1)
