from itertools import pairwise

import numpy as np
import pytest
from pydantic import ValidationError

from contourflow.zones import (
    Line,
    Totals,
    Zone,
    check_names,
    check_zone_set,
    label_problem,
    update_zones,
)
from contourflow.zones.totals import captions
from tests.support.people import events_of, person, record, walking
from tests.support.results import X, Y, disc, result

DOOR = Zone(name="door", polygon=[80, 0, 160, 0, 160, 96, 80, 96])
GATE = Line(name="gate", points=[[80, 60], [80, 20]])  # Upwards, so its right is the screen's.
FLOOR = Zone(name="floor", polygon=[100, 200, 300, 200, 300, 400, 100, 400])
SILL = Line(name="sill", points=[100, 200, 300, 200], directions={"left": "out", "right": "in"})


def events(scenes, zones=(), lines=()):
    records = [result(index, masks).record() for index, masks in enumerate(scenes)]
    return [brief(event) for event in events_of(records, zones, lines)]


def brief(event):
    keys = ("frame", "type", "zone", "line", "id", "to")
    return tuple(event[key] for key in keys if key in event)


def kinds(path, zones=(), lines=(), **more):
    found = events_of(walking(path, **more), zones, lines)
    return [event.get("to") or event["type"] for event in found]


def walk(xs, y=40, radius=10):
    return [{1: None if x is None else disc(x, y, radius)} for x in xs]


def test_an_object_enters_and_leaves_once():
    found = events(walk([40, 71, 78, 100, 76, 55]), [DOOR])
    assert found == [(2, "enter", "door", 1), (5, "leave", "door", 1)]


@pytest.mark.parametrize("radius", [2, 10])
@pytest.mark.parametrize("x", range(68, 94, 2))
def test_jitter_on_an_edge_raises_no_stream_of_events(x, radius):
    found = events(walk([x - 0.9, x + 0.9] * 3, radius=radius), [DOOR], [GATE])
    assert [event[1] for event in found] in ([], ["enter"])


def test_the_outline_is_judged_and_not_its_box():
    middle = Zone(name="middle", polygon=[70, 38, 90, 38, 90, 58, 70, 58])
    ring = disc(80, 48, 40) & ~disc(80, 48, 30)
    corner = ((X < 20) | (Y > 85)) & (X > 5)

    assert events([{1: ring}, {1: ring}, {1: corner}, {1: corner}], [middle]) == []
    assert events([{1: ring | disc(80, 48, 8)}] * 2, [middle]) == [(0, "enter", "middle", 1)]


def test_an_object_leaves_when_it_is_removed_or_long_lost():
    path = [(200, 300)] * 26 + [None] * 40 + [(200, 300)] * 10 + [None] * 60 + [(200, 300)] * 5
    found = events_of([*walking(path), record(len(path), [])], [FLOOR])

    assert [(each["frame"], each["type"], each.get("seconds")) for each in found] == [
        (0, "enter", None),
        (76, "leave", 3.0),
        (136, "enter", None),
        (141, "leave", 0.16),
    ]
    assert [each["reported_frame"] for each in found] == [1, 126, 139, 141]


@pytest.mark.parametrize(
    ("keys", "frame"), [({}, 53), ({"anchor": "outline"}, 8), ({"overlap": 0.1}, 8)]
)
def test_a_person_enters_with_the_feet(keys, frame):
    zone = Zone(name="floor", polygon=FLOOR.polygon, **keys)
    found = events_of(walking([(200, 505 - 2 * n) for n in range(90)]), [zone])
    assert [brief(each) for each in found] == [(frame, "enter", "floor", 1)]


@pytest.mark.parametrize("anchor", ["feet", "outline"])
def test_steps_on_an_edge_raise_one_visit(anchor):
    zone = Zone(name="floor", polygon=FLOOR.polygon, anchor=anchor)
    edge = 100 if anchor == "feet" else 85
    steps = [(edge + 15 * np.sin(n / 4), 300) for n in range(200)]
    assert kinds([(20, 300), *steps, *[(20, 300)] * 9], [zone]) == ["enter", "leave"]


def test_an_outline_that_loses_its_legs_stays_inside():
    whole = person(1, (200, 220))
    legless = person(1, (200, 170), height=50)
    hidden = legless | {"status": "occluded", "full_bbox": whole["bbox"]}
    objects = [whole] * 3 + [legless] * 2 + [whole] + [hidden] * 60 + [whole]
    records = [record(index, [each]) for index, each in enumerate(objects)]
    assert [each["type"] for each in events_of(records, [FLOOR], [SILL])] == ["enter"]


def test_a_head_that_comes_into_view_from_below_does_not_enter():
    near = Zone(name="near", polygon=[0, 500, 640, 500, 640, 590, 0, 590])
    records = [record(n, [person(1, (200, 600), height=30 + n)]) for n in range(40)]
    assert events_of(records, [near]) == []


def test_a_shape_that_becomes_upright_raises_no_event_by_that():
    wide, tall = person(1, (200, 406), height=70), person(1, (200, 440), height=104)
    records = [record(n, [wide if n < 3 else tall]) for n in range(40)]
    rail = Line(name="rail", points=[100, 430, 300, 430])
    assert [each["type"] for each in events_of(records, [FLOOR], [rail])] == ["enter"]


@pytest.mark.parametrize(
    ("last", "wanted"), [((200, 190), ["leave", "cross"]), (None, ["leave"]), ((200, 198), [])]
)
def test_the_last_frame_of_a_file_waits_for_nothing(last, wanted):
    *earlier, final = walking([(200, 230), (200, 230), last])
    state = None
    for each in earlier:
        state, _ = update_zones([FLOOR], [SILL], state, each)
    assert update_zones([FLOOR], [SILL], state, final)[1] == []
    assert [each["type"] for each in update_zones([FLOOR], [SILL], state, final, True)[1]] == wanted


def test_min_seconds_and_stay_seconds():
    zone = Zone(name="floor", polygon=FLOOR.polygon, min_seconds=1, stay_seconds=3)
    outside, inside = [(20, 300)], [(200, 300)]
    path = outside + inside * 20 + outside * 9 + inside * 126 + outside * 9

    assert [
        (e["frame"], e["type"], e.get("seconds")) for e in events_of(walking(path), [zone])
    ] == [
        (30, "enter", None),
        (105, "stay", 3.0),
        (156, "leave", 5.0),
    ]


def test_a_stay_is_not_shortened_by_a_clock_that_is_set_back():
    records = [record(n, [person(1, (200, 300))]) | {"time": n % 5} for n in range(10)]
    assert events_of([*records, record(10, [])], [FLOOR])[-1]["seconds"] == 8.04


def test_a_clock_that_stands_still_holds_back_no_event():
    records = [each | {"time": 0} for each in walking([(200, 150)] + [(200, 300)] * 9)]
    assert [each["type"] for each in events_of(records, [FLOOR], [SILL])] == ["enter", "cross"]


def test_labels_choose_who_counts_and_totals_add_up():
    cars = Zone(name="cars", polygon=FLOOR.polygon, labels=["Car"])
    labels = {1: "person", 2: "car", 3: None}
    records = [
        record(n, [person(at, (200, 150 + 4 * n), label) for at, label in labels.items()])
        for n in range(40)
    ]
    totals = Totals()
    for event in events_of(records, [cars], [SILL]):
        assert event["label"] == labels[event["id"]] and event.get("direction", "in") == "in"
        totals.add(event)

    one_car, one_way = {"count": 1, "enter": 1, "leave": 0, "stay": 0}, {"left": 0, "right": 1}
    assert Totals(totals.stored()).table([cars], [SILL]) == {
        "zones": {"cars": one_car | {"ids": [2], "labels": {"car": one_car}}},
        "lines": {
            "sill": {"left": 0, "right": 3, "labels": {"car": one_way, "person": one_way}}
            | {"directions": {"left": "out", "right": "in"}}
        },
    }


@pytest.mark.parametrize(
    ("corners", "wanted"),
    [
        ([(200, 150), (200, 260), (200, 150)], ["right", "left"]),
        ([(200, 290), (200, 220), (200, 290)], []),
        ([(200, 150), *[(200, 210), (200, 190)] * 9, (200, 260)], ["right"]),
        ([(320, 150), (320, 260), (200, 260)], []),
        ([(280, 150), (280, 203), (280, 197), (330, 197), (330, 260)], []),
    ],
    ids=["to and fro", "only the body", "steps on it", "past the end", "touches, goes round"],
)
def test_feet_cross_a_line(corners, wanted):
    path = np.concatenate([np.linspace(a, b, 20) for a, b in pairwise(corners)])
    assert kinds(path.tolist(), lines=[SILL]) == wanted


def test_a_line_with_min_seconds_leaves_out_who_turns_back():
    line = Line(name="sill", points=SILL.points, min_seconds=1)
    before, after = [(200, 150)], [(200, 260)]
    assert kinds(before + after * 20 + before * 30, lines=[line]) == []
    assert kinds(before + after * 30, lines=[line]) == ["right"]


def test_one_who_goes_out_of_sight_just_past_a_line_has_crossed():
    records = [*walking([(200, 190), (200, 210)]), record(2, [])]
    assert [brief(each) for each in events_of(records, lines=[SILL])] == [
        (1, "cross", "sill", 1, "right")
    ]


@pytest.mark.parametrize(("aided_by", "count"), [([], 1), (["reidentification"], 0)])
def test_a_reidentification_crosses_no_line(aided_by, count):
    records = walking([(200, 150), None, *[(200, 300)] * 9])
    records[2]["objects"][0]["aided_by"] = aided_by
    assert len(events_of(records, lines=[SILL])) == count


def test_a_moved_line_is_not_crossed_and_a_deleted_zone_is_left():
    turned = Line(name="sill", points=[300, 350, 100, 350], anchor="outline")
    state = None
    for each in walking([(200, 210)] * 2):
        state, _ = update_zones([FLOOR], [SILL.model_copy(update={"anchor": "feet"})], state, each)
    moved = Line(name="sill", points=[100, 350, 300, 350], anchor="outline")
    state, found = update_zones([], [turned], state, record(2, [person(1, (200, 380))]))
    assert [each["type"] for each in found] == ["leave"]
    state, _ = update_zones([], [turned], state, record(3, [person(1, (200, 351))]))
    assert update_zones([], [moved], state, record(4, [person(1, (200, 340))]))[1] == []


def test_labels_are_spelt_as_classes_may_be_and_undetected_ones_are_named():
    line = {"name": "a", "points": [[0, 0], [9, 0]], "labels": ["Traffic_light", "persn"]}
    places = check_zone_set([], [line])

    assert places.lines[0].counts("traffic light")
    assert places.labels_outside(["traffic light", "person"]) == [("a", "persn")]
    assert places.labels_outside(["all"]) == places.labels_outside([]) == []
    assert "did you mean" in label_problem("persn", ["person"]).lower()
    assert "no detector" in label_problem("person", [])
    assert label_problem("vehicle", ["person"]) and not label_problem("person", None)
    assert not label_problem("van", ["vehicle"]) and not label_problem("vehicle", ["bus"])


def test_vehicle_counts_cars_and_vans():
    road = Zone(name="road", polygon=FLOOR.polygon, labels=["vehicle"])
    found = {label: kinds([(200, 300)] * 3, [road], label=label) for label in ("van", "dog", None)}
    assert found == {"van": ["enter"], "dog": [], None: []}


@pytest.mark.parametrize(
    ("ends", "heading", "wanted"),
    [
        ([200, 0, 200, 500], (8, 0), "right 1, left 0"),
        ([200, 500, 200, 0], (8, 0), "left 0, right 1"),
        ([0, 200, 500, 200], (0, 8), "up 0, down 1"),
        ([500, 200, 0, 200], (0, 8), "down 1, up 0"),
    ],
)
def test_captions_name_directions_as_they_are_seen(ends, heading, wanted):
    line, totals = Line(name="a", points=ends), Totals()
    for event in events_of(walking(100 + np.outer(range(30), heading)), lines=[line]):
        totals.add(event)
    assert captions(totals.table([], [line]), [line]) == [f"a: {wanted}"]


def test_a_zone_comes_back_as_it_was_given():
    zone = {"name": "a", "polygon": [[0, 0], [9, 0], [9, 9]], "labels": ["cat"], "stay_seconds": 5}
    line = {"name": "a", "points": [[0, 0], [9, 0]]}
    dumped = check_zone_set([zone], [line]).model_dump(mode="json")
    assert dumped == {"zones": [zone], "lines": [line], "ignore": []}


@pytest.mark.parametrize(
    ("xs", "y", "wanted"),
    [
        ([50, 75, 80, 85, 100, 80, 50], 40, [(3, "right"), (5, "left")]),
        ([20, 140], 40, [(1, "right")]),
        ([50, None, 110], 40, [(2, "right")]),
        ([50, 84, 50], 40, []),
        ([50, 80, 110], 80, []),
        ([80, 110], 40, []),
    ],
    ids=["to and fro", "jump", "hidden", "turns back", "past the end", "starts astride"],
)
def test_crossings(xs, y, wanted):
    assert events(walk(xs, y), lines=[GATE]) == [(at, "cross", "gate", 1, to) for at, to in wanted]


def test_touching_a_line_and_then_going_round_it_is_no_crossing():
    way = [(50, 40), (73, 40), (50, 40), (50, 80), (80, 80), (110, 80)]
    assert events([{1: disc(x, y, 10)} for x, y in way], lines=[GATE]) == []


def test_mistakes_are_named():
    for polygon, cause in [
        ([0, 0, 9, 9, 9, 0, 0, 9], "crosses itself"),
        ([0, 0, 5, 5, 9, 9], "no area"),
        ([0, 0, 5, 5, 9], "X,Y pairs"),
    ]:
        with pytest.raises(ValidationError, match=cause):
            Zone(name="a", polygon=polygon)
    with pytest.raises(ValidationError, match="two different"):
        Line(name="a", points=[1, 1, 1, 1])
    with pytest.raises(ValidationError, match="two different names"):
        Line(name="a", points=[1, 1, 2, 2], directions={"left": "in", "right": "in"})
    with pytest.raises(ValueError, match="'door' is used twice"):
        check_names([DOOR, DOOR])
