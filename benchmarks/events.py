"""Measures events on real footage: line counts against ground truth, and visits to a zone."""

import json
import os
import tempfile
from collections import Counter
from itertools import pairwise
from pathlib import Path

import click
import cv2
import numpy as np
import shapely

from contourflow.algorithms.arrays import Array
from contourflow.integrations.mqtt.options import PASSWORD_VARIABLE
from contourflow.zones import Line
from tests.support.launch import start
from tests.support.mqtt import PASSWORD, Mosquitto
from tests.support.people import events_of
from tests.support.processes import records_in, summary_of, until

PATH = click.Path(exists=True, resolve_path=True, path_type=Path)
# Upwards across the paths of PETS09-S2L1. They were chosen before any result was seen.
PETS_LINES = {f"x = {x}": [[x, 576], [x, 100]] for x in (340, 520, 640)}
FLOORS = {
    "sbi-caviar1": [[40, 185], [280, 185], [280, 235], [40, 235]],
    "sbi-hall": [[110, 152], [240, 152], [240, 172], [110, 172]],
}
SIDES = ("left", "right")


@click.group(help=__doc__)
def main() -> None:
    pass


def true_crossings(truth: Array, points: list[list[int]]) -> Counter[str]:
    """Of each MOTChallenge track's bottom centre, with no smoothing or margin."""
    (x1, y1), (x2, y2) = points
    counts: Counter[str] = Counter()
    for track in np.unique(truth[:, 1]):
        x, y, width, height = truth[truth[:, 1] == track, 2:6].T
        for step in pairwise(zip(x - 1 + width / 2, y - 1 + height, strict=True)):
            was, now = ((x2 - x1) * (b - y1) - (y2 - y1) * (a - x1) > 0 for a, b in step)
            if was != now and shapely.LineString(step).intersects(shapely.LineString(points)):
                counts[SIDES[int(now)]] += 1
    return counts


@main.command()
@click.argument("people", type=PATH)
@click.option("--out", type=click.Path(path_type=Path), required=True, help="Used again if whole.")
@click.option("--detections", type=PATH, help="Stored boxes, in place of the detector.")
def lines(people: Path, out: Path, detections: Path | None) -> None:
    """Counts on PETS09-S2L1: three lines through the command, and then a grid of lines."""
    stream = {"source": str(people / "frames/PETS09-S2L1.mp4"), "overlay": False}
    stream |= {"detections": str(detections)} if detections else {"detect": ["person"]}
    stream["lines"] = [{"name": name, "points": points} for name, points in PETS_LINES.items()]
    out.mkdir(parents=True, exist_ok=True)
    with start(out, {"main": stream}, "--in-process", "--resume") as run:
        run.finish()
    truth = np.loadtxt(people / "truth/PETS09-S2L1.txt", delimiter=",")
    for name, row in summary_of(run.out)["totals"]["lines"].items():
        wanted = true_crossings(truth, PETS_LINES[name])
        click.echo(f"{name}: " + ", ".join(f"{s} {row[s]} of {wanted[s]}" for s in SIDES))

    grid = {f"x{x}": [[x, 576], [x, 100]] for x in range(200, 701, 25)}
    grid |= {f"y{y}": [[0, y], [768, y]] for y in range(200, 401, 25)}
    drawn = [Line(name=name, points=points) for name, points in grid.items()]
    found = Counter((e["line"], e["to"]) for e in events_of(records_in(run.out), lines=drawn))
    for kind, axis in (("vertical", "x"), ("horizontal", "y")):
        truths = {name: true_crossings(truth, grid[name]) for name in grid if name[0] == axis}
        counted, true = np.array([(found[n, s], truths[n][s]) for n in truths for s in SIDES]).T
        errors = np.abs(counted - true)
        click.echo(
            f"{len(truths)} {kind} lines: {counted.sum()} of {true.sum()} crossings, absolute "
            f"error {errors.sum() / true.sum():.1%}; {(errors <= true / 10).sum()} of "
            f"{len(errors)} directions within 10%"
        )


@main.command()
@click.argument("surveillance", type=PATH)
@click.argument("name", type=click.Choice(list(FLOORS)))
@click.option("--out", type=click.Path(path_type=Path), required=True)
@click.option("--auto", is_flag=True, help="Start objects from motion, and not from the detector.")
def visits(surveillance: Path, name: str, out: Path, auto: bool) -> None:
    """Lists the events that a broker passes on, and joins their snapshots in snapshots.png."""
    stream = {"source": str(surveillance / f"frames/{name}.mp4"), "masks": False}
    stream |= {"auto": True} if auto else {"detect": ["person"]}
    stream["zones"] = [{"name": "floor", "polygon": FLOORS[name]}]
    out.mkdir(parents=True, exist_ok=True)
    os.environ[PASSWORD_VARIABLE] = PASSWORD
    with tempfile.TemporaryDirectory() as folder:
        broker = Mosquitto(Path(folder))
        try:
            listener, mqtt = broker.listen(), {"url": broker.url, "tracks": False}
            with start(out, {"main": stream}, "--in-process", "--overwrite", mqtt=mqtt) as run:
                run.finish()
            until(lambda: b"offline" in listener.heard("contourflow/main/availability"), 10)
        finally:
            broker.kill()
    for event in map(json.loads, listener.heard("contourflow/main/events")):
        click.echo(event)
    if jpegs := listener.heard("contourflow/main/zones/floor/snapshot"):
        images = [cv2.imdecode(np.frombuffer(each, np.uint8), cv2.IMREAD_COLOR) for each in jpegs]
        cv2.imwrite(str(out / "snapshots.png"), np.hstack(images))


if __name__ == "__main__":
    main()
