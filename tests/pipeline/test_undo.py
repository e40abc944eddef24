"""Commands and their undo on feeds and running files, and what a stream keeps and reports."""

import json
import shutil
import signal

import pytest

from contourflow import InputError
from contourflow.cli.main import main
from contourflow.client import Client
from contourflow.io.output.append_file import count_records
from tests.pipeline.conftest import TOY_GRAPH, Toys
from tests.support.cameras import LOOP_FRAMES, MjpegFeed, write_clip
from tests.support.footage import GATE, PARKED_BOX, YARD, fed, scene, walker_at, write_frames
from tests.support.processes import differences, records_in, summary_of, until
from tests.support.results import write
from tests.support.sessions import opened, saved


def ids_of(record):
    return [each["id"] for each in record["objects"]]


def test_on_a_feed_undo_takes_back_the_last_command_of_any_kind(tmp_path):
    out, image = tmp_path / "out", scene(walker_at(0))

    def shown():
        push([image] * 2)
        objects = records_in(out)[-1]["objects"]
        places = [(each["id"], each["label"], round(each["centroid"][0] / 10)) for each in objects]
        return places, [each["name"] for each in client.zones()["lines"]]

    with fed(out, "--box", PARKED_BOX, "--in-process") as (_, push):
        push([image])
        client, states = Client(out), []
        for command in (
            lambda: client.set_zones(lines=[GATE]),
            lambda: client.add(box=(6, 10, 28, 28), label="ball"),
            lambda: client.remove(1),
            lambda: client.correct(2, box=(86, 58, 28, 28)),
        ):
            states.append(shown())
            command()
        last = shown()
        assert last == ([(2, "ball", 10)], ["gate"])
        assert states[2] == ([(1, None, 10), (2, "ball", 2)], ["gate"])

        kinds = []
        for state in reversed(states):
            kinds.append(client.status()["history"]["next_undo"]["kind"])
            client.undo()
            assert shown() == state
        assert kinds == ["correct", "remove", "add", "zones"]
        with pytest.raises(InputError, match="nothing to undo"):
            client.undo()
        for state in [*states[1:], last]:
            client.redo()
            assert shown() == state

        client.label(2, "apple")
        assert shown()[0] == [(2, "apple", 10)]
        client.undo()
        assert shown() == last
        with pytest.raises(InputError, match="live source"):
            client.split(2, 3)

    # What was drawn is not in `.state` alone.
    shutil.rmtree(out / ".state")
    with fed(out, "--box", PARKED_BOX, "--in-process", "--resume") as (_, push):
        push([image])
        assert Client(out).zones()["lines"] == [GATE]


def test_on_a_file_undo_also_takes_back_what_the_run_has_applied(toys, monkeypatch):
    monkeypatch.setenv("TOY_DELAY_S", "0.01")
    out = toys.folder / "out"
    with opened(toys.write(frames=60)) as client:
        until(lambda: client.status()["frames"])
        client.pause()
        at = client.status()["frame"] + 1
        assert [client.add(point=(x, 100)) for x in (100, 200)] == [2, 3]
        client.undo()  # Before its frame, so it leaves no trace.
        client.remove(1)
        client.play()
        saved(client)
        monkeypatch.delenv("TOY_DELAY_S")
        applied = records_in(out)
        assert list(map(ids_of, applied)) == [[1]] * at + [[2]] * (60 - at)

        assert [client.undo(), client.undo()] == [at, at]
        saved(client)
        assert list(map(ids_of, records_in(out))) == [[1]] * 60
        client.redo(), client.redo()
        saved(client)
        assert records_in(out) == applied
    again = toys.write("again", point=[], frames=60, prompts="out/prompts.json")
    assert main(["run", str(again), "--in-process"]) == 0
    assert differences(out, toys.folder / "again") == []


def test_a_stream_keeps_its_results_when_another_comes_and_goes(tmp_path):
    toys = Toys(tmp_path, write_frames(tmp_path / "frames", range(12)))
    door = {"source": str(toys.video), "point": [100, 72]}
    with opened(toys.write(top={"streams": {"door": door | {"frames": 4}}})) as client:
        client.set_zones([YARD])
        saved(client)

    streams = {"yard": door | {"start": 10}, "door": door | {"frames": 8}}
    out = toys.run(toys.write(top={"streams": streams}), "--resume")
    assert [len(records_in(out / name)) for name in streams] == [2, 8]
    assert not (out / "tracks.jsonl").exists()

    alone = toys.write(top={"streams": {"door": door}})
    assert main(["run", str(alone), "--in-process"]) == 2
    assert main(["run", str(alone), "--in-process", "--resume"]) == 0
    assert summary_of(out)["totals"]["zones"]["yard"]["enter"] == 1
    assert len(records_in(out)) == 12 and not (out / "door").exists()


def test_a_finished_video_at_a_url_gets_masks_and_no_cap(tmp_path):
    with MjpegFeed() as server:
        server.files["/clip.mkv"] = write_clip(tmp_path / "clip.mkv").read_bytes()
        launch = Toys(tmp_path, server.address.replace("cam", "clip.mkv")).write()
        assert main(["run", str(launch), "--in-process"]) == 0
    about = json.loads((tmp_path / "out/source.json").read_text())
    assert len(list(tmp_path.glob("out/masks/*"))) == LOOP_FRAMES
    assert (about["max_mb"], about["endless"], about["source"][:7]) == (0, False, "http://")


def test_the_summary_counts_the_records_that_a_kill_left_after_the_checkpoint(tmp_path):
    toys = Toys(tmp_path, write_frames(tmp_path / "frames", range(60)))
    out, options = tmp_path / "out", ["--in-process", "--resume"]
    assert main(["run", str(toys.write(live=True, frames=3, max_mb=4)), *options]) == 0
    # A feed's checkpoint can be far behind, and its records be archived meanwhile.
    last = records_in(out)[-1]["frame"]
    write(out, range(last + 1, 58), max_mb=0.5, overlay=False)
    assert (out / "archive").exists()

    assert main(["run", str(toys.write(live=True, max_mb=4)), *options]) == 0

    lines = sum(path.read_bytes().count(b"\n") for path in out.rglob("tracks.jsonl"))
    assert summary_of(out)["frames"] == lines == count_records(out, None)[0] > 55


def test_a_shape_that_was_drawn_while_the_camera_was_silent_starts_nothing(tmp_path):
    with MjpegFeed() as camera:
        toys = Toys(tmp_path, camera.address)
        with toys.start(toys.write(overlay=False), "--in-process") as run:
            run.wait_for_records(3)
            client = Client(run.out)
            camera.freeze()
            until(lambda: client.status()["frame_age_s"] > 0.3)
            assert client.add(point=(20, 20)) == 2
            until(lambda: client.status()["source"]["state"] == "stalled")
            with pytest.raises(InputError, match="sends no frames"):
                client.add(point=(20, 20))
            camera.thaw()
            run.wait_for_records(3)
            assert client.add(point=(20, 20)) == 3
            run.wait_for_records(3)
    assert {tuple(ids_of(record)) for record in records_in(run.out)} == {(1,), (1, 3)}


def test_the_status_names_a_stage_that_does_not_answer(toys):
    with toys.start(toys.write(), faults="5:hang") as run:
        run.wait_for_records(5)
        [down] = until(lambda: Client(run.out).status()["down"], step_s=0.2)
        run.send_all(signal.SIGKILL)
    assert (down["node"], down["stops_tracking"]) == ("draw", True) and down["seconds"] >= 3


def test_what_the_tracker_left_out_is_reported_and_kept_under_a_new_name(toys, monkeypatch, capfd):
    nodes = {"wander": TOY_GRAPH["nodes"]["wander"], "levelset": TOY_GRAPH["nodes"]["draw"]}
    top = {"graph": {"standard": False, "result": "levelset.tracks"}, "nodes": nodes}
    for name, frames, count in (("door", 3, 5), ("gate", 6, 2)):
        monkeypatch.setenv("TOY_NOTE", json.dumps({"unlabelled": count, "overfull_at": 1}))
        stream = {"source": str(toys.video), "point": [40, 40], "frames": frames}
        launch = toys.write(top=top | {"streams": {name: stream}})
        assert main(["run", str(launch), "--in-process", "--resume"]) == 0
        said = capfd.readouterr().err
        assert said.count("frame 1: more than 255") == said.count("5 things moved") == 1
    assert [summary_of(toys.folder / "out")[key] for key in ("frames", "unlabelled")] == [6, 5]
