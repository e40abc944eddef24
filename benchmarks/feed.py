"""Latency on a real RTSP feed, and how soon tracking resumes after the server's return.

python -m benchmarks.feed [--rounds N]
"""

import tempfile
import time
from pathlib import Path

import click
import psutil

from contourflow.client import Client
from tests.support.cameras import RtspFeed
from tests.support.processes import Running, write_scene

OUTAGE_S = 6
CALM_FRAMES = 240


@click.command()
@click.option("--rounds", default=3, help="Kills, and as many freezes.")
def main(rounds: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        clip, out = write_scene(folder, 96), folder / "out"
        with (
            RtspFeed(folder, clip.video) as feed,
            Running(out, "track", feed.address, "--mask", clip.mask, "--out", out) as run,
        ):
            run.wait_for_records(CALM_FRAMES)
            if run.ended:
                raise click.ClickException(run.stderr)
            status = Client(out).status()
            print(
                "latency in ms: {latency_ms}; {dropped} dropped, {frames} tracked".format(**status)
            )
            capture = psutil.Process(run.nodes()["capture"]["pid"])
            files_before = capture.num_fds()
            outages = {"kill": (feed.kill, feed.start), "freeze": (feed.freeze, feed.thaw)}
            for kind, (fail, restore) in outages.items():
                waits = []
                for round_ in range(rounds):
                    fail()
                    time.sleep(OUTAGE_S + round_ / rounds)  # At varied points of the retry cycle.
                    returned = time.monotonic()
                    restore()
                    run.wait_for_records()
                    waits.append(f"{time.monotonic() - returned:.2f}")
                    run.wait_for_records(24)
                print(f"seconds to resume after a {kind}: {', '.join(waits)}", flush=True)
            print(f"capture's open files: {files_before} before, {capture.num_fds()} after")
            print(f"load average: {psutil.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
