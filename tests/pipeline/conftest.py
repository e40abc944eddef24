import os
import shutil
from pathlib import Path
from unittest.mock import patch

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

    def start(self, launch, *options, node=None, **toy):
        """With `delay_s`, the run lasts until the test calls `finish`, and then hurries."""
        command, release = ["node", node] if node else ["run"], self.folder / "release"
        release.unlink(missing_ok=True)
        environment = os.environ | _variables(
            toy | {"release": release} if "delay_s" in toy else toy
        )
        run = _ToyRun(launch.with_suffix(""), *command, launch, *options, env=environment)
        run.release = release
        return run

    def run(self, launch, *options, **toy):
        """The command runs in the test's own process, which has loaded the libraries."""
        with patch.dict(os.environ, _variables(toy)):
            assert main(["run", str(launch), *options]) == 0
        return launch.with_suffix("")


class _ToyRun(Running):
    def finish(self, status=0):
        if status == 0:
            self.release.touch()
        super().finish(status)


def _variables(toy):
    return {f"TOY_{key.upper()}": str(value) for key, value in toy.items()}


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    return write_scene(tmp_path_factory.mktemp("clip"), FRAMES, (320, 180))


@pytest.fixture
def toys(tmp_path, clip):
    return Toys(tmp_path, clip.video)


@pytest.fixture(scope="session")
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
