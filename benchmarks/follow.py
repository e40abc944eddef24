"""Marks each person of a sequence alone, with one box, and follows them.

FOLDER holds `frames/NAME.mp4`, and `truth/NAME.txt` as MOTChallenge text. A trial starts where the
person is first clearly in view, and lasts 15 s, or until 3 s after they have left. An outline is on
them if more than half of its box lies in theirs. `held` is the share of their clear frames with the
outline on them, and `wrong` the share of its reported frames on which it is not.
"""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import click
import cv2
import numpy as np

from contourflow import Tracker
from contourflow.algorithms.arrays import Box
from contourflow.algorithms.geometry.boxes import bottom_of, covered_fraction
from contourflow.frames import Frame
from contourflow.io.sources import open_source
from contourflow.tracking.life_cycle.matching import WEIGHTS
from tests.support.datasets import Sequence, list_sequences

TRIAL_S, AFTER_S, LEAST_CLEAR_S = 15, 3, 2
People = dict[int, dict[int, Box]]  # By frame, and then by person.


class Trial(NamedTuple):
    person: int
    frames: list[Frame]
    clear: set[int]


def read_people(path: Path, scored_only: bool = True) -> People:
    people: People = {}
    for frame, person, x, y, width, height, is_scored in np.loadtxt(
        path, delimiter=",", usecols=range(7)
    ).tolist():
        if is_scored or not scored_only:
            people.setdefault(int(frame) - 1, {})[int(person)] = x - 1, y - 1, width, height
    return people


def read_frames(sequence: Sequence) -> list[Frame]:
    with open_source(str(sequence.source)) as source:
        return list(source.frames())


def read_crowd(
    sequence: Sequence, turned: bool, scored_only: bool = True
) -> tuple[list[Frame], People]:
    """`turned` mirrors it and plays it backwards, so that people meet and part in other ways."""
    frames, people = read_frames(sequence), read_people(sequence.truth, scored_only)
    if not turned:
        return frames, people
    right, last = frames[0].size[0], len(frames) - 1
    return [replace(f, image=cv2.flip(frames[last - f.index].image, 1)) for f in frames], {
        last - index: {n: (right - x - w, y, w, h) for n, (x, y, w, h) in boxes.items()}
        for index, boxes in people.items()
    }


def leave_out(sequence: Sequence, weights: Path | None) -> None:
    """Match with the weights that `training.fit_matching` fitted on the other sequences."""
    if weights:
        WEIGHTS.update(json.loads((weights / f"without-{sequence.name}.json").read_text()))


def is_clear(box: Box, everyone: list[Box], size: tuple[int, int]) -> bool:
    hidden = sum(
        covered_fraction(box, each) for each in everyone if bottom_of(each) > bottom_of(box)
    )
    return hidden < 0.2 and box[3] > size[1] / 12 and covered_fraction(box, (0, 0, *size)) > 0.95


def trials(frames: list[Frame], people: People) -> Iterator[Trial]:
    fps = (len(frames) - 1) / (frames[-1].time - frames[0].time)
    for person in sorted({person for boxes in people.values() for person in boxes}):
        present = sorted(index for index, boxes in people.items() if person in boxes)
        clear = [
            n for n in present if is_clear(people[n][person], [*people[n].values()], frames[0].size)
        ]
        if len(clear) >= LEAST_CLEAR_S * fps:
            last = int(min(clear[0] + TRIAL_S * fps, present[-1] + AFTER_S * fps))
            yield Trial(person, frames[clear[0] : last + 1], set(clear))


def follow(tracker: Tracker, trial: Trial, people: People) -> Iterator[tuple[bool, bool, bool]]:
    """For each frame: whether the person is clear, the object is reported, and it is on them."""
    first, *rest = trial.frames
    tracker.update(first.image, time=first.time)
    marked = tracker.add(first.image, box=people[first.index][trial.person])
    for frame in rest:
        (box,) = (o.bbox for o in tracker.update(frame.image, time=frame.time) if o.id == marked)
        true = people.get(frame.index, {}).get(trial.person)
        yield (
            frame.index in trial.clear,
            bool(box),
            bool(box and true and covered_fraction(box, true) > 0.5),
        )


def held_and_wrong(frames: list[Frame], people: People, **options: Any) -> tuple[float, float]:
    rows = [
        row for each in trials(frames, people) for row in follow(Tracker(**options), each, people)
    ]
    clear, reported, on = np.array(rows).T
    return float(on[clear].mean()), float(1 - on[reported].mean())


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--detect", is_flag=True, help="With a detector of people.")
@click.option("--detector", type=click.Path(exists=True), help="An ONNX file for --detect.")
@click.option("--turned", is_flag=True, help="Mirror each sequence, and play it backwards.")
@click.option("--weights", type=Path, help="Score each sequence with `without-NAME.json` there.")
def main(
    folder: Path, detect: bool, detector: str | None, turned: bool, weights: Path | None
) -> None:
    options, rows = {"detect": ["person"], "detector": detector} if detect else {}, []
    for sequence in list_sequences(folder):
        leave_out(sequence, weights)
        rows.append(held_and_wrong(*read_crowd(sequence, turned), **options))
        click.echo("{:20}held {:.3f}  wrong {:.3f}".format(sequence.name, *rows[-1]))
    click.echo("{:20}held {:.3f}  wrong {:.3f}".format("mean", *np.mean(rows, axis=0)))


if __name__ == "__main__":
    main()
