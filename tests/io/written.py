"""Writes a result folder of made-up frames, and reads back which frames it holds."""

import json

from click.testing import CliRunner

from contourflow.io.output.layout import OutputSpec
from contourflow.io.output.writer import ResultWriter
from tests.io.made import moving
from tests.io.media import number_of, read


def write(folder, indices, close=True, **spec):
    writer = ResultWriter(OutputSpec(folder=folder, **spec))
    new = [index for index in indices if writer.write(made := moving(index), made.record())]
    if close:
        writer.close()
    return new


def call(module, *arguments):
    done = CliRunner().invoke(module.command, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.output


def logged(folder):
    lines = (folder / "tracks.jsonl").read_text().splitlines()
    return [json.loads(line)["frame"] for line in lines]


def filmed(folder):
    frames, warnings = read(folder / "overlay.mp4")
    assert not warnings
    return [number_of(frame.image) for frame in frames]
