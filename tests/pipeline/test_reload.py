"""Cameras are added, changed and removed while the others run."""

import json
import socket
import urllib.request
from contextlib import ExitStack
from tempfile import TemporaryDirectory

from contourflow.client import Client
from contourflow.io.live.sender import FrameSender
from contourflow.io.recording.clip import Clip
from tests.support.cameras import free_port
from tests.support.footage import GATE, Pusher, scene
from tests.support.processes import records_in, until


def test_edits_of_the_launch_file_leave_the_other_cameras_running(toys):
    def edit(answer, top=None, **streams):
        said = run.stderr.count(answer)
        toys.write(top={"streams": streams, "metrics": {"port": port}} | (top or {}))
        until(lambda: run.stderr.count(answer) > said or run.ended)
        assert not run.ended, run.stderr

    def pids(stream):
        nodes = until(run.nodes).values()
        return {each["role"]: each["pid"] for each in nodes if each["stream"] == stream}

    def metrics():
        try:
            return urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics").read().decode()
        except OSError:
            return ""

    with ExitStack() as stack:
        sockets, port, images = (
            stack.enter_context(TemporaryDirectory()),
            free_port(),
            [scene()] * 3,
        )
        door, yard, taken = (
            {"source": f"zmq+ipc://{sockets}/{name}", "point": [40, 40], "record": "always"}
            for name in ("door", "yard", "taken")
        )
        launch = toys.write(top={"streams": {"door": door}, "metrics": {"port": port}})
        run = stack.enter_context(toys.start(launch))
        senders = [stack.enter_context(FrameSender(each["source"])) for each in (door, yard)]
        Pusher(run, senders[0])(images)
        first = pids("door")

        edit("added yard", door=door, yard=yard)
        push_door = Pusher(run, senders[0], run.out / "door")
        push_door(images)
        Pusher(run, senders[1], run.out / "yard")(images)
        until(lambda: 'stream="yard"' in metrics())
        assert Client(launch, "door").status()["frames"] == 6
        second = pids("yard")

        refused = "; the edit is not applied"
        edit(f"did you mean 'record'?{refused}", door=door | {"recrod": "off"})
        edit(f"only with a restart{refused}", {"settings": {"seed": 3}}, door=door)
        edit(refused, door=door, yard={"source": "rstp://127.0.0.1/cam"})
        with socket.socket(socket.AF_UNIX) as other:  # Only its own process can find this mistake.
            other.bind(f"{sockets}/taken")
            other.listen()
            edit(f"choose another path{refused}", door=door, yard=yard, taken=taken)
            until(lambda: not pids("taken"))
        assert pids("yard") == second

        edit("changed yard", door=door, yard=yard | {"lines": [GATE]})
        Pusher(run, senders[1], run.out / "yard")(images)
        assert "gate" in json.dumps(Client(run.out, "yard").status()["totals"])
        assert pids("yard")["capture"] == second["capture"]

        edit("removed yard", door=door)
        push_door(images)
        until(lambda: 'stream="door"' in (text := metrics()) and 'stream="yard"' not in text)
        assert (pids("door"), pids("yard")) == (first, {})
        assert Client(run.out).status()["dropped"] == 0
        run.popen.terminate()
        run.finish()
        assert run.stdout.endswith(f"Results: {run.out / 'door'}\n")

    assert {path.name for path in run.out.iterdir()} >= {"door", "yard"}
    assert not [*run.out.glob("*.json*"), *run.out.glob("*/.endpoint.json")]
    for name, count in (("door", 9), ("yard", 6)):
        assert [len(each["objects"]) for each in records_in(run.out / name)] == [1] * count
        assert len(dict(Clip(run.out / name, 0, 1e10).records())) == count
