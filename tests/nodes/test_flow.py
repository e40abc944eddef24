import cv2
import numpy as np
import pytest

from contourflow import Tracker
from contourflow.algorithms.papers.hu2013.flow import combined_flow
from contourflow.algorithms.scene.camera_motion import camera_homography
from contourflow.evaluation.metrics import region_overlap
from contourflow.settings import make_settings
from tests.support.auto import box_overlaps, follow_regions
from tests.support.footage import scene
from tests.support.scenes import backdrop, noisy, shot, sprite

FINDERS = ["residual", "rectangles"]
ONE, OTHER = sprite(1), sprite(2)


def grey(image):
    return cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)


def run(images, **auto):
    return list(follow_regions(images, make_settings(changes={"auto": auto})))


def test_camera_motion_is_recovered_despite_an_object():
    first, second = shot((ONE, (150, 120)))[0], shot((ONE, (160, 120)), pan=(4, -3))[0]

    moved = camera_homography(grey(first), grey(second)) @ (100, 100, 1)

    assert moved[:2] / moved[2] == pytest.approx((96, 103), abs=0.2)


def test_combined_flow_measures_a_known_shift():
    texture = cv2.GaussianBlur(np.random.default_rng(0).uniform(0, 255, (96, 128)), (0, 0), 2)
    first = cv2.normalize(texture, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)

    flow = combined_flow(first, np.roll(first, (-2, 3), axis=(0, 1)))

    assert np.median(flow.reshape(-1, 2), axis=0) == pytest.approx((3, -2), abs=0.3)


@pytest.mark.parametrize("finder", FINDERS)
def test_two_objects_start_on_the_first_frame_under_a_moving_camera(finder):
    shots = [
        shot((ONE, (80 + 2 * n, 90)), (OTHER, (230, 150 - 3 * n)), pan=(3 * n, 0)) for n in (0, 1)
    ]

    first, _ = run([image for image, _ in shots], finder=finder)

    assert len(first.objects) == 2
    assert all(max(box_overlaps(first, mask)) > 0.7 for mask in shots[0][1])


@pytest.mark.parametrize("finder", FINDERS)
@pytest.mark.parametrize("trouble", ["noise", "flicker", "pan", "blank"])
def test_nothing_starts_in_a_still_scene(finder, trouble):
    def frame(n):
        ground = backdrop(
            "rocket" if trouble == "flicker" else "coffee", (2 * n * (trouble == "pan"), 0)
        ) * (trouble != "blank")
        return noisy(ground * (1 - 0.08 * (n % 2) * (trouble == "flicker")), n, sigma=8)

    assert not any(result.objects for result in run(map(frame, range(16)), finder=finder))


def passers_by():
    """One crosses to the right from frame 14; the other enters later, and goes left."""
    for n in range(85):
        image, masks = shot((ONE, (8 * n - 140, 80)), (OTHER, (540 - 7 * n, 170)))
        yield noisy(image, n), masks


def test_objects_are_born_as_they_enter_and_retired_as_they_leave():
    shots = list(passers_by())
    shots += [(noisy(backdrop(), n), shots[0][1]) for n in range(8)]

    results = run(image for image, _ in shots)

    assert not results[10].objects
    for n in range(24, 52):
        assert region_overlap(shots[n][1][0], results[n].labels == 1) > 0.7
    for n in range(40, 72):
        assert region_overlap(shots[n][1][1], results[n].labels == 2) > 0.7
    assert [each.id for each in results[72].objects] == [2]
    assert not results[-1].objects


def test_once_starts_the_first_objects_only():
    results = run([image for image, _ in passers_by()][:45], mode="once")

    assert {each.id for result in results for each in result.objects} == {1}


def test_an_object_that_stops_is_kept():
    shots = [shot((ONE, (min(6 * n - 100, 100), 120))) for n in range(75)]

    last = run(noisy(image, n) for n, (image, _) in enumerate(shots))[-1]

    assert [each.id for each in last.objects] == [1]
    assert region_overlap(shots[-1][1][0], last.labels == 1) > 0.8


def test_a_users_object_is_neither_doubled_nor_retired():
    shots = [shot((ONE, (80, 70)), (OTHER, (60 + 3 * n, 170))) for n in range(32)]
    tracker = Tracker(auto=True)
    for mask in shots[0][1]:
        tracker.add(shots[0][0], mask=mask)

    for image, _ in shots[1:]:
        found = tracker.update(image)

    assert [(each.id, each.status) for each in found] == [(1, "tracked"), (2, "tracked")]


def test_tracker_starts_objects_without_looking_ahead():
    tracker = Tracker(auto=True)
    shots = [shot((ONE, (80 + 4 * n, 90))) for n in (0, 1)]

    nothing, (found,) = (tracker.update(image) for image, _ in shots)

    assert nothing == []
    assert region_overlap(shots[1][1][0], found.mask) > 0.7


@pytest.mark.parametrize("size", [(16, 16), (1000, 16), (17, 900)])
@pytest.mark.parametrize("finder", FINDERS)
def test_extreme_frame_shapes_are_taken(size, finder):
    assert not run([cv2.resize(backdrop(), size)] * 13, finder=finder)[-1].objects


def ids_in(results):
    return {each.id for result in results for each in result.objects}


def test_a_walker_who_leaves_at_the_edge_ends():
    results = run(scene((3 * n - 40, 24) if n > 9 else None) for n in range(66))

    assert ids_in(results) == {1}
    assert not results[-1].objects


def test_a_black_first_frame_starts_nothing_and_delays_little():
    results = run(scene((20 + 3 * n, 24)) * (n > 0) for n in range(20))

    assert ids_in(results) == {1}
    assert [bool(results[n].objects) for n in (0, 3)] == [False, True]


@pytest.mark.parametrize("digits", ["0910", "5859", "5900"])
def test_a_clock_that_ticks_on_the_second_frame_starts_nothing(digits):
    def frame(text):
        return cv2.putText(backdrop(), f"12:{text}", (8, 30), 0, 0.8, (255, 255, 255), 2)

    assert not ids_in(run([frame(digits[:2])] + [frame(digits[2:])] * 2))
