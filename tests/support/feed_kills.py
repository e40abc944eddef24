"""Kills the processes of a recorded camera, and finds what its results lack."""

import json
import signal
import time
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import pairwise

from contourflow.io.recording.clip import Clip
from contourflow.io.recording.selection import MARGIN_S
from tests.support.processes import Running, records_in, until
from tests.support.recordings import decoded

SUPERVISOR = "supervisor"


@dataclass(frozen=True)
class Kill:
    name: str
    time: float
    back: float  # When a frame that came after it had been tracked.

    @property
    def cuts_camera(self):
        return self.name in ("capture", SUPERVISOR)


def run_with_kills(launch, out, names, pause):
    """Calls `pause` with the run before each kill and after the last, and then stops the run."""
    kills = []
    with ExitStack() as runs:
        run = runs.enter_context(Running(out, "run", launch))
        run.wait_for_records()
        for name in names:
            pause(run)
            pid, began = run.nodes().get(name, {}).get("pid"), time.time()
            if name == SUPERVISOR:
                run.send_all(signal.SIGKILL)
                until(lambda run=run: not run.processes())
                run = runs.enter_context(Running(out, "run", launch, "--resume"))
            else:
                assert run.send(name, signal.SIGKILL)
                until(lambda run=run, name=name, pid=pid: _has_successor(run, name, pid))
            run.wait_for_records(2)
            kills.append(Kill(name, began, time.time()))
        pause(run)
        run.popen.terminate()
        run.finish()
    return kills


def _has_successor(run, name, pid):
    node = run.nodes()[name]
    return node["state"] == "ready" and node["pid"] != pid


def stored_summaries(out):
    return list(map(json.loads, (out / "objects.jsonl").read_bytes().splitlines()))


def ids_without_summary(out):
    listed = {each["id"] for record in records_in(out) for each in record["objects"]}
    return listed - {each["id"] for each in stored_summaries(out)}


def gaps_in_clips(out, video, scratch):
    """The times on both sides of the frames that objects' clips lack, and how many they have.

    An object is due 5 s around the times at which it moved. Every frame must be one of `video`'s.
    """
    records = records_in(out)
    number_of = {digest: number for number, (_, digest, _) in enumerate(decoded(video))}
    gaps, count = set(), 0
    for summary in stored_summaries(out):
        moving = [
            record["time"]
            for record in records
            for each in record["objects"]
            if each["id"] == summary["id"] and each["bbox"] and not each["stationary"]
        ]
        if not moving:
            continue
        (clip := Clip.of_object(out, summary)).write(scratch / "clip.mp4")
        numbers = [number_of[digest] for _, digest, _ in decoded(scratch / "clip.mp4")]
        count += len(numbers)
        period = sorted(b - a for a, b in pairwise(clip.times))[len(numbers) // 2]
        first = max(moving[0] - MARGIN_S, records[0]["time"]) - period
        last = min(moving[-1] + MARGIN_S, records[-1]["time"]) + period
        found = [(first, clip.times[0]), (clip.times[-1], last)]
        found = [(a, b) for a, b in found if b - a > 2.5 * period]
        for (a, number), (b, following) in pairwise(zip(clip.times, numbers, strict=True)):
            if (following - number) % len(number_of) != 1:
                found.append((a, b))
        gaps |= {(a, b) for a, b in found if any(a - MARGIN_S < t < b + MARGIN_S for t in moving)}
    return sorted(gaps), count


def excess_s(gap, kills):
    """How much of a gap lies outside the times for which the camera was not being read."""
    start, end = gap
    cuts = (each for each in kills if each.cuts_camera)
    return end - start - sum(max(min(end, e.back) - max(start, e.time), 0) for e in cuts)
