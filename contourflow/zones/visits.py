"""One object and one zone: when it enters, stays and leaves."""

from typing import Any

import shapely

from contourflow.zones.geometry import VisibleObject, depth_in, outline_overlaps
from contourflow.zones.model import Zone
from contourflow.zones.params import PARAMS
from contourflow.zones.timer import advance, has_lasted, is_due

# `timer` runs while the object is on the other side of the edge, and `lost` is when it was lost.
# Inside, it has `since` and `until` (its first and last time there), and once it has entered,
# `label`. `stayed` is set by the `stay` event.
Visit = dict[str, Any]
Event = dict[str, Any]


def update_visit(
    zone: Zone, visit: Visit, seen: VisibleObject | None, by_feet: bool, is_new: bool, clock: float
) -> tuple[Visit, list[Event]]:
    """`seen` is None while the object is lost. An empty visit is an object outside."""
    if seen is None:
        lost = visit.get("lost", clock)
        if has_lasted(lost, clock, PARAMS.lost_s):
            return {}, end_visit(visit)
        return visit and visit | {"lost": lost}, []
    visit = {key: value for key, value in visit.items() if key != "lost"}
    inside = "since" in visit
    if not inside and not zone.counts(seen.label):
        return {}, []
    past, far = (_feet_change if by_feet else _outline_change)(zone, seen, inside)
    timer = advance(visit.pop("timer", None), clock, past, far)
    if not is_due(timer, clock, PARAMS.far_s if by_feet and not is_new else 0):
        if timer is not None:
            return visit | {"timer": timer}, []
        return _report(zone, visit | {"until": clock}, seen.label) if inside else ({}, [])
    if inside:
        return {}, end_visit(visit)
    assert timer is not None
    return _report(zone, {"since": timer[0], "until": clock}, seen.label)


def end_visit(visit: Visit) -> list[Event]:
    return [_with_seconds("leave", visit)] if "label" in visit else []


def _report(zone: Zone, visit: Visit, label: str | None) -> tuple[Visit, list[Event]]:
    events: list[Event] = []
    if "label" not in visit and has_lasted(visit["since"], visit["until"], zone.min_seconds):
        visit["label"] = label
        events.append({"type": "enter", "label": label})
    is_watched = zone.stay_seconds is not None and "label" in visit and "stayed" not in visit
    if is_watched and has_lasted(visit["since"], visit["until"], zone.stay_seconds or 0):
        visit["stayed"] = True
        events.append(_with_seconds("stay", visit))
    return visit, events


def _with_seconds(kind: str, visit: Visit) -> Event:
    seconds = round(visit["until"] - visit["since"], 3)
    return {"type": kind, "label": visit["label"], "seconds": seconds}


def _feet_change(zone: Zone, seen: VisibleObject, inside: bool) -> tuple[bool, bool]:
    """Whether the object is on the other side of the edge, and whether it is far there."""
    depth = depth_in(zone, seen.feet)
    if inside:
        return -depth > seen.margin_px, -depth > PARAMS.far_fraction * seen.height
    # No point of a narrow zone is far from its edge. This is a quarter of a strip's width.
    return depth >= 0, depth >= min(seen.margin_px, zone.region.area / zone.region.length / 2)


def _outline_change(zone: Zone, seen: VisibleObject, inside: bool) -> tuple[bool, bool]:
    if outline_overlaps(zone, seen.shape, inside) == inside:
        return False, False
    far_px = max(PARAMS.margin_px, PARAMS.far_fraction * seen.height)
    return True, not inside or not shapely.dwithin(zone.region, seen.shape, far_px)
