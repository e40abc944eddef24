"""Events as a pure function of records: the same live, after a restart and after an edit."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from contourflow.frames import DEFAULT_FPS
from contourflow.zones.crossings import end_passage, update_passage
from contourflow.zones.model import Line, Zone
from contourflow.zones.objects import SceneObject, is_turned_away, stands_in_place_of
from contourflow.zones.params import PARAMS
from contourflow.zones.timer import Now
from contourflow.zones.totals import Occupant
from contourflow.zones.view import is_paused
from contourflow.zones.visits import Event, Visit, end_visit, update_visit

Record = dict[str, Any]
# Plain data, and a stored format with a `version`. Ids are text, as in JSON.
#   time, clock   the last record's time, and seconds that never go back
#   paused        set if later records did not show the scene
#   step          the usual seconds between records
#   objects       by id: what is `Known` of it
#   zones         by key and id: a `Visit`
#   names         by key: the zones' names
#   lines         by key: its `points` as fractions of the frame, and by id, `passages`
#   held          by id: the visits and crossings, as lists of events, of one that may not be real
State = dict[str, Any]
_VERSION = 2
_START: State = {"version": _VERSION, "time": None, "clock": 0.0, "step": None}
_START |= {"objects": {}, "zones": {}, "names": {}, "lines": {}, "held": {}}
_MAX_HELD = 100  # Of one object.


def update_zones(
    zones: Sequence[Zone],
    lines: Sequence[Line],
    state: State | None,
    record: Record,
    is_last: bool = False,
    anchor: str | None = None,
) -> tuple[State, list[Event]]:
    """The next state and the record's events. Nothing that is given is changed.

    Args:
        zones: In the scene's pixels, at this record's size. Those in a zone that is gone leave it.
        lines: Likewise.
        state: What the call for the record before gave, or None.
        record: As in `tracks.jsonl`, with its `size`.
        is_last: Whether the source ends here. Changes that were still awaiting proof then count.
        anchor: For zones and lines that name none. By default it depends on the object.
    """
    before = _upgraded(state)
    if is_paused(record):
        return before | {"paused": True}, []
    before = _with_missed(before, record)
    seconds, step = _seconds_since(before, record), before["step"]
    longest_s = PARAMS.outage_steps * step if step else seconds
    now = Now(before["clock"] + seconds, is_last)
    outage_s = PARAMS.pause_s if "paused" in before else max(PARAMS.outage_s, longest_s)
    objects = _objects_of(before, record, seconds > outage_s, anchor)
    after: State = _START | {
        "time": record["time"],
        "clock": now.clock,
        "step": min(seconds, longest_s),
    }
    after["objects"] = {at: each.known for at, each in objects.items() if each.is_listed}
    after |= {"zones": {}, "names": {zone.key: zone.name for zone in zones}, "lines": {}}
    found = _Found(objects, before["held"], [*zones, *lines])
    for key, visits in before["zones"].items():
        name = after["names"].get(key) or before["names"].get(key, key)
        for at, visit in visits.items():
            if key not in after["names"] or objects[at].has_ended:
                found.add(end_visit(visit, objects[at]), "zone", key, name, at)
    for zone in zones:
        after["zones"][zone.key] = _update_zone(zone, before["zones"].get(zone.key, {}), found, now)
    for line in lines:
        earlier = before["lines"].get(line.key)
        after["lines"][line.key] = _update_line(line, earlier, found, record["size"], now)
    after["held"], events = found.release()
    return after, events


def closing_events(
    zones: Sequence[Zone], lines: Sequence[Line], state: State, record: Record, anchor: str | None
) -> tuple[State, list[Event]]:
    """What `is_last` would have added, for a source that ended after `record` without notice."""
    state = state | {"time": None}  # No time passes.
    state, events = update_zones(zones, lines, state, record, True, anchor)
    return state, [each | {"after_frame": record["frame"]} for each in events]


class _Found:
    """One record's events. Those without a label wait until their object is probably real."""

    def __init__(
        self, objects: dict[str, SceneObject], held: State, places: Sequence[Zone | Line]
    ) -> None:
        self.objects, self._held = objects, dict(held)
        self._places = {("zone" if isinstance(p, Zone) else "line", p.key): p for p in places}
        self._events: list[Event] = []

    def add(self, events: list[Event], kind: str, key: str, name: str, at: str) -> None:
        if events and "label" not in events[0]:
            self._held[at] = [*self._held.get(at, ()), [kind, key, events]][-_MAX_HELD:]
        else:
            self._events += [self._complete(event, kind, key, name, at) for event in events]

    def release(self) -> tuple[State, list[Event]]:
        """What is still held, and the events to report, in the order in which they happened."""
        held: State = {}
        released: list[Event] = []
        for at, waiting in self._held.items():
            tracked = self.objects[at]
            if not tracked.is_real:
                held |= {at: waiting} if tracked.is_listed else {}
                continue
            for kind, key, events in waiting:
                if (place := self._places.get((kind, key))) and place.counts(tracked.label):
                    released += [self._complete(e, kind, key, place.name, at) for e in events]
        return held, sorted(released + self._events, key=lambda e: (e["frame"], "line" in e))

    def _complete(self, event: Event, kind: str, key: str, name: str, at: str) -> Event:
        tracked = self.objects[at]
        place = {kind: name} | ({} if key == name else {"place_id": key})
        known = {"id": int(at), "label": tracked.label, "score": tracked.known.get("score", 1.0)}
        return tracked.moment | {"type": event["type"]} | place | known | event


def _with_missed(state: State, record: Record) -> State:
    """What is parked in a zone gets a new id when a patrol comes back, but keeps its visit."""
    listed = {str(each["id"]): each for each in record["objects"]}
    if not (gone := [at for at in state["objects"] if at not in listed]):
        return state
    objects, zones = dict(state["objects"]), {k: dict(v) for k, v in state["zones"].items()}
    for at in gone:
        known, visited = objects[at], [visits for visits in zones.values() if at in visits]
        is_missed = "missed" in known or "paused" in state or is_turned_away(known, None, record)
        if not (is_missed and visited and "whole" in known):
            objects[at] = {key: value for key, value in known.items() if key != "missed"}
            continue
        objects[at] = known | {"missed": True}
        for new, tracked in listed.items():
            if new not in objects and stands_in_place_of(known, tracked, record):
                objects[new] = {k: v for k, v in objects.pop(at).items() if k != "missed"}
                for visits in visited:
                    visit = visits.pop(at)
                    visits[new] = ({"id": int(at)} if "label" in visit else {}) | visit
                break
    return state | {"objects": objects, "zones": zones}


def _objects_of(
    state: State, record: Record, outage: bool, anchor: str | None
) -> dict[str, SceneObject]:
    """By id: those of the record, and those that have gone since the last."""
    listed = {str(each["id"]): each for each in record["objects"]}
    places = (*state["zones"].values(), *(line["passages"] for line in state["lines"].values()))
    return {
        at: SceneObject(listed.get(at), state["objects"].get(at, {}), record, outage, anchor)
        for at in dict.fromkeys(chain(listed, state["objects"], *places))
    }


def _seconds_since(state: State, record: Record) -> float:
    if state["time"] is None:
        return 0.0
    if record["time"] > state["time"]:
        return float(record["time"] - state["time"])
    return 1 / DEFAULT_FPS  # A source's clock may stand still, or be set back.


def _update_zone(zone: Zone, visits: dict[str, Visit], found: _Found, now: Now) -> dict[str, Visit]:
    after = {}
    for at, tracked in found.objects.items():
        visit = {} if tracked.has_ended else visits.get(at, {})
        visit, events = update_visit(zone, visit, tracked, now)
        if visit:
            after[at] = visit
        found.add(events, "zone", zone.key, zone.name, at)
    return after


def _update_line(
    line: Line, earlier: State | None, found: _Found, size: Sequence[int], now: Now
) -> State:
    points, passages, after = np.divide(line.points, size).tolist(), {}, {}
    # The sides of a line that has been moved say nothing of the new one.
    if earlier and np.allclose(earlier["points"] or points, points):
        passages = earlier["passages"]
    for at, tracked in found.objects.items():
        passage = passages.get(at, {})
        if tracked.has_ended or (now.is_last and not tracked.seen):
            found.add(end_passage(line, passage, tracked), "line", line.key, line.name, at)
            passage = {}
        passage, events = update_passage(line, passage, tracked, size, now)
        if passage:
            after[at] = passage
        found.add(events, "line", line.key, line.name, at)
    return {"points": points, "passages": after}


def awaited(state: State | None) -> set[int]:
    """The objects that may raise an event although they are not seen again."""
    state = _upgraded(state)
    ids = {at for visits in state["zones"].values() for at in visits}
    for line in state["lines"].values():
        ids |= {at for at, passage in line["passages"].items() if "is_past" in passage}
    return set(map(int, ids))


def stamped_events(record: Record) -> list[Event]:
    """A record's events as they are logged. Those of earlier releases lack a frame and a time."""
    when, reported = {"frame": record["frame"], "time": record["time"]}, record["frame"]
    return [
        ({"reported_frame": reported} if "frame" in event else when) | event
        for event in record.get("events", ())
    ]


def reported_frame(event: Event) -> int:
    """The frame of the record that holds a stamped event. The log is in this order."""
    return int(event["reported_frame" if "reported_frame" in event else "frame"])


def with_occupants(state: State | None, inside: Mapping[str, Mapping[int, Occupant]]) -> State:
    """`state`, in which exactly those have entered whom the stored events leave inside."""
    state = _upgraded(state)
    zones = {
        name: {at: visit for at, visit in visits.items() if "label" not in visit}
        for name, visits in state["zones"].items()
    }
    clock = state["clock"]
    for name, occupants in inside.items():
        for object_id, (label, entered, stayed) in occupants.items():
            since = clock - max((state["time"] or entered) - entered, 0)
            visits = state["zones"].get(name, {})
            at = next((at for at, v in visits.items() if v.get("id") == object_id), str(object_id))
            visit = visits.get(at, {})
            visit = visit if "label" in visit else {"since": since, "until": clock, "label": label}
            zones.setdefault(name, {})[at] = visit | ({"stayed": True} if stayed else {})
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
    return {"time": None, "clock": 0.0, "objects": {}, "zones": {}, "lines": lines}


def _upgraded(state: State | None) -> State:
    """Release 0.2 stored no `version`. It knew two anchors, and took every object to be real."""
    if not state or "version" in state:
        return state or _START

    def with_anchor(stored: dict[str, Any]) -> dict[str, Any]:
        anchor = "feet" if stored.get("by_feet") else "outline"
        return stored | ({"anchor": anchor} if stored.keys() & {"by_feet", "side"} else {})

    objects = {at: {"has_feet": known, "is_real": True} for at, known in state["objects"].items()}
    zones = {
        key: {at: with_anchor(visit) for at, visit in visits.items()}
        for key, visits in state["zones"].items()
    }
    lines = {}
    for key, line in state["lines"].items():
        passages = {at: with_anchor(passage) for at, passage in line["passages"].items()}
        for at, passage in passages.items():
            if "label" in passage:
                passage["is_past"] = True
                objects[at]["label"] = passage["label"]
        lines[key] = line | {"passages": passages}
    return _START | state | {"objects": objects, "zones": zones, "lines": lines}
