"""Events as a pure function of records: the same live, after a restart and after an edit."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from contourflow.frames import DEFAULT_FPS
from contourflow.zones.crossings import end_passage, update_passage
from contourflow.zones.geometry import VisibleObject
from contourflow.zones.model import Line, Zone
from contourflow.zones.timer import Now
from contourflow.zones.totals import Occupant
from contourflow.zones.visits import Event, Visit, end_visit, update_visit

Record = dict[str, Any]
# Plain data, and a stored format. Ids are text, as in JSON.
#   time, clock   the last record's time, and seconds that never go back
#   objects       by id: whether it has looked as if it stands on feet
#   zones         by key and id: a `Visit`
#   names         by key: the zones' names, where those differ
#   lines         by key: its `points` as fractions of the frame, and by id, `passages`
State = dict[str, Any]
_START: State = {"time": None, "clock": 0.0, "objects": {}, "zones": {}, "lines": {}}


def update_zones(
    zones: Sequence[Zone],
    lines: Sequence[Line],
    state: State | None,
    record: Record,
    is_last: bool = False,
) -> tuple[State, list[Event]]:
    """The next state and the record's events. Nothing that is given is changed.

    Args:
        zones: In the pixels of this record's frame. Those inside a zone that is gone leave it.
        lines: Likewise.
        state: What the call for the record before gave, or None.
        record: As in `tracks.jsonl`, with its `size`.
        is_last: Whether the source ends here. Changes that were still awaiting proof then count.
    """
    before = state or _START
    now = Now(before["clock"] + _seconds_since(before, record), is_last)
    objects = _Objects(record, before["objects"])
    after: State = {"time": record["time"], "clock": now.clock, "objects": objects.has_feet}
    after |= {"zones": {}, "lines": {}}
    events: list[Event] = []
    after["names"] = {zone.key: zone.name for zone in zones if zone.id}
    names = {zone.key: zone.name for zone in zones}
    for key, visits in before["zones"].items():
        name = names.get(key) or before.get("names", {}).get(key, key)
        for at, visit in visits.items():
            if key not in names or at not in objects.ids:
                events += _named(end_visit(visit), "zone", name, key, at)
    for zone in zones:
        visits = before["zones"].get(zone.key, {})
        after["zones"][zone.key], found = _update_zone(zone, visits, objects, now)
        events += found
    for line in lines:
        earlier = before["lines"].get(line.key)
        after["lines"][line.key], found = _update_line(line, earlier, objects, now)
        events += found
    return after, events


class _Objects:
    """Those of one record, by id as text."""

    def __init__(self, record: Record, had_feet: dict[str, bool]) -> None:
        self.size = record["size"]
        listed = {str(each["id"]): each for each in record["objects"]}
        self.ids = listed.keys()
        self.seen = {at: VisibleObject(e, self.size) for at, e in listed.items() if e["bbox"]}
        self.new = self.seen.keys() - had_feet.keys()
        self.has_feet = {at: known for at, known in had_feet.items() if at in listed}
        for at, each in self.seen.items():
            self.has_feet[at] = had_feet.get(at) or each.has_feet(at in self.new)

    def by_feet(self, at: str, anchor: str | None) -> bool:
        return anchor == "feet" if anchor else self.has_feet.get(at, False)


def _seconds_since(state: State, record: Record) -> float:
    if state["time"] is None:
        return 0.0
    if record["time"] > state["time"]:
        return float(record["time"] - state["time"])
    return 1 / DEFAULT_FPS  # A source's clock may stand still, or be set back.


def _named(events: list[Event], kind: str, name: str, key: str, at: str) -> list[Event]:
    place = {kind: name} | ({} if key == name else {"place_id": key})
    return [{"type": event["type"], **place, "id": int(at)} | event for event in events]


def _update_zone(
    zone: Zone, visits: dict[str, Visit], objects: _Objects, now: Now
) -> tuple[dict[str, Visit], list[Event]]:
    anchor = zone.anchor or ("outline" if zone.overlap else None)
    after, events = {}, []
    for at in objects.ids:
        seen, by_feet = objects.seen.get(at), objects.by_feet(at, anchor)
        visit, found = update_visit(zone, visits.get(at, {}), seen, by_feet, at in objects.new, now)
        if visit:
            after[at] = visit
        events += _named(found, "zone", zone.name, zone.key, at)
    return after, events


def _update_line(
    line: Line, earlier: State | None, objects: _Objects, now: Now
) -> tuple[State, list[Event]]:
    points, passages = np.divide(line.points, objects.size).tolist(), {}
    # The sides of a line that has been moved say nothing of the new one.
    if earlier and np.allclose(earlier["points"] or points, points):
        passages = dict(earlier["passages"])
    events = []
    # A lost object keeps its side: it may cross while it is hidden.
    staying = objects.seen if now.is_last else objects.ids
    for at in [at for at in passages if at not in staying]:
        events += _named(end_passage(line, passages.pop(at)), "line", line.name, line.key, at)
    for at, seen in objects.seen.items():
        by_feet, passage = objects.by_feet(at, line.anchor), passages.get(at, {})
        passages[at], found = update_passage(line, passage, seen, by_feet, objects.size, now)
        events += _named(found, "line", line.name, line.key, at)
    return {"points": points, "passages": passages}, events


def stamped_events(record: Record) -> list[Event]:
    """A record's events, each with its frame and time."""
    when = {"frame": record["frame"], "time": record["time"]}
    return [when | event for event in record.get("events", ())]


def reported_frame(event: Event) -> int:
    """The frame of the record that holds a stamped event. The log is in this order."""
    return int(event.get("reported_frame", event["frame"]))


def with_occupants(state: State | None, inside: Mapping[str, Mapping[int, Occupant]]) -> State:
    """`state`, in which exactly those have entered whom the stored events leave inside."""
    state = state or _START
    zones = {
        name: {at: visit for at, visit in visits.items() if "label" not in visit}
        for name, visits in state["zones"].items()
    }
    clock = state["clock"]
    for name, occupants in inside.items():
        for object_id, (label, entered, stayed) in occupants.items():
            since = clock - max((state["time"] or entered) - entered, 0)
            visit = state["zones"].get(name, {}).get(str(object_id), {})
            visit = visit if "label" in visit else {"since": since, "until": clock, "label": label}
            zones.setdefault(name, {})[str(object_id)] = visit | (
                {"stayed": True} if stayed else {}
            )
    return state | {"zones": zones}


def from_version_1(stored: dict[str, Any], size: tuple[int, int]) -> State:
    """The sides of lines, as release 0.1.0 kept them. Its zones' occupants are in its events."""
    lines = {
        key.removeprefix("line "): {
            "points": None,
            "passages": {
                at: {"side": side, "at": np.divide(centre, size).tolist(), "touched": touched}
                for at, (side, centre, touched) in passages.items()
            },
        }
        for key, passages in stored.items()
        if key.startswith("line ")
    }
    return _START | {"lines": lines}
