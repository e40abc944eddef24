"""Events wait until they are certain, and still say when they happened."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from contourflow.zones import Line, Totals, Zone, update_zones
from tests.support.people import events_of, person, record, walking

CORNERS = [100, 200, 300, 200, 300, 400, 100, 400]
FLOOR = Zone(name="floor", polygon=CORNERS)
BAY = Zone(name="bay", polygon=CORNERS, stay_seconds=4)
SILL = Line(name="sill", points=[100, 200, 300, 200])
INSIDE, OUTSIDE = (200, 300), (200, 150)
THROUGH = [(200, 101 + 10 * n) for n in range(60)]  # Inside on frames 10 to 29.


def with_fields(records, **fields):
    """Each field is a function of the frame."""
    for each in records:
        each["objects"][0] |= {key: value(each["frame"]) for key, value in fields.items()}
    return records


def told(events, *keys):
    return [(event["type"], *(event[key] for key in keys)) for event in events]


def test_what_an_object_did_before_it_was_probably_real_is_reported_with_its_times():
    records = with_fields(walking(THROUGH), score=lambda n: 0.3 if n < 50 else 0.8)
    found = events_of(records, [FLOOR], [SILL])

    assert told(found, "frame", "time", "reported_frame", "score") == [
        ("enter", 10, 0.4, 50, 0.8),
        ("cross", 10, 0.4, 50, 0.8),
        ("leave", 30, 1.2, 50, 0.8),
    ]
    assert told(found, "frame") == told(events_of(walking(THROUGH), [FLOOR], [SILL]), "frame")


def test_an_object_that_never_becomes_real_raises_nothing():
    records = [*with_fields(walking(THROUGH), score=lambda n: 0.49), record(60, [])]
    assert events_of(records, [FLOOR], [SILL]) == []


def test_a_visit_that_was_announced_ends_whatever_becomes_of_the_score():
    records = with_fields(walking(THROUGH), score=lambda n: 0.9 if n < 20 else 0.1)
    assert told(events_of(records, [FLOOR]), "score") == [("enter", 0.9), ("leave", 0.9)]


@pytest.mark.parametrize(("first", "then", "count"), [("dog", "car", 3), ("car", "dog", 0)])
@pytest.mark.parametrize("sure_from", [20, 50])
def test_the_label_that_counts_is_the_one_that_it_is_sure_of(first, then, count, sure_from):
    records = with_fields(
        walking(THROUGH),
        score=lambda n: 0.3 if n < sure_from else 0.8,
        label=lambda n: first if n < sure_from else then,
    )
    zone, line = (each.model_copy(update={"labels": ("car",)}) for each in (FLOOR, SILL))
    wanted = [("enter", 10, "car"), ("cross", 10, "car"), ("leave", 30, "car")]
    assert told(events_of(records, [zone], [line]), "frame", "label") == wanted[:count]


@pytest.mark.parametrize(("travels_from", "stationary"), [(999, True), (20, False)])
def test_only_what_was_parked_has_a_stationary_enter(travels_from, stationary):
    records = with_fields(walking([INSIDE] * 60), stationary=lambda n: n < travels_from)
    assert told(events_of(records, [FLOOR]), "frame", "stationary") == [("enter", 0, stationary)]


def test_a_car_that_drove_in_has_arrived_though_it_stands_when_it_counts():
    zone = Zone(name="bay", polygon=CORNERS, min_seconds=5)
    records = with_fields(walking([OUTSIDE] + [INSIDE] * 150), stationary=lambda n: n > 75)
    assert told(events_of(records, [zone]), "frame", "stationary") == [("enter", 1, False)]


def test_a_short_visit_is_not_lost_while_it_might_be_parked():
    records = with_fields(walking([INSIDE] * 9 + [None] * 60), stationary=lambda n: True)
    assert told(events_of(records, [FLOOR]), "frame") == [("enter", 0), ("leave", 9)]


@pytest.mark.parametrize("anchor", ["feet", "outline", "centre"])
def test_one_frame_is_no_visit(anchor):
    zone = Zone(name="floor", polygon=CORNERS, anchor=anchor)
    assert events_of([*walking([INSIDE]), record(1, [])], [zone]) == []
    assert events_of(walking([(500, 300), INSIDE, *[(500, 300)] * 9]), [zone]) == []


@pytest.mark.parametrize(
    ("box", "more", "count"),
    [
        ([200, 300, 2, 3], {"area": 5}, 0),
        ([200, 250, 40, 40], {"area": 50}, 0),
        ([0, 300, 4, 30], {}, 0),
        ([200, 300, 5, 20], {"full_bbox": [200, 290, 60, 40]}, 0),
        ([200, 300, 5, 5], {}, 1),
    ],
    ids=["specks", "a hair", "at the edge", "behind something", "a small object"],
)
def test_a_sliver_raises_no_event(box, more, count):
    everywhere = Zone(name="all", polygon=[0, 0, 640, 0, 640, 600, 0, 600])
    sliver = person(1, INSIDE) | {"bbox": box, "area": box[2] * box[3], "contours": None} | more
    assert len(events_of([record(n, [sliver]) for n in range(9)], [everywhere])) == count


def test_what_is_hidden_has_not_left():
    path = [INSIDE] * 25 + [None] * 175 + [INSIDE] * 25
    found = events_of(with_fields(walking(path), hidden=lambda n: path[n] is None), [BAY])
    assert told(found, "time") == [("enter", 0), ("stay", 4)]

    gone = with_fields(walking(path[:200] + [None] * 60), hidden=lambda n: 25 <= n < 50)
    assert told(events_of(gone, [BAY]), "time") == [("enter", 0), ("leave", 2)]


@pytest.mark.parametrize(
    ("after", "wanted"),
    [
        (person(1, INSIDE), [("stay", 1, 3601)]),
        (person(1, (260, 300)), [("leave", 1, 0.96), ("enter", 1, 3601)]),
        (person(1, OUTSIDE), [("leave", 1, 0.96)]),
        (person(1, None), [("leave", 1, 0.96)]),
        (person(1, None) | {"hidden": True}, []),
        (person(2, INSIDE), [("leave", 1, 0.96), ("enter", 2, 3601)]),
    ],
    ids=["parked", "elsewhere", "over the line", "lost", "hidden", "a new id"],
)
def test_after_an_outage_only_what_has_not_moved_keeps_its_stay(after, wanted):
    later = [record(n, [after]) | {"time": 3600 + n / 25} for n in range(25, 90)]
    found = events_of([*walking([INSIDE] * 25), *later], [BAY], [SILL])
    assert told(found, "id", "time") == [("enter", 1, 0), *wanted]


def test_a_time_lapse_is_no_outage():
    records = [each | {"time": 60 * each["frame"]} for each in walking(THROUGH[::4])]
    assert told(events_of(records, [FLOOR], [SILL])) == [("enter",), ("cross",), ("leave",)]


def test_the_centre_counts_only_the_centroid():
    zone = Zone(name="floor", polygon=CORNERS, anchor="centre")
    line = Line(name="sill", points=SILL.points, anchor="centre")
    assert events_of(walking([OUTSIDE] + [(200, 245)] * 60), [zone], [line]) == []
    found = events_of(walking(THROUGH), [zone], [line])
    assert told(found, "frame") == [("enter", 15), ("cross", 15), ("leave", 35)]


def test_a_state_of_release_0_2_goes_on():
    visit = {"since": 1.0, "until": 3.0, "by_feet": True, "label": "cat"}
    passage = {"side": -1, "at": [0.3125, 0.35], "by_feet": True, "touched": True}
    passage |= {"timer": [3.0, None], "label": "cat"}
    sill = {"points": np.divide(SILL.points, (640, 600)).tolist(), "passages": {"1": passage}}
    state = {"time": 3.0, "clock": 3.0, "objects": {"1": True}}
    state |= {"zones": {"floor": {"1": visit}}, "lines": {"sill": sill}}

    _, found = update_zones([FLOOR], [SILL], state, record(76, []))
    assert told(found, "label") == [("leave", "cat"), ("cross", "cat")] and found[0]["seconds"] == 2
    assert update_zones([FLOOR], [SILL], state, record(76, [person(1, (200, 210))]))[1] == []


_STRETCH = st.tuples(
    st.sampled_from([INSIDE, OUTSIDE, (200, 203), (200, 197), None]),
    st.fixed_dictionaries(
        {"score": st.sampled_from([0.2, 0.9]), "stationary": st.booleans(), "hidden": st.booleans()}
    ),
    st.sampled_from([1, 2, 5, 12]),
    st.sampled_from([0, 0, 0, 60]),
)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(_STRETCH, max_size=12))
def test_any_history_gives_whole_visits_in_order(stretches):
    records, time = [], 0
    for feet, fields, frames, gap_s in stretches:
        time += gap_s
        for _ in range(frames):
            time += 0.2
            records.append(record(len(records), [person(1, feet) | fields]) | {"time": time})
    records.append(record(len(records), []) | {"time": time + 0.2})
    found, totals = events_of(records, [BAY], [SILL]), Totals()
    for event in found:
        totals.add(event)
        assert event["time"] == records[event["frame"]]["time"] and event["score"] >= 0.5
        assert event["frame"] <= event["reported_frame"] and event.get("seconds", 1) > 0

    visits = [event for event in found if "zone" in event]
    assert [each["frame"] for each in visits] == sorted(each["frame"] for each in visits)
    kinds = [each["type"] for each in visits if each["type"] != "stay"]
    assert kinds == ["enter", "leave"] * (len(kinds) // 2) and not any(totals.inside.values())
