"""Zones in the Python interface, and objects as supervision takes them."""

import pickle

import numpy as np
import pytest

from contourflow import InputError, TrackedObject, Tracker, to_supervision
from tests.support.discs import LEFT, disc, picture

WEST = {"name": "west", "polygon": [0, 0, 130, 0, 130, 270, 0, 270]}
GATE = {"name": "gate", "points": [170, 270, 170, 0], "directions": {"right": "in"}}


def test_each_event_is_given_once_and_a_copy_gives_the_same():
    tracker = Tracker(zones=[WEST], lines=[GATE])
    tracker.add(picture(LEFT, None), mask=disc(LEFT))
    events = []
    for number in range(1, 11):
        tracker = pickle.loads(pickle.dumps(tracker)) if number == 5 else tracker
        tracker.update(picture((120 + 10 * number, 110), None), time=1000 + number / 10)
        events += tracker.events

    assert [event.get("direction") or event["type"] for event in events] == ["enter", "leave", "in"]
    assert events[1]["seconds"] == pytest.approx(0.34, abs=0.11)
    assert tracker.totals["lines"]["gate"]["right"] == tracker.totals["zones"]["west"]["leave"] == 1


def test_supervision_gets_the_visible_objects():
    supervision = pytest.importorskip("supervision")
    shown = {"bbox": (4, 2, 3, 5), "patch": np.ones((5, 3), bool), "frame_size": (20, 10)}
    objects = [
        TrackedObject(1, "lost", 0.1),
        TrackedObject(7, "tracked", 0.5, label="cat", **shown),
        TrackedObject(8, "occluded", 0.25, **shown),
    ]
    found = to_supervision(objects)

    assert found.xyxy.tolist() == [[4, 2, 7, 7]] * 2 and found.area.tolist() == [15, 15]
    assert (found.tracker_id.tolist(), found["class_name"].tolist()) == ([7, 8], ["cat", ""])
    for detections, changed in ((found, 15), (to_supervision(objects[:1]), 0)):
        drawn = supervision.MaskAnnotator().annotate(np.zeros((10, 20, 3), np.uint8), detections)
        assert drawn.any(axis=2).sum() == changed


def test_supervisions_confusion_matrix_takes_the_class_ids():
    supervision = pytest.importorskip("supervision")
    shown = {"patch": np.ones((5, 3), bool), "frame_size": (30, 10), "stationary": True}
    objects = [
        TrackedObject(n + 1, "tracked", 0.9, bbox=(5 * n, 2, 3, 5), label=label, **shown)
        for n, label in enumerate(["person", "Car", "van", None])
    ]

    def diagonal(found, classes):
        matrix = supervision.ConfusionMatrix.from_detections([found], [found], classes).matrix
        return np.flatnonzero(matrix.diagonal()).tolist()

    found = to_supervision(objects)
    assert found.class_id[[0, 1, 3]].tolist() == [0, 2, 80] and found["stationary"].all()
    assert to_supervision(objects[2:3]).class_id[0] == found.class_id[2] > 80
    assert diagonal(found, list(map(str, range(99)))) == sorted(found.class_id)
    classes = ["vehicle", "object", "dog", "car", "person"]
    assert to_supervision(objects, classes).class_id.tolist() == [4, 3, 0, 1]
    assert diagonal(to_supervision(objects, classes), classes) == [0, 1, 3, 4]
    with pytest.raises(InputError, match="classes lacks 'Car'"):
        to_supervision(objects, ["person"])
