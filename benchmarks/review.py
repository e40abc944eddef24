"""The review page on a faked month of 16 cameras: python -m benchmarks.review FOLDER

Each filter is timed as the page asks it: the list and the overview at once, over HTTP, from a
`view` node of its own. It fails if one takes a second, or if the node's memory grows with the
history. FOLDER keeps the month, which takes 0.7 GB.
"""

import argparse
import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import urlopen

import psutil

from contourflow.io.recording.segments import DAY_S, path_of
from tests.support.browser import page_address
from tests.support.history import SIZE, camera_writer, random_objects, tracked, write_history
from tests.support.launch import write_launch
from tests.support.processes import Running, until

CAMERAS, DAYS, END = 16, 30, 1_796_083_200  # It ends at a midnight.
MAX_S, MAX_GROWTH_MB = 1.0, 60
SEGMENT_S = 10


def fake_month(out: Path, objects_a_day: int) -> None:
    """Each camera has recorded all the time, has had 300 outages, and was killed while busy."""
    start, step = END - DAYS * DAY_S, DAY_S // 10
    runs = [(at, at + step - 120) for at in range(start, END, step)]
    for number in range(CAMERAS):
        folder = out / f"camera{number}"
        write_history(folder, random_objects(number, start, END - 300, DAYS * objects_a_day), runs)
        writer = camera_writer(folder)
        for index in range(400):
            listed = [tracked(10**6 + at, (index, 20 * at, 40, 110)) for at in range(5)]
            record = {"frame": 1000 + index, "time": END - 120 + index / 5, "objects": listed}
            writer.add(record, SIZE, None, {})
        for midnight in range(start, END, DAY_S):
            day = path_of(folder, midnight, 0, None).parent
            day.parent.mkdir(exist_ok=True)
            shared = out / ".segments"  # One day's names serve all, or this would take minutes.
            if not shared.exists():
                shared.mkdir()
                for at in range(0, DAY_S, SEGMENT_S):
                    (shared / path_of(folder, at, at, SEGMENT_S).name).touch()
            day.symlink_to(shared)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--objects-a-day", type=int, default=2000, help="of each camera")
    options = parser.parse_args()
    folder = options.folder.absolute()
    if not (folder / "out").exists():
        fake_month(folder / "out", options.objects_a_day)
    streams = {f"camera{at}": {"source": f"zmq+ipc://{folder}/{at}"} for at in range(CAMERAS)}
    launch = write_launch(folder, streams, view={"port": 0})
    with Running(folder / "out", "node", "view", launch) as run, ThreadPoolExecutor(2) as pool:
        address, node = page_address(run), psutil.Process(run.popen.pid)

        def fetch(path: str, query: dict) -> bytes:
            with urlopen(f"{address}review/{path}?{urlencode(query)}") as answer:
                return answer.read()

        def timed(paths: list[str], query: dict) -> tuple[float, float]:
            began, before = time.perf_counter(), sum(node.cpu_times()[:2])
            list(pool.map(fetch, paths, [query] * len(paths)))
            return time.perf_counter() - began, sum(node.cpu_times()[:2]) - before

        def is_idle() -> bool:
            return node.cpu_percent(1) < 1

        month, idle_mb = {"start": END - DAYS * DAY_S, "end": END}, node.memory_info().rss / 1e6
        until(is_idle, seconds=900)
        print(f"starting and indexing took {sum(node.cpu_times()[:2]):.1f} s of CPU")
        counts = json.loads(fetch("overview", month))["counts"]
        print(f"{sum(map(sum, counts.values()))} objects; {os.getloadavg()[0]:.1f} load")
        names = ({}, {"stream": "camera3"}, {"label": "dog", "zone": "porch"})
        slowest = [0.0, 0.0]
        for days, chosen in product((1 / 24, 1, DAYS), names):
            query = {"start": END - days * DAY_S, "end": END, "tz": "Europe/Paris"} | chosen
            for paths in [["objects", "overview"], *[["counts.csv"]] * (not chosen)]:
                wall_s, cpu_s = timed(paths, query)
                slowest = [max(slowest[0], wall_s), max(slowest[1], cpu_s)]
                print(f"{days:5.2f} days {chosen} {paths}: {wall_s:.2f} s, {cpu_s:.2f} s of CPU")
        growth_mb = node.memory_info().rss / 1e6 - idle_mb
    print(f"slowest {slowest[0]:.2f} s, {slowest[1]:.2f} s of CPU; memory grew {growth_mb:.0f} MB")
    if slowest[0] > MAX_S or growth_mb > MAX_GROWTH_MB:
        raise SystemExit(f"the limits are {MAX_S} s and {MAX_GROWTH_MB} MB")


if __name__ == "__main__":
    main()
