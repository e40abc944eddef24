"""Times each feature through the command line, `Tracker`, the client and the page.

VIDEO is encoded again at each height. All times are by the wall clock, and the peer is PyAV, which
only decodes the same file.
"""

import shutil
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import av
import click
import cv2
import numpy as np
import tomli_w
from playwright.sync_api import Page, sync_playwright

from benchmarks.viewer_seek import SEEK
from contourflow import Tracker
from contourflow.client import Client
from contourflow.io.output.layout import EXPORT_NAMES
from contourflow.io.sources import open_source
from tests.support.browser import OUTLINES, PREVIEW, client_of, launch_chromium, page_address, press
from tests.support.processes import PATIENCE_S, Running, summary_of, until

Times = Iterator[tuple[str, float]]  # A name, and milliseconds.
SEEKS = 9


@dataclass(frozen=True)
class Clip:
    video: Path
    size: tuple[int, int]
    box: list[float]  # Of an object, on the first frame.
    frames: int

    @property
    def places(self) -> dict[str, Any]:
        """A zone, a line and a ground, as a launch file and `Tracker` take them."""
        floor = (np.array([[0.1, 0.9], [0.9, 0.9], [0.7, 0.4], [0.3, 0.4]]) * self.size).tolist()
        return {
            "zones": [{"name": "floor", "polygon": floor}],
            "lines": [{"name": "diagonal", "points": floor[::2]}],
            "ground": {"pixels": floor, "metres": [[0, 0], [4, 0], [4, 6], [0, 6]]},
        }

    def images(self) -> Iterator[np.ndarray]:
        with av.open(self.video) as container:
            yield from (frame.to_ndarray(format="bgr24") for frame in container.decode(video=0))


def encoded(images: list[np.ndarray], box: list[float], height: int, folder: Path) -> Clip:
    zoom = height / len(images[0])
    size, path = (2 * round(images[0].shape[1] * zoom / 2), height), folder / "clip.mp4"
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 25, {"preset": "veryfast", "g": "50"})
        stream.width, stream.height = size
        for image in images:
            resized = cv2.resize(image, size, interpolation=cv2.INTER_CUBIC)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(resized, format="bgr24")))
        container.mux(stream.encode())
    return Clip(path, size, [value * zoom for value in box], len(images))


def timed(work: Callable[..., object], *arguments: Any, **options: Any) -> float:
    began = time.perf_counter()
    work(*arguments, **options)
    return 1000 * (time.perf_counter() - began)


def features(clip: Clip) -> dict[str, tuple[str, dict[str, Any]]]:
    """Each one's preset, and its options, which `Tracker` and a launch file name alike."""
    return {
        "a box": ("default", {"box": clip.box}),
        "zones and ground": ("default", {"box": clip.box, **clip.places}),
        "auto": ("default", {"auto": True}),
        "detect": ("default", {"detect": ["all"]}),
        "accurate": ("accurate", {"box": clip.box}),
        "hu2013": ("hu2013", {"box": clip.box}),
        "damlsm": ("damlsm", {"box": clip.box}),
    }


def command(out: Path, *arguments: Any) -> None:
    with Running(out, *arguments) as run:
        run.finish()


def by_tracker(clip: Clip) -> Times:
    for name, (preset, options) in features(clip).items():
        box, images = options.pop("box", None), clip.images()
        tracker, first = Tracker(preset, **options), next(images)
        if box:
            tracker.add(first, box=box)
        _ = tracker.objects if box else tracker.update(first)
        yield f"{name}, a frame", np.mean([timed(tracker.update, image) for image in images])


def by_command_line(clip: Clip) -> Times:
    folder = clip.video.parent
    for name, (preset, options) in features(clip).items():
        out, launch = folder / name, folder / "launch.toml"
        streams = {"main": {"source": str(clip.video), **options}}
        tables = {"version": 1, "out": str(out), "preset": preset, "streams": streams}
        launch.write_text(tomli_w.dumps(tables))
        with Running(out, "run", launch) as run:
            yield f"{name}, to the first record", timed(run.wait_for_records)
            yield f"{name}, a frame", timed(run.finish) / (summary_of(out)["frames"] - 1)
    out = folder / "zones and ground"
    for kind in sorted(EXPORT_NAMES.keys() - {"mot-labels"}):
        arguments = ["report"] if kind == "report" else ["export", "--format", kind]
        yield f"export {kind}", timed(command, out, *arguments, out)


def finished(client: Client, change: Callable[..., object], *arguments: Any, **shape: Any) -> None:
    change(*arguments, **shape)
    until(lambda: client.status()["state"] == "finished", step_s=0.02)


def by_client(clip: Clip, client: Client) -> Times:
    indices = np.random.default_rng(0).integers(clip.frames, size=SEEKS).tolist()
    yield "status", np.median([timed(client.status) for _ in indices])
    yield "timeline", np.median([timed(client.timeline) for _ in indices])
    yield "seek", np.median([timed(client.frame, index) for index in indices])
    yield "mask", np.median([timed(client.mask, index, 1) for index in indices])
    yield "first preview", timed(client.outline, 0, box=clip.box)
    yield "preview", timed(client.outline, 0, box=clip.box)
    places = clip.places
    yield "zones, until written", timed(finished, client, client.set_zones, places["zones"])
    yield "correction, until written", timed(finished, client, client.edit, 0, 1, box=clip.box)
    yield "undo, until written", timed(finished, client, client.undo)


def by_page(clip: Clip, page: Page, address: str, client: Client) -> Times:
    def load() -> None:
        page.goto(address)
        page.wait_for_selector(OUTLINES, state="attached")

    def apply() -> None:
        press(page, "Apply")
        until(lambda: client.status()["file"]["undo"])

    def download(kind: str) -> None:
        with page.expect_download() as started:
            page.locator(f"#download-list [data-key={kind}]").click()
        started.value.path()

    yield "load", timed(load)
    indices = np.random.default_rng(1).permutation(clip.frames // 2)[:SEEKS].tolist()
    yield "seek", np.median([page.evaluate(SEEK, [index + 1, OUTLINES]) for index in indices])
    page.evaluate(SEEK, [0, OUTLINES])
    press(page, "Correct")
    stage = page.locator("#stage").bounding_box()
    x, y, width, height = np.multiply(clip.box, stage["width"] / clip.size[0]).tolist()
    page.mouse.move(stage["x"] + x, stage["y"] + y)
    page.mouse.down()
    page.mouse.move(stage["x"] + x + width, stage["y"] + y + height, steps=3)
    yield "preview", timed(page.mouse.up) + timed(page.wait_for_selector, PREVIEW)
    yield "correction, until written", timed(finished, client, apply)
    press(page, "Download…")
    for kind in ("masks", "csv", "cutout", "alpha", "report"):
        yield f"download {kind}", timed(download, kind)


def measure(clip: Clip, chromium: str) -> Times:
    def named(interface: str, times: Times) -> Times:
        return ((f"{interface}: {name}", milliseconds) for name, milliseconds in times)

    yield "PyAV: a frame", timed(lambda: sum(1 for _ in clip.images())) / clip.frames
    yield from named("Tracker", by_tracker(clip))
    yield from named("command line", by_command_line(clip))
    out = clip.video.parent / "a box"
    with Running(out, "edit", out, "--view-port", 0) as run, sync_playwright() as playwright:
        client = client_of(run)
        finished(client, client.status)
        yield from named("client", by_client(clip, client))
        with launch_chromium(playwright, chromium) as browser:
            page = browser.new_page(viewport={"width": 1280, "height": 720})
            page.set_default_timeout(1000 * PATIENCE_S)
            yield from named("page", by_page(clip, page, page_address(run), client))


@click.command(help=__doc__)
@click.argument("video")
@click.option("--box", type=(float,) * 4, required=True, help="x y width height of an object.")
@click.option("--start", default=0, help="The frame that the box is on.")
@click.option("--frames", default=100, show_default=True)
@click.option("--height", "heights", multiple=True, default=(180, 1080), show_default=True)
@click.option("--chromium", default=partial(shutil.which, "chromium"))
def main(
    video: str, box: list[float], start: int, frames: int, heights: list[int], chromium: str
) -> None:
    with open_source(video, start=start) as source:
        images = [frame.image for frame in islice(source.frames(), frames)]
    for height in heights:
        with TemporaryDirectory() as folder:
            clip, peer_ms = encoded(images, box, height, Path(folder)), 0.0
            click.echo(f"{clip.frames} frames of {clip.size}: ms, and in PyAV's time for a frame")
            for name, milliseconds in measure(clip, chromium):
                peer_ms = peer_ms or milliseconds
                click.echo(f"  {name:54}{milliseconds:9.1f}{milliseconds / peer_ms:9.1f}")


if __name__ == "__main__":
    main()
