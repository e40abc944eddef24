"""Zones under a camera that turns, as users run them."""

import json

import av
import numpy as np

from contourflow import Tracker
from contourflow.io.output.reader import ResultFolder
from contourflow.io.report.timeline import Timeline
from tests.support.launch import start, write_video
from tests.support.processes import records_in
from tests.support.street import BAY, CAR, GATE, street, turned

PAN = [0] * 12 + [*range(0, 72, 6)] + [72] * 8


def events_in(out):
    events = map(json.loads, (out / "events.jsonl").read_text().splitlines())
    return [(each["type"], each.get("zone"), each["frame"]) for each in events]


def test_a_files_zones_stay_on_the_scene_also_when_they_are_drawn_later(tmp_path):
    other, late = (100, 40, 40, 24), len(PAN) - 6  # It comes into an ignored region.
    cars = [[CAR] + [other] * (index >= late) for index in range(len(PAN))]
    write_video(
        tmp_path / "clip.mp4", [street(turned(-x), c) for x, c in zip(PAN, cars, strict=True)]
    )
    rows = [
        f"{index + 1},-1,{x - PAN[index] + 1},{y + 1},{width},{height},0.9,car\n"
        for index, boxes in enumerate(cars)
        for x, y, width, height in boxes
    ]
    (tmp_path / "boxes.txt").write_text("".join(rows))
    ignore = [{"polygon": [95, 30, 145, 30, 145, 70, 95, 70]}]
    stream = {"source": "clip.mp4", "detections": "boxes.txt", "ignore": ignore}
    for more, options in (({}, []), ({"zones": [BAY], "lines": [GATE]}, ["--resume"])):
        with start(tmp_path, {"main": stream | more}, "--in-process", *options) as run:
            run.finish()

    assert events_in(run.out) == [("enter", "bay", 0)]
    assert [each["id"] for each in records_in(run.out)[-1]["objects"]] == [1]
    path = [each.centroid[0] for each in Timeline(ResultFolder(run.out)).shown[0].samples]
    assert np.ptp(path) < 8  # In the report.
    with av.open(str(run.out / "overlay.mp4")) as video:
        last = list(video.decode(video=0))[-1].to_ndarray(format="gray")
    assert np.median(last[110:150], axis=0)[:60].argmax() in (110 - 72 - 1, 110 - 72)


def test_the_tracker_follows_the_camera_unless_zones_are_in_the_image():
    found = {}
    for zones_in in ("auto", "image"):
        tracker, events = Tracker(zones=[BAY], lines=[GATE], zones_in=zones_in), []
        tracker.add(street(cars=[CAR]), box=CAR, label="car")
        for index, x in enumerate(PAN[6:]):
            tracker.update(street(turned(-x), [CAR]), time=index / 10)
            events += [each["type"] for each in tracker.events]
        found[zones_in] = sorted(events), round(tracker.view[0, 2])
    assert found == {"auto": (["enter"], -72), "image": (["cross", "enter", "leave"], 0)}
