"""Events as a pure function of records: the same live, after a restart and after an edit."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from contourflow.zones.crossings import end_passage, update_passage
from contourflow.zones.geometry import VisibleObject
from contourflow.zones.model import Line, Zone
from contourflow.zones.timer import Now
from contourflow.zones.totals import Occupant
from contourflow.zones.visits import Event, end_visit, update_visit

Record = dict[str, Any]
# Plain data, and a stored format. Ids are text, as in JSON.
#   time, clock   the last record's time, and seconds that never go back
#   objects       by id: whether it has looked as if it stands on feet
#   zones         by name and id: a `Visit`
#   lines         by name: its `points` as fractions of the frame, and by id, `passages`
State = dict[str, Any]
_START: State = {"time": None, "clock": 0.0, "objects": {}, "zones": {}, "lines": {}}
_GROUND_KEYS = ("ground", "ground_speed")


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
    step_s = 0.0 if before["time"] is None else max(record["time"] - before["time"], 0.0)
    clock, size = before["clock"] + step_s, record["size"]
    listed = {str(each["id"]): each for each in record["objects"]}
    seen = {at: VisibleObject(each, size) for at, each in listed.items() if each["bbox"]}
    has_feet = {at: known for at, known in before["objects"].items() if at in listed}
    has_feet |= {at: has_feet.get(at) or e.has_feet(at not in has_feet) for at, e in seen.items()}
    after: State = _START | {"time": record["time"], "clock": clock, "objects": has_feet}
    after |= {"zones": {}, "lines": {}}
    events: list[Event] = []
    moment = Now(clock, is_last)

    def add(kind: str, name: str, at: str, found: list[Event]) -> None:
        ground = {key: listed.get(at, {}).get(key) for key in _GROUND_KEYS if at in calibrated}
        events.extend({"type": e["type"], kind: name, "id": int(at)} | e | ground for e in found)

    calibrated = {at for at, each in listed.items() if "ground" in each}
    names = {zone.name for zone in zones}
    for name, visits in before["zones"].items():
        for at, visit in visits.items():
            if name not in names or at not in listed:
                add("zone", name, at, end_visit(visit))
    for zone in zones:
        was, now = before["zones"].get(zone.name, {}), after["zones"].setdefault(zone.name, {})
        anchor = zone.anchor or ("outline" if zone.overlap else None)
        for at in listed:
            by_feet = anchor == "feet" if anchor else has_feet.get(at, False)
            is_new = at not in before["objects"]
            visit, found = update_visit(
                zone, was.get(at, {}), seen.get(at), by_feet, is_new, moment
            )
            now |= {at: visit} if visit else {}
            add("zone", zone.name, at, found)
    for line in lines:
        points, earlier = np.divide(line.points, size).tolist(), before["lines"].get(line.name)
        # Sides of a line that has been moved say nothing of the new one.
        is_same = earlier and np.allclose(earlier["points"] or points, points)
        was = earlier["passages"] if is_same else {}
        # A lost object keeps its side: it may cross while it is hidden.
        now = {at: passage for at, passage in was.items() if at in listed}
        after["lines"][line.name] = {"points": points, "passages": now}
        for at in [at for at in was if at not in (seen if is_last else listed)]:
            now.pop(at, None)
            add("line", line.name, at, end_passage(line, was[at]))
        for at, each in seen.items():
            by_feet = line.anchor == "feet" if line.anchor else has_feet[at]
            now[at], found = update_passage(line, was.get(at, {}), each, by_feet, size, moment)
            add("line", line.name, at, found)
    return after, events


def stamped_events(record: Record) -> list[Event]:
    """A record's events, each with its frame and time."""
    when = {"frame": record["frame"], "time": record["time"]}
    return [when | event for event in record.get("events", ())]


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
