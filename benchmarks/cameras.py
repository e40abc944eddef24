"""Many RTSP cameras on one machine, with --auto: dropped frames, CPU, memory and disk.

BUSY is a video from a fixed camera. Idle cameras show its median image, with sensor noise. Both are
encoded once, and published on loopback without encoding them again.
"""

import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from itertools import islice
from pathlib import Path

import av
import click
import cv2
import numpy as np
import psutil
import tomli_w

from contourflow.algorithms.arrays import Image
from contourflow.client import Client
from contourflow.io.output.rotation import bytes_in
from contourflow.io.recording.segments import DAY_S
from contourflow.io.sources import open_source
from tests.support.cameras import RtspFeed
from tests.support.processes import Running, until

SIZE, FPS, FRAMES = (640, 360), 5, 300
MB = 1e6
CAMERAS_A_SERVER = 4  # Real cameras take none of this machine's CPU, and the servers do.
SETTLING_S = 15  # By then capture and the recording hold as many packets as they will.


def _encode(path: Path, images: list[Image]) -> Path:
    with av.open(str(path), "w") as container:
        options = {"preset": "veryfast", "tune": "zerolatency", "g": str(2 * FPS)}
        stream = container.add_stream("libx264", FPS, options, width=SIZE[0], height=SIZE[1])
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "bgr24")))
        container.mux(stream.encode())
    return path


def _clips(video: Path, folder: Path) -> dict[str, Path]:
    with open_source(str(video)) as source:
        frames = islice(source.frames(), 0, None, max(round(source.fps / FPS), 1))
        busy = [cv2.resize(frame.image, SIZE) for frame in islice(frames, FRAMES)]
    empty, rng = np.median(busy[::10], axis=0), np.random.default_rng(0)
    idle = [rng.normal(empty, 3).clip(0, 255).astype(np.uint8) for _ in range(10 * FPS)]
    return {"busy": _encode(folder / "busy.mp4", busy), "idle": _encode(folder / "idle.mp4", idle)}


def _counts(run: Running, names: list[str]) -> Counter[str]:
    total: Counter[str] = Counter()
    for name in names:
        status = Client(run.out, name).status()
        total.update({key: status[key] for key in ("frames", "dropped")})
    return total


def _bytes_by_kind(run: Running) -> Counter[str]:
    total: Counter[str] = Counter()
    for folder in filter(Path.is_dir, run.out.iterdir()):
        video = bytes_in(folder / "recordings")
        kind = folder.name[:4]
        total.update({f"video {kind}": video, f"the rest {kind}": bytes_in(folder) - video})
    return total


def _by_node(run: Running) -> tuple[Counter[str], Counter[str]]:
    """CPU seconds and proportional memory. Replicas count together, and so do idle cameras."""
    kinds = {
        each["pid"]: " ".join([each["node"], (each["stream"] or "")[:4]])
        for each in run.nodes().values()
    }
    cpu_s, memory = Counter[str](), Counter[str]()
    for process in run.processes():
        kind = kinds.get(process.pid, "supervision")
        cpu_s[kind] += sum(process.cpu_times()[:2])
        memory[kind] += process.memory_full_info().pss
    return cpu_s, memory


@click.command(help=__doc__)
@click.argument("video", metavar="BUSY", type=click.Path(exists=True, path_type=Path))
@click.option("--cameras", default=32, type=click.IntRange(2))
@click.option("--busy", default=8, help="How many of them are.")
@click.option("--seconds", default=60)
@click.option("--detect", help="Classes for the detector, in place of --auto.")
@click.option("--record", default="objects", help="As in a launch file.")
def main(
    video: Path, cameras: int, busy: int, seconds: int, detect: str | None, record: str
) -> None:
    with tempfile.TemporaryDirectory() as temporary, ExitStack() as stack:
        folder, streams = Path(temporary), {}
        clips = _clips(video, folder)
        for number in range(cameras):
            kind = "busy" if number < busy else "idle"
            if number % CAMERAS_A_SERVER == 0 or number == busy:
                (folder / str(number)).mkdir()
                feed = stack.enter_context(RtspFeed(folder / str(number), clips[kind]))
            start = {"detect": detect} if detect else {"auto": True}
            streams[f"{kind}{number}"] = {"source": feed.address, "record": record, **start}
        launch = folder / "cameras.toml"
        launch.write_text(tomli_w.dumps({"version": 1, "out": "out", "streams": streams}))
        run = stack.enter_context(Running(folder / "out", "run", launch))
        logs = [run.out / name / "tracks.jsonl" for name in streams]
        until(lambda: run.ended or all(log.exists() and log.stat().st_size for log in logs), 120)
        if run.ended:
            raise click.ClickException(run.stderr)
        time.sleep(SETTLING_S)
        before, (cpu_before, _) = _counts(run, list(streams)), _by_node(run)
        bytes_before, began = _bytes_by_kind(run), time.monotonic()
        time.sleep(seconds)
        (cpu_s, memory), took_s = _by_node(run), time.monotonic() - began
        written = _bytes_by_kind(run) - bytes_before
        counts, cpu_s = _counts(run, list(streams)) - before, cpu_s - cpu_before
    for kind in sorted(memory):
        print(f"{kind:18} {cpu_s[kind] / took_s:6.3f} cores {memory[kind] / MB:6.0f} MB")
    print(f"{'all':18} {cpu_s.total() / took_s:6.3f} cores {memory.total() / MB:6.0f} MB")
    for kind, length in sorted(written.items()):
        each = length / (busy if kind.endswith("busy") else cameras - busy)
        print(f"{kind:18} {each / took_s * DAY_S / MB:6.0f} MB a day for each camera")
    print(f"{1000 * cpu_s.total() / counts['frames']:.1f} ms of CPU for each tracked frame")
    share = counts["dropped"] / counts.total()
    print(f"{counts['frames']} frames tracked, {counts['dropped']} dropped ({share:.1%})")
    print(f"load average: {psutil.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
