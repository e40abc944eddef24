"""Small objects, the look ahead in a file, and a known count."""

import cv2
import numpy as np
import pytest

from contourflow.algorithms.scene.empty_scene import empty_scene
from contourflow.algorithms.scene.grid import scene_window
from contourflow.algorithms.scene.watch import SceneWatch
from contourflow.algorithms.window import crop
from tests.support.arena import FPS, first_pass, floor, held, ids_in, path, shot

FLOOR = floor()
RESTER = path((0, 40, 50), (52, 40, 50), (72, 200, 60))  # At rest for most of the video.
WALKER = path((0, 200, 140), (72, 30, 120))


def film(*paths, **options):
    return [shot(FLOOR, places, **options) for places in zip(*paths, strict=True)]


def test_a_speck_in_a_large_frame_is_followed_with_its_own_outline():
    ground, places = floor((1920, 1080)), path((0, 300, 400), (4, 300, 400), (24, 500, 460))
    images = [shot(ground, [at][: n > 3], axes=(7, 5)) for n, at in enumerate(places)]

    found = first_pass(images, looks_ahead=False)

    assert ids_in(found) == {1}
    assert held(found[13:], places[13:], 2) == 1
    assert found[-1][1].outline.area_px2 == pytest.approx(np.pi * 7 * 5, rel=0.3)


def test_a_person_60_px_tall_in_a_4k_frame_is_a_region():
    ground, grid, watch = floor((3840, 2160)), scene_window((3840, 2160)), SceneWatch()
    for x in [-99] * 5 + [1000, 1004, 1009, 1013]:
        image = shot(ground, [])
        view = crop(cv2.rectangle(image, (x - 9, 870, 18, 60), (110, 110, 110), -1), grid)
        watch, seen = watch.seeing(view, 1 / FPS, view, np.zeros(grid.shape, bool))
        corners = [
            (a, b, a + width, b + height) for a, b, width, height in (r.box for r in seen.regions)
        ]
        assert corners == [pytest.approx((x - 9, 870, x + 9, 930), abs=grid.cell_px)] * (x > 0)


def test_what_rests_at_first_is_found_at_once_and_what_never_travels_is_not():
    images = film(RESTER, path((0, 120, 160), (72, 120, 160)))
    for image in images[:20]:
        cv2.circle(image, (200, 20), 7, (90, 250, 250), -1)  # A lamp, which goes out.

    found = first_pass(images)

    assert ids_in(found) == {1}
    assert held(found, RESTER, 3) == 1
    assert found[0][1].stationary
    assert not any(first_pass(images[:50], looks_ahead=False)[20:])


def test_marks_on_the_ground_do_not_travel_when_the_camera_drifts():
    ground = FLOOR.copy()
    for y in (60, 100, 140, 180):
        cv2.line(ground, (40, y), (44, y + 5), (20, 20, 20), 3)
    images = [shot(ground, [], pan=min(n // 4, 2) * 4) for n in range(24)]
    views = [crop(each, scene_window((240, 180))) for each in images]

    assert empty_scene(views[0], [each.pixels for each in views], None) is None


def test_an_animal_that_only_turns_on_the_spot_is_whole():
    images = [shot(FLOOR, [(100, 80)], axes=(16, 6), angles=[6 * n]) for n in range(24)]

    found = first_pass(images, count=1)

    areas = [tracks[1].outline.area_px2 for tracks in found]
    assert areas == pytest.approx(
        [np.count_nonzero(each[..., 0] < 99) for each in images], rel=0.15
    )


def test_animals_that_cross_and_touch_keep_their_ids():
    across, back = path((0, 30, 90), (50, 210, 90)), path((0, 210, 96), (50, 30, 94))
    down = path((0, 120, 15), (50, 120, 165))

    found = first_pass(film(across, back, down, angles=(0, 0, 90)), count=3)

    assert ids_in(found) == {1, 2, 3}
    assert all(held(found, each, 8) > 0.95 for each in (across, back, down))


def test_animals_that_touch_on_the_first_frame_are_split():
    upper = path((0, 60, 80), (10, 60, 80), (40, 200, 30))
    lower = path((0, 62, 89), (10, 62, 89), (40, 190, 160))

    found = first_pass(film(upper, lower), count=2)

    assert ids_in(found) == {1, 2}
    assert held(found, upper, 3) == held(found, lower, 3) == 1


def test_a_count_that_is_too_large_halves_no_animal_and_gives_no_shadow_a_place():
    images = film(RESTER, WALKER)
    for image, (x, y) in zip(images, WALKER, strict=True):
        shadow = cv2.ellipse(np.ones(image.shape[:2]), ((x + 9, y + 24), (40, 16), 0), 0.8, -1)
        image[:] = image * cv2.blur(shadow, (9, 9))[..., None]

    found = first_pass(images, count=3)

    assert ids_in(found) == {1, 2}
    assert held(found, RESTER, 3) == held(found, WALKER, 3) == 1


def test_a_count_that_is_too_small_is_kept_to_and_named(caplog):
    found = first_pass(film(RESTER[::3], WALKER[::3]), count=1)

    assert ids_in(found) == {1}
    assert "the count is 1, but 2 objects are usually seen" in caplog.text


@pytest.mark.parametrize("change", ["light", "camera"])
def test_a_resting_animal_outlasts_a_change_of_the_view(change):
    pan, gain = (35, 1) if change == "camera" else (0, 0.55)
    rester = RESTER + np.array([40, 0])
    before, after = film(rester, WALKER + 20), film(rester, WALKER + 20, pan=pan)
    images = before[:15] + [cv2.convertScaleAbs(each, alpha=gain) for each in after[15:]]

    found = first_pass(images, count=2)

    assert max(map(len, found)) == len(ids_in(found[40:])) == 2
    assert found[0].keys() <= found[-1].keys()
    assert held(found[40:68], rester[40:68] - (pan, 0), 3) == 1


def test_without_a_look_ahead_an_animal_gets_its_id_when_it_moves_and_keeps_it_while_hidden():
    hider = path(
        (0, 200, 140), (25, 120, 130), (26, 999, 0), (40, 999, 0), (41, 40, 120), (72, 90, 160)
    )

    images = film(RESTER, hider)
    for image in images[26:]:
        cv2.circle(image, (116, 130), 3, (90, 90, 90), -1)  # A dropping, where it was last seen.

    found = first_pass(images, count=2, looks_ahead=False)

    assert ids_in(found) == {1, 2}
    assert held(found[42:], hider[42:], 3) == held(found[62:], RESTER[62:], 3) == 1
    assert set(found[20]) == set(found[45])
