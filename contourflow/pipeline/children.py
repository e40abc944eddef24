"""One supervised process: starting it, hearing it, and deciding when it starts again."""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import psutil

from contourflow.pipeline.placement import Process
from contourflow.pipeline.roles import ONE_THREAD

EVENT_MARK = b"\x1e"
GRACE_S = 15  # For the coordinator to close its results.
FROZEN_S = 3
_STEADY_S = 30  # A process that lasted this long starts with a clean slate.
_FIRST_DELAY_S, _LONGEST_DELAY_S = 0.25, 30
_FREE_KILLS = 5  # In a row and before it was ready, as by a system out of memory.
_FROM_OUTSIDE = (0, -signal.SIGKILL, -signal.SIGTERM, -signal.SIGHUP)


class Child:
    def __init__(self, process: Process) -> None:
        self.process = process
        self.popen: subprocess.Popen[bytes] | None = None
        self.restarts = 0
        self.ready = False
        self.retired = False  # Its work is done, so it is not started again.
        self.problem: str | None = None
        self.due = 0.0
        self.crashes = 0  # Of its own doing, in a row.
        self.false_starts = 0  # Deaths in a row before it was ready.
        self._began = 0.0
        self._frozen_since: float | None = None
        self._unread = b""

    def start(self, orders: dict[str, Any]) -> None:
        # Ctrl-C goes to the whole group, but is for the supervisor. Children inherit the block.
        before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            self.popen = subprocess.Popen(
                [sys.executable, "-u", "-m", "contourflow.pipeline.child", self.process.name],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env=os.environ | ONE_THREAD | {"PYTHONSAFEPATH": "1"},
            )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)
        self._began, self._frozen_since, self._unread = time.monotonic(), None, b""
        assert self.popen.stdin is not None
        os.set_blocking(self.fileno(), False)
        with suppress(BrokenPipeError):
            self.popen.stdin.write(json.dumps(orders).encode() + b"\n")
            self.popen.stdin.flush()

    def fileno(self) -> int:
        assert self.popen is not None and self.popen.stdout is not None
        return self.popen.stdout.fileno()

    def events(self) -> Iterator[tuple[str, dict[str, Any]]]:
        """What it has said since last asked. Whatever else it printed comes as warnings."""
        with suppress(BlockingIOError):
            self._unread += os.read(self.fileno(), 2**20)
        *lines, self._unread = self._unread.split(b"\n")
        for line in lines:
            text, _, event = line.partition(EVENT_MARK)
            if text:
                yield "warning", {"text": text.decode(errors="replace")}
            with suppress(ValueError):  # Torn by a kill, or no event at all.
                name, facts = json.loads(event)
                yield name, facts

    def end_if_frozen(self) -> None:
        assert self.popen is not None
        if psutil.Process(self.popen.pid).status() != psutil.STATUS_STOPPED:
            self._frozen_since = None
        elif self._frozen_since is None:
            self._frozen_since = time.monotonic()
        elif time.monotonic() - self._frozen_since >= FROZEN_S:
            self.problem = f"was frozen for {FROZEN_S} s"
            self.popen.kill()

    def dismiss(self) -> None:
        """Tell it that the run is over."""
        self.retired = True
        if self.popen is not None and self.popen.stdin is not None:
            with suppress(BrokenPipeError):
                self.popen.stdin.close()
            self.popen.send_signal(signal.SIGCONT)

    def bury(self) -> float:
        """Note that the process has ended, and give the delay before its next start."""
        assert self.popen is not None
        popen, self.popen = self.popen, None
        with suppress(BrokenPipeError), popen:
            pass  # Closes the pipes.
        status = popen.returncode
        if time.monotonic() - self._began > _STEADY_S:
            self.crashes = 0
        self.crashes += status not in _FROM_OUTSIDE
        self.false_starts = 0 if self.ready else self.false_starts + 1
        self.ready = False
        self.problem = self.problem or _describe_exit(status)
        doublings = max(self.crashes - 2, self.false_starts - _FREE_KILLS - 1)
        if status in _FROM_OUTSIDE and self.false_starts <= _FREE_KILLS:
            doublings = -1
        delay_s = 0 if doublings < 0 else _FIRST_DELAY_S * 2 ** min(doublings, 10)
        self.due = time.monotonic() + min(delay_s, _LONGEST_DELAY_S)
        return min(delay_s, _LONGEST_DELAY_S)

    def entry(self) -> dict[str, Any]:
        """Its part of `nodes.json`."""
        return {
            "pid": self.popen and self.popen.pid,
            "node": self.process.node,
            "role": self.process.role,
            "stream": self.process.stream,
            "address": self.process.address or None,
            "state": "down" if self.popen is None else "ready" if self.ready else "starting",
            "restarts": self.restarts,
            "problem": self.problem,
        }


def _describe_exit(status: int) -> str:
    return f"exited with status {status}" if status >= 0 else f"ended: {signal.strsignal(-status)}"
