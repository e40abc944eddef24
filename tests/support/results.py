"""Results made from masks, without a tracker."""

import json

import numpy as np
from click.testing import CliRunner

from contourflow.algorithms.outline import Outline
from contourflow.frames import Frame
from contourflow.io.output.layout import OutputSpec
from contourflow.io.output.writer import ResultWriter
from contourflow.results import render
from contourflow.tracking.types import Track
from tests.support.media import HEIGHT, WIDTH, number_of, numbered, read

SIZE = (WIDTH, HEIGHT)
Y, X = np.mgrid[:HEIGHT, :WIDTH] + 0.5


def disc(x, y, radius):
    return np.hypot(X - x, Y - y) < radius


def track(object_id, mask, status="tracked", seen=0):
    return Track(object_id, status, 0.9, Outline.of_mask(mask), 0, seen)


def frame(index):
    return Frame(index, index / 25, numbered(index))


def result(index, masks):
    """`masks` by object id; None is a lost object."""
    tracks = [
        track(at, disc(9, 9, 3), "lost") if mask is None else track(at, mask)
        for at, mask in masks.items()
    ]
    return render(frame(index), tracks, SIZE, whole=False)


def moving(index):
    return result(index, {1: disc(70 + index % 70, 80, 10)})


def write(folder, indices, close=True, **spec):
    writer = ResultWriter(OutputSpec(folder=folder, **spec))
    new = [index for index in indices if writer.write(made := moving(index), made.record())]
    if close:
        writer.close()
    return new


def call(command, *arguments):
    done = CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.output


def logged(folder):
    lines = (folder / "tracks.jsonl").read_text().splitlines()
    return [json.loads(line)["frame"] for line in lines]


def filmed(folder):
    frames, warnings = read(folder / "overlay.mp4")
    assert not warnings
    return [number_of(frame.image) for frame in frames]
