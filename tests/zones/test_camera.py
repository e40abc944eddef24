"""Where the scene lies in a frame, against the views from which the frames were made."""

import json

import cv2
import numpy as np
import pytest

from contourflow.frames import Frame
from contourflow.io.prompts.stored import Places
from contourflow.pipeline.coordinator.scene_follower import SceneFollower
from contourflow.zones import check_ground, check_zone_set
from contourflow.zones.camera import Camera
from contourflow.zones.scene import CameraScene
from contourflow.zones.summaries import Summaries
from contourflow.zones.view import in_pixels, shown
from tests.support import people
from tests.support.street import BAY, SIZE, at_night, street, turned

FPS = 5
CORNERS = np.array([[[0.0, 0], [256, 0], [256, 192], [0, 192]]])
STILL, KNOCKED = turned(), turned(-45, 20, 6, 1.04)


def views_of(images, choice="auto", boxes=lambda _: []):
    """Through a stored state, as after a restart."""
    camera, views = Camera(choice), []
    for index, image in enumerate(images):
        if index % 7 == 3:
            camera = Camera(choice, json.loads(json.dumps(vars(camera.state))), camera.images)
        camera.see(Frame(index, index / FPS, image), boxes(index), SIZE)
        views.append(None if camera.view is None else in_pixels(camera.view, SIZE))
    return views


def error_px(view, true):
    found, wanted = (cv2.perspectiveTransform(CORNERS, each) for each in (view, true))
    return np.abs(found - wanted).max()


def is_unmoved(views):
    return all(each is not None and (each == np.eye(3)).all() for each in views)


def pan(*xs):
    return [turned(-x) for x in xs]


@pytest.mark.parametrize(
    "moves",
    [
        pan(*range(0, 150, 15), *range(150, -1, -15)),
        [KNOCKED] * 3,
        pan(*np.arange(40) / 5),
        [turned(zoom=1.03**n) for n in range(12)],
        [np.array([[1.02, 0.01, -30], [0.03, 1, -4], [3e-4, 0, 1]])] * 2,
    ],
    ids=["patrol", "knock", "creep", "zoom", "perspective"],
)
def test_the_scene_is_found_and_is_where_it_was_when_the_camera_is_back(moves):
    true = [STILL] * 4 + moves + [STILL] * 2
    views = views_of(map(street, true))
    assert max(map(error_px, views, true)) < 1.5
    assert is_unmoved(views[:4] + views[-2:])


def test_night_moves_nothing_and_a_knock_at_night_is_followed():
    dusk = [at_night(street(), n / 10, n) for n in range(10)]
    night = [at_night(street(), seed=n) for n in range(10)]
    negative = [255 - street()] * 2  # Leaves are bright under infrared light.
    knocked = [at_night(street(KNOCKED), seed=n) for n in range(2)]
    views = views_of([street()] * 4 + night[:2] + negative + dusk + night + knocked)
    assert is_unmoved(views[:-2]) and error_px(views[-1], KNOCKED) < 2


def test_a_camera_that_shakes_is_followed_while_its_scene_changes_whole():
    rng = np.random.default_rng(0)
    true = [STILL] + [turned(*rng.uniform(-6, 6, 2)) for _ in range(99)]
    shares = np.clip(np.linspace(-0.2, 1.1, 100), 0, 1)  # As snow falls.
    images = (
        cv2.addWeighted(street(view), 1 - share, street(view, seed=1), share, 0)
        for view, share in zip(true, shares, strict=True)
    )
    assert max(map(error_px, views_of(images)[15:], true[15:])) < 3


def test_another_scene_pauses_until_the_camera_is_back():
    away = [street(seed=1)] * 40 + [np.zeros_like(street())] * 5
    views = views_of([street()] * 4 + away + [street(KNOCKED)] * 4)
    assert all(each is None for each in views[4:49]) and error_px(views[-1], KNOCKED) < 1


def test_a_large_object_is_not_taken_for_the_scene():
    def with_lorry(x):
        image = street()
        image[:, x : x + 170] = street(seed=2)[:, :170]
        return image

    assert is_unmoved(views_of(map(with_lorry, [0] * 5 + [*range(0, 40, 5)])))
    xs = [0] * 5 + [*range(0, 86, 5)]  # It hides all that the first frame showed, but is tracked.
    assert is_unmoved(views_of(map(with_lorry, xs), boxes=lambda at: [(xs[at], 0, 170, 192)]))
    passing = [street()] * 8 + [with_lorry(x) for x in range(0, 86, 5)]
    passing = [np.where(street() == each, street() // 40 * 2 + 100, each) for each in passing]
    assert is_unmoved([each for each in views_of(passing) if each is not None])  # On a plain road.
    close_up = [street(each) for each in pan(0, 0, 0, 0, 5, 10, 15)]
    assert is_unmoved(views_of(close_up, boxes=lambda at: [(0, 0, *SIZE)] * (at > 2)))


def test_a_faint_scene_is_not_lost_when_the_encoder_wipes_it_out_for_a_moment():
    faint, wiped = street() // 4 + 80, np.full_like(street(), 90)
    assert is_unmoved(views_of([faint] * 5 + [wiped] * 10 + [faint]))
    assert views_of([faint] * 5 + [street(seed=1)])[-1] is None
    assert views_of([faint] * 5 + [street(seed=1) // 4 + 80] * 20)[-1] is None


def test_a_scene_too_plain_to_match_never_pauses():
    rng = np.random.default_rng(0)
    assert is_unmoved(views_of(rng.integers(90, 110, (30, *SIZE[::-1], 3), np.uint8)))


def test_a_camera_that_travels_keeps_zones_in_the_image_unless_told_otherwise():
    true = pan(*range(0, 1200, 20))
    drive = list(map(street, true))
    assert is_unmoved(views_of(drive + [drive[-1]] * 10 + drive[-1:-9:-1]))
    assert error_px(views_of(drive[:6], "scene")[-1], true[5]) < 1
    assert is_unmoved(views_of([street()] * 4 + [street(KNOCKED)] * 2, "image"))

    # One that stood at first is paused for a while, and is fixed again once it stands there again.
    views = views_of([street()] * 4 + drive + [street()] * 20 + [street(KNOCKED)])
    assert views[20] is None and is_unmoved(views[55:-1]) and error_px(views[-1], KNOCKED) < 1


def test_a_feeds_shapes_stay_on_the_view_that_they_were_drawn_on(tmp_path):
    (tmp_path / ".state").mkdir()
    late = {"name": "late", "polygon": [[10, 10], [60, 10], [60, 50]]}
    first, both = (Places(regions=check_zone_set(z, [])) for z in ([BAY], [BAY, late]))
    follower, index = SceneFollower(tmp_path, "auto", True, None), 0

    def acts_on(image, places, frames=4):
        nonlocal index
        for index in range(index + 1, index + frames + 1):  # noqa: B020
            scene = follower.see(Frame(index, index / FPS, image), places, SIZE, [], SIZE)
        return [np.array(each.polygon) for each in shown(scene.regions.zones, scene.view)]

    bay, corner = np.array(BAY["polygon"]), np.array(late["polygon"])
    acts_on(street(), first)
    moved = acts_on(street(turned(-30)), both)
    assert abs(moved[0] - bay + (30, 0)).max() < 1 and abs(moved[1] - corner).max() < 0.01

    follower = SceneFollower(tmp_path, "auto", True, None)  # A kill, with no checkpoint.
    back = acts_on(at_night(street()), both)
    assert (back[0] == bay).all() and abs(back[1] - corner - (30, 0)).max() < 1

    assert acts_on(street(seed=1), both) == []
    redrawn = Places(regions=check_zone_set([BAY | {"polygon": (bay + 1).tolist()}], []))
    assert (acts_on(street(seed=1), redrawn)[0] == bay + 1).all()


def test_a_pan_raises_no_event_and_adds_no_speed_or_distance():
    floor = {"name": "floor", "polygon": [280, 300, 320, 300, 320, 400, 280, 400]}
    places = check_zone_set([floor], [{"name": "gate", "points": [290, 600, 290, 0]}]).places
    ground = check_ground(
        {"pixels": [0, 0, 640, 0, 640, 600, 0, 600], "metres": [0, 0, 8, 0, 8, 9, 0, 9]}
    )
    scene, state, summaries, records = CameraScene(places, ground, people.SIZE), {}, Summaries(), []
    xs = [0] * 5 + [*range(0, 400, 4)] + [400] * 80 + [None] * 60 + [*range(400, -1, -4)]
    for index, x in enumerate(xs):
        tracked = people.person(1, (300 - x, 350) if x is not None and x < 318 else None)
        if tracked["bbox"] and tracked["bbox"][0] < 0:  # The frame's side cuts it off.
            tracked |= {"bbox": [0, 250, 320 - x, 100], "contours": None}
        view = None if x is None else turned(-x).ravel().tolist()
        state, record = scene.apply(state, people.record(index, [tracked]) | {"view": view})
        summaries.add(record, people.SIZE)
        records.append(record)

    assert [event["type"] for each in records for event in each["events"]] == ["enter"]
    assert {each["objects"][0]["ground_speed"] for each in records} == {None, 0}
    assert summaries.so_far()[0]["m"]["distance"] == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("away", [turned(-400).ravel().tolist(), None])
@pytest.mark.parametrize("is_back", [True, False])
def test_a_visit_outlasts_the_id_that_ends_while_the_camera_looks_away(away, is_back):
    floor = check_zone_set([{"name": "bay", "polygon": [250, 300, 350, 300, 300, 400]}], []).zones
    shown = [(1, ())] * 5 + [(None, away)] * 100 + [(None, ())] * 5
    shown += [(2 if is_back else None, ())] * 60 + [(None, ())]
    records = [
        people.record(index, [people.person(at, (300, 350))] * bool(at)) | {"view": view}
        for index, (at, view) in enumerate(shown)
    ]
    events = [(e["type"], e["id"], e["frame"]) for e in people.events_of(records, floor)]
    left_at = 170 if is_back else 105 if away else 4  # Hidden, it counts as there.
    assert events == [("enter", 1, 0), ("leave", 1, left_at)]
