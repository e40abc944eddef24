import cv2
import numpy as np
import pytest

from contourflow import Tracker
from contourflow.algorithms.portable import from_plain, to_plain
from contourflow.algorithms.scene.grid import scene_window
from contourflow.algorithms.scene.watch import SceneWatch
from contourflow.algorithms.window import View
from contourflow.evaluation.metrics import region_overlap

WIDTH, HEIGHT, BORDER = 160, 120, 40
WINDOW = scene_window((WIDTH, HEIGHT))
NOTHING = np.zeros(WINDOW.shape, bool)


def texture(rng, shape, grain):
    noise = cv2.GaussianBlur(rng.normal(size=shape).astype(np.float32), (0, 0), grain)
    return noise / noise.std()


class Yard:
    """A mottled ground, and a striped figure of 16 × 30 px on it."""

    def __init__(self, seed=0):
        self.rng = np.random.default_rng(seed)
        shape = HEIGHT + 2 * BORDER, WIDTH + 2 * BORDER
        self.ground = np.float32((90, 125, 110)) + 12 * texture(self.rng, shape, 2)[..., None]
        self.noise = self.rng.normal(0, 2, (2 * HEIGHT, WIDTH, 3)).astype(np.float32)

    def shot(self, x=None, pan=(0, 0)):
        """A float image and the figure's mask."""
        left, top = BORDER + pan[0], BORDER + pan[1]
        image, mask = self.ground[top : top + HEIGHT, left : left + WIDTH].copy(), NOTHING.copy()
        if x is not None:
            x, y = round(x) - pan[0], 60 - pan[1]
            mask[y : y + 30, max(x, 0) : max(x + 16, 0)] = True
            image[mask] = 40, 40, 200
            image[y + 12 : y + 18][mask[y + 12 : y + 18]] = 220, 220, 220
        return image, mask

    def watch(self, shots, rate, cover=False):
        """The observations of (image, mask) pairs. With `cover`, an object lies on each mask."""
        watch, seen = SceneWatch(), []
        for image, mask in shots:
            view = View(WINDOW, self.noisy(image))
            watch, one = watch.seeing(view, 1 / rate, view, mask if cover else NOTHING)
            seen.append(one)
        return seen

    def noisy(self, image):
        start = self.rng.integers(HEIGHT)
        return np.clip(image + self.noise[start : start + HEIGHT], 0, 255).astype(np.uint8)

    def objects(self, shots, rate):
        """Those that motion starts, on each frame."""
        tracker, images = Tracker(auto=True), (self.noisy(image) for image, _ in shots)
        return [tracker.update(image, time=n / rate) for n, image in enumerate(images)]


@pytest.mark.parametrize(("rate", "speed_px_s"), [(5, 8), (5, 110), (30, 40), (30, 300)])
def test_a_figure_travels_at_any_frame_rate(rate, speed_px_s):
    yard = Yard()
    times = np.arange(0, 0.6 + min(150 / speed_px_s, 2.5), 1 / rate)
    shots = [yard.shot((t - 0.6) * speed_px_s - 16) for t in times]

    last = yard.watch(shots, rate, cover=True)[-1]

    (found,) = yard.objects(shots, rate)[-1]
    assert found.bbox == pytest.approx(cv2.boundingRect(shots[-1][1].view(np.uint8)), abs=1)
    assert found.velocity == pytest.approx((speed_px_s, 0), rel=0.1, abs=3)
    assert region_overlap(shots[-1][1], last.foreground) > 0.9
    assert not (last.background & shots[-1][1]).any()
    assert last.background.mean() > 0.95


def clock(yard, image, t):
    for colour, width in ((0, 4), (255, 2)):
        cv2.putText(
            ink := np.zeros(WINDOW.shape, np.uint8),
            f"{9.57 + t / 100:05.2f}",
            (1, 22),
            0,
            0.8,
            255,
            width,
        )
        image[ink > 127] = colour


def blinking_lamp(yard, image, t):
    if t % 1 > 0.5:
        cv2.circle(image, (80, 40), 9, (40, 200, 255), -1)


def pool_of_light(yard, image, t):
    ys, xs = np.indices(WINDOW.shape)
    image *= (
        1 + np.clip(t - 1, 0, 0.8) * np.exp(-((xs - 20) ** 2 + (ys - 70) ** 2) / 900)[..., None]
    )


def water(yard, image, t):
    ripples = cv2.resize(texture(yard.rng, (70, WIDTH // 4), 1), (WIDTH, 70))
    image[50:] = np.float32((170, 140, 110)) + 30 * ripples[..., None]


def snow(yard, image, t):
    for x, y, radius in yard.rng.integers((0, 0, 1), (WIDTH, HEIGHT, 4), (25, 3)).tolist():
        cv2.circle(image, (x, y), radius, (240, 240, 240), -1)


def passing_shadow(yard, image, t):
    centre = round(50 * t) - 70, 70
    shade = cv2.ellipse(np.ones(WINDOW.shape), centre, (30, 12), 0, 0, 360, 0.6, -1)
    image *= cv2.blur(shade, (7, 7))[..., None]


CHANGES = [clock, blinking_lamp, pool_of_light, water, snow, passing_shadow]


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("rate", [5, 15])
def test_change_in_place_does_not_travel(change, rate):
    yard = Yard()
    shots = [yard.shot() for _ in range(5 * rate)]
    for n, (image, _) in enumerate(shots):
        change(yard, image, n / rate)

    seen = yard.watch(shots, rate)

    assert all(each.fixed for each in seen[rate:])
    found = yard.objects(shots, rate)
    # Flow may propose something on the first frame, which is never confirmed.
    assert all(each.score < 0.5 for objects in found for each in objects)
    assert not any(found[rate + 2 :])


def test_a_covered_figure_stays_and_a_thing_left_behind_becomes_background():
    yard = Yard()
    shots = [yard.shot()] * 3 + [yard.shot(50)] * 60

    kept, left = (yard.watch(shots, rate=2, cover=cover)[-1] for cover in (True, False))

    assert region_overlap(shots[-1][1], kept.foreground) > 0.9
    assert not left.foreground.any()


def test_the_place_that_a_figure_leaves_is_no_object():
    yard = Yard()
    shots = [yard.shot(20)] * 4 + [yard.shot(100)]

    assert region_overlap(shots[-1][1], yard.watch(shots, 5)[-1].foreground) > 0.9


def test_ground_under_a_first_object_is_unknown_until_it_leaves():
    yard = Yard()
    shots = [yard.shot(20)] * 4 + [yard.shot(100)] * 7

    seen = yard.watch(shots, 5, cover=True)

    assert not seen[3].background[shots[0][1]].any()
    assert seen[-1].background[shots[0][1]].all()


@pytest.mark.parametrize("shade", [60, 210])
@pytest.mark.parametrize("windows", [[], [50, 51, 52, 53, 80, 81, 82, 83]])
def test_a_plain_grey_car_is_no_light_or_shadow(shade, windows):
    yard = Yard()
    yard.ground[:] = 110
    image, mask = yard.shot()
    mask[50:74, 42:92] = True
    image[mask], image[53:71, windows] = shade, 20

    last = yard.watch([yard.shot()] * 4 + [(image, mask)], 5)[-1]

    assert region_overlap(mask, last.foreground) > 0.9
    assert len(last.regions) == 1


def halved(image):
    return image / 2


def night_mode(image):
    return np.repeat(image.mean(axis=2, keepdims=True), 3, axis=2)


@pytest.mark.parametrize("switch", [halved, night_mode])
def test_a_standing_figure_outlasts_a_change_of_the_whole_image(switch):
    yard = Yard()
    image, mask = yard.shot(50)
    image[mask] = np.where(image[mask] == 200, 0, image[mask])
    shots = [yard.shot()] * 4 + [(image, mask)] * 2 + [(switch(image), mask)] * 4

    seen = yard.watch(shots, 5, cover=True)

    assert [n for n, each in enumerate(seen) if each.changed] == [6]
    assert all(region_overlap(mask, each.foreground) > 0.85 for each in seen[4:])


def test_a_moving_camera_gives_its_motion_and_no_background():
    yard = Yard()
    shots = [yard.shot(pan=(3 * n - 30, n)) for n in range(20)]
    shots[-1] = night_mode(shots[-1][0]), NOTHING

    seen = yard.watch(shots, 10)

    assert not any(each.fixed or each.background.any() for each in seen)
    assert seen[10].camera_motion @ (80, 60, 1) == pytest.approx((77, 59, 1), abs=0.3)
    assert [n for n, each in enumerate(seen) if each.changed] == [19]


def test_a_shaking_camera_is_fixed():
    yard = Yard()
    pans = yard.rng.integers(-3, 4, (30, 2)).tolist()
    shots = [yard.shot(8 * n - 140, pan) for n, pan in enumerate(pans)]

    seen = yard.watch(shots, 10)

    found = yard.objects(shots, 10)
    assert not any(found[:16])
    assert len(found[-1]) == 1
    assert region_overlap(shots[-1][1], seen[-1].foreground) > 0.85


@pytest.mark.parametrize("sway_px", [0, 3])
def test_a_camera_that_sets_off_down_a_corridor_is_not_fixed(sway_px):
    """The walls stream past at their own speeds, so no one motion fits the whole image."""
    yard, shots = Yard(), []
    for n in range(60):
        way = max(n - 10, 0)
        x, y = np.meshgrid(np.arange(WIDTH) + sway_px * np.sin(2 * way), np.arange(HEIGHT))
        x, y = x - WIDTH / 2, y - HEIGHT / 2
        maps = 50 * np.abs(np.arctan2(y, x)), 4000 / (np.hypot(x, y) + 20) + 1.5 * way
        image = cv2.remap(yard.ground, *np.float32(maps), cv2.INTER_LINEAR, None, cv2.BORDER_WRAP)
        shots.append((image, NOTHING))

    seen = yard.watch(shots, 10)

    assert seen[9].fixed
    assert not any(each.fixed for each in seen[35:])


def test_a_camera_that_is_turned_learns_its_new_view():
    yard = Yard()
    shots = [yard.shot(pan=(int(np.clip(6 * (n - 10), -30, 30)), 0)) for n in range(26)]

    seen = yard.watch(shots, 5)

    assert [seen[n].fixed for n in (4, 12, 25)] == [True, False, True]
    assert not any(each.foreground.any() for each in seen)


def test_only_frames_with_change_are_compared_with_the_background():
    yard, watch, compared = Yard(), SceneWatch(), []
    for image, _ in [yard.shot()] * 6 + [yard.shot(50)]:
        view = View(WINDOW, yard.noisy(image))
        watch, _ = watch.seeing(view, 0.2, view, NOTHING)
        compared.append(getattr(watch.model, "idle_s", None) == 0)

    assert compared[1:] == [True] + [False] * 4 + [True]


def test_a_model_that_has_left_the_process_gives_the_same_result():
    yard, watches = Yard(), [SceneWatch()] * 2
    for n in range(8):
        view = View(WINDOW, yard.shot(10 * n - 40)[0].astype(np.uint8))
        watches[1] = from_plain(to_plain(watches[1]))
        steps = [each.seeing(view, 0.2, view, NOTHING) for each in watches]
        watches, (one, other) = map(list, zip(*steps, strict=True))

    assert one.regions[0].box == other.regions[0].box
    np.testing.assert_array_equal(*(each.model.found.model.colours for each in watches))
