"""Deaths, stops and failures, on the toy graph."""

import resource
import signal

import pytest

from contourflow.client import Client
from tests.pipeline.conftest import FRAMES, TOY_GRAPH, Toys
from tests.support.processes import (
    Running,
    differences,
    overlay_frames,
    records_in,
    summary_of,
    until,
)


@pytest.fixture(scope="module")
def skipping(tmp_path_factory, clip):
    toys = Toys(tmp_path_factory.mktemp("skipping"), clip.video)
    return toys.run(toys.write(frames=9), "--in-process", faults="4:raise")


def test_every_process_can_be_killed_or_restarted_by_hand(toys, baseline_toys):
    signals = [(name, signal.SIGKILL) for name in ("wander", "draw", "capture", "coordinator")]
    with toys.start(toys.write(), delay_s=0.02) as run:
        for name, number in [*signals, ("coordinator", signal.SIGTERM)]:
            run.wait_for_records(12)
            if name == "draw":
                # Nodes must come back without the process that they were forked from, too.
                listed = {run.popen.pid, *(node["pid"] for node in run.nodes().values())}
                for forkserver in (each for each in run.processes() if each.pid not in listed):
                    forkserver.kill()
            assert run.send(name, number)
        run.finish()
    assert differences(run.out, baseline_toys) == []
    restarts = {"wander": 1, "draw": 1, "capture": 1, "coordinator": 2}
    assert summary_of(run.out)["restarts_by_node"] == restarts


def test_a_replica_takes_over_from_a_frozen_worker_and_a_killed_one(toys, baseline_toys):
    nodes = {name: node | {"replicas": 2} for name, node in TOY_GRAPH["nodes"].items()}
    with toys.start(toys.write(top={"nodes": nodes}), delay_s=0.03) as run:
        run.wait_for_records(5)
        until(lambda: all(node["state"] == "ready" for node in run.nodes().values()))
        client = Client(run.out)
        for name, number in (("wander", signal.SIGSTOP), ("draw", signal.SIGKILL)):
            before = client.status()["nodes"][f"{name}-2"]["calls"]
            run.send(name, number)
            run.wait_for_records(12)
            assert client.status()["nodes"][f"{name}-2"]["calls"] > before
        run.finish()
    assert differences(run.out, baseline_toys) == []


def test_a_run_resumes_after_ctrl_c_sigterm_and_its_supervisors_death(toys, baseline_toys):
    launch = toys.write()
    with toys.start(launch, delay_s=0.03) as run:
        run.wait_for_records()
        assert run.send("draw", signal.SIGKILL)
        run.wait_for_records(10)
        run.send_all(signal.SIGINT)
        run.finish(status=1)
        assert run.processes() == []
        assert "--resume" in run.stderr and "Traceback" not in run.stderr
    written = len(records_in(run.out))
    assert written == summary_of(run.out)["frames"] == overlay_frames(run.out) < FRAMES
    assert len(list(run.out.glob("masks/*"))) == written

    # A checkpoint of the processes serves the direct calls, and the other way round.
    with toys.start(launch, "--resume", "--in-process", delay_s=0.03) as run:
        run.wait_for_records(10)
        run.popen.terminate()
        run.finish(status=1)
    with toys.start(launch, "--resume", delay_s=0.03) as run:
        run.wait_for_records(10)
        run.popen.kill()
        until(lambda: not run.processes(), 30, step_s=0.1)
    toys.run(launch, "--resume")
    assert differences(run.out, baseline_toys) == []
    assert summary_of(run.out)["frames"] == overlay_frames(run.out) == FRAMES
    assert summary_of(run.out)["restarts"] == summary_of(run.out)["restarts_by_node"]["draw"] == 1


@pytest.mark.parametrize(
    ("fault", "reason", "restarts"),
    [
        ("raise", "ZeroDivisionError: no luck (toy_stages.py", 0),
        ("crash", "crashed or hung", 3),
        ("exit", "crashed or hung", 3),
        ("hang", "crashed or hung", 3),
    ],
)
def test_a_frame_that_fails_a_stage_is_skipped_with_a_record(
    toys, skipping, fault, reason, restarts
):
    with toys.start(toys.write(top={"hang_seconds": 1}, frames=9), faults=f"4:{fault}") as run:
        run.finish()
        assert "skipped frame 4" in run.stderr
    records = records_in(run.out)
    assert [record["frame"] for record in records if "skipped" in record] == [4]
    assert reason in records[4]["skipped"]
    assert [record["objects"][0]["status"] for record in records[3:6]] == [
        "tracked",
        "lost",
        "tracked",
    ]
    assert (summary_of(run.out)["skipped"], summary_of(run.out)["restarts"]) == (1, restarts)
    # The frame leaves no mark on any stage's state, in either way to run.
    assert set(differences(run.out, skipping)) <= {"tracks.jsonl"}


def test_the_start_waits_for_a_frame_that_works(toys):
    out = toys.run(toys.write(frames=2), "--in-process", faults="0:raise")
    assert [len(record["objects"]) for record in records_in(out)] == [0, 1]


def test_a_run_in_which_nothing_worked_is_no_success(toys):
    with toys.start(toys.write(frames=3), "--in-process", faults="all:raise") as run:
        run.finish(status=1)
        assert "failed on every frame" in run.stderr


def test_a_crash_loop_backs_off_is_reported_and_ends_a_file(toys):
    with toys.start(toys.write(), faults="prepare") as run:
        run.finish(status=1)
        reports = [line for line in run.stderr.splitlines() if "crash loop" in line]
        assert "on fire" in run.stderr.splitlines()[-1]
    assert [float(line.split()[-2]) for line in reports] == [0.5, 1, 2]


def test_no_room_for_results_gives_one_line_and_can_be_resumed(toys, baseline_toys, monkeypatch):
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")  # Python would keep a truncated file.

    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (80_000, 80_000))  # Less than the records need.

    launch = toys.write()
    with Running(launch.with_suffix(""), "run", launch, preexec_fn=limit_files) as run:
        run.finish(status=1)
        assert "cannot write" in run.stderr and len(run.messages) == 1
    assert 0 < len(records_in(run.out)) < FRAMES
    toys.run(launch, "--resume", "--in-process")
    assert differences(run.out, baseline_toys) == []


def test_a_second_run_keeps_out_of_a_running_ones_folder(toys, refusal):
    launch = toys.write()
    with toys.start(launch, "--in-process", delay_s=0.2) as run:
        run.wait_for_records()
        assert "another run" in refusal("run", launch, "--overwrite")
        run.wait_for_records(2)
        assert records_in(run.out)[0]["frame"] == 0


def test_overwrite_starts_afresh(toys):
    toys.run(toys.write(frames=20), "--in-process")
    out = toys.run(toys.write(frames=7, point=[90, 90]), "--in-process", "--overwrite")
    assert len(records_in(out)) == len(list(out.glob("masks/*"))) == 7
    assert records_in(out)[0]["objects"][0]["centroid"] == pytest.approx([90, 90], abs=4)
