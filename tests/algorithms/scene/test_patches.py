import numpy as np
import pytest

from contourflow.algorithms.scene.patches import find_patches


def boxes_found(*boxes):
    foreground = np.zeros((100, 160), bool)
    for x, y, width, height in boxes:
        foreground[y : y + height, x : x + width] = True
    contrast, specks = 80 * foreground.astype(np.uint8), np.zeros_like(foreground)
    patches = find_patches(foreground, specks, contrast, counted=False)
    return [(x, y, *inside.shape[::-1]) for x, y, inside in patches]


def test_two_people_who_touch_are_cut_apart():
    one, other = (10, 10, 8, 24), (19, 12, 8, 24)

    left, right = boxes_found(one, other, (18, 20, 1, 10))

    assert left == pytest.approx(one, abs=1)
    assert right == pytest.approx(other, abs=1)


def test_a_boat_with_two_people_in_it_is_whole():
    assert boxes_found((10, 40, 120, 14), (30, 20, 12, 20), (95, 20, 12, 20)) == [(10, 20, 120, 34)]


def test_among_many_flakes_only_a_large_patch_counts():
    flakes = [(x, y, 4, 4) for x in range(0, 160, 10) for y in (0, 10, 20)]
    cluster, person = (10, 50, 7, 7), (60, 50, 12, 30)

    assert boxes_found(cluster, person) == [cluster, person]
    assert boxes_found(*flakes, cluster, person) == [person]


def test_two_cars_in_a_queue_are_cut_apart_and_a_walker_is_not():
    cars = boxes_found((10, 10, 30, 26), (22, 34, 34, 30))
    torso, hips, legs = (83, 10, 14, 28), (86, 38, 8, 3), (81, 41, 18, 18)

    assert np.abs(np.subtract(cars, [(10, 10, 30, 26), (22, 34, 34, 30)])).max() <= 3
    assert boxes_found(torso, hips, legs) == [(81, 10, 18, 49)]
