"""Kills and freezes random processes during file runs, and compares results with a baseline run.

TRACK are more options for `track`. These put both slow nodes in the graph:

python -m benchmarks.chaos -- --preset accurate --detect all
"""

import random
import signal
import sys
import tempfile
from collections import Counter
from pathlib import Path

import click

from tests.support.faults import run_with_faults
from tests.support.processes import (
    Running,
    differences,
    overlay_frames,
    records_in,
    write_scene,
)


@click.command(help=__doc__)
@click.option("--kills", default=200)
@click.option("--freezes", default=20)
@click.option("--frames", default=600, help="Of each run; runs repeat until every signal is sent.")
@click.option("--seed", default=0)
@click.argument("track", nargs=-1)
def main(kills: int, freezes: int, frames: int, seed: int, track: tuple[str, ...]) -> None:
    rng = random.Random(seed)
    signals = [signal.SIGKILL] * kills + [signal.SIGSTOP] * freezes
    rng.shuffle(signals)
    total: Counter[tuple[str, str]] = Counter()
    faults = 0
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        command = ["track", *write_scene(folder, frames, (426, 240)).arguments(), *track, "--out"]
        with Running(baseline := folder / "baseline", *command, baseline, "--in-process") as run:
            run.finish()
        while signals:
            out = Path(tempfile.mkdtemp(dir=folder))
            sent = run_with_faults(out, [*command, out], signals, rng)
            total += sent
            wrong = differences(out, baseline)
            once = [record["frame"] for record in records_in(out)] == list(range(frames))
            overlaid = overlay_frames(out)
            faults += bool(wrong) or not once or overlaid != frames
            print(
                f"{sent.total()} signals: {len(wrong)} files differ, every frame once: {once}, "
                f"overlay frames: {overlaid}/{frames}",
                flush=True,
            )
    for kind in ("SIGKILL", "SIGSTOP"):
        counts = {name: count for (sig, name), count in sorted(total.items()) if sig == kind}
        print(f"{kind}: {sum(counts.values())} {counts}")
    print(f"{faults} runs differed from the baseline" if faults else "All runs equal the baseline.")
    sys.exit(1 if faults else 0)


if __name__ == "__main__":
    main()
