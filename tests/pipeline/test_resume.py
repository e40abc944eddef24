"""What `--resume` keeps, and what it refuses.

`formats/results-0.1.0.tar.xz` holds two folders that release 0.1.0 made from `footage`, with zones
drawn through a client. `file` stopped after 12 frames, and `feed` was killed.
"""

import json
import shutil
import signal
import tarfile
from pathlib import Path

import pytest

from contourflow.cli.main import main
from contourflow.client import Client
from contourflow.io.digest import digest
from contourflow.io.sources.fingerprint import Fingerprint
from contourflow.pipeline.coordinator import checkpoint
from contourflow.pipeline.coordinator.run_identity import config_digests
from contourflow.pipeline.coordinator.state_file import DoubleBufferedFile
from contourflow.pipeline.launch import make_launch
from contourflow.pipeline.launch.model import StreamConfig
from contourflow.zones import check_zone_set, with_launch_edits
from tests.support.footage import GATE, LANE, PARKED_BOX, YARD, fed, scene, walker_at, write_frames
from tests.support.processes import Running, records_in, summary_of, until

BOXES = ["--box", "6,10,28,28", "--box", PARKED_BOX]


@pytest.fixture
def released(tmp_path):
    with tarfile.open(Path(__file__).with_name("formats") / "results-0.1.0.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    for name in ("file", "feed"):
        assert saved(tmp_path / name).read()["progress"]["recipe"]["release"] == digest("0.1.0")
    return tmp_path


def saved(out):
    return DoubleBufferedFile(out / ".state/checkpoint", sync=False)


def track(*arguments):
    assert main(["track", *map(str, arguments), "--in-process"]) == 0


def events(records):
    found = (event for record in records for event in record.get("events", ()))
    return [(each["type"], each.get("zone") or each["line"], each["id"]) for each in found]


def centres(record):
    return {each["id"]: each["centroid"] for each in record["objects"] if each["status"] != "lost"}


def near(places):
    return {key: pytest.approx(place, abs=2) for key, place in places.items()}


def exported_frames(out):
    assert main(["export", str(out), "--format", "csv", "--overwrite"]) == 0
    rows = (out / "export/tracks.csv").read_text().splitlines()[1:]
    return sorted({int(row.partition(",")[0]) for row in rows})


def test_a_file_that_the_first_release_left_exports_and_resumes(released, refusal):
    out, before = released / "file", records_in(released / "file")
    options = ["--out", out, "--view", "--view-port", 0, "--resume"]
    frames = write_frames(released / "monday/frames", range(40))
    other = write_frames(released / "tuesday/frames", range(40), ground=1)
    assert exported_frames(out) == list(range(12))
    assert "another source" in refusal("track", other, *options, "--seed", 5, "--in-process")
    assert "another seed" in refusal("track", frames, *options, "--in-process")

    with Running(out, "track", frames, *options, "--seed", 5) as run:
        run.finish()

    records = records_in(out)
    assert records[:12] == before and summary_of(out)["frames"] == 40
    for number, record in enumerate(records):
        assert centres(record) == near({1: walker_at(number), 2: (100, 72)})
    assert events(records) == [("enter", "yard", 2), ("cross", "gate", 1)]
    assert exported_frames(out) == list(range(40))


def test_a_feed_that_the_first_release_left_exports_and_resumes(released):
    out, before = released / "feed", records_in(released / "feed")
    assert exported_frames(out) == [record["frame"] for record in before]

    with fed(out, "--auto", "--box", PARKED_BOX, "--resume", "--in-process") as (run, push):
        push(scene(walker_at(number)) for number in range(15, 36))
        assert centres(records_in(out)[-1]) == near({1: (100, 72), 2: walker_at(35)})
        push([scene()] * 60)
        run.popen.terminate()
        run.finish()

    records = records_in(out)
    assert records[: len(before)] == before and summary_of(out)["frames"] == len(records)
    assert events(records[len(before) :]) == [("cross", "gate", 2), ("leave", "lane", 2)]
    assert [each["id"] for each in records[-1]["objects"]] == [1]


def test_a_feed_keeps_its_data_through_kills_a_pause_and_other_settings(tmp_path):
    out = tmp_path / "out"
    with fed(out, "--auto", "--box", PARKED_BOX) as (run, push):
        push([scene()])
        Client(out).set_zones([YARD, LANE])
        push([scene()] * 14 + [scene(walker_at(number)) for number in range(11)])
        until(lambda: len(saved(out).read()["data"]["objects"]) == 2)
        # A command's frame is saved at once, so the run goes on from the same one on any machine.
        Client(out).correct(1, box=(86, 58, 28, 28))
        push([scene(walker_at(11))])
        until(lambda: saved(out).read()["data"]["position"] == records_in(out)[-1]["frame"])
        run.send("coordinator", signal.SIGKILL)
        until(lambda: run.nodes()["coordinator"]["restarts"])
        push(scene(walker_at(number)) for number in range(16, 24))
        assert centres(records_in(out)[-1]) == near({1: (100, 72), 2: walker_at(23)})
        run.popen.terminate()
        run.finish()
    assert saved(out).read()["cache"] is None
    assert max(path.stat().st_size for path in out.glob(".state/checkpoint.*")) <= 4096
    before = records_in(out)

    # Meanwhile the walker has gone, and something has been put down that the old background lacks.
    later = scene((30, 70))
    later[50:90, 10:50] = scene(ground=3)[50:90, 10:50] // 3
    options = ["--auto", "--resume", "--in-process", "--seed", 9]
    options += ["--box", "87,59,26,26", "--box", "10,50,40,40"]
    with fed(out, *options, pause_s=600) as (run, push):
        push([later] * 60)
        assert [zone["name"] for zone in Client(out).zones()["zones"]] == ["yard", "lane"]
        run.popen.terminate()
        run.finish()

    records = records_in(out)
    # The parked object's entry waits until it is known to stand still, or the run stops.
    logged = map(json.loads, (out / "events.jsonl").read_text().splitlines())
    assert events([{"events": logged}]) == [
        ("enter", "lane", 2),
        ("enter", "yard", 1),
        ("leave", "lane", 2),
    ]
    assert {each["id"] for record in records for each in record["objects"]} == {1, 2, 3}
    assert centres(records[-1]) == near({1: (100, 72), 3: (30, 70)})
    assert [each["id"] for each in records[-1]["objects"]] == [1, 3]
    assert summary_of(out)["frames"] == len(records) >= len(before) + 60


@pytest.mark.parametrize("how", [[], ["--in-process"]])
def test_a_cache_that_cannot_be_read_is_dropped(tmp_path, how):
    frames, out = write_frames(tmp_path / "frames", range(10)), tmp_path / "out"
    track(frames, *BOXES, "--out", out, "--frames", 5)
    file = saved(out)
    body = file.read()
    assert '"$"' not in json.dumps(body["data"], default=lambda content: len(bytes(content)))
    body["cache"]["stages"]["levelset"][0] = {"$": "NoSuchClass"}
    file.write(body)

    with Running(out, "track", frames, *BOXES, "--out", out, "--resume", *how) as run:
        run.finish()

    expected = [near({1: walker_at(number), 2: (100, 72)}) for number in range(10)]
    assert [centres(record) for record in records_in(out)] == expected


def test_a_folder_may_move_and_grow_but_not_be_another(tmp_path, refusal):
    frames, out = write_frames(tmp_path / "monday/frames", range(6)), tmp_path / "out"
    options = [*BOXES, "--out", out, "--resume"]
    track(frames, *options)
    other = write_frames(tmp_path / "tuesday/frames", range(9), ground=1)
    shortened = write_frames(tmp_path / "shortened/frames", range(1, 9))
    for source in (other, shortened):
        assert "another source" in refusal("track", source, *options, "--in-process")

    track(write_frames(frames.rename(tmp_path / "moved"), range(6, 9)), *options)

    assert [record["frame"] for record in records_in(out)] == list(range(9))


def test_a_video_is_known_by_its_content(tmp_path, clip):
    def fingerprint(path):
        return Fingerprint(str(path)).up_to(0, 3)

    copy = Path(shutil.copy(clip.video, tmp_path / "renamed.mp4"))
    assert fingerprint(copy) == fingerprint(clip.video)
    content = bytearray(copy.read_bytes())
    content[len(content) // 2] ^= 1
    copy.write_bytes(content)
    assert fingerprint(copy) != fingerprint(clip.video)


def test_a_key_that_a_later_release_adds_counts_only_when_it_is_changed(tmp_path):
    class LaterTable(StreamConfig):
        gain: float = 1.0

    table = {"version": 1, "out": "out", "streams": {"main": {"source": "a.mp4", "auto": True}}}
    launch = make_launch(table, tmp_path)
    before = config_digests(launch, "main")
    assert set(before) == {"auto", "preset", "stream name"}
    for gain, changed in ((1.0, set()), (2.0, {"gain"})):
        launch.streams["main"] = LaterTable(source="a.mp4", auto=True, gain=gain)
        assert config_digests(launch, "main").keys() - before.keys() == changed


def test_edits_of_the_launch_file_leave_the_drawn_zones():
    def zone(name, side=9):
        return {"name": name, "polygon": [0, 0, side, 0, 0, side]}

    before = [zone("kept"), zone("edited"), zone("removed"), zone("erased")]
    drawn = check_zone_set([zone("kept", 20), zone("edited"), zone("removed"), YARD], [GATE])
    after = [zone("kept"), zone("edited", 30), zone("erased"), zone("added")]

    merged = with_launch_edits(drawn, check_zone_set(before, []), check_zone_set(after, []))

    assert merged == check_zone_set([zone("kept", 20), zone("edited", 30), YARD, after[3]], [GATE])


@pytest.mark.parametrize("objects", [1, 40])
def test_a_busy_feed_writes_under_a_gigabyte_of_checkpoints_a_day(tmp_path, monkeypatch, objects):
    table = {"version": 1, "out": tmp_path, "streams": {"main": {"source": "0", "auto": True}}}
    checkpoints = checkpoint.Checkpoints(make_launch(table, tmp_path), "main")
    (tmp_path / ".state").mkdir()
    progress = checkpoint.RunState("", {}, objects=[bytes(3500)] * objects)
    now, blocks = 1000.0, []
    monkeypatch.setattr(checkpoint, "time", type("Clock", (), {"monotonic": lambda: now}))
    # Ten minutes in which an object comes or goes on every frame.
    for _ in range(600 * 25):
        now += 1 / 25
        if checkpoints.is_due() or checkpoints.is_due(urgent=True):
            checkpoints.postpone()
            checkpoints.write(progress, {})
            blocks.append(-(-(tmp_path / ".state/checkpoint.b").stat().st_size // 4096))
    assert len(blocks) > 30 and sum(blocks) * 4096 * 144 < 1e9


def test_an_object_that_was_lost_stays_lost_until_it_is_back(tmp_path):
    out, options = tmp_path / "out", ["--box", PARKED_BOX, "--in-process", "--resume"]
    for pictures in ([scene()] * 5 + [scene(parked=None)] * 8, [scene(parked=None)] * 5):
        with fed(out, *options) as (run, push):
            push(pictures)
            Client(out).set_zones([YARD])
            run.popen.terminate()
            run.finish()
        assert [each["status"] for each in records_in(out)[-1]["objects"]] == ["lost"]
    assert events(records_in(out)) == []
    with fed(out, *options) as (run, push):
        push([scene(parked=(96, 70))] * 8)
    assert centres(records_in(out)[-1]) == near({1: (96, 70)})
