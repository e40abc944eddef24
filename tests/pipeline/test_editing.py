"""Edits of a file, through the client and the command line, with the real stages."""

import json
import shutil
import signal
import tarfile
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from contourflow import InputError
from contourflow.cli.main import main
from contourflow.client import Client
from contourflow.evaluation.metrics import region_overlap
from tests.support.footage import GATE, PARKED_BOX, SIZE, walker_at, write_frames
from tests.support.launch import write_launch
from tests.support.processes import (
    Running,
    differences,
    overlay_frames,
    records_in,
    summary_of,
    until,
)

FRAMES = 36
PARKED = (100, 72)
SIDES = ("left", "right")


def disc(centre, radius=12):
    return cv2.circle(np.zeros(SIZE[::-1], np.uint8), centre, radius, 1, -1) > 0


def box_at(frame):
    x, y = walker_at(frame)
    return x - 14, y - 14, 28, 28


def labels(out, frame):
    return np.array(Image.open(out / f"masks/{frame:05}.png"))


def track(source, out, *options):
    assert main(list(map(str, ["track", source, "--out", out, "--in-process", *options]))) == 0
    return out


def connect(run):
    until(lambda: (run.out / ".endpoint.json").exists() or run.ended)
    client = Client(run.out, timeout=60)
    until(lambda: client.status()["file"])
    return client


def saved(client):
    until(lambda: client.status()["state"] == "finished", step_s=0.03)


def assert_whole(out, frames):
    """Masks, records, events, overlay and summary tell one story."""
    records = records_in(out)
    assert [record["frame"] for record in records] == list(frames)
    assert overlay_frames(out) == summary_of(out)["frames"] == len(list(out.glob("masks/*")))
    assert summary_of(out)["finished"] and summary_of(out)["frames"] == len(frames)
    for record in records:
        found = labels(out, record["frame"])
        areas = {each["id"]: each["area"] for each in record["objects"] if each["area"]}
        assert areas == {n: np.count_nonzero(found == n) for n in np.unique(found) if n}
    logged = map(json.loads, (out / "events.jsonl").read_text().splitlines())
    assert [(each["reported_frame"], each["type"], each["id"]) for each in logged] == [
        (record["frame"], each["type"], each["id"])
        for record in records
        for each in record.get("events", ())
    ]


@pytest.fixture(scope="module")
def footage(tmp_path_factory):
    return write_frames(tmp_path_factory.mktemp("footage"), range(FRAMES))


@pytest.fixture(scope="module")
def plain(tmp_path_factory, footage):
    return track(footage, tmp_path_factory.mktemp("plain") / "out", "--box", PARKED_BOX)


def test_at_tracks_both_ways_and_writes_in_frame_order(footage, tmp_path):
    box = ",".join(map(str, box_at(20)))
    out = track(footage, tmp_path / "out", "--at", 20, "--box", box, "--start", 2, "--every", 2)

    assert_whole(out, range(2, FRAMES, 2))
    for record in records_in(out):
        found = labels(out, record["frame"]) == 1
        assert region_overlap(found, disc(walker_at(record["frame"]))) > 0.85
    # Time runs forwards in the results, whichever way they were tracked.
    assert records_in(out)[1]["objects"][0]["velocity"][0] >= 0


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--at", 99, "--point", "20,20"], "cannot start at frame 99"),
        (["--at", 3, "--every", 2, "--point", "20,20"], "tracked are 0, 2, …"),
        (["--at", 9, "--frames", 5, "--point", "20,20"], "tracked are 0, 1, … 4"),
        (["--at", 3, "--auto"], "`at` needs a mask"),
        (["--at", 3, "--live", "--point", "20,20"], "`at` is for files"),
    ],
)
def test_a_wrong_at_is_refused_and_nothing_is_lost(footage, plain, refusal, options, cause):
    before = records_in(plain)
    arguments = ["track", footage, "--out", plain, "--overwrite", "--in-process"]
    assert cause in refusal(*arguments, *options)
    assert records_in(plain) == before


def test_edits_land_on_their_frames_survive_kills_and_equal_a_fresh_run(footage, plain, tmp_path):
    out = shutil.copytree(plain, tmp_path / "out")
    painted = disc(PARKED, 9)
    painted[70:74, 60:100] = True
    with Running(out, "edit", out, "--view-port", 0) as run:
        client = connect(run)
        saved(client)
        until(lambda: "http://" in run.stdout)
        assert differences(out, plain) == []

        client.pause()
        [candidate] = client.outline(20, box=box_at(20))
        assert client.status()["file"]["undo"] == 0
        assert client.edit(20, box=box_at(20)) == 2
        shown = client.frame(20).record
        assert (shown["fixed"], shown["objects"][1]["bbox"]) == ([2], candidate["bbox"])
        client.edit(12, 1, mask=painted)
        client.edit(12, 1, include=[(38, 27)])  # A second correction builds on the first.
        both = client.mask(12, 1)
        assert both[painted].all() and both[27, 38]
        assert client.undo() == 12
        client.erase(2, 30)
        client.set_zones(lines=[GATE])
        assert (client.status()["state"], client.frame(21).record["pending"]) == ("paused", True)
        client.play()
        for restarts, task in enumerate(("tracking", "saving"), 1):
            until(lambda task=task: client.status()["file"]["task"] in (task, None), step_s=0)
            run.send("coordinator", signal.SIGKILL)
            until(lambda n=restarts: run.nodes()["coordinator"]["restarts"] == n)
            until(lambda: client.status()["file"])
        saved(client)

        assert_whole(out, range(FRAMES))
        assert np.array_equal(labels(out, 12) == 1, painted)
        assert np.array_equal(labels(out, 0) == 1, labels(plain, 0) == 1)
        for frame in range(30):
            assert region_overlap(labels(out, frame) == 2, disc(walker_at(frame))) > 0.8
        assert not any((labels(out, frame) == 2).any() for frame in range(30, FRAMES))
        assert client.frame(7).record["objects"] == records_in(out)[7]["objects"]
        first, second = client.timeline(bins=6)["objects"]
        assert (first["fixed"], second["fixed"]) == ([0, 12], [20, 30])
        assert second["presence"] == [1, 1, 1, 1, 1, None]

        launch = tmp_path / "fresh.toml"
        launch.write_text(
            f'version = 1\nout = "fresh"\n[streams.main]\nsource = "{footage}"\n'
            f'prompts = "out/prompts.json"\nlines = [{{name = "gate", points = {GATE["points"]}}}]'
        )
        assert main(["run", str(launch), "--in-process"]) == 0
        assert differences(out, tmp_path / "fresh") == []

        assert [client.undo() for _ in range(4)] == [None, 30, 12, 20]
        saved(client)
        assert differences(out, plain) == []
        for call, cause in [
            (client.undo, "nothing to undo"),
            (lambda: client.frame(FRAMES), "there is no frame 36"),
            (lambda: client.edit(3, 7, point=(9, 9)), "no object has id 7"),
            (lambda: client.edit(3, box=box_at(3), candidate=2), "candidate must be"),
            (lambda: client.add(point=(9, 9)), "the file has ended"),
        ]:
            with pytest.raises(InputError, match=cause):
                call()
        assert client.redo() == 20
        saved(client)
        run.popen.send_signal(signal.SIGINT)
        run.finish()


def test_a_page_that_was_opened_outlives_the_file_and_tells_an_interruption(footage, tmp_path):
    out = tmp_path / "out"
    options = ["--out", out, "--view", "--view-port", 0, "--in-process", "--start", 4]
    with Running(out, "track", footage, *options) as run:
        client = connect(run)
        client.keep_open()
        assert client.status()["state"] == "waiting"
        client.edit(10, box=box_at(10))
        client.set_zones(lines=[GATE])
        saved(client)
        assert client.status()["frame"] == FRAMES - 1
        assert_whole(out, range(4, FRAMES))
        assert [e["type"] for r in records_in(out) for e in r["events"]] == ["cross"]

        client.pause()
        client.set_zones(lines=[GATE, {"name": "early", "points": [[44, 0], [44, 48]]}])
        # Nothing is written during a pause, but the new line counts what has gone before.
        until(lambda: sum(client.status()["totals"]["lines"]["early"][to] for to in SIDES) == 1)
        client.edit(30, 1, mask=disc(walker_at(30), 8))
        run.popen.send_signal(signal.SIGINT)
        until(lambda: client.status()["state"] == "interrupted")
        run.finish(status=1)
    assert not summary_of(out)["finished"]

    with Running(out, "track", footage, *options, "--resume") as run:
        connect(run).play()
        run.finish()
    assert_whole(out, range(4, FRAMES))
    assert np.array_equal(labels(out, 30) == 1, disc(walker_at(30), 8))


def test_a_line_that_a_resumed_launch_adds_counts_from_the_first_frame(footage, tmp_path):
    stream = {"source": str(footage), "box": list(box_at(0))}
    early = {"name": "early", "points": [[36, 0], [36, 48]]}
    for keys in ({"frames": 18}, {"frames": 22, "lines": [early]}, {"lines": [early]}):
        launch = write_launch(tmp_path, {"main": stream | keys})
        assert main(["run", str(launch), "--in-process", "--resume"]) == 0
        assert_whole(tmp_path / "out", range(keys.get("frames", FRAMES)))
    assert sum(summary_of(tmp_path / "out")["totals"]["lines"]["early"][to] for to in SIDES) == 1

    launch = write_launch(tmp_path, {"main": stream | {"lines": [early]}}, out="fresh")
    assert main(["run", str(launch), "--in-process"]) == 0
    assert differences(tmp_path / "out", tmp_path / "fresh") == []


def test_a_folder_of_the_first_release_opens_unchanged_and_can_be_edited(tmp_path, refusal):
    with tarfile.open(Path(__file__).with_name("formats") / "results-0.1.0.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    out, before = tmp_path / "file", shutil.copytree(tmp_path / "file", tmp_path / "before")
    frames = write_frames(tmp_path / "moved/frames", range(40))
    assert "say where it is with --source" in refusal("edit", out)
    assert "live source" in refusal("edit", tmp_path / "feed")

    with Running(out, "edit", out, "--source", frames, "--view-port", 0, "--in-process") as run:
        client = connect(run)
        saved(client)
        assert differences(out, before) == []
        assert [(each["frame"], each["id"]) for each in client.prompts()] == [(0, 1), (0, 2)]
        client.edit(6, 1, mask=disc(walker_at(6), 10))
        saved(client)

    assert_whole(out, range(12))
    assert np.array_equal(labels(out, 6) == 1, disc(walker_at(6), 10))
    assert all(np.array_equal(labels(out, n) == 2, labels(before, n) == 2) for n in range(12))
    assert [e["zone"] for r in records_in(out) for e in r["events"]] == ["yard"]
