"""What three browsers, one of them stalled, cost the tracker: python -m benchmarks.viewer

A 480p file is tracked flat out, so that every lost cycle shows in its frame rate. Laps of the
same frames are timed with and without the browsers, in turn, within one run. The stalled browser
is frozen by SIGSTOP once it shows an image. Linux only.

Where the browsers run matters more than anything the page's node does, so there are two set-ups:
  shared: nothing is pinned. The browsers draw in software on the tracker's own cores.
  apart:  the whole graph, with the page's node, has one core, and the browsers have the others,
          as if they were on other machines.
"""

import argparse
import os
import shutil
import signal
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
from playwright.sync_api import Browser, Page, sync_playwright

from tests.support.browser import OUTLINES, launch_chromium, page_address
from tests.support.processes import Clip, Running, write_scene

LAP_FRAMES = 238  # The scene forwards and back.
MIN_TIMING_S = 5
MAX_COST = 0.10
COUNT_PICTURES = """() => {
  window.images = 0;
  const counter = new MutationObserver((changes) => (images += changes.length));
  counter.observe(document.getElementById("stage"), { attributeFilter: ["data-frame"] });
}"""


@dataclass(frozen=True)
class Measurement:
    fps: float
    graph_ms: float  # CPU time of all of the graph's processes, for each frame.
    browser_cores: float
    images_per_s: float  # In each browser that is not stalled.


def processes_of(browser: Browser) -> list[psutil.Process]:
    listed = browser.new_browser_cdp_session().send("SystemInfo.getProcessInfo")["processInfo"]
    return [psutil.Process(each["id"]) for each in listed]


def cpu_s(processes: list[psutil.Process]) -> float:
    total = 0.0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:2])
    return total


@contextmanager
def watching(browsers: list[Browser], url: str) -> Iterator[list[Page]]:
    pages = [browser.new_page(viewport={"width": 1280, "height": 720}) for browser in browsers]
    for page in pages:
        page.goto(url)
        page.wait_for_selector(OUTLINES)
        page.evaluate(COUNT_PICTURES)
    frozen = processes_of(browsers[-1])
    try:
        for process in frozen:
            process.send_signal(signal.SIGSTOP)
        yield pages[:-1]
    finally:
        for process in frozen:
            process.send_signal(signal.SIGCONT)
        for page in pages:
            page.close()


def measure_run(run: Running, browsers: list[Browser], pages: list[Page]) -> Measurement:
    # The last browser may be frozen, and would never answer.
    graph, others = run.processes(), [p for each in browsers[:-1] for p in processes_of(each)]
    time.sleep(2)  # Pages have loaded, or closed, and the image rate has settled.

    def reading() -> tuple[float, ...]:
        images = sum(page.evaluate("images") for page in pages) / max(len(pages), 1)
        return time.monotonic(), run.count(), cpu_s(graph), cpu_s(others), images

    before = reading()
    while time.monotonic() - before[0] < MIN_TIMING_S:
        run.wait_for_records(LAP_FRAMES, step_s=0.05)
    seconds, frames, graph_s, browser_s, images = (
        late - early for early, late in zip(before, reading(), strict=True)
    )
    return Measurement(
        frames / seconds, 1000 * graph_s / frames, browser_s / seconds, images / seconds
    )


def measure(setup: str, clip: Clip, out: Path, program: str, rounds: int) -> float:
    """Prints the figures, and gives the share of the frame rate that is lost."""
    cores = os.sched_getaffinity(0)
    graph_cores = {min(cores)} if setup == "apart" else cores
    options = ["--out", out, "--no-overlay", "--view", "--view-port", 0]
    alone, watched = [], []
    # Children inherit the cores of this process.
    os.sched_setaffinity(0, graph_cores)
    with Running(out, "track", *clip.arguments(), *options) as run:
        os.sched_setaffinity(0, cores - graph_cores or cores)
        with sync_playwright() as playwright:
            browsers = [launch_chromium(playwright, program) for _ in range(3)]
            run.wait_for_records(LAP_FRAMES // 2, step_s=0.05)
            for _ in range(rounds):
                alone.append(measure_run(run, browsers, []))
                with watching(browsers, page_address(run)) as pages:
                    watched.append(measure_run(run, browsers, pages))
    os.sched_setaffinity(0, cores)
    for name, laps in (("alone", alone), ("watched", watched)):
        cost = Measurement(
            *map(statistics.median, zip(*(vars(each).values() for each in laps), strict=True))
        )
        print(
            f"{setup:7}{name:8}{cost.fps:6.1f} fps, graph {cost.graph_ms:5.2f} ms of CPU a frame, "
            f"browsers {cost.browser_cores:.2f} cores, {cost.images_per_s:.1f} images a second"
        )
    costs = sorted(1 - late.fps / early.fps for early, late in zip(alone, watched, strict=True))
    cost = statistics.median(costs)
    print(f"{setup:7}cost    {cost:6.1%} of the frame rate ({costs[0]:.1%} to {costs[-1]:.1%})")
    return cost


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--setup", choices=["shared", "apart"], action="append")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--chromium", default=shutil.which("chromium"))
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        clip = write_scene(Path(name), 5000 * (given.rounds + 1))
        costs = [
            measure(setup, clip, Path(name, setup), given.chromium, given.rounds)
            for setup in given.setup or ["shared", "apart"]
        ]
    return int(max(costs) >= MAX_COST)


if __name__ == "__main__":
    sys.exit(main())
