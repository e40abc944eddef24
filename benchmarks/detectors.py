"""Tracking with a detector: its cost beside YOLO26n-seg's, and the latency of a live `Tracker`."""

import time
from collections import Counter
from collections.abc import Callable
from itertools import islice
from pathlib import Path

import click
import numpy as np

from benchmarks.peers import YoloSeg
from contourflow import Tracker
from contourflow.frames import Frame
from contourflow.io.sources import open_source

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
PEER_EVERY = 10  # Its time does not depend on the frame.


@click.group(help=__doc__)
def main() -> None:
    pass


def command(function: Callable[..., None]) -> click.Command:
    for option in (
        click.option("--frames", default=150, show_default=True),
        click.option("--detector", type=FILE, help="An ONNX file, in place of the pretrained one."),
        click.option("--detect", default="person", show_default=True),
        click.option("--preset", default="default", show_default=True),
        click.argument("video"),
    ):
        function = option(function)
    return main.command()(function)


def read(video: str, count: int) -> list[Frame]:
    with open_source(video) as source:
        return list(islice(source.frames(), count))


@command
@click.option("--peer", type=FILE, required=True, help="YOLO26n-seg, exported to ONNX.")
def cost(video: str, frames: int, peer: Path, **options) -> None:
    """CPU time of all stages, beside that of the peer's network alone on every frame."""
    tracker, network, stages, peer_s = Tracker(**options), YoloSeg(peer), Counter(), []
    clip = read(video, frames)
    for frame in clip:
        tracker.update(frame.image, time=frame.time)
        stages.update({name: spent / len(clip) for name, spent in tracker.cpu_seconds.items()})
        if frame.index % PEER_EVERY == 0:
            peer_s.append(network.cpu_seconds(frame.image))
    ours, theirs = stages.total(), np.median(peer_s)
    click.echo(
        f"{1000 * ours:.1f} ms a frame, {ours / theirs:.2f} of the peer's {1000 * theirs:.1f}"
    )
    click.echo(", ".join(f"{name} {1000 * spent:.1f}" for name, spent in stages.most_common()))


@command
def live(video: str, frames: int, **options) -> None:
    """The time of `update`, with frames at the video's own rate. It needs two idle cores."""
    clip = read(video, frames)
    for is_live in (False, True):
        tracker, times, start = Tracker(live=is_live, **options), [], time.perf_counter()
        for frame in clip:
            time.sleep(max(start + frame.time - time.perf_counter(), 0) * is_live)
            began = time.perf_counter(), time.thread_time()
            tracker.update(frame.image, time=frame.time)
            times.append(np.subtract((time.perf_counter(), time.thread_time()), began))
        for clock, column in zip(
            ("wall clock", "its thread's CPU"), np.transpose(times), strict=True
        ):
            median, slowest = 1000 * np.percentile(column, (50, 99))
            click.echo(
                f"live={is_live}, {clock}: median {median:.1f} ms, 99th percentile "
                f"{slowest:.1f} ms, ratio {slowest / median:.1f}"
            )


if __name__ == "__main__":
    main()
