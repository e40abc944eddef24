"""Outlines that the user started stay on their objects."""

import cv2
import numpy as np
import pytest

from contourflow import Tracker
from contourflow.algorithms.outline import Outline
from contourflow.algorithms.segmentation.base import Observation
from contourflow.algorithms.window import View, Window
from contourflow.evaluation.metrics import region_overlap
from contourflow.tracking.colours import colours_in, unlikeness
from contourflow.tracking.outlining.limits import Limits
from contourflow.tracking.outlining.recolour import recoloured
from contourflow.tracking.types import REIDENTIFIED
from tests.support import discs
from tests.support.scenes import backdrop
from tests.support.yard import BLACK, FLOOR, RED, SIZE, figure, yard


def follow(images, *places):
    tracker = Tracker()
    for place in places:
        tracker.add(images[0], mask=figure(*place))
    return [tracker.update(image) for image in images[1:]]


def test_twins_that_cross_go_on_their_way():
    places = [((40 + 3 * n, 44), (120 - 3 * n, 50)) for n in range(27)]

    last = follow([yard((BLACK, *a), (BLACK, *b)) for a, b in places], *places[0])[-1]

    for found, place in zip(last, places[-1], strict=True):
        assert region_overlap(found.mask, figure(*place)) > 0.85


def test_a_hidden_object_does_not_become_the_twin_that_was_in_view_with_it():
    images = [yard((BLACK, 40 + 4 * n, 24), (BLACK, 30 + 2 * n, 74)) for n in range(26)]
    for image in images:
        image[4:44, 65:115] = 90, 120, 140

    found = [each for (each,) in follow(images, (40, 24))]

    assert "lost" in [each.status for each in found]
    assert all(each.centroid[1] < 44 for each in found if each.area)
    assert region_overlap(found[-1].mask, figure(140, 24)) > 0.85
    assert not any(REIDENTIFIED in each.aided_by for each in found)


def test_an_object_that_comes_back_far_away_is_marked_on_that_frame_alone():
    images = [yard((RED, 25, 25))] * 3 + [FLOOR] * 3 + [yard((RED, 135, 70))] * 4

    found = [each for (each,) in follow(images, (25, 25))]

    marked = [each for each in found if REIDENTIFIED in each.aided_by]
    assert marked == [next(each for each in found[2:] if each.area)]
    assert found[-1].velocity == pytest.approx((0, 0), abs=10)


def test_a_still_object_is_not_segmented_until_it_moves(monkeypatch):
    tracker, calls = Tracker(), []
    method = tracker._engine.stages["levelset"].method
    predict = method.predict
    monkeypatch.setattr(method, "predict", lambda *given: calls.append(1) or predict(*given))
    tracker.add(yard((RED, 40, 48)), mask=figure(40, 48))
    for _ in range(20):
        (still,) = tracker.update(yard((RED, 40, 48)))
    while_still = len(calls)

    (moved,) = tracker.update(yard((RED, 42, 48)))

    assert while_still <= 4
    assert still.status == "tracked"
    assert moved.centroid[0] - still.centroid[0] == pytest.approx(2, abs=0.5)


def test_an_object_is_kept_when_the_camera_goes_to_night_mode():
    images = [yard((RED, 30 + 2 * n, 48)) for n in range(16)]
    images[6:] = [cv2.cvtColor(image, cv2.COLOR_BGR2GRAY) // 2 for image in images[6:]]

    for n, (found,) in enumerate(follow(images, (30, 48)), 1):
        assert region_overlap(found.mask, figure(30 + 2 * n, 48)) > 0.85


def test_an_image_is_recoloured_after_a_change_of_light_but_not_after_a_cut():
    before = backdrop("coffee")
    grey = cv2.cvtColor(cv2.cvtColor(before, cv2.COLOR_BGR2GRAY) // 2, cv2.COLOR_GRAY2BGR)

    assert cv2.absdiff(recoloured(before, grey), grey).mean() < 1.5
    assert recoloured(before, backdrop("rocket")) is None


def test_the_background_and_the_bounds_overrule_a_claim_but_not_where_the_object_started():
    window, claim = Window(0.0, 0.0, 1.0, *SIZE), np.full(SIZE[::-1], 2, np.float32)
    observation = Observation(window, FLOOR, FLOOR, np.eye(3), claim, None, claim > 0, None)
    background = (~figure(40, 48)).astype(np.float32)
    exempt = Outline.of_mask(figure(100, 48))
    limits = Limits(window, background, exempt=exempt, bounds=(0, 0, 160, 48))

    kept = limits.apply(claim, observation) > 0

    expected = (figure(40, 48) | figure(100, 48)) & (np.arange(SIZE[1]) <= 48)[:, None]
    assert region_overlap(kept, expected) > 0.9


def test_an_object_that_stood_before_it_was_marked_keeps_its_whole_outline():
    tracker = Tracker()
    for n in range(8):
        tracker.update(discs.picture(), time=n / 12)
    tracker.add(discs.picture(), box=discs.box_around(discs.LEFT))

    for n in range(8, 28):
        centre = discs.LEFT[0] + 10 * max(n // 2 - 7, 0), discs.LEFT[1]
        (found,) = tracker.update(discs.picture(centre), time=n / 12)
        assert region_overlap(found.mask, discs.disc(centre)) > 0.9


def test_an_outline_that_floods_a_wall_of_its_colour_is_not_reported():
    tracker = Tracker()
    tracker.add(yard((BLACK, 80, 48)), mask=figure(80, 48))
    images = [yard((BLACK, 80 + n % 2, 48)) for n in range(40)]
    for n, image in enumerate(images[20:], 1):
        cv2.circle(image, (80, 48), 10 + 25 * n, BLACK, -1)

    areas = [tracker.update(image)[0].area or 0 for image in images]

    assert min(areas[:20]) > 0.9 * figure(80, 48).sum()
    assert max(areas) < 5 * figure(80, 48).sum()


def test_a_tail_changes_an_animals_colours_no_more_than_its_share_of_the_area():
    body, tail = figure(80, 30), np.zeros(SIZE[::-1], bool)
    tail[44:74, 79:82] = True
    image = yard((BLACK, 80, 30))
    image[tail] = RED
    view = View(Window(0.0, 0.0, 1.0, *SIZE), image)
    outlines = Outline.of_mask(body), Outline.of_mask(body | tail)

    change = unlikeness(*(colours_in(view, each.box, each) for each in outlines))

    assert change < tail.sum() / (body | tail).sum()
