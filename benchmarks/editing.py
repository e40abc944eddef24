"""Seeks in a long 1080p file under `contourflow edit`: python -m benchmarks.editing FOLDER

Ten seconds of the demo's scene, with sensor noise, are encoded with B-frames and tracked. Video
and results are then repeated to each length. A seek is `Client.frame` at a random index: the JPEG
and the outlines. It is timed at once, and again when the proxy is complete. The peer is PyAV, which
seeks to the key frame and decodes up to the frame. FOLDER keeps the files for the next run.
"""

import argparse
import json
import os
import time
from collections.abc import Callable
from itertools import islice
from pathlib import Path

import av
import cv2
import msgpack
import numpy as np
import psutil

from contourflow.client import Client
from contourflow.io.sources import open_source
from contourflow.pipeline.coordinator.editing.proxy import PART_FRAMES, Proxy
from contourflow.synthetic import demo_scene
from tests.support.processes import Running, records_in, summary_of, until

SIZE, FPS, LOOP_FRAMES = (1920, 1080), 25, 250
MAX_SEEK_MS = 300


def long_result(folder: Path, minutes: float, keyframe_interval: int = 250) -> Path:
    """A result folder for `contourflow edit`."""
    short, name = _short_result(folder, keyframe_interval), f"{keyframe_interval}-{minutes:g}"
    out, video = folder / f"out-{name}", folder / f"video-{name}.mp4"
    if (out / "prompts.json").exists():
        return out
    frames = round(minutes * 60 * FPS)
    _repeat_video(short.with_suffix(".mp4"), video, frames // LOOP_FRAMES)
    (out / "masks").mkdir(parents=True)
    records = records_in(short)
    with (out / "tracks.jsonl").open("w") as log:
        for index in range(frames):
            record = records[index % LOOP_FRAMES] | {"frame": index, "time": index / FPS}
            log.write(json.dumps(record, separators=(",", ":")) + "\n")
            os.link(short / f"masks/{index % LOOP_FRAMES:05}.png", out / f"masks/{index:05}.png")
    (out / "summary.json").write_text(json.dumps(summary_of(short) | {"frames": frames}))
    for file in ("source.json", "prompts.json"):
        text = (short / file).read_text()
        (out / file).write_text(text.replace(str(short.with_suffix(".mp4")), str(video)))
    return out


def _short_result(folder: Path, keyframe_interval: int) -> Path:
    out = folder.absolute() / f"short-{keyframe_interval}"
    video, mask = out.with_suffix(".mp4"), out.with_suffix(".png")
    if (out / "summary.json").exists():
        return out
    folder.mkdir(parents=True, exist_ok=True)
    scene = demo_scene(0, (712, 400))
    shots = [scene.shot(index) for index in range(len(scene))]
    cv2.imwrite(str(mask), cv2.resize(shots[0].labels, SIZE, interpolation=cv2.INTER_NEAREST))
    shots += shots[-2:0:-1]
    noise = np.random.default_rng(0).integers(0, 12, (SIZE[1] + LOOP_FRAMES, SIZE[0], 3), np.uint8)
    options = {"preset": "superfast", "g": str(keyframe_interval), "sc_threshold": "0"}
    with av.open(str(video), "w") as container:
        stream = container.add_stream("libx264", FPS, options=options | {"threads": "1"})
        stream.width, stream.height, stream.bit_rate = *SIZE, 6_000_000
        for index in range(LOOP_FRAMES):
            image = cv2.resize(shots[index % len(shots)].image, SIZE)
            image = cv2.add(image, noise[97 * index % LOOP_FRAMES :][: SIZE[1]])
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="bgr24")))
        container.mux(stream.encode())
    arguments = [video, "--mask", mask, "--out", out, "--no-overlay", "--in-process"]
    with Running(out, "track", *arguments, "--overwrite") as run:
        run.finish()
    return out


def _repeat_video(short: Path, video: Path, times: int) -> None:
    with av.open(str(video), "w") as target:
        for lap in range(times):
            with av.open(str(short)) as source:
                original = source.streams.video[0]
                if not lap:
                    stream = target.add_stream_from_template(original)
                shift = round(lap * LOOP_FRAMES / FPS / original.time_base)
                for packet in (each for each in source.demux(original) if each.size):
                    packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
                    packet.stream = stream
                    target.mux(packet)


def repeat_proxy(out: Path) -> None:
    """The proxy of the first ten seconds, repeated as the video is, to save minutes of encoding."""
    proxy, folder = Proxy(out, 0, 1), out / ".state/proxy"
    folder.parent.mkdir(exist_ok=True)
    with open_source(json.loads((out / "source.json").read_text())["source"]) as source:
        frames = source.frames()
        for start in range(0, LOOP_FRAMES, PART_FRAMES):
            proxy.write(start, islice(frames, PART_FRAMES))
    for start in range(LOOP_FRAMES, summary_of(out)["frames"], PART_FRAMES):
        rows = msgpack.unpackb((folder / f"{start % LOOP_FRAMES:08}").read_bytes())
        rows = [[index, index / FPS, *row[2:]] for index, row in enumerate(rows, start)]
        (folder / f"{start:08}").write_bytes(msgpack.packb(rows))


def plain_seek(container: av.container.InputContainer, index: int) -> None:
    stream = container.streams.video[0]
    pts = round(index / FPS / stream.time_base)
    container.seek(pts, stream=stream)
    next(frame for frame in container.decode(stream) if frame.pts >= pts).to_ndarray(format="bgr24")


def report(name: str, seek: Callable[[int], object], indices: list[int], cpu_s: Callable) -> float:
    """Prints the times, and gives the slowest in milliseconds."""
    wall, cpu = [], []
    for index in indices:
        began = time.perf_counter(), cpu_s()
        seek(index)
        wall.append(1000 * (time.perf_counter() - began[0]))
        cpu.append(1000 * (cpu_s() - began[1]))
    print(
        f"  {name:<13} median {np.median(wall):4.0f} ms, slowest {max(wall):4.0f} ms; "
        f"CPU {np.median(cpu):4.0f} and {max(cpu):4.0f} ms",
        flush=True,
    )
    return max(wall)


def measure(out: Path, seeks: int, waits: bool) -> float:
    with Running(out, "edit", out, "--view-port", 0) as run:
        until(lambda: (out / ".endpoint.json").exists())
        client = Client(out, timeout=60)
        last = until(lambda: client.status()["file"], step_s=0.1)["last"]
        coordinator = psutil.Process(run.nodes()["coordinator"]["pid"])
        indices = np.random.default_rng(0).integers(0, last + 1, seeks).tolist()

        def cpu_s() -> float:
            return sum(coordinator.cpu_times()[:2])

        def seek(index: int) -> None:
            picture = client.frame(index)
            assert picture.record["frame"] == index and picture.record["objects"]

        report("opening", lambda index: (seek(index), client.prompts()), [0], cpu_s)
        report("timeline", lambda _: client.timeline(), [0], cpu_s)
        proxy = Proxy(out, 0, 1)
        if not proxy.has(last):
            slowest = report("at once", seek, indices, cpu_s)
            with av.open(client.status()["source"]["name"]) as container:
                container.streams.video[0].thread_count = 1
                report("peer", lambda n: plain_seek(container, n), indices, time.process_time)
        if waits or proxy.has(last):
            report("making proxy", lambda n: until(lambda: proxy.has(n), 3600, 0.5), [last], cpu_s)
            slowest = report("with proxy", seek, indices * 5, cpu_s)
        print(f"  the coordinator's memory: {coordinator.memory_full_info().uss / 2**20:.0f} MB")
    return slowest


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--minutes", type=float, nargs="+", default=[1, 10])
    parser.add_argument("--keyframe-interval", type=int, default=250, choices=[50, 125, 250])
    parser.add_argument("--seeks", type=int, default=20)
    parser.add_argument(
        "--proxy",
        default="wait",
        choices=["wait", "repeat", "none"],
        help="`repeat` saves minutes.",
    )
    options = parser.parse_args()
    slowest = []
    for minutes in options.minutes:
        print(f"{minutes:g} minutes, a key frame every {options.keyframe_interval} frames")
        out = long_result(options.folder.absolute(), minutes, options.keyframe_interval)
        if options.proxy == "repeat":
            repeat_proxy(out)
        slowest.append(measure(out, options.seeks, waits=options.proxy != "none"))
    raise SystemExit(max(slowest) > MAX_SEEK_MS)


if __name__ == "__main__":
    main()
