"""Births, labels and ends, by detections."""

import numpy as np
import pytest

from contourflow import Tracker
from contourflow.evaluation.metrics import region_overlap
from contourflow.pipeline.coordinator.saved_objects import restore_objects, save_objects
from contourflow.pipeline.engine import Engine
from contourflow.pipeline.graph import standard_graph
from contourflow.settings import Settings
from contourflow.tracking.types import StreamOptions
from tests.support.graph_run import LateDetector, Run, ids
from tests.support.yard import BLUE, HEIGHT, RED, WIDTH, detection, figure, yard


def test_an_object_gets_the_most_voted_label_a_velocity_and_a_full_box():
    tracker = Tracker()
    for n in range(12):
        label = "truck" if n in (0, 7) else "car"
        x = 30 + 2 * n
        (found,) = tracker.update(yard((RED, x, 48)), detections=[detection(x, 48, label=label)])

    assert (found.id, found.label, found.status) == (1, "car", "tracked")
    assert found.velocity == pytest.approx((50, 0), abs=8)
    assert found.full_bbox == pytest.approx((x - WIDTH / 2, 48 - HEIGHT / 2, WIDTH, HEIGHT), abs=2)


@pytest.mark.parametrize(("labels", "expected"), [("bbtcb", "truck"), ("bbbbb", "bus")])
def test_a_van_that_is_often_called_a_bus_is_none(labels, expected):
    tracker, names = Tracker(), {"b": "bus", "t": "truck", "c": "car"}
    for n, letter in enumerate(labels + labels[2]):
        box = detection(30 + 2 * n, 48, label=names[letter])
        (found,) = tracker.update(yard((RED, 30 + 2 * n, 48)), detections=[box])

    assert found.label == expected


def test_the_last_part_of_an_object_that_leaves_gets_no_new_id():
    tracker, seen, right = Tracker(), set(), yard().shape[1]
    for n, x in enumerate(range(right - 60, right + WIDTH // 2 - 2)):
        left, top, end, bottom, *rest = detection(x, 48)
        box = left, top, min(end, right), bottom, *rest
        seen |= {*ids(tracker.update(yard((RED, x, 48)), time=n / 10, detections=[box]))}

    assert seen == {1}


def test_a_weak_box_on_the_first_frame_alone_starts_an_object_that_lasts():
    tracker = Tracker()
    tracker.update(yard((RED, 30, 48)), detections=[detection(30, 48, score=0.3)])
    for n in range(1, 16):
        (found,) = tracker.update(yard((RED, 30 + 2 * n, 48)), time=n / 2)

    assert region_overlap(found.mask, figure(60, 48)) > 0.8


def test_a_weak_box_that_does_not_come_again_spends_no_id():
    tracker = Tracker()
    boxes = [[], [detection(120, 30, 0.5)], [], [], [detection(40, 48)]]

    found = [tracker.update(yard((RED, 40, 48)), detections=each) for each in boxes]

    assert list(map(ids, found)) == [[], [], [], [], [1]]


def test_a_second_looser_box_of_an_object_does_not_double_it():
    tracker, close, loose = Tracker(), detection(40, 48), (24, 28, 56, 68, 0.97, "person")
    boxes = [[close]] * 8 + [[close, loose]] + [[loose]] * 8

    for n, each in enumerate(boxes):
        assert ids(tracker.update(yard((RED, 40, 48)), time=n / 7, detections=each)) == [1]


def test_two_objects_whose_boxes_overlap_are_seen_to_turn_between_detections():
    tracker, wider = Tracker(), (-8, 0, 8, 0)
    for n in range(44):
        places = np.add((0, WIDTH + 4), 106 - 3 * abs(n - 22)).tolist()
        boxes = [(*np.add(detection(x, 48)[:4], wider), 0.95, "person") for x in places]
        image = yard((RED, places[0], 48), (BLUE, places[1], 48))
        found = tracker.update(image, time=n / 10, detections=None if n % 8 else boxes)

        centres = [each.full_bbox[0] + each.full_bbox[2] / 2 for each in found]
        assert centres == pytest.approx(places, abs=5)


def test_an_object_that_a_running_detector_misses_is_lost_and_then_removed():
    tracker = Tracker(settings={"tracks.missed_seconds": 0.3, "tracks.lost_seconds": 0.4})
    image, statuses = yard((RED, 40, 48)), []
    for n in range(16):
        found = tracker.update(image, time=n / 8, detections=[detection(40, 48)] * (n < 6))
        statuses += [each.status for each in found] or [None]

    assert statuses == ["tracked"] * 8 + ["lost"] * 3 + [None] * 5


def test_a_detection_pulls_back_an_outline_that_has_taken_its_neighbour():
    tracker, image = Tracker(), yard((RED, 60, 48), (RED, 79, 48))
    both = (50, 34, 89, 62, 0.97, "person")
    tracker.update(image, detections=[both])
    for _ in range(6):
        found = tracker.update(image, detections=[detection(60, 48), detection(79, 48)])

    masks = sorted((each.mask for each in found), key=lambda mask: mask.nonzero()[1].mean())
    assert len(masks) == 2
    assert min(map(region_overlap, masks, (figure(60, 48), figure(79, 48)))) > 0.7


def test_people_who_cross_keep_their_ids_and_the_one_behind_is_known():
    run, behind = Run(), set()
    for n in range(26):
        places = (40 + 3 * n, 44), (118 - 3 * n, 52)
        rows = [detection(*each) for each in places] if n % 5 == 0 else None
        red, blue = run.step(yard((RED, *places[0]), (BLUE, *places[1])), rows)
        behind |= {(each.id, each.behind, each.status) for each in (red, blue) if each.behind}

    assert red.outline.centroid == pytest.approx(places[0], abs=3)
    assert blue.outline.centroid == pytest.approx(places[1], abs=3)
    assert behind == {(1, (2,), "occluded")}


def test_the_next_object_does_not_get_the_id_of_one_that_left():
    tracker, seen = Tracker(), []
    for n in range(22):
        places = [x for x in (120 + 5 * n, 5 * n - 45) if -10 < x < 170]
        rows = [detection(x, 48) for x in places if 5 < x < 155]
        found = tracker.update(yard(*((RED, x, 48) for x in places)), detections=rows)
        seen += [(each.id, each.centroid[0] > 100) for each in found if each.area]

    assert set(seen) == {(1, True), (2, False)}
    assert ids(found) == [2]


def test_a_detection_labels_a_users_object_and_does_not_double_it():
    tracker, image = Tracker(), yard((RED, 40, 48))
    tracker.add(image, mask=figure(40, 48))

    (found,) = tracker.update(image, detections=[detection(40, 48)])

    assert (found.id, found.label) == (1, "person")


def test_nothing_starts_in_an_ignored_region():
    left = np.array([(0, 0), (80, 0), (80, 96), (0, 96)], float)
    run = Run(StreamOptions(ignore=(left,)))

    (track,) = run.step(
        yard((RED, 40, 48), (RED, 120, 48)), [detection(40, 48), detection(120, 48)]
    )

    assert (track.id, round(track.outline.centroid[0])) == (1, 120)


def test_a_saved_object_comes_back_with_its_label_and_can_still_end():
    image = yard((RED, 40, 48))
    saved = save_objects(Run().step(image, [detection(40, 48)]), image, {1}, [], 0.0)
    pasted, starts, restored = restore_objects(saved, image, 0.0)
    run = Run()
    run.step(pasted, commands=starts, restored=restored)

    (track,) = run.step(image)

    assert (track.id, track.label, track.origin) == (1, "person", "detector")


def test_late_detections_start_and_steer_an_object_where_it_is_now():
    options = StreamOptions(classes=("person",), live=True)
    run = Run(options)
    run.engine = Engine(standard_graph(detector=True), Settings(), options=options)
    run.engine.background["detector"] = LateDetector(lambda n: [detection(30 + 4 * n, 48)])

    tracks = [run.step(yard((RED, 30 + 4 * n, 48))) for n in range(18)]

    for n, (track,) in list(enumerate(tracks))[4:]:
        assert track.id == 1
        assert track.outline.centroid == pytest.approx((30 + 4 * n, 48), abs=2.5)
        assert track.full_box[0] == pytest.approx(20 + 4 * n, abs=4)


def test_the_full_box_of_an_object_that_enters_stays_at_the_frames_edge():
    tracker, lefts = Tracker(), []
    for n in range(30):
        image, right = yard(), 30 + 3 * n
        image[30:70, :right] = RED
        (found,) = tracker.update(image, time=n / 25, detections=[(0, 30, right, 70, 0.97, "bus")])
        lefts.append(found.full_bbox[0])

    assert max(lefts) < 2


def test_an_object_that_leaves_slowly_is_occluded_once_a_third_is_out():
    tracker, right = Tracker(), yard().shape[1]
    tracker.add(yard((RED, right - 30, 48)), mask=figure(right - 30, 48))
    for n in range(1, 55):
        (found,) = tracker.update(yard((RED, right - 30 + n / 2, 48)), time=n / 10)

    assert found.status == "occluded"
