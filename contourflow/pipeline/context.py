"""What a process is told besides the launch file, and how it is told to stop."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

# Takes an event's name and its facts, and must not block.
Report = Callable[[str, dict[str, Any]], None]


class Stopped(BaseException):
    """Ends a wait, or work that may be thrown away, because the process is to stop."""


class RunError(RuntimeError):
    """A failure that is not the input's fault, already put in one line. Commands exit with 1."""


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
        try:
            yield
        finally:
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


@dataclass(frozen=True, slots=True)
class RunContext:
    report: Report = lambda event, facts: None
    stop: StopSignal = field(default_factory=StopSignal)
    run: str = ""  # Shared by the processes of one `track` or `run`; empty under `node`.
    overwrite: bool = False
    resume: bool = False
    restarts: int = 0
    after_crash: bool = False  # Whether the last process ended by its own doing.
    wait_for_camera: bool = True  # If not, a camera that is down at the start is an error.
