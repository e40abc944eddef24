"""How fast input past a limit is refused, and how cost grows with a video's length.

python -m benchmarks.inputs limits
python -m benchmarks.inputs length
"""

import resource
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import av
import click
import numpy as np
import psutil
from PIL import Image

from contourflow.limits import MAX_TEXT_FILE_BYTES
from tests.support.processes import Running, summary_of, write_scene

MEMORY_CAP_BYTES = 2**30
HUGE_SIDE_PX = 9000
UHD_8K = (7680, 4320)


@click.group()
def main() -> None:
    pass


def _blank_video(path: Path, side: int) -> Path:
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 25, options={"preset": "ultrafast"})
        codec = stream.codec_context
        codec.width, codec.height, codec.pix_fmt = side, side, "yuv420p"
        planes = np.zeros((side * 3 // 2, side), np.uint8)
        container.mux(stream.encode(av.VideoFrame.from_ndarray(planes, format="yuv420p")))
        container.mux(stream.encode())
    return path


def _cases(folder: Path) -> dict[str, list[str | Path]]:
    def saved(name: str, image: Image.Image) -> Path:
        image.save(folder / name)
        return folder / name

    small = saved("small.png", Image.new("L", (640, 480)))
    huge = saved("huge.png", Image.new("1", (HUGE_SIDE_PX, HUGE_SIDE_PX)))
    crowd = Image.fromarray(np.arange(300, dtype=np.uint16).reshape(15, 20))
    with (long := folder / "long.txt").open("wb") as file:
        file.truncate(MAX_TEXT_FILE_BYTES + 1)
    box = ["--box", "10,10,50,50"]
    return {
        "9000x9000 video": [_blank_video(folder / "huge.mp4", HUGE_SIDE_PX), *box],
        "9000x9000 image": [huge, *box],
        "9000x9000 TIFF": [saved("huge.tif", Image.open(huge)), *box],
        "9000x9000 mask": [small, "--mask", huge],
        "256 boxes": [small, *box * 256],
        "299 labels at 8K": [
            saved("8k.jpg", Image.new("L", UHD_8K)),
            *("--mask", saved("crowd.png", crowd.resize(UHD_8K, Image.Resampling.NEAREST))),
        ],
        "long detections": [small, "--detections", long],
    }


@main.command()
def limits() -> None:
    """Each case under a 1 GB cap on address space."""

    def cap() -> None:
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP_BYTES, MEMORY_CAP_BYTES))

    with tempfile.TemporaryDirectory() as folder:
        for name, arguments in _cases(Path(folder)).items():
            command = [sys.executable, "-m", "contourflow", "track", "--out", "out", *arguments]
            began, cpu_before = time.monotonic(), _children_cpu_s()
            done = subprocess.run(
                command, cwd=folder, preexec_fn=cap, capture_output=True, text=True
            )
            took = f"{time.monotonic() - began:.1f} s, CPU {_children_cpu_s() - cpu_before:.1f} s"
            click.echo(f"{name:20} status {done.returncode}, {took}: {done.stderr.strip()}")


def _children_cpu_s() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def _cost(folder: Path, frames: int) -> tuple[float, float, float]:
    """Seconds and CPU seconds from the first frame to the last, and the peak memory in MB."""
    out, clip = folder / f"out-{frames}", write_scene(folder, frames)
    cpu_first: dict[int, float] = {}
    cpu_last: dict[int, float] = {}
    peak_mb = 0.0
    with Running(out, "track", *clip.arguments(), "--out", out) as run:
        run.wait_for_records()
        processes = run.processes()
        while run.count() < frames and not run.ended:
            with suppress(psutil.Error):
                for process in processes:
                    cpu_last[process.pid] = sum(process.cpu_times()[:2])
                    cpu_first.setdefault(process.pid, cpu_last[process.pid])
                # Not PSS, which moves as other programs start and stop sharing the libraries.
                peak_mb = max(peak_mb, sum(p.memory_info().rss for p in processes) / 1e6)
            time.sleep(0.1)
        run.finish()
    return summary_of(out)["seconds"], sum(cpu_last.values()) - sum(cpu_first.values()), peak_mb


@main.command()
@click.option("--frames", default=200, help="Of the shorter video.")
def length(frames: int) -> None:
    """A video and one ten times as long, through the processes, with masks and overlay."""
    with tempfile.TemporaryDirectory() as folder:
        short, long = (_cost(Path(folder), count) for count in (frames, 10 * frames))
    for name, one, ten in zip(
        ("seconds", "CPU seconds", "summed RSS, MB"), short, long, strict=True
    ):
        click.echo(f"{name:14} {one:8.1f} {ten:8.1f}   ratio {ten / one:.2f}")


if __name__ == "__main__":
    main()
