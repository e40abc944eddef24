"""Kills and freezes random processes of a run."""

import math
import random
import signal
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tests.support.processes import (
    Running,
    until,
)

SUPERVISOR = "supervisor"
_BURST_FRACTION = 0.35  # Of signals, sent before the graph has recovered from the last one.
_SUPERVISOR_FRACTION = 0.03


def run_with_faults(
    out: Path, command: Sequence[Any], signals: list[signal.Signals], rng: random.Random
) -> Counter[tuple[str, str]]:
    """Run `command` to its end, sending `signals` to random processes and removing those sent."""
    sent: Counter[tuple[str, str]] = Counter()
    while True:
        with Running(out, *command, *(["--resume"] if sent else [])) as run:
            run.wait_for_records()
            if not _send_signals(run, signals, rng, sent):
                run.finish()
                return sent


def _send_signals(
    run: Running, signals: list[signal.Signals], rng: random.Random, sent: Counter[tuple[str, str]]
) -> bool:
    """Returns whether the supervisor was killed."""
    while signals and not run.ended:
        if signals[-1] == signal.SIGKILL and rng.random() < _SUPERVISOR_FRACTION and run.nodes():
            run.send_all(signal.SIGKILL)
            sent[signals.pop().name, SUPERVISOR] += 1
            return True
        names = sorted(run.nodes())
        # A frozen process is never resumed: the graph must recover by itself.
        if names and run.send(name := rng.choice(names), signals[-1]):
            sent[signals.pop().name, name] += 1
        _pause(run, rng)
    return False


def _pause(run: Running, rng: random.Random) -> None:
    """For a few frames at most, so that a fast machine gets as many signals as a slow one."""
    enough = run.count() + rng.randint(3, 15)
    due = time.monotonic() + (
        rng.uniform(0.05, 1.0) if rng.random() < _BURST_FRACTION else math.inf
    )
    until(lambda: run.count() >= enough or run.ended or time.monotonic() >= due, step_s=0.005)
