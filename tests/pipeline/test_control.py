"""The client and the control channel, on the toy graph."""

import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import cv2
import msgpack
import numpy as np
import pytest
import zmq

from contourflow import InputError
from contourflow.cli.main import main
from contourflow.client import Client, Unavailable
from contourflow.transports.client import RpcClient
from tests.pipeline.conftest import FRAMES
from tests.support.processes import differences, records_in, summary_of, until

ZONE = {"name": "gate", "polygon": [[180, 80], [240, 80], [240, 140], [180, 140]], "overlap": 0.1}


def ids_of(record):
    return [each["id"] for each in record["objects"]]


def test_orders_survive_a_coordinator_kill_and_a_reader_misses_nothing(toys):
    launch = toys.write()
    with ThreadPoolExecutor(1) as thread, Client(launch, timeout=60, backlog=True) as client:
        reading = thread.submit(lambda: list(client.records()))
        with toys.start(launch, delay_s=0.02) as run:
            run.wait_for_records(5)
            client.pause()
            position = client.status()["frame"]
            assert client.add(point=(200, 100)) == 2
            assert client.add(box=(100, 100, 20, 20)) == 3
            client.correct(1, point=(60, 140))
            client.remove(3)
            client.set_zones([ZONE])
            run.send("coordinator", signal.SIGKILL)
            until(lambda: run.nodes()["coordinator"]["restarts"] == 1)
            assert client.add(point=(280, 40)) == 4
            assert client.zones() == {"zones": [ZONE], "lines": []}
            client.play()
            run.wait_for_records(10)
            run.send("coordinator", signal.SIGKILL)
            run.finish()
        records = records_in(run.out)
        # The zone counts from the first frame, so the records before it have gained `events`.
        assert [{"events": []} | record for record in reading.result(30)] == records
    after = FRAMES - position - 1
    assert list(map(ids_of, records)) == [[1]] * (position + 1) + [[1, 2, 4]] * after
    events = [event for record in records for event in record.get("events", [])]
    assert [(e["type"], e["zone"], e["id"]) for e in events] == [("enter", "gate", 2)]

    # The same commands, planned in a launch file, are the oracle for the masks.
    later = [
        {"frame": position + 1, "id": number, "point": point}
        for number, point in ((1, [60, 140]), (2, [200, 100]), (4, [280, 40]))
    ]
    planned = toys.run(toys.write("planned", later=later), "--in-process")
    assert differences(run.out, planned) == ["tracks.jsonl"]


def test_a_file_without_a_start_waits_on_its_first_frame_for_a_pick(toys, baseline_toys):
    launch = toys.write(point=[], top={"view": {"port": 0}})
    with toys.start(launch, "--in-process") as run, Client(launch, timeout=60) as client:
        pictures = client.pictures(max_side=160, timeout=60)
        first = next(pictures)
        assert (first.waiting, first.record["frame"], first.frame_size) == (True, 0, (320, 180))
        assert cv2.imdecode(np.frombuffer(first.jpeg, np.uint8), 1).shape == (90, 160, 3)
        assert client.status()["state"] == "waiting" and run.count() == 0
        until(lambda: "http://" in run.stdout)
        assert client.add(point=(40, 40)) == 1
        later = list(pictures)
        run.finish()
    assert later[-1].record["frame"] == FRAMES - 1
    assert all(each.record == records_in(run.out)[each.record["frame"]] for each in later)
    assert differences(run.out, baseline_toys) == []


def test_bad_requests_stop_no_node_and_change_nothing(toys, baseline_toys, refusal, capfd):
    launch = toys.write()
    with toys.start(launch, delay_s=0.01) as run:
        run.wait_for_records(3)
        client = Client(run.out)
        assert main(["control", "pause", str(run.out)]) == 0
        for call, cause in [
            (lambda: client.add(box=(900, 900, 9, 9)), "outside the 320x180 frame"),
            (lambda: client.add(mask=np.ones((9, 9), bool)), "the mask's size is 9x9"),
            (lambda: client.add(), "exactly one"),
            (lambda: client.add(blob=[1]), "unknown shape"),
            (lambda: client.set_zones([{"name": "a", "polygn": []}]), "did you mean 'polygon'"),
        ]:
            with pytest.raises(InputError, match=cause):
                call()
        assert "no object has id 7" in refusal("control", "remove", run.out, 7)
        _send_nonsense(run, client)

        assert main(["status", str(launch), "--json"]) == 0
        status = json.loads(capfd.readouterr().out)["main"]
        assert (status["state"], status["objects"], status["size"]) == ("paused", [1], [320, 180])
        pids = {name: node["pid"] for name, node in status["nodes"].items() if node["alive"]}
        assert pids == {name: node["pid"] for name, node in run.nodes().items()}
        assert status["nodes"]["wander"]["latency_ms"] >= 10
        assert {"from": "wander", "to": "draw", "feedback": False, "conditional": False} in status[
            "edges"
        ]
        client.play()
        run.finish()
        for name in pids:
            assert f"{name}: refused a message: the message is of version 9" in run.stderr
    assert differences(run.out, baseline_toys) == []
    assert summary_of(run.out)["restarts"] == 0


def _send_nonsense(run, client):
    bodies = [
        ("dance", {}),
        ("step", {"stream": "main", "token": "t", "inputs": {"$": "os.system"}}),
        ("next", {"after": "yesterday"}),
        ("records", {"cursor": [1, 2, 3]}),
        ("picture", {"max_side": -4}),
        ("add", {"box": {"x": None}, "mask": "all"}),
    ]
    for node in run.nodes().values():
        with closing(RpcClient(replace(client.endpoint, address=node["address"]))) as link:
            for kind, body in bodies:
                assert link.ask(kind, body, 30).kind == "refused"
        with zmq.Context.instance().socket(zmq.REQ) as plain:
            plain.rcvtimeo = 30_000
            plain.connect(node["address"])
            for parts in ([b"\xc1"], [msgpack.packb({"v": 9})], [bytes(9 * 2**20)]):
                plain.send_multipart(parts)
                assert msgpack.unpackb(plain.recv())["kind"] == "refused"


def test_the_manuals_reader_without_the_client_works(toys):
    manual = (Path(__file__).parents[2] / "docs/protocol.md").read_text()
    [code] = [part.partition("```")[0] for part in manual.split("```python") if "zmq.REQ" in part]
    with toys.start(toys.write("results"), "--in-process", delay_s=0.1) as run:
        run.wait_for_records()
        command = [sys.executable, "-u", "-c", code]
        with subprocess.Popen(command, cwd=toys.folder, stdout=subprocess.PIPE) as reader:
            frames = [int(reader.stdout.readline())]
            run.popen.terminate()
            frames += map(int, reader.stdout)
        run.finish(status=1)
    assert reader.returncode == 0
    assert frames == [record["frame"] for record in records_in(run.out)][frames[0] :]


def test_a_graph_that_is_not_there_is_said_to_be_so(toys, refusal, tmp_path):
    assert "no graph is running" in refusal("status", tmp_path)
    with pytest.raises(Unavailable):
        Client(toys.write(), timeout=0.1).status()


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [
        ("contourflow.client", {"pydantic", "cv2", "numba", "av", "tomli", "click"}),
        ("contourflow.pipeline.capture.server", {"numba"}),
        ("contourflow.pipeline.supervision.run", {"numpy", "cv2", "numba", "av"}),
    ],
)
def test_the_client_capture_and_the_supervisor_are_light(module, unwanted):
    code = f"import sys, {module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert module in loaded and unwanted.isdisjoint(loaded)
