"""Fits the weights with which a measurement is scored against a target.

It tracks with the present weights, while doubting less than usual so that it also sees what follows
a mistake, and fits new weights to the pairs that were scored. Each folder holds `frames/NAME` and
`truth/NAME`. Besides `matching.json`, it writes `without-NAME.json` for each sequence of people.
"""

import json
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path
from unittest.mock import patch

import click
import cv2
import numpy as np
from scipy.optimize import minimize

from benchmarks.follow import follow, read_crowd, trials
from benchmarks.trial import Conditions, load
from contourflow import Tracker
from contourflow.tracking.life_cycle import following
from tests.support.datasets import Sequence, list_sequences
from training.match_examples import FEATURES, Example, examples, recording

SHRINKAGE = 1e-3
GAINS = {"score", "least_score", "own_motion", "overlap", "overlap_in_view", "others_colours"}
TRUSTING = -3.0  # In place of `HOPELESS`.
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


def marked_people(sequence: Sequence, turned: bool) -> list[Example]:
    (frames, people), found = read_crowd(sequence, turned), []
    for trial in trials(frames, people):
        tracker = Tracker()
        with recording() as pairs, patch.object(following, "HOPELESS", TRUSTING):
            list(follow(tracker, trial, people))
        truth = {
            n: {0 if k == trial.person else k: box for k, box in people.get(f.index, {}).items()}
            for n, f in enumerate(trial.frames)
        }
        found += examples(pairs, truth, 1 / (frames[1].time - frames[0].time), trial.person)
    return found


def detected_people(sequence: Sequence, turned: bool, detector: str | None) -> list[Example]:
    frames, people = read_crowd(sequence, turned, scored_only=False)
    tracker = Tracker(detect=["person"], detector=detector)
    with recording() as pairs:
        for frame in frames:
            tracker.update(frame.image, time=frame.time)
    return list(examples(pairs, people, 1 / (frames[1].time - frames[0].time)))


def one_object(sequence: Sequence) -> list[Example]:
    """These change their looks far more than walkers do, and must not be doubted for that."""
    samples, tracker = load(sequence, Conditions()), Tracker()
    boxes = [cv2.boundingRect((labels > 0).view(np.uint8)) for _, labels in samples]
    first = {"mask": samples[0][1] > 0} if sequence.masks else {"box": boxes[0]}
    with recording() as pairs, patch.object(following, "HOPELESS", TRUSTING):
        tracker.add(samples[0][0], **first)
        for image, _ in samples[1:]:
            tracker.update(image)
    found = examples(pairs, {n: {0: box} for n, box in enumerate(boxes) if box[2]}, 25)
    # An outline that outgrows a face's box is poor, but is not on another object.
    return [each for each in found if each.is_same or each.kind != "outline"]


def fit_kind(runs: list[list[Example]], names: list[str]) -> dict[str, float]:
    """Each measurement chooses one of its targets, or none. A run counts by its length's root."""
    rows = [each for run in runs for each in run]
    values = np.array([[each.features[name] for name in names] for each in rows])
    is_same, numbers = np.array([each.is_same for each in rows]), {}
    choices = np.array(
        [numbers.setdefault((n, e.choice), len(numbers)) for n, run in enumerate(runs) for e in run]
    )
    shares = np.zeros(len(numbers))
    shares[choices] = np.concatenate([np.full(len(run), len(run) ** -0.5) for run in runs])
    shares /= shares.sum()
    has_target, penalty = np.bincount(choices, is_same) > 0, SHRINKAGE * values.var(axis=0)

    def loss(weights):
        odds = np.exp(np.clip(values @ weights, -30, 30))
        total = 1 + np.bincount(choices, odds)
        right = np.where(has_target, np.bincount(choices, odds * is_same), 1)
        slopes = shares[choices] * odds * (1 / total[choices] - is_same / right[choices])
        cost = shares @ np.log(total / right) + penalty @ weights**2
        return cost, slopes @ values + 2 * penalty * weights

    # Each feature's sign is known, which keeps similar features from cancelling each other.
    signs = [
        (None, None) if n in ("bias", "seen_well") else (0, None) if n in GAINS else (None, 0)
        for n in names
    ]
    found = minimize(loss, np.zeros(len(names)), jac=True, bounds=signs, tol=1e-10).x
    return dict(zip(names, found.round(2).tolist(), strict=True))


def fit(runs: list[list[Example]]) -> dict[str, dict[str, float]]:
    weights = {}
    for kind, names in FEATURES.items():
        of_kind = ([each for each in run if each.kind == kind] for run in runs)
        weights[kind] = fit_kind([run for run in of_kind if run], names)
    return weights


@click.command(help=__doc__)
@click.argument("people", type=FOLDER)
@click.option("--objects", type=FOLDER, multiple=True, help="Sequences of one object each.")
@click.option("--detector", type=click.Path(exists=True), help="An ONNX file, used besides ours.")
@click.option("--out", type=click.Path(path_type=Path), required=True)
@click.option("--jobs", default=2, show_default=True)
def main(
    people: Path, objects: tuple[Path, ...], detector: str | None, out: Path, jobs: int
) -> None:
    crowds = list_sequences(people)
    with ProcessPoolExecutor(jobs) as pool:
        started = []
        for each, turned in product(crowds, (False, True)):
            started.append((each.name, pool.submit(marked_people, each, turned)))
            for model in dict.fromkeys([None, detector]):
                started.append((each.name, pool.submit(detected_people, each, turned, model)))
        singles = (each for folder in objects for each in list_sequences(folder))
        # Twice, since they are short.
        started += 2 * [(each.name, pool.submit(one_object, each)) for each in singles]
        runs = [(name, future.result()) for name, future in started]
    out.mkdir(parents=True, exist_ok=True)
    for left_out in (None, *(each.name for each in crowds)):
        weights = fit([run for name, run in runs if name != left_out])
        name = f"without-{left_out}" if left_out else "matching"
        (out / f"{name}.json").write_text(json.dumps(weights, indent=2) + "\n")


if __name__ == "__main__":
    main()
