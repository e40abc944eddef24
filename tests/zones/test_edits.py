"""Visits and totals follow a zone or line through edits."""

import pytest

from contourflow.zones import (
    Totals,
    ZoneSet,
    check_zone_set,
    update_zones,
    with_identities,
    with_launch_edits,
)
from contourflow.zones.events import stamped_events
from tests.support.people import walking

FLOOR = {"name": "floor", "polygon": [100, 200, 300, 200, 300, 400, 100, 400]}
WIDER = {"polygon": [90, 200, 300, 200, 300, 400, 90, 400]}
SHELF = {"name": "shelf", "polygon": [400, 0, 500, 0, 500, 90]}
SILL = {"name": "line 1", "points": [100, 200, 300, 200]}


def through(*sets):
    """A person comes in under the first set, and stands there while the others apply."""
    path = [(200, 150)] + [(200, 300)] * (10 * len(sets) - 1)
    state, totals, events = None, Totals(), []
    for each in walking(path):
        places = sets[each["frame"] // 10]
        state, found = update_zones(places.zones, places.lines, state, each)
        events += stamped_events(each | {"events": found})
    for event in events:
        totals.add(event)
    return [(e["type"], e.get("zone") or e["line"]) for e in events], totals.table(
        places.zones, places.lines
    )


def edited(*steps):
    sets = [check_zone_set(*steps[0])]
    for step in steps[1:]:
        stored = with_identities(sets[-1], check_zone_set(*step)).model_dump(mode="json")
        sets.append(ZoneSet(**stored))
    return sets


@pytest.mark.parametrize("more", [{}, WIDER | {"renamed_from": "floor"}])
def test_a_renamed_zone_keeps_its_totals_and_who_is_inside(more):
    renamed = [FLOOR | {"name": "hall"} | more], [SILL | {"name": "gate"}]
    events, table = through(*edited(([FLOOR], [SILL]), renamed))

    assert events == [("enter", "floor"), ("cross", "line 1")]
    assert (table["zones"]["hall"]["enter"], table["zones"]["hall"]["ids"]) == (1, [1])
    assert table["lines"]["gate"]["right"] == 1


def test_a_new_line_or_zone_inherits_nothing_from_a_deleted_one():
    first, _, last = edited(([FLOOR], [SILL]), ([], []), ([FLOOR], [SILL]))
    events, table = through(first, last)  # No frame came between the two edits.

    assert events[2:] == [("leave", "floor"), ("enter", "floor")]
    assert (table["zones"]["floor"]["enter"], table["zones"]["floor"]["leave"]) == (1, 0)
    assert table["lines"]["line 1"]["right"] == 0


def test_names_may_be_exchanged_and_an_old_name_used_again():
    exchanged = [FLOOR | {"name": "shelf"}, SHELF | {"name": "floor"}]
    _, table = through(*edited(([FLOOR, SHELF], []), (exchanged, [])))
    assert {name: row["enter"] for name, row in table["zones"].items()} == {"shelf": 1, "floor": 0}

    events, _ = through(*edited(([FLOOR], []), (exchanged, []), (exchanged[1:], [])))
    assert events == [("enter", "floor"), ("leave", "shelf")]


def test_a_launch_file_renames_too_and_gives_the_same_at_each_start():
    before = check_zone_set([FLOOR], [])
    after = check_zone_set([FLOOR | {"name": "hall"}, SHELF | {"name": "floor"}], [])
    merged = with_launch_edits(before, before, after)

    _, table = through(before, merged)
    assert {name: row["enter"] for name, row in table["zones"].items()} == {"hall": 1, "floor": 0}
    assert merged == with_launch_edits(before, before, after)
    assert merged == with_launch_edits(merged, after, after)


def test_clients_get_back_what_they_sent():
    sent = {"zones": [], "lines": [{"name": "a", "points": [[0, 0], [9, 0]]}], "ignore": []}
    assert with_identities(ZoneSet(), ZoneSet(**sent)).tables() == sent
