"""Kills and freezes random processes during file runs, and compares the results with a calm run's.

python -m benchmarks.chaos [--kills 200] [--freezes 20]
"""

import math
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from tests.support.processes import (
    Running,
    differences,
    overlay_frames,
    records_in,
    until,
    write_scene,
)

SUPERVISOR = "supervisor"
_BURST_FRACTION = 0.35  # Of blows come without waiting for the graph to recover from the last.
_SUPERVISOR_FRACTION = 0.03


def batter(
    out: Path, command: Sequence[Any], blows: list[signal.Signals], rng: random.Random
) -> Counter[tuple[str, str]]:
    """Run `command` to its end, dealing as many of `blows` as it lasts for and removing those."""
    dealt: Counter[tuple[str, str]] = Counter()
    while True:
        with Running(out, *command, *(["--resume"] if dealt else [])) as run:
            run.wait_for_records()
            if not _deal(run, blows, rng, dealt):
                run.finish()
                return dealt


def _deal(
    run: Running, blows: list[signal.Signals], rng: random.Random, dealt: Counter[tuple[str, str]]
) -> bool:
    """Says whether the supervisor was killed."""
    while blows and not run.ended:
        if blows[-1] == signal.SIGKILL and rng.random() < _SUPERVISOR_FRACTION and run.nodes():
            run.send_all(signal.SIGKILL)
            dealt[blows.pop().name, SUPERVISOR] += 1
            return True
        names = sorted(run.nodes())
        # A frozen process is never thawed: the graph must get past it by itself.
        if names and run.send(name := rng.choice(names), blows[-1]):
            dealt[blows.pop().name, name] += 1
        _pause(run, rng)
    return False


def _pause(run: Running, rng: random.Random) -> None:
    """For a few frames at most, so that a fast machine gets as many blows as a slow one."""
    enough = run.count() + rng.randint(3, 15)
    due = time.monotonic() + (
        rng.uniform(0.05, 1.0) if rng.random() < _BURST_FRACTION else math.inf
    )
    until(lambda: run.count() >= enough or run.ended or time.monotonic() >= due, step_s=0.005)


@click.command(help=__doc__)
@click.option("--kills", default=200)
@click.option("--freezes", default=20)
@click.option("--frames", default=600, help="Of each run; runs repeat until every blow is dealt.")
@click.option("--seed", default=0)
def main(kills: int, freezes: int, frames: int, seed: int) -> None:
    rng = random.Random(seed)
    blows = [signal.SIGKILL] * kills + [signal.SIGSTOP] * freezes
    rng.shuffle(blows)
    total: Counter[tuple[str, str]] = Counter()
    faults = 0
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        command = ["track", *write_scene(folder, frames, (426, 240)).arguments(), "--out"]
        with Running(calm := folder / "calm", *command, calm, "--in-process") as run:
            run.finish()
        while blows:
            out = Path(tempfile.mkdtemp(dir=folder))
            dealt = batter(out, [*command, out], blows, rng)
            total += dealt
            wrong = differences(out, calm)
            once = [record["frame"] for record in records_in(out)] == list(range(frames))
            filmed = overlay_frames(out)
            faults += bool(wrong) or not once or filmed != frames
            print(
                f"{dealt.total()} blows: {len(wrong)} files differ, every frame once: {once}, "
                f"overlay frames: {filmed}/{frames}",
                flush=True,
            )
    for kind in ("SIGKILL", "SIGSTOP"):
        counts = {name: count for (blow, name), count in sorted(total.items()) if blow == kind}
        print(f"{kind}: {sum(counts.values())} {counts}")
    print(f"{faults} runs differed from the calm one" if faults else "All runs equal the calm one.")
    sys.exit(1 if faults else 0)


if __name__ == "__main__":
    main()
