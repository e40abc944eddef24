import os
import shutil
from pathlib import Path

import pytest
import tomli_w

from contourflow.cli.main import main
from tests.support.processes import Running, write_scene

FRAMES = 150
TOY_GRAPH = {
    "settings": {"prompt.model": "builtin"},  # Or SAM would turn an edit's point into a mask.
    "graph": {"standard": False, "result": "draw.tracks"},
    "nodes": {
        "wander": {"stage": "toy_stages:Wander", "inputs": {"commands": "capture.commands"}},
        "draw": {"stage": "toy_stages:Draw", "inputs": {"spots": "wander.spots"}},
    },
}


class Toys:
    """Launches of the toy graph, whose module lies beside the launch file."""

    def __init__(self, folder, video):
        self.folder, self.video = folder, video
        shutil.copy(Path(__file__).with_name("toy_stages.py"), folder)

    def write(self, out="out", top=None, **stream):
        stream = {"source": str(self.video), "point": [40, 40]} | stream
        table = {"version": 1, "out": out, "streams": {"main": stream}} | TOY_GRAPH | (top or {})
        path = self.folder / f"{out}.toml"
        path.write_text(tomli_w.dumps(table))
        return path

    def start(self, launch, *options, node=None, **environment):
        command = ["node", node] if node else ["run"]
        environment = os.environ | {f"TOY_{key.upper()}": str(v) for key, v in environment.items()}
        return Running(launch.with_suffix(""), *command, launch, *options, env=environment)

    def run(self, launch, *options, **environment):
        with self.start(launch, *options, **environment) as run:
            run.finish()
        return run.out


@pytest.fixture(scope="package")
def clip(tmp_path_factory):
    return write_scene(tmp_path_factory.mktemp("clip"), FRAMES, (320, 180))


@pytest.fixture
def toys(tmp_path, clip):
    return Toys(tmp_path, clip.video)


@pytest.fixture(scope="package")
def baseline_toys(tmp_path_factory, clip):
    """The results of the toy graph, in one process and undisturbed."""
    toys = Toys(tmp_path_factory.mktemp("baseline"), clip.video)
    return toys.run(toys.write(), "--in-process")


@pytest.fixture
def refusal(capfd):
    """Runs a command that must exit with 2, and gives its one line."""

    def run(*arguments):
        status = main(list(map(str, arguments)))
        lines = capfd.readouterr().err.splitlines()
        assert (status, len(lines)) == (2, 1), lines
        return lines[0]

    return run
