"""Events, snapshots and totals in a result folder, through restarts and under a cap."""

import json
from bisect import bisect_right

import cv2
import numpy as np
import pytest

from contourflow.frames import Frame
from contourflow.io.output import append_file, event_log
from contourflow.io.output.append_file import whole_lines
from contourflow.io.output.layout import OutputSpec, clear_output, snapshots_in
from contourflow.io.output.recorder import Recorder
from contourflow.io.output.rotation import bytes_in
from contourflow.io.output.writer import ResultWriter
from contourflow.io.palette import colour_of
from contourflow.results import FrameResult, TrackedObject
from contourflow.zones import check_zone_set
from tests.support.people import SIZE, person, record, walking

PLACES = check_zone_set(
    [{"name": "floor", "polygon": [100, 200, 300, 200, 300, 400, 100, 400], "stay_seconds": 0.2}],
    [{"name": "sill", "points": [100, 200, 300, 200]}],
)
TO_AND_FRO = walking([(200, 200 - 90 * np.cos(n / 4)) for n in range(54)], "person")


def result_of(made, image):
    objects = [
        TrackedObject(
            *(each["id"], each["status"], each["confidence"]),
            bbox=each["bbox"],
            contours=each["contours"] and list(np.array(each["contours"])),
        )
        for each in made["objects"]
    ]
    return FrameResult(Frame(made["frame"], made["time"], image), objects)


def add(folder, records, state=None, **spec):
    """Gives the state after each record, and the totals."""
    spec = OutputSpec(folder=folder, endless=True, overlay=False, **spec)
    with ResultWriter(spec) as writer:
        recorder, states = Recorder(writer, state), []
        for each in records:
            image = np.full((*SIZE[::-1], 3), each["frame"] % 200, np.uint8)
            recorder.add(result_of(each, image), each, PLACES)
            states.append(json.loads(json.dumps(recorder.state)))
        writer.sync()
    return states, writer.events.totals.table(PLACES.zones, PLACES.lines)


def logged(folder):
    return [json.loads(line) for line in (folder / "events.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("max_mb", [0, 0.05])
def test_a_feed_killed_at_any_frame_gives_the_same_events(tmp_path, monkeypatch, max_mb):
    monkeypatch.setattr(event_log, "_SAVE_EVERY_BYTES", 300)
    spec = {"snapshots": False, "max_mb": max_mb}
    states, totals = add(tmp_path / "calm", TO_AND_FRO, **spec)
    assert len(logged(tmp_path / "calm")) == 10 and totals["zones"]["floor"]["stay"] == 2

    for index, each in enumerate(TO_AND_FRO):
        checkpoint = states[index - 12] if index >= 12 else None
        _, after_kills = add(tmp_path / "killed", [each], checkpoint, **spec)

    assert logged(tmp_path / "killed") == logged(tmp_path / "calm") and after_kills == totals
    assert (tmp_path / "killed/.state/totals.json").exists()
    assert (tmp_path / "killed/archive").exists() == bool(max_mb)


def test_the_snapshot_of_one_who_was_lost_shows_where_it_was_last_seen(tmp_path):
    add(tmp_path, walking([(200, 300)] * 3 + [None] * 60))

    enter, leave = logged(tmp_path)
    assert (enter["snapshot"], leave["snapshot"]) == (
        "snapshots/00001-1.jpg",
        "snapshots/00053-1.jpg",
    )
    image = cv2.imread(str(tmp_path / leave["snapshot"]))
    assert image[500, 500].tolist() == [2, 2, 2]
    outline = list(bytes.fromhex(colour_of(1)[1:]))[::-1]
    assert np.abs(image[250, 178:182].astype(int) - outline).max(axis=1).min() < 70


def test_snapshots_keep_within_the_cap_and_go_with_overwrite(tmp_path):
    visits = [record(n, [person(n // 2 + 1, (200, 300))] * (n < 60)) for n in range(61)]
    _, totals = add(tmp_path, visits, max_mb=0.25)

    kept = [index for index, path in snapshots_in(tmp_path) if path.parent.name == "snapshots"]
    assert kept == list(range(kept[0], 61)) and 0 < kept[0] < 57
    assert bytes_in(tmp_path) <= 0.25 * 2**20 and totals["zones"]["floor"]["leave"] == 30
    (mine := tmp_path / "snapshots/mine.jpg").write_bytes(b"")
    clear_output(OutputSpec(folder=tmp_path))
    assert list(mine.parent.iterdir()) == [mine]


def test_a_growing_log_gives_no_early_line_and_no_part_of_one(tmp_path, monkeypatch):
    path = tmp_path / "tracks.jsonl"
    path.write_bytes(b'{"frame":0,"time":0}\n')

    def append(data):
        with path.open("ab") as file:
            file.write(data)

    def search_and_grow(*arguments, **options):
        offset = bisect_right(*arguments, **options)
        append(b'{"frame":1,"time":1}\n{"frame":2,"time":2}\n{"frame":3,')
        return offset

    monkeypatch.setattr(append_file, "bisect_right", search_and_grow)
    assert list(whole_lines(path, 1)) == [b'{"frame":2,"time":2}\n']


def test_events_after_a_frame_are_found(tmp_path):
    add(tmp_path, TO_AND_FRO, snapshots=False)
    for index in range(-1, len(TO_AND_FRO)):
        found = list(map(json.loads, whole_lines(tmp_path / "events.jsonl", index)))
        assert found == [each for each in logged(tmp_path) if each["reported_frame"] > index]
