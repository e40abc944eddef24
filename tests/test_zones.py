import json

import pytest
from pydantic import ValidationError

from contourflow.zones import Line, Zone, check_names, update_zones
from tests.support.results import X, Y, disc, result

DOOR = Zone(name="door", polygon=[80, 0, 160, 0, 160, 96, 80, 96])
GATE = Line(name="gate", points=[[80, 60], [80, 20]])  # Upwards, so its right is the screen's.


def events(scenes, zones=(), lines=()):
    state, found = None, []
    for index, masks in enumerate(scenes):
        state, new = update_zones(zones, lines, state, result(index, masks))
        state = json.loads(json.dumps(state))  # As a checkpoint would.
        found += [(index, *event.values()) for event in new]
    return found


def walk(xs, y=40, radius=10):
    return [{1: None if x is None else disc(x, y, radius)} for x in xs]


def test_an_object_enters_and_leaves_once():
    found = events(walk([40, 71, 78, 100, 76, 60]), [DOOR])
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

    assert events([{1: ring}, {1: corner}], [middle]) == []
    assert events([{1: ring | disc(80, 48, 8)}], [middle]) == [(0, "enter", "middle", 1)]


def test_a_lost_or_removed_object_leaves():
    inside = disc(120, 40, 10)
    found = events([{1: inside}, {1: None}, {1: inside}, {}], [DOOR])
    assert [event[1] for event in found] == ["enter", "leave", "enter", "leave"]


@pytest.mark.parametrize(
    ("xs", "y", "wanted"),
    [
        ([50, 75, 80, 85, 100, 80, 50], 40, [(4, "right"), (6, "left")]),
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
    with pytest.raises(ValueError, match="'door' is used twice"):
        check_names([DOOR, DOOR])
