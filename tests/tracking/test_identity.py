"""Which object it is, and saying so when that is in doubt."""

import cv2
import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from contourflow import Tracker
from contourflow.algorithms.geometry.boxes import covered_fraction
from contourflow.frames import Frame
from contourflow.pipeline.engine import Engine, LoopState
from contourflow.pipeline.executors.local import LocalStages
from contourflow.pipeline.graph import standard_graph
from contourflow.settings import Settings
from contourflow.tracking.life_cycle.cycle import LifeCycle
from contourflow.tracking.types import Start, StreamOptions
from tests.support.auto import box_overlap
from tests.support.camera_shake import shake_offsets, with_shake
from tests.support.crowds import FPS, crowd, detections
from tests.support.graph_run import LateDetector, Run, ids
from tests.support.yard import BLUE, FLOOR, RED, detection, figure, yard


def hota(truth, found):
    """Luiten et al. (2021), at an overlap of 0.5. Each frame maps ids to boxes."""
    pairs = []
    for true, seen in zip(truth, found, strict=True):
        overlaps = [[box_overlap(a, b) for b in seen.values()] for a in true.values()]
        overlaps = np.reshape(overlaps, (len(true), len(seen)))
        best = zip(*linear_sum_assignment(-overlaps), strict=True)
        pairs += [([*true][r], [*seen][c]) for r, c in best if overlaps[r, c] > 0.5]
    true_ids, seen_ids = ([each for frame in side for each in frame] for side in (truth, found))
    association = sum(
        (n := pairs.count((a, b))) / (true_ids.count(a) + seen_ids.count(b) - n) for a, b in pairs
    )
    return (association / (len(true_ids) + len(seen_ids) - len(pairs))) ** 0.5


def test_a_crowd_keeps_its_ids_with_a_detector():
    scores = []
    for seed in range(3):
        tracker, rng, shots, found = Tracker(), np.random.default_rng(seed), list(crowd(seed)), []
        for n, (image, boxes, shown) in enumerate(shots):
            rows = detections(boxes, shown, rng) if n % 2 == 0 else None
            objects = tracker.update(image, time=n / FPS, detections=rows)
            found.append({each.id: each.full_bbox for each in objects if each.full_bbox})
        scores.append(hota([boxes for _, boxes, _ in shots], found))

    assert np.mean(scores) > 0.85


def test_a_marked_person_in_a_crowd_is_seldom_reported_on_another():
    held, wrong = [], []
    for seed in range(3, 6):
        shots = list(crowd(seed, frames=75))
        for person in [each for each, part in shots[0][2].items() if part > 0.9][:3]:
            tracker = Tracker()
            tracker.add(shots[0][0], box=shots[0][1][person])
            for n, (image, boxes, shown) in enumerate(shots[1:], 1):
                box = tracker.update(image, time=n / FPS)[0].bbox
                is_on = bool(box and person in boxes and covered_fraction(box, boxes[person]) > 0.5)
                held += [is_on] * bool(shown.get(person, 0) > 0.8)
                wrong += [not is_on] * bool(box)

    assert np.mean(wrong) < 0.08
    assert np.mean(held) > 0.8


def test_a_marked_object_that_has_left_is_not_the_next_to_come():
    tracker, found = Tracker(), []
    tracker.add(yard((RED, 120, 48)), mask=figure(120, 48))
    for n in range(1, 50):
        places = [(RED, 120 + 4 * n, 48), (BLUE, 4 * n - 90, 48)]
        found += tracker.update(yard(*(each for each in places if -15 < each[1] < 175)))

    assert found[3].identity > 0.9
    assert {each.status for each in found[16:]} == {"lost"}
    assert max(each.identity for each in found[16:]) <= 0.5


def test_an_object_is_stationary_until_it_travels_and_after_it_has_stopped():
    tracker = Tracker()
    tracker.add(yard((RED, 30, 48)), mask=figure(30, 48))
    places = np.clip(30 + 4 * (np.arange(1, 40) - 5), 30, 90).tolist()

    found = [tracker.update(yard((RED, x, 48)), time=n / 5)[0] for n, x in enumerate(places, 1)]

    assert [found[n].stationary for n in (3, 10, 25, 38)] == [True, False, False, True]


def test_what_stands_behind_a_larger_object_is_hidden_and_keeps_its_id():
    tracker, seen = Tracker(), []
    for n in range(70):
        image, left = yard((RED, 80, 48)), round(np.interp(n, (5, 25, 55, 65), (-60, 50, 50, 160)))
        image[15:85, max(left, 0) : left + 60] = 40, 190, 220
        # The car's box is that of its visible part.
        low, high = (max(left + 60, 70), 90) if left < 50 else (70, min(left, 90))
        rows = [(low, 34, high, 62, 0.97, "car")] * (high - low >= 10)
        rows += [(max(left, 0), 15, min(left + 60, 160), 85, 0.95, "bus")] * (-45 < left < 145)
        seen.append({o.id: o for o in tracker.update(image, time=n / 5, detections=rows)})

    assert all(1 in each for each in seen)
    assert all(each[1].hidden for each in seen[30:55])
    assert (seen[-1][1].status, seen[-1][1].label) == ("tracked", "car")


def test_a_newcomer_after_an_outage_gets_an_id_of_its_own():
    tracker = Tracker()
    for n in range(12):
        x = 30 + 3 * n
        tracker.update(yard((RED, x, 48)), time=n / 10, detections=[detection(x, 48)])

    found = tracker.update(yard((RED, 66, 48)), time=60, detections=[detection(66, 48)])

    assert ids(found) == [2]


def test_a_late_detection_does_not_bring_back_what_has_left():
    options = StreamOptions(classes=("person",), live=True)
    run = Run(options)
    run.engine = Engine(standard_graph(detector=True), Settings(), options=options)
    places = [80 + 7 * n for n in range(28)]
    late = LateDetector(lambda n: [detection(places[n], 48)] * (places[n] < 158))
    run.engine.background["detector"] = late

    tracks = [run.step(yard((RED, x, 48)) if x < 175 else FLOOR) for x in places]

    assert {each.id for found in tracks for each in found} == {1}
    assert all(each.status == "lost" for found in tracks[16:] for each in found)


def test_a_corrected_automatic_object_keeps_the_correction_and_still_ends():
    tracker, found = Tracker(auto=True), []
    for n in range(62):
        x = 3 * n - 30 if n > 4 else -30
        image = yard((RED, x, 48), (BLUE, x + 19, 48))
        image[60:66, max(x - 10, 0) : max(x + 29, 0)] = 20  # Their shadow joins them.
        found.append(tracker.update(image))
        if n == 30:
            assert ids(found[-1]) == [1]
            tracker.correct(1, image, mask=figure(x, 48) & (np.arange(96) < 60)[:, None])
    for _ in range(12):
        last = tracker.update(FLOOR)

    assert found[30][0].bbox[2] > 35
    assert found[36][0].bbox[2] < 26
    assert not last


def test_once_keeps_its_first_objects_after_they_have_left():
    tracker = Tracker(auto=True, settings={"auto.mode": "once"})
    for n in range(90):
        found = tracker.update(yard((RED, 5 * n - 60, 30), (BLUE, 5 * n - 330, 70)), time=n / 10)

    assert [(each.id, each.status) for each in found] == [(1, "lost")]


def test_the_lights_of_a_car_at_night_are_one_object():
    tracker, rng, seen = Tracker(auto=True), np.random.default_rng(0), set()
    for n in range(45):
        image = np.clip(FLOOR // 7 + rng.normal(0, 1, FLOOR.shape), 0, 255).astype(np.uint8)
        for x in (62, 98):
            cv2.circle(image, (x, 2 * n - 24), 5, (235, 250, 255), -1)
        found = tracker.update(image)
        seen |= set(ids(found))

    assert seen == {1}
    assert found[0].bbox[2] == pytest.approx(47, abs=3)


def test_a_rider_and_a_bicycle_are_one_road_user():
    image = yard((RED, 80, 40))
    image[52:72, 60:100] = 30
    rows = [detection(80, 40), (60, 46, 100, 72, 0.9, "bicycle")]

    (found,) = Tracker().update(image, detections=rows)

    assert found.label == "bicycle"
    assert found.full_bbox == pytest.approx((60, 26, 40, 46), abs=3)


def test_a_label_is_decided_by_the_clearest_views():
    tracker = Tracker()
    for n in range(14):
        x = 3 * n - 3
        cut = (max(x - 10, 0), *detection(x, 48)[1:5], "bus" if n < 9 else "car")
        cut = (0, *cut[1:]) if n < 9 else cut
        found = tracker.update(yard((RED, x, 48)), detections=[cut])

    assert found[0].label == "car"
    assert found[0].score > 0.9


def test_a_users_label_outlasts_detections_until_it_is_cleared():
    tracker, image = Tracker(), yard((RED, 40, 48))
    tracker.add(image, mask=figure(40, 48), label="guard")
    (named,) = tracker.update(image, detections=[detection(40, 48)])
    tracker.update(image)
    tracker.correct(1, image, mask=figure(40, 48), label="")

    assert named.label == "guard"
    assert tracker.objects[0].label is None


def test_what_travels_through_unnamed_is_counted():
    run = Run()
    for n in range(110):
        rows = [detection(5 * n - 320, 70)] * (64 < n < 96)
        run.step(yard((RED, 5 * n - 70, 30), (BLUE, 5 * n - 320, 70)), rows)

    assert run.loop.notes["levelset"]["unlabelled"] == 1


def test_results_do_not_depend_on_the_streams_name():
    images = list(with_shake([yard((RED, 80, 48))] * 8, shake_offsets(8, 25)))

    def follow(name):
        engine, loop = Engine(standard_graph(), Settings(), name), LoopState()
        stages = LocalStages(engine.stages)
        for n, image in enumerate(images):
            commands = [Start(1, box=(70, 34, 20, 28))] * (n == 0)
            result = engine.step(loop, Frame(n, n / 25, image), stages, commands)
            loop = result.loop
            yield result.tracks[0].outline.centroid, result.tracks[0].aided_by

    door, gate = list(follow("door")), list(follow("gate"))

    assert any("search" in aided_by for _, aided_by in door)
    assert door == gate


def test_two_who_meet_and_turn_back_keep_their_ids():
    """Their paths say that they have crossed, and only their colours that they have not."""
    tracker = Tracker()
    for n in range(50):
        gap = 3 * max(abs(n - 22) - 6, 0)
        places = [(RED, 80 - gap, 48), (BLUE, 80 + gap, 49)]
        rows = [detection(x, y) for _, x, y in places[gap < 6 :]]
        found = tracker.update(yard(*places), time=n / 10, detections=rows)
        if n == 0:
            red, blue = (each.id for each in sorted(found, key=lambda each: each.centroid))

    assert {each.id: each.centroid[0] for each in found} == pytest.approx(
        {red: 17, blue: 143}, abs=3
    )


def test_a_mark_takes_the_place_of_a_detection_whose_box_is_narrower():
    tracker, image = Tracker(), yard((RED, 80, 48))
    tracker.update(image, detections=[(70, 34, 90, 62, 0.97, "person")])

    marked = tracker.add(image, box=(64, 30, 34, 36))

    assert ids(tracker.update(image, detections=[detection(80, 48)])) == [marked]


def test_an_id_that_passes_to_an_undetected_stranger_goes_back_to_its_object():
    """The stranger stands in front, and is detected only from when the two boxes meet."""
    tracker = Tracker()
    for n in range(50):
        x = 20 + 2 * n
        rows = [detection(x, 48)] * (not 68 < x < 96) + [detection(74, 49)] * (x > 68)
        found = tracker.update(yard((RED, x, 48), (BLUE, 74, 49)), time=n / 10, detections=rows)

    assert next(each for each in found if each.id == 1).centroid == pytest.approx((x, 48), abs=3)


@pytest.mark.parametrize(("step_px", "least", "most"), [(0, -0.2, 0.2), (3, 0.8, 1)])
def test_an_outline_is_measured_to_move_unlike_its_background(monkeypatch, step_px, least, most):
    seen, observe = [], LifeCycle.observe_outlines
    tracker = Tracker()
    tracker.add(yard((RED, 30, 48)), mask=figure(30, 48))

    def watching(life, measurements):
        seen.extend(each.own_motion for each in measurements.values() if each.colours is not None)
        observe(life, measurements)

    monkeypatch.setattr(LifeCycle, "observe_outlines", watching)
    for n in range(1, 20):
        tracker.update(yard((RED, 30 + step_px * n, 48)))

    assert least < np.median(seen) < most
