"""What the process graph costs, and how fast it recovers. Run it on a quiet machine.

python -m benchmarks.runtime [MEASURE...] [--video FILE --mask PNG]
"""

import os
import resource
import shutil
import signal
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import mean, median
from typing import Any

import click
import tomli_w

from contourflow.client import Client
from tests.support.processes import Clip, Running, differences, summary_of, until, write_scene

MB = 2**20
OVERLAYS = {"no overlay": False, "overlay": True}


@dataclass
class Bench:
    folder: Path
    given: Clip | None
    frames: int
    repeats: int

    @cached_property
    def clip(self) -> Clip:
        return self.given or write_scene(self.folder, self.frames)

    def track(self, *options: Any, clip: Clip | None = None, **popen: Any) -> Running:
        out = Path(tempfile.mkdtemp(dir=self.folder))
        return Running(
            out, "track", *(clip or self.clip).arguments(), "--out", out, *options, **popen
        )

    def launch(self, streams: int, replicas: int | None, **stream: Any) -> Running:
        out = Path(tempfile.mkdtemp(dir=self.folder))
        start = {"source": str(self.clip.video), "mask": str(self.clip.mask), "overlay": False}
        table = {
            "version": 1,
            "out": str(out),
            "streams": {f"s{number}": start | stream for number in range(streams)},
            "nodes": {"levelset": {"replicas": replicas}} if replicas else {},
        }
        out.with_suffix(".toml").write_text(tomli_w.dumps(table))
        return Running(out, "run", out.with_suffix(".toml"))


def show(what: str, figure: str, target: str = "") -> None:
    print(f"{what:<62} {figure:>14}   {target}", flush=True)


def _children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _whole_run(bench: Bench, *options: str) -> tuple[Path, float]:
    """The results, and the CPU time of every process from start to exit."""
    before = _children_cpu_s()
    with bench.track(*options) as run:
        run.finish()
    return run.out, _children_cpu_s() - before


def overhead(bench: Bench) -> None:
    for label, overlay in OVERLAYS.items():
        options = [] if overlay else ["--no-overlay"]
        rates, costs, loop_costs = [], [], []
        modes = [options, [*options, "--in-process"]]
        fixed_s = [_whole_run(bench, *mode, "--frames", "1")[1] for mode in modes]
        for _ in range(bench.repeats):
            (apart, apart_s), (within, within_s) = (_whole_run(bench, *mode) for mode in modes)
            if differences(apart, within):
                raise click.ClickException("the two ways to run gave different results")
            rates.append((summary_of(apart)["fps"], summary_of(within)["fps"]))
            costs.append(apart_s / within_s)
            loop_costs.append((apart_s - fixed_s[0]) / (within_s - fixed_s[1]))
        pace = [f"{median(each):.0f}" for each in zip(*rates, strict=True)]
        show(f"{label}: fps, processes / in-process", " / ".join(pace))
        show(f"{label}: ratio of rates", f"{median(a / b for a, b in rates):.2f}", "0.9 or more")
        show(f"{label}: ratio of CPU, with start-up", f"{median(costs):.2f}", "1.5 or less")
        show(f"{label}: ratio of CPU, without start-up", f"{median(loop_costs):.2f}")


def streams(bench: Bench) -> None:
    def total_fps(outs: list[Path]) -> float:
        """From the first stream's first frame to the last one's last."""
        ends = [(out / "tracks.jsonl").stat().st_mtime for out in outs]
        starts = [end - summary_of(out)["seconds"] for end, out in zip(ends, outs, strict=True)]
        return sum(summary_of(out)["frames"] for out in outs) / (max(ends) - min(starts))

    def separate_fps(overlay: bool) -> float:
        options = ["--in-process"] if overlay else ["--in-process", "--no-overlay"]
        with ExitStack() as stack:
            runs = [stack.enter_context(bench.track(*options)) for _ in range(4)]
            for run in runs:
                run.finish()
        return total_fps([run.out for run in runs])

    def shared_fps(overlay: bool, replicas: int | None) -> float:
        with bench.launch(4, replicas, overlay=overlay) as run:
            run.finish()
        return total_fps(list(run.out.iterdir()))

    for label, overlay in OVERLAYS.items():
        rounds = [
            (shared_fps(overlay, None), separate_fps(overlay), shared_fps(overlay, 1))
            for _ in range(bench.repeats)
        ]
        usual, separate, lone = map(mean, zip(*rounds, strict=True))
        show(f"{label}: four separate in-process runs, total fps", f"{separate:.0f}")
        show(f"{label}: on shared workers, ratio", f"{usual / separate:.2f}", "0.8 or more")
        show(f"{label}: the same with only one levelset", f"{lone / separate:.2f}")


def start(bench: Bench) -> None:
    def first_outline_s(**popen: Any) -> float:
        with bench.track(**popen) as run:
            run.wait_for_records()
            if run.ended:
                run.finish()
            return time.monotonic() - run.began

    cache = tempfile.mkdtemp(dir=bench.folder)
    cold_s = first_outline_s(env=os.environ | {"NUMBA_CACHE_DIR": cache})
    shutil.rmtree(cache)
    show("first run ever: first outline", f"{cold_s:.1f} s", "45 s or less")
    warm_s = median(first_outline_s() for _ in range(bench.repeats))
    show("warm start: first outline", f"{warm_s:.2f} s", "4 s or less")


def latency(bench: Bench) -> None:
    with bench.track("--live", "--frames", 480) as run:
        run.finish()
    summary = summary_of(run.out)
    figures = "{p50:.0f} / {p95:.0f} ms".format(**summary["latency_ms"])
    show(f"24 fps, {summary['dropped']} dropped: latency, p50 / p95", figures, "p95 under 80 ms")
    hasty = write_scene(bench.folder, 6000, fps=200)
    with bench.track("--live", clip=hasty) as run:
        run.wait_for_records(50)
        early = Client(run.out).status()["latency_ms"]["p95"]
        run.finish()
    late, dropped = summary_of(run.out)["latency_ms"]["p95"], summary_of(run.out)["dropped"]
    show(
        f"200 fps, {dropped} dropped: p95, early / late", f"{early:.0f} / {late:.0f} ms", "bounded"
    )


def recovery(bench: Bench) -> None:
    def longest_gap_s(run: Running, name: str, blow: signal.Signals) -> float:
        run.wait_for_records()
        until(lambda: all(node["state"] == "ready" for node in run.nodes().values()))
        run.wait_for_records(24)
        run.send(name, blow)
        gaps = []
        for _ in range(10):  # More than can be on their way to the disk.
            began = time.monotonic()
            run.wait_for_records(step_s=0.002)
            gaps.append(time.monotonic() - began)
        if run.ended:
            raise click.ClickException("the video is too short to measure recovery")
        until(lambda: run.nodes()[name]["state"] != "ready" or blow == signal.SIGKILL)
        return max(gaps)

    with bench.launch(1, 1, live=True) as run:
        for name in ("levelset", "shape", "capture", "coordinator"):
            gap_s = max(longest_gap_s(run, name, signal.SIGKILL) for _ in range(bench.repeats))
            target = "2 s or less" if name in ("levelset", "shape") else ""
            show(f"killed {name}: longest gap in the records", f"{gap_s:.2f} s", target)
    with bench.launch(1, 2, live=True) as run:
        for word, blow in (("killed", signal.SIGKILL), ("frozen", signal.SIGSTOP)):
            gap_s = max(longest_gap_s(run, "levelset", blow) for _ in range(bench.repeats))
            show(
                f"{word} levelset with a replica: longest gap",
                f"{1000 * gap_s:.0f} ms",
                "200 ms or less",
            )


def memory(bench: Bench) -> None:
    def sample(run: Running, frame: int) -> tuple[float, float]:
        """Medians, since buffers come and go with each frame."""
        until(lambda: run.count() >= frame or run.ended, 3600, step_s=0.1)
        samples, processes = [], run.processes()
        for _ in range(9):
            pss = sum(process.memory_full_info().pss for process in processes)
            samples.append((pss / MB, sum(process.num_fds() for process in processes)))
        return median(pss for pss, _ in samples), median(files for _, files in samples)

    with bench.track(clip=write_scene(bench.folder, 22_000)) as run:
        early, late = sample(run, 2000), sample(run, 20_000)
    show("whole graph at 480p: PSS", f"{max(early[0], late[0]):.0f} MB", "under 900 MB")
    show("PSS, frame 2,000 to 20,000", f"{100 * (late[0] / early[0] - 1):+.1f} %", "within 5 %")
    show("open files, frame 2,000 to 20,000", f"{early[1]} to {late[1]}", "within 5 %")


MEASURES = {each.__name__: each for each in (overhead, streams, start, latency, recovery, memory)}


@click.command(help=__doc__)
@click.argument("measures", nargs=-1, type=click.Choice(list(MEASURES)))
@click.option("--video", type=click.Path(exists=True, resolve_path=True, path_type=Path))
@click.option("--mask", type=click.Path(exists=True, resolve_path=True, path_type=Path))
@click.option("--frames", default=2000, help="Of the generated video.")
@click.option("--repeats", default=3)
def main(
    measures: tuple[str, ...], video: Path | None, mask: Path | None, frames: int, repeats: int
) -> None:
    if (video is None) != (mask is None):
        raise click.UsageError("--video and --mask go together")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), Clip(video, mask) if video and mask else None, frames, repeats)
        _whole_run(bench, "--frames", "1")  # Compiles, if need be.
        for name in measures or MEASURES:
            MEASURES[name](bench)


if __name__ == "__main__":
    main()
