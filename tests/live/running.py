"""Starts `contourflow` as a user does, and watches what it writes."""

import subprocess
import sys
from contextlib import contextmanager

from benchmarks.graphs import until

CONTOURFLOW = [sys.executable, "-m", "contourflow"]
# A first run compiles its kernels, perhaps on a busy machine.
START_S = 240


@contextmanager
def running(command, log, **options):
    with log.open("ab") as output:
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=output, **options)
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(20)
        finally:
            process.kill()


def count_records(out):
    path = out / "tracks.jsonl"
    return path.read_bytes().count(b"\n") if path.exists() else 0


def wait_for_records(out, more=1, seconds=START_S):
    enough = count_records(out) + more
    until(lambda: count_records(out) >= enough, seconds)
