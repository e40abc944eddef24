"""One object and one zone: when it enters, stays and leaves."""

from typing import Any

import shapely

from contourflow.zones.geometry import VisibleObject, depth_in, outline_overlaps
from contourflow.zones.model import Zone
from contourflow.zones.params import PARAMS
from contourflow.zones.timer import Now, Past

# `timer` runs while the object is on the other side of the edge, and `lost` is when it was lost.
# Inside, it has `since` and `until` (its first and last time there), `by_feet` (the anchor with
# which it came), and once it has entered, `label`. `stayed` is set by the `stay` event.
Visit = dict[str, Any]
Event = dict[str, Any]


def update_visit(
    zone: Zone, visit: Visit, seen: VisibleObject | None, by_feet: bool, is_new: bool, now: Now
) -> tuple[Visit, list[Event]]:
    """`seen` is None while the object is lost. An empty visit is an object outside."""
    if seen is None:
        lost = visit.get("lost", now.clock)
        if now.is_last or now.has_lasted(lost, PARAMS.lost_s):
            return {}, end_visit(visit)
        return visit and visit | {"lost": lost}, []
    visit = {key: value for key, value in visit.items() if key != "lost"}
    inside, by_feet = "since" in visit, visit.get("by_feet", by_feet)
    if not inside and not zone.counts(seen.label):
        return {}, []
    past = (_feet_past if by_feet else _outline_past)(zone, seen, inside)
    timer = now.advance(visit.pop("timer", None), past)
    if timer is None:
        return _report(zone, visit, seen.label, now) if inside else ({}, [])
    if not now.is_due(timer, past, PARAMS.far_s if by_feet and not is_new else 0):
        if inside and past == Past.BARELY and now.has_lasted(timer[0], PARAMS.near_s):
            return _report(zone, visit | {"timer": timer}, seen.label, now)  # It is on the edge.
        return visit | {"timer": timer}, []
    if inside:
        return {}, end_visit(visit)
    return _report(zone, {"since": timer[0], "by_feet": by_feet}, seen.label, now)


def end_visit(visit: Visit) -> list[Event]:
    return [_with_seconds("leave", visit)] if "label" in visit else []


def _report(zone: Zone, visit: Visit, label: str | None, now: Now) -> tuple[Visit, list[Event]]:
    events: list[Event] = []
    visit = visit | {"until": now.clock}
    if "label" not in visit and now.has_lasted(visit["since"], zone.min_seconds):
        visit["label"] = label
        events.append({"type": "enter", "label": label})
    is_watched = zone.stay_seconds is not None and "label" in visit and "stayed" not in visit
    if is_watched and now.has_lasted(visit["since"], zone.stay_seconds or 0):
        visit["stayed"] = True
        events.append(_with_seconds("stay", visit))
    return visit, events


def _with_seconds(kind: str, visit: Visit) -> Event:
    seconds = round(visit["until"] - visit["since"], 3)
    return {"type": kind, "label": visit["label"], "seconds": seconds}


def _feet_past(zone: Zone, seen: VisibleObject, inside: bool) -> Past:
    depth = depth_in(zone, seen.feet)
    if inside:
        return seen.past_by(-depth)
    if depth < 0:
        return Past.NOT
    # Entering is quicker than leaving, or a small zone could be walked through unnoticed.
    quarter_width = zone.region.area / zone.region.length / 2
    return Past.FAR if depth >= min(seen.margin_px, quarter_width) else Past.CLEARLY


def _outline_past(zone: Zone, seen: VisibleObject, inside: bool) -> Past:
    if outline_overlaps(zone, seen.shape, inside) == inside:
        return Past.NOT
    is_near = inside and shapely.dwithin(zone.region, seen.shape, seen.far_px)
    return Past.CLEARLY if is_near else Past.FAR
