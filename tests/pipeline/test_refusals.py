"""A command that is refused changes nothing."""

import subprocess
import sys

import pytest

from contourflow.client import Client
from contourflow.pipeline.launch import load_launch
from contourflow.pipeline.launch.processes import socket_folder
from contourflow.pipeline.supervision import run as supervision_run
from tests.support.processes import until


def test_refused_runs_leave_a_running_graph_alone(toys, refusal, monkeypatch):
    monkeypatch.setattr(supervision_run, "RUN_LOCK_PATIENCE_S", 0)
    launch = toys.write()
    elsewhere = launch.with_name("elsewhere.toml")
    elsewhere.write_text('sockets = "s"\n' + launch.read_text())
    sockets = socket_folder(load_launch(launch))
    with toys.start(launch, "--host", "main", delay_s=0.2) as run:
        run.wait_for_records()
        paths = [run.out / ".endpoint.json", run.out / "nodes.json", *sockets.iterdir()]
        inodes = {path: path.stat().st_ino for path in paths if path.name != "nodes.json"}
        track = ["track", toys.video, "--auto", "--out", run.out]
        for command in (["run", launch], ["run", elsewhere], track):
            for options in ([], ["--resume"], ["--overwrite", "--in-process"]):
                assert "another run" in refusal(*command, *options)
        assert "another run" in refusal("node", "wander", launch)
        assert {path: path.stat().st_ino for path in inodes} == inodes
        assert "wander" in run.nodes() and Client(run.out).status()["frames"]


def test_a_refused_run_leaves_the_socket_of_a_node_that_was_started_by_hand(toys, refusal):
    launch = toys.write()
    socket = socket_folder(load_launch(launch)) / "wander"
    with toys.start(launch, node="wander"):
        until(socket.exists)
        assert "another run" in refusal("run", launch)
        assert "no.mp4" in refusal("track", "no.mp4", "--auto", "--out", launch.with_suffix(""))
        assert socket.exists()


@pytest.mark.parametrize("command", ["track a.mp4 --auto --out out", "node capture a.toml"])
def test_a_system_without_posix_signals_gets_one_line(tmp_path, command):
    program = "import signal, sys; del signal.SIGKILL, signal.SIGHUP\n"
    program += "from contourflow.cli.main import main; sys.exit(main())"
    arguments = [sys.executable, "-c", program, *command.split()]
    done = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 2 and len(done.stderr.splitlines()) == 1
    assert "Windows" in done.stderr
