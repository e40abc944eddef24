"""Seeks and playback in the page, on a long 1080p file: python -m benchmarks.viewer_seek FOLDER

The files are those of `benchmarks.editing`, with their proxies complete. A seek is timed within
Chromium, from the scrubber's event until the frame and its outline have been painted. The peer is
Chromium's own video element on the same file, which has no outlines to show.
"""

import argparse
import json
import shutil
from pathlib import Path

import numpy as np
import psutil
from playwright.sync_api import Browser, sync_playwright

from benchmarks.editing import FPS, MAX_SEEK_MS, long_result, repeat_proxy
from benchmarks.viewer import processes_of
from tests.support.browser import OUTLINES, launch_chromium, page_address
from tests.support.processes import PATIENCE_S, Running, summary_of

PLAY_S, PEER_SEEKS = 4, 5
SEEK = """async ([frame, outlines]) => {
  const [stage, scrubber] = ["stage", "scrubber"].map((id) => document.getElementById(id));
  const began = performance.now();
  scrubber.value = frame;
  scrubber.dispatchEvent(new Event("input"));
  while (stage.dataset.frame != frame) await new Promise(requestAnimationFrame);
  await new Promise(requestAnimationFrame);
  if (!document.querySelector(outlines)) throw new Error(`frame ${frame} has no outline`);
  return performance.now() - began;
}"""
PLAY = """async (seconds) => {
  const [stage, play] = ["stage", "play"].map((id) => document.getElementById(id));
  const shown = new Set([stage.dataset.frame]);
  new MutationObserver(() => shown.add(stage.dataset.frame)).observe(stage, { attributes: true });
  play.click();
  await new Promise((wake) => setTimeout(wake, 1000 * seconds));
  play.click();
  return [(shown.size - 1) / seconds, (Math.max(...shown) - Math.min(...shown)) / seconds];
}"""
SEEK_VIDEO = """async (seconds) => {
  const [video, began] = [document.querySelector("video"), performance.now()];
  video.pause();
  await new Promise((done) => Object.assign(video, { onseeked: done, currentTime: seconds }));
  return performance.now() - began;
}"""


def megabytes(processes: list[psutil.Process]) -> float:
    return sum(each.memory_full_info().uss for each in processes) / 2**20


def measure(browser: Browser, out: Path, seeks: int) -> float:
    """Prints the figures, and gives the slowest seek in milliseconds."""
    frames = np.random.default_rng(0).integers(1, summary_of(out)["frames"], seeks).tolist()
    page = browser.new_page(viewport={"width": 1280, "height": 720})
    page.set_default_timeout(1000 * PATIENCE_S)
    with Running(out, "edit", out, "--view-port", 0) as run:
        page.goto(page_address(run))
        page.wait_for_selector(".lane")
        page.wait_for_selector(OUTLINES)
        times = [page.evaluate(SEEK, [frame, OUTLINES]) for frame in frames]
        page.evaluate(SEEK, [0, OUTLINES])
        images, advance = page.evaluate(PLAY, PLAY_S)
        node = megabytes([psutil.Process(run.nodes()["view"]["pid"])])
        print(f"  memory: the view node {node:.0f} MB, Chromium", end=" ")
        print(f"{megabytes(processes_of(browser)):.0f} MB")
    page.goto(Path(json.loads((out / "source.json").read_text())["source"]).as_uri())
    page.wait_for_function("() => document.querySelector('video').readyState > 1")
    peer = [page.evaluate(SEEK_VIDEO, frame / FPS) for frame in frames[:PEER_SEEKS]]
    print(f"  playing: {advance / FPS:.2f} times the video's rate, {images:.1f} images a second")
    print(f"  a seek: median {np.median(times):.0f} ms, slowest {max(times):.0f} ms;", end=" ")
    print(f"{np.median(times) / np.median(peer):.2f} times the peer's {np.median(peer):.0f} ms")
    return max(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--minutes", type=float, nargs="+", default=[1, 10])
    parser.add_argument("--seeks", type=int, default=40)
    parser.add_argument("--chromium", default=shutil.which("chromium"))
    given, slowest = parser.parse_args(), []
    with sync_playwright() as playwright:
        for minutes in given.minutes:
            print(f"{minutes:g} minutes")
            out = long_result(given.folder.absolute(), minutes)
            if not (out / ".state/proxy").exists():
                repeat_proxy(out)
            with launch_chromium(playwright, given.chromium) as browser:
                slowest.append(measure(browser, out, given.seeks))
    raise SystemExit(max(slowest) > MAX_SEEK_MS)


if __name__ == "__main__":
    main()
