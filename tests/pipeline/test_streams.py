"""Several streams, nodes that are started by hand, and keys."""

import os
import re
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from itertools import pairwise

import numpy as np
import pytest

from contourflow import InputError
from contourflow.cli.main import main
from contourflow.client import Client, Unavailable
from contourflow.io.live.sender import FrameSender
from tests.pipeline.conftest import FRAMES
from tests.support.cameras import free_port
from tests.support.processes import differences, records_in, summary_of, until

NAMES = ("capture", "wander", "draw", "coordinator")


def test_streams_that_share_workers_do_not_touch_each_other(toys, baseline_toys):
    source = {"source": str(toys.video)}
    streams = {
        "main": source | {"point": [40, 40]},
        "yard": source | {"point": [[90, 90], [200, 60]], "start": 100},
    }
    with toys.start(toys.write(top={"streams": streams}), delay_s=0.01) as run:
        until(lambda: (run.out / "yard/tracks.jsonl").exists() or run.ended)
        assert {"coordinator-main", "capture-main", "wander", "draw"} <= run.nodes().keys()
        assert Client(run.out, "main").status()["stream"] == "main"
        run.finish()
    assert differences(run.out / "main", baseline_toys) == []
    assert [len(record["objects"]) for record in records_in(run.out / "yard")] == [2] * 50


def test_a_terminal_gets_a_bar_with_the_frame_rate(toys):
    screen, terminal = os.openpty()
    command = [sys.executable, "-m", "contourflow", "run", toys.write(frames=5), "--in-process"]
    subprocess.run(command, stderr=terminal, check=True)
    os.write(terminal, b"\n")
    shown = os.read(screen, 2**16).decode()
    os.close(screen)
    os.close(terminal)
    assert re.search(r"100%.* 5/5 frames .*\d fps", shown)


def test_a_paced_file_drops_what_it_has_no_time_for_and_counts_it(toys):
    out = toys.run(toys.write(live=True, start=110), delay_s=0.15)
    frames, summary = [record["frame"] for record in records_in(out)], summary_of(out)
    assert (frames[0], frames[-1]) == (110, FRAMES - 1)
    assert summary["frames"] == len(frames) == 40 - summary["dropped"] < 20


def test_a_feed_ends_with_0_and_keeps_its_results_when_its_settings_change(toys):
    counts = [0]
    with tempfile.TemporaryDirectory() as short_path:
        source = f"zmq+ipc://{short_path}/frames"
        for seed in (1, 2):
            launch = toys.write(source=source, top={"settings": {"seed": seed}})
            with (
                toys.start(launch, "--resume", "--in-process") as run,
                FrameSender(source) as sender,
            ):

                def has_tracked_enough(run=run, sender=sender):
                    sender.send(np.zeros((96, 160, 3), np.uint8))
                    return run.count() >= counts[-1] + 3 or run.ended

                until(has_tracked_enough, step_s=0.05)
                run.popen.terminate()
                run.finish()
                counts.append(run.count())
    records = records_in(run.out)
    assert all(one["frame"] < other["frame"] for one, other in pairwise(records))
    assert all(record["objects"][0]["status"] == "tracked" for record in records)
    assert {each["id"] for record in records for each in record["objects"]} == {1}
    assert summary_of(run.out)["frames"] == counts[2] >= 6


def test_nodes_started_by_hand_serve_allowed_keys_only(toys, baseline_toys, tmp_path):
    assert main(["keys", str(tmp_path / "keys"), "main", "far"]) == 0
    assert main(["keys", str(tmp_path / "other"), "stranger"]) == 0
    (tmp_path / "other/main.key").write_bytes((tmp_path / "keys/main.key").read_bytes())
    addresses = [f"tcp://127.0.0.1:{free_port()}" for _ in NAMES]
    placement = {name: {"address": a} for name, a in zip(NAMES, addresses, strict=True)}
    placement["wander"]["host"] = "far"
    launch = toys.write(top={"keys": "keys", "placement": placement, "sockets": "sockets"})

    with ExitStack() as stack:
        nodes = {n: stack.enter_context(toys.start(launch, node=n, delay_s=0.02)) for n in NAMES}
        coordinator = nodes["coordinator"]
        coordinator.wait_for_records(5)
        client = Client(addresses[-1], keys=tmp_path / "keys")
        client.pause()
        for keys in (tmp_path / "other", None):
            stranger = Client(addresses[-1], keys=keys, timeout=1)
            with pytest.raises((InputError, Unavailable)):
                stranger.add(point=(100, 100))
            with pytest.raises((InputError, Unavailable)):
                next(stranger.pictures(timeout=1))
        assert "refused a peer" in coordinator.stderr
        client.play()

        for name in ("wander", "coordinator"):
            nodes[name].popen.kill()
            nodes[name] = stack.enter_context(toys.start(launch, node=name, delay_s=0.02))
            nodes["coordinator"].wait_for_records(60 if name == "wander" else 1)
        nodes["coordinator"].finish()
        nodes["draw"].popen.terminate()
        nodes["draw"].finish()
    assert differences(coordinator.out, baseline_toys) == []
    assert summary_of(coordinator.out)["restarts"] == 2


def test_a_worker_with_other_settings_is_refused(toys):
    shared = {"sockets": "sockets"}
    launch, other = toys.write(top=shared), toys.write("other", shared | {"settings": {"seed": 5}})
    with ExitStack() as stack:
        stack.enter_context(toys.start(launch, node="capture"))
        stack.enter_context(toys.start(other, node="wander"))
        coordinator = stack.enter_context(toys.start(launch, node="coordinator"))
        coordinator.finish(status=2)
        assert "wander" in coordinator.stderr and "same launch file" in coordinator.stderr
