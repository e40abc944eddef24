"""Starts `contourflow` as a user does, and watches what it writes."""

import json
import subprocess
import sys
from contextlib import contextmanager

from tests.live.feeds import wait_for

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


def records(out):
    path = out / "tracks.jsonl"
    whole_lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return list(map(json.loads, whole_lines))


def count_records(out):
    path = out / "tracks.jsonl"
    return path.read_bytes().count(b"\n") if path.exists() else 0


def wait_for_records(out, more=1, seconds=START_S):
    enough = count_records(out) + more
    wait_for(lambda: count_records(out) >= enough, seconds)
