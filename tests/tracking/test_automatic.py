"""Objects that a fixed camera's motion starts."""

import cv2
import numpy as np
import pytest

from contourflow import Tracker
from contourflow.evaluation.metrics import region_overlap
from tests.support.scenes import backdrop
from tests.support.yard import BLUE, FLOOR, RED, SIZE, figure, yard


def follow(images, rate):
    tracker = Tracker(auto=True)
    return [tracker.update(image, time=n / rate) for n, image in enumerate(images)]


def test_what_comes_over_a_black_border_starts_before_all_of_it_is_in():
    images = [cv2.resize(FLOOR, (480, 288)) for _ in range(40)]
    for n, image in enumerate(images):
        image[288 - 3 * max(n - 5, 0) :, 140:340] = RED
        image[-6:] = 0

    (found,) = follow(images, 10)[-1]

    assert found.bbox[1] == pytest.approx(288 - 3 * 34, abs=2)


def test_a_slow_object_of_a_feeds_first_frame_stays_whole():
    coat = cv2.resize(backdrop("coffee"), (50, 70), interpolation=cv2.INTER_AREA) // 4 + 20
    images, masks = [FLOOR.copy() for _ in range(30)], np.zeros((30, *SIZE[::-1]), bool)
    for n, (image, mask) in enumerate(zip(images, masks, strict=True)):
        image[15:85, 30 + n : 80 + n], mask[15:85, 30 + n : 80 + n] = coat, True

    for (found,), mask in zip(follow(images, 25)[3:], masks[3:], strict=True):
        assert region_overlap(found.mask, mask) > 0.8


def test_two_who_cross_are_outlined_apart_and_keep_their_ids():
    places = [((3 * n - 20, 44), (180 - 3 * n, 54)) for n in range(52)]

    found = follow([yard((RED, *a), (BLUE, *b)) for a, b in places], 15)

    red, blue = (each.id for each in sorted(found[20], key=lambda each: each.centroid))
    for objects, (behind, in_front) in zip(found[20:], places[20:], strict=True):
        masks = {each.id: each.mask for each in objects}
        assert masks.keys() == {red, blue}
        assert region_overlap(masks[blue], figure(*in_front)) > 0.8
        assert region_overlap(masks[red], figure(*behind) & ~figure(*in_front)) > 0.6
