"""Fits the weights with which hindsight scores a link between two ends of paths.

PEOPLE holds `frames/NAME` and `truth/NAME.txt`. Each of RUNS holds a result folder `NAME` for some
of them, tracked with `--set tracks.hindsight=false`. Besides `links.json`, it writes
`links-without-NAME.json` for each sequence.
"""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np
from scipy.optimize import linear_sum_assignment, minimize
from scipy.special import expit

from benchmarks.follow import read_people
from contourflow.algorithms.geometry.boxes import iou
from contourflow.hindsight.linking import Linker
from contourflow.hindsight.paths import End
from contourflow.hindsight.reading import Reader
from contourflow.hindsight.scores import features
from contourflow.io.sources import open_source
from tests.support.datasets import Sequence, list_sequences

Example = tuple[dict[str, float], bool]
MIN_IOU = 0.35
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


def examples(sequence: Sequence, folder: Path) -> Iterator[Example]:
    people, linker, shows = read_people(sequence.truth), Linker(), {}
    with open_source(str(sequence.source)) as source, (folder / "tracks.jsonl").open() as lines:
        reader = Reader(1 / source.fps)
        for frame, record in zip(source.frames(), map(json.loads, lines), strict=False):
            seen, true = reader.read(record, frame.image), people.get(frame.index, {})
            linker.add(frame.index, reader.time, seen, {each["id"] for each in record["objects"]})
            overlaps = np.array([[iou(each.box, box) for box in true.values()] for each in seen])
            overlaps = overlaps.reshape(len(seen), len(true))
            for row, column in zip(*linear_sum_assignment(-overlaps), strict=True):
                if overlaps[row, column] > MIN_IOU:
                    shows[frame.index, seen[row].track] = [*true][column]

    def person(end: End) -> int | None:
        """Whom it mostly shows, above all near its cut."""
        votes = Counter()
        for each in end.sightings:
            votes[shows.get((each.frame, each.track))] += np.exp(-abs(each.time - end.at.time) / 2)
        total, unknown = votes.total(), votes.pop(None, 0)
        best, most = votes.most_common(1)[0] if votes else (None, 0)
        return best if most > max(0.4 * total, 0.7 * (total - unknown)) else None

    for tail, head in linker.links(range(frame.index + 1)):
        if None not in (pair := (person(tail), person(head))):
            yield features(tail, head), pair[0] == pair[1]


def fit(rows: list[Example]) -> dict[str, float]:
    """Logistic regression."""
    values, is_same = np.array([[*each.values()] for each, _ in rows]), [same for _, same in rows]

    def loss(weights):
        log_odds, penalty = values @ weights, values.var(axis=0) * weights
        cost = np.sum(np.logaddexp(0, log_odds) - is_same * log_odds) + penalty @ weights
        return cost, (expit(log_odds) - is_same) @ values + 2 * penalty

    found = minimize(loss, np.zeros(values.shape[1]), jac=True).x
    return dict(zip(rows[0][0], found.round(2).tolist(), strict=True))


@click.command(help=__doc__)
@click.argument("people", type=FOLDER)
@click.argument("runs", type=FOLDER, nargs=-1, required=True)
@click.option("--out", type=click.Path(path_type=Path), required=True)
def main(people: Path, runs: tuple[Path, ...], out: Path) -> None:
    found = {
        each.name: [
            row
            for run in runs
            if (run / each.name).exists()
            for row in examples(each, run / each.name)
        ]
        for each in list_sequences(people)
    }
    out.mkdir(parents=True, exist_ok=True)
    for left_out in (None, *found):
        weights = fit([row for name, rows in found.items() if name != left_out for row in rows])
        name = f"links-without-{left_out}" if left_out else "links"
        (out / f"{name}.json").write_text(json.dumps(weights, indent=2) + "\n")


if __name__ == "__main__":
    main()
