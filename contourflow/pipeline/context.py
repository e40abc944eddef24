"""A process's options for a run, how it is stopped, and the exit status of its errors."""

import gc
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from contourflow.errors import InputError
from contourflow.io.live.credentials import redact
from contourflow.io.output.layout import OutputError
from contourflow.transports.endpoint import AddressError
from contourflow.transports.keys import KeysError

BAD_INPUT, FAILED = 2, 1
# Takes an event's name and its data, and must not block.
Report = Callable[[str, dict[str, Any]], None]


class Stopped(BaseException):
    """Ends a wait, or work that may be thrown away, because the process is to stop."""


class RunError(RuntimeError):
    """A failure that is not the input's fault, already put in one line. Commands exit with 1."""


@contextmanager
def collector_paused() -> Iterator[None]:
    """For loading libraries, which makes many objects and no garbage."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class StopSignal:
    """Turns Ctrl-C and SIGTERM into `Stopped`, but only where nothing is left half done."""

    def __init__(self) -> None:
        self.requested = False
        self.ends_run = False  # If not, this process alone stops, and may be started again.
        self._interruptible = False

    @contextmanager
    def on(self, *signals: signal.Signals) -> Iterator[None]:
        if threading.current_thread() is not threading.main_thread():
            signals = ()
        before = [signal.signal(number, self._handle) for number in signals]
        hook = sys.unraisablehook
        if signals:
            sys.unraisablehook = partial(self._signal_again, signals[0], hook)
        try:
            yield
        finally:
            if signals:
                sys.unraisablehook = hook
            for number, handler in zip(signals, before, strict=True):
                signal.signal(number, handler)

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        self._interruptible = True
        try:
            if self.requested:
                raise Stopped
            yield
        finally:
            self._interruptible = False

    def _handle(self, *_: object) -> None:
        self.requested = True
        if self._interruptible:
            self._interruptible = False
            raise Stopped

    def _signal_again(
        self, number: int, hook: Callable[..., object], unraisable: "sys.UnraisableHookArgs"
    ) -> None:
        """Python drops what is raised in a finaliser or a callback from C, such as Numba's."""
        if unraisable.exc_type is not Stopped:
            hook(unraisable)
            return
        self._interruptible, main = True, threading.get_ident()

        def send() -> None:
            if self._interruptible:
                signal.pthread_kill(main, number)

        threading.Timer(0.05, send).start()


@dataclass(frozen=True, slots=True)
class RunContext:
    report: Report = lambda event, facts: None
    stop: StopSignal = field(default_factory=StopSignal)
    run: str = ""  # Shared by the processes of one `track` or `run`; empty under `node`.
    overwrite: bool = False
    resume: bool = False
    restarts: int = 0
    after_crash: bool = False  # Whether the last process crashed, as opposed to being killed.
    wait_for_camera: bool = True  # If not, a camera that is down at the start is an error.


def exit_status_of(error: BaseException) -> tuple[int, str] | None:
    """The status and a one-line message. None for an unexpected error, which needs a traceback."""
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
