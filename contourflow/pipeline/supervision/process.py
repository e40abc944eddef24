"""One supervised process: starting it, reading its events, and deciding when it starts again."""

import json
import os
import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from typing import Any

from contourflow.pipeline.launch.model import Process
from contourflow.pipeline.supervision.entry import EVENT_MARK
from contourflow.pipeline.supervision.forkserver import Spawner, is_frozen

FROZEN_S = 3
_STABLE_S = 30  # A process that lasted this long has its crash count reset.
_FIRST_DELAY_S, _MAX_DELAY_S = 0.25, 30
_KILLS_BEFORE_BACKOFF = 5  # In a row and before it was ready, as when memory runs out.
_NOT_A_CRASH = (0, -signal.SIGKILL, -signal.SIGTERM, -signal.SIGHUP)


class ManagedProcess:
    def __init__(self, process: Process, is_reloaded: bool = False) -> None:
        self.process = process
        self.is_reloaded = is_reloaded  # Whether an edit of the launch file started it.
        self.pid: int | None = None
        self.restarts = 0
        self.ready = False
        self.done = False  # Its work is done, so it is not started again.
        self.problem: str | None = None
        self.restart_at = 0.0
        self.crashed = False  # Whether it last ended by a crash, as opposed to a kill.
        self.crashes = 0  # In a row.
        self.failed_starts = 0  # Deaths in a row before it was ready.
        self._began = 0.0
        self._frozen_since: float | None = None
        self._unread = b""
        self._status: int | None = None

    def start(self, spawner: Spawner, config: dict[str, Any]) -> None:
        """Raises OSError if the process cannot be made just now."""
        with ExitStack() as theirs, ExitStack() as ours:
            (stdin, stdin_writer), (self.output, stdout) = os.pipe(), os.pipe()
            self._stdin = ours.enter_context(os.fdopen(stdin_writer, "wb", buffering=0))
            ours.callback(os.close, self.output)
            theirs.callback(os.close, stdin)
            theirs.callback(os.close, stdout)
            self.pid = spawner.start(self.process, stdin, stdout)
            self._pipes = ours.pop_all()
        self._began, self._frozen_since, self._unread = time.monotonic(), None, b""
        self._status = None
        os.set_blocking(self.output, False)
        with suppress(BrokenPipeError):
            self._stdin.write(json.dumps(config).encode() + b"\n")

    def has_ended(self, wait: bool = False) -> bool:
        if self.pid is not None and self._status is None:
            pid, status = os.waitpid(self.pid, 0 if wait else os.WNOHANG)
            self._status = os.waitstatus_to_exitcode(status) if pid else None
        return self._status is not None

    def send(self, number: signal.Signals) -> None:
        # Until it is waited for, its id cannot pass to another process.
        if self.pid is not None and self._status is None:
            os.kill(self.pid, number)

    def events(self) -> Iterator[tuple[str, dict[str, Any]]]:
        """New events. Any other output of the process is returned as warnings."""
        with suppress(BlockingIOError):
            self._unread += os.read(self.output, 2**20)
        *lines, self._unread = self._unread.split(b"\n")
        for line in lines:
            text, _, event = line.partition(EVENT_MARK)
            if text:
                yield "warning", {"text": text.decode(errors="replace")}
            with suppress(ValueError):  # Cut off by a kill, or no event at all.
                name, data = json.loads(event)
                yield name, data

    def end_if_frozen(self) -> None:
        if self.pid is None or not is_frozen(self.pid):
            self._frozen_since = None
        elif self._frozen_since is None:
            self._frozen_since = time.monotonic()
        elif time.monotonic() - self._frozen_since >= FROZEN_S:
            self.problem = f"was frozen for {FROZEN_S} s"
            self.send(signal.SIGKILL)

    def request_stop(self) -> None:
        """Tell it that the run is over."""
        self.done = True
        if self.pid is not None:
            self._stdin.close()
            self.send(signal.SIGCONT)

    def freeze(self) -> None:
        """Until it is sent SIGCONT."""
        self.send(signal.SIGSTOP)
        while self.pid is not None and not (self.has_ended() or is_frozen(self.pid)):
            time.sleep(0.001)

    def reap(self) -> float:
        """Record that the process has ended, and return the delay before its next start."""
        assert self._status is not None
        self.pid, status = None, self._status
        self._pipes.close()
        if time.monotonic() - self._began > _STABLE_S:
            self.crashes = 0
        self.crashed = status not in _NOT_A_CRASH
        self.crashes += self.crashed
        self.failed_starts = 0 if self.ready else self.failed_starts + 1
        self.ready = False
        self.problem = self.problem or _describe_exit(status)
        excess_kills = self.failed_starts - _KILLS_BEFORE_BACKOFF
        doublings = self.crashes - 2 if self.crashed else excess_kills - 1
        delay_s = min(_FIRST_DELAY_S * 2 ** min(doublings, 10), _MAX_DELAY_S)
        delay_s = delay_s if doublings >= 0 else 0
        self.restart_at = time.monotonic() + delay_s
        return delay_s

    def entry(self) -> dict[str, Any]:
        """Its part of `nodes.json`."""
        return {
            "pid": self.pid,
            "node": self.process.node,
            "role": self.process.role,
            "stream": self.process.stream,
            "address": self.process.address or None,
            "state": "down" if self.pid is None else "ready" if self.ready else "starting",
            "restarts": self.restarts,
            "problem": self.problem,
        }


def _describe_exit(status: int) -> str:
    return f"exited with status {status}" if status >= 0 else f"ended: {signal.strsignal(-status)}"
