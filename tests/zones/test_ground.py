"""Metres, against a pinhole camera 4 m above the ground that looks down by 25 degrees."""

import cv2
import numpy as np
import pytest

from contourflow import InputError, Tracker
from contourflow.zones import check_ground
from contourflow.zones.ground import update_ground
from tests.support.discs import picture
from tests.support.people import SIZE, person, record

HEIGHT_M, TILT, FOCAL_PX = 4.0, np.radians(25), 420
METRES = [[-2, 6], [2, 6], [3, 14], [-3, 14]]


def project(x, y, z=0.0):
    """To a frame of 480 × 270."""
    ahead = y * np.cos(TILT) + (HEIGHT_M - z) * np.sin(TILT)
    down = (HEIGHT_M - z) * np.cos(TILT) - y * np.sin(TILT)
    return [240 + FOCAL_PX * x / ahead, 135 + FOCAL_PX * down / ahead]


GROUND = {"pixels": [project(*point) for point in METRES], "metres": METRES}


def figure_at(x, y):
    """A post 1.7 m high that narrows to the point on which it stands."""
    profile = [(-0.08, 0), (0.08, 0), (0.28, 0.4), (0.28, 1.7), (-0.28, 1.7), (-0.28, 0.4)]
    corners = np.array([project(x + across, y, z) for across, z in profile])
    cover = np.zeros((270 * 4, 480 * 4), np.uint8)
    cv2.fillPoly(cover, [np.int32(np.round((corners * 4 - 0.5) * 16))], 255, shift=4)
    alpha = cv2.resize(cover, (480, 270), interpolation=cv2.INTER_AREA)[..., None] / 255
    return np.uint8(picture(None, None) * (1 - alpha) + alpha * (30, 30, 230)), alpha[..., 0] > 0.5


@pytest.mark.parametrize(("start", "velocity"), [((-2, 8), (1.4, 0)), ((0.6, 11), (-0.6, -1.3))])
def test_a_tracked_figure_has_its_position_and_speed(start, velocity):
    gate = {"name": "gate", "points": [project(0, 5), project(0, 14)]}
    tracker = Tracker(ground=GROUND, lines=[gate])
    image, mask = figure_at(*start)
    tracker.add(image, mask=mask)
    events = []
    for time in np.arange(1, 31) / 12:
        x, y = start + time * np.array(velocity)
        (found,) = tracker.update(figure_at(x, y)[0], time=1.8e9 + time)
        events += tracker.events

        assert np.hypot(*np.subtract(found.ground, (x, y))) < 0.02 * np.linalg.norm(
            [x, y, HEIGHT_M]
        )
        if time > 0.5:
            assert found.ground_speed == pytest.approx(np.hypot(*velocity), rel=0.05)
            assert found.ground_velocity == pytest.approx(velocity, abs=0.1)
    (event,) = events
    assert event["ground_speed"] == pytest.approx(np.hypot(*velocity), rel=0.05)


def located(feet, size=SIZE, table=GROUND):
    made = record(0, [person(1, feet)]) | {"size": list(size)}
    return update_ground(check_ground(table), SIZE, None, made)[1][0]["ground"]


def test_a_frame_of_another_size_and_map_coordinates_give_the_same_place():
    feet, far = np.array(project(1, 9)), np.array([500_000, 5_400_000])
    assert located(feet * 2, np.multiply(SIZE, 2)) == pytest.approx([1, 9], abs=0.002)
    moved = GROUND | {"metres": (METRES + far).tolist()}
    assert located(feet, table=moved) == pytest.approx(far + np.array([1, 9]), abs=0.002, rel=0)


@pytest.mark.parametrize(
    "feet",
    [None, (200, -70), (200, SIZE[1]), (20, 200), (SIZE[0] - 20, 200)],
    ids=["lost", "sky", "cut below", "cut on the left", "cut on the right"],
)
def test_a_place_that_is_not_known_is_null(feet):
    assert located(feet) is None


def speeds(boxes, **fields):
    """Of a box on a plan with 10 px to the metre. Each field is a function of the frame."""
    corners = np.array([[0, 0], [100, 0], [100, 100], [0, 100]])
    ground = check_ground({"pixels": corners.tolist(), "metres": (corners / 10).tolist()})
    state, found = None, []
    for n, box in enumerate(boxes):
        tracked = person(1, (0, 0)) | {"bbox": box, "contours": None}
        made = record(n, [tracked | {key: value(n) for key, value in fields.items()}])
        state, (each,) = update_ground(ground, SIZE, state, made)
        found.append(each["ground_speed"])
    return found


@pytest.mark.parametrize(("first", "last"), [(0, SIZE[0]), (100, 500)], ids=["frame", "walls"])
def test_a_bus_that_is_cut_off_has_its_speed_or_none(first, last):
    lefts = range(first - 190, last - 10, 4)
    boxes = [[max(x, first), 100, min(x + 200, last) - max(x, first), 60] for x in lefts]
    found = speeds(
        boxes,
        full_bbox=lambda n: [lefts[n], 100, 200, 60] if first else boxes[n],
        status=lambda n: "occluded" if first and boxes[n][2] < 200 else "tracked",
    )
    known = [each for each in found if each is not None]
    assert len(known) > 40 and known == pytest.approx([10] * len(known), rel=0.1)


def test_what_stands_still_has_no_speed_whatever_its_outline_does():
    widths = np.random.default_rng(0).integers(70, 100, 80).tolist()
    found = speeds([[100, 100, width, width // 2] for width in widths], stationary=lambda n: True)
    assert found == [None] * 25 + [0] * 55


def test_what_sets_off_is_not_said_to_stand():
    boxes = [[100 + 4 * max(n - 30, 0), 100, 60, 30] for n in range(80)]
    found = speeds(boxes, stationary=lambda n: n < 45)
    assert found[29] == 0 and found[31:45] == [None] * 14 and found[-1] == pytest.approx(10, 0.1)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"pixels": [[0, 0], [10, 10], [20, 20], [30, 30]]}, "`pixels` lie on one line"),
        ({"metres": [[0, 0], [1, 0], [2, 0], [0, 5]]}, "`metres` lie on one line"),
        ({"metres": [[0, 0], [1, 0], [1, 0], [0, 5]]}, "`metres` repeats a point"),
        ({"metres": [METRES[at] for at in (0, 1, 3, 2)]}, "same order"),
        ({"metres": METRES[:3]}, "4 points in `pixels` and 3 in `metres`"),
        ({"pixels": GROUND["pixels"][:3], "metres": METRES[:3]}, "four or more"),
        (
            {"pixels": [*GROUND["pixels"], project(1, 8)], "metres": [*METRES, [-1, 8]]},
            "fit no view",
        ),
        ({"meters": METRES}, "did you mean 'metres'"),
    ],
)
def test_a_mistaken_calibration_gets_one_line(change, cause):
    with pytest.raises(InputError, match=cause) as refused:
        Tracker(ground=GROUND | change)
    assert "ground" in str(refused.value) and "\n" not in str(refused.value)


def test_an_animal_that_curls_up_has_a_position_from_above():
    ground = check_ground(None, scale={"pixels": [0, 0, 100, 0], "metres": 1})
    curled = person(1, (200, 200), height=40) | {"full_bbox": [180, 160, 40, 80]}
    for status, position in (("tracked", [2, 1.8]), ("occluded", None)):
        made = record(0, [curled | {"status": status}])
        assert update_ground(ground, made["size"], None, made)[1][0]["ground"] == position
