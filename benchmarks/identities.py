"""HOTA, IDF1 and id switches, beside the box trackers that a user would pick instead.

FOLDER holds `frames/NAME.mp4`, and `truth/NAME.txt` and `detections/NAME.txt` as MOTChallenge text.
Every frame is scored, by TrackEval. The peers always get every frame's boxes. It needs
`pip install trackeval trackers`; they bring `opencv-python`, so use an environment of their own.
"""

import time
from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np

from benchmarks.follow import leave_out
from contourflow import Tracker
from contourflow.algorithms.arrays import Array
from contourflow.algorithms.geometry.boxes import iou
from contourflow.io.sources import open_source
from tests.support.datasets import Sequence, list_sequences

STARTS = ("detections", "fifth", "detect", "auto")
PEERS = ("ByteTrack", "OCSORT", "CBIoU", "BoTSORT")
Frames = list[Array]  # For each frame, rows of id, x, y, width, height and score.


def read_rows(path: Path, count: int = 0) -> Frames:
    """Without the rows whose score is 0, by which ground truth marks what is not scored."""
    rows = np.loadtxt(path, delimiter=",", usecols=range(7), ndmin=2)
    rows = rows[rows[:, 6] != 0] - (1, 0, 1, 1, 0, 0, 0)
    return [rows[rows[:, 0] == n, 1:] for n in range(count or int(rows[:, 0].max()) + 1)]


def corners(rows: Array) -> Array:
    return np.c_[rows[:, 1:3], rows[:, 1:3] + rows[:, 3:5]]


def run_contourflow(start: str, sequence: Sequence, detections: Frames) -> Iterator[Array]:
    tracker = Tracker(auto=start == "auto", detect=["person"] if start == "detect" else [])
    every = {"detections": 1, "fifth": 5}.get(start)
    with open_source(str(sequence.source)) as source:
        for frame, rows in zip(source.frames(), detections, strict=False):
            given = np.c_[corners(rows), rows[:, 5]] if every and frame.index % every == 0 else None
            objects = tracker.update(frame.image, time=frame.time, detections=given)
            shown = [(each.id, *each.full_bbox, 1) for each in objects if each.full_bbox]
            yield np.reshape(shown, (-1, 6))


def run_peer(name: str, detections: Frames) -> Iterator[Array]:
    import supervision
    import trackers

    tracker = getattr(trackers, f"{name}Tracker")()
    for rows in detections:
        seen = tracker.update(supervision.Detections(corners(rows), confidence=rows[:, 5]))
        ids = seen.tracker_id if len(seen) else np.zeros(0)
        sizes = seen.xyxy[:, 2:] - seen.xyxy[:, :2]
        yield np.c_[ids, seen.xyxy[:, :2], sizes, np.ones(len(ids))][ids >= 0]


def score(truth: Frames, result: Frames) -> tuple[float, float, int]:
    """HOTA, IDF1 and the number of id switches."""
    from trackeval.metrics import CLEAR, HOTA, Identity

    overlaps = [
        np.reshape([[iou(a[1:5], b[1:5]) for b in found] for a in true], (len(true), len(found)))
        for true, found in zip(truth, result, strict=True)
    ]
    data = {"num_timesteps": len(truth), "similarity_scores": overlaps}
    for side, frames in (("gt", truth), ("tracker", result)):
        ids = np.unique(np.concatenate(frames)[:, 0])
        data[f"{side}_ids"] = [np.searchsorted(ids, rows[:, 0]) for rows in frames]
        data[f"num_{side}_ids"], data[f"num_{side}_dets"] = len(ids), sum(map(len, frames))
    clear, identity = (m({"PRINT_CONFIG": False}).eval_sequence(data) for m in (CLEAR, Identity))
    return HOTA().eval_sequence(data)["HOTA"].mean(), identity["IDF1"], clear["IDSW"]


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--method",
    "methods",
    multiple=True,
    type=click.Choice(STARTS + PEERS),
    help="`fifth` has every fifth frame's boxes only.  [default: all]",
)
@click.option("--only", multiple=True, help="A sequence's name.  [default: all]")
@click.option("--weights", type=Path, help="Score each sequence with `without-NAME.json` there.")
def main(
    folder: Path, methods: tuple[str, ...], only: tuple[str, ...], weights: Path | None
) -> None:
    click.echo(f"{'':32}{'HOTA':>7}{'IDF1':>7}{'switches':>10}{'CPU ms':>8}")
    for method in methods or STARTS + PEERS:
        rows = []
        for sequence in list_sequences(folder, list(only)):
            leave_out(sequence, weights)
            truth = read_rows(sequence.truth)
            detections = read_rows(folder / "detections" / sequence.truth.name, len(truth))
            began = time.process_time()
            result = list(
                run_peer(method, detections)
                if method in PEERS
                else run_contourflow(method, sequence, detections)
            )
            cpu_ms = 1000 * (time.process_time() - began) / len(truth)
            rows.append((*score(truth, result), cpu_ms))
            _print(method, sequence.name, *rows[-1])
        hota, idf1, switches, cpu_ms = np.mean(rows, axis=0)
        _print(method, "all", hota, idf1, switches * len(rows), cpu_ms)


def _print(method: str, name: str, hota: float, idf1: float, switches: float, ms: float) -> None:
    click.echo(f"{method:12}{name:20}{hota:7.3f}{idf1:7.3f}{switches:10.0f}{ms:8.1f}")


if __name__ == "__main__":
    main()
