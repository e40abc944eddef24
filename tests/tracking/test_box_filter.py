import numpy as np
import pytest

from contourflow.algorithms.geometry.affine import translation
from contourflow.algorithms.geometry.boxes import centre_of, moved_over
from contourflow.tracking.life_cycle.box_filter import FILTER, BoxFilter

STILL = np.eye(3)


def test_a_step_is_the_textbook_kalman_filters():
    first, step, size = BoxFilter.first((0, 0, 20, 20)), 0.1, 20

    found = first.predicted(step, STILL).with_outline((3, 0, 20, 20))

    kept = np.exp(-step / FILTER.offset_s)
    transition = np.array([[1, step, 0], [0, np.exp(-step / FILTER.rate_s[0]), 0], [0, 0, kept]])
    noise = np.diag([0, 0, (FILTER.outline_offset[0] * size) ** 2 * (1 - kept**2)])
    shape = np.array([[step**3 / 3, step**2 / 2], [step**2 / 2, step]])
    noise[:2, :2] = (FILTER.rate_change[0] * size) ** 2 * shape
    prior, seen = transition @ first.covariance[0] @ transition.T + noise, np.array([1, 0, 1])
    gain = prior @ seen / (seen @ prior @ seen + (FILTER.outline[0] * size) ** 2)
    assert found.mean[0] == pytest.approx(first.mean[0] + 3 * gain)
    assert found.covariance[0] == pytest.approx(prior - np.outer(gain, seen @ prior))


@pytest.mark.parametrize("rate", [5, 25])
def test_the_velocity_is_in_seconds_and_without_the_cameras(rate):
    box_filter, pan = BoxFilter.first((0, 0, 20, 40)), translation(-10 / rate, 0)
    for n in range(1, 2 * rate):
        box_filter = box_filter.predicted(1 / rate, pan).with_detection((20 * n / rate, 0, 20, 40))

    assert box_filter.velocity == pytest.approx((30, 0), abs=3)


def test_a_new_outline_is_no_motion():
    box_filter = BoxFilter.first((0, 0, 20, 40)).with_new_outline((0, 0, 20, 20))
    box_filter = box_filter.predicted(0.04, STILL).with_outline((0, 0, 20, 20))

    assert centre_of(box_filter.box) == pytest.approx((10, 20), abs=1)


def test_the_box_of_an_object_that_stays_lost_stays_finite():
    box_filter = BoxFilter.first((0, 0, 20, 40), (1e4, 0))
    for zoom in (0.5, 2.0):
        for _ in range(500):
            box_filter = box_filter.predicted(1e6, np.diag([zoom, zoom, 1]))
        assert np.isfinite(box_filter.box).all() and min(box_filter.box[2:]) >= 1


def test_a_full_box_moves_only_as_far_as_its_visible_part_demands():
    assert moved_over((0, 0, 20, 40), (5, 5, 10, 10)) == (0, 0, 20, 40)
    assert moved_over((0, 0, 20, 40), (15, -2, 10, 10)) == (5, -2, 20, 40)
