"""One object and one zone: when it enters, stays and leaves."""

from typing import Any

import shapely

from contourflow.zones.geometry import VisibleObject, depth_in, outline_overlaps
from contourflow.zones.model import Zone
from contourflow.zones.objects import Moment, SceneObject
from contourflow.zones.params import PARAMS
from contourflow.zones.timer import Now, Past

# `timer` runs while the object is on the other side of the edge, and `lost` is when it was lost.
# `came` and `left` are the moments at which it did so. Inside, it has `since` and `until` (its
# first and last time there) and the `anchor` with which it came. It `counts` once it has lasted,
# has `moved` unless it was always stationary, and has its `stay` once that is due. `label` is set
# by the `enter` event, and `stayed` by the `stay` event. `id` is that of the `enter`, if the
# object has another since.
Visit = dict[str, Any]
Event = dict[str, Any]
_SHORTEST_S = 0.001  # `seconds` are rounded to this.


def update_visit(
    zone: Zone, visit: Visit, tracked: SceneObject, now: Now
) -> tuple[Visit, list[Event]]:
    """An empty visit is an object outside. Events that have no `label` are still to be judged."""
    seen = tracked.seen
    if seen is None:
        return _update_unseen(zone, visit, tracked, now) if visit else ({}, [])
    visit = _without(visit, "lost") | ({} if tracked.stationary else {"moved": True})
    default = "outline" if zone.overlap else tracked.default_anchor
    inside, anchor = "since" in visit, visit.get("anchor") or zone.anchor or default
    past = _past_edge(zone, seen, anchor, inside)
    timer = now.advance(visit.pop("timer", None), past)
    if timer is None:
        return _report(zone, visit, tracked, now) if inside else ({}, [])
    visit.setdefault("left" if inside else "came", tracked.moment)
    if not now.is_due(timer, past, 0 if anchor == "outline" or tracked.is_new else PARAMS.far_s):
        if inside and past == Past.BARELY and now.has_lasted(timer[0], PARAMS.near_s):
            return _report(zone, visit | {"timer": timer}, tracked, now)  # It is on the edge.
        return visit | {"timer": timer}, []
    if inside:
        return {}, end_visit(visit | {"moved": True}, tracked)
    return _report(zone, visit | {"since": timer[0], "anchor": anchor}, tracked, now)


def end_visit(visit: Visit, tracked: SceneObject) -> list[Event]:
    """The `leave`, and for one that had not yet entered, all that was due before it."""
    if "label" not in visit and "counts" not in visit:
        return []
    leave = _timed("leave", visit, visit.get("left") or tracked.absent_since, tracked)
    if "label" in visit:
        return [leave | _entered_as(visit)]
    return [_enter(visit), *([visit["stay"]] if "stay" in visit else []), leave]


def _update_unseen(
    zone: Zone, visit: Visit, tracked: SceneObject, now: Now
) -> tuple[Visit, list[Event]]:
    if tracked.is_hidden:
        visit = _without(visit, "lost")
        is_there = visit.get("until", 0) > visit.get("since", 0) and "timer" not in visit
        if is_there and not tracked.is_unchecked:
            return _report(zone, visit, tracked, now)
    else:
        visit = {"lost": now.clock} | visit
        if now.is_last or now.has_lasted(visit["lost"], PARAMS.lost_s):
            return {}, end_visit(visit, tracked)
    return ({"left": tracked.absent_since} | visit if "since" in visit else visit), []


def _report(zone: Zone, visit: Visit, tracked: SceneObject, now: Now) -> tuple[Visit, list[Event]]:
    """The object is inside now."""
    visit, since = _without(visit, "left") | {"until": now.clock}, visit["since"]
    if now.has_lasted(since, max(zone.min_seconds, 0 if now.is_last else _SHORTEST_S)):
        visit["counts"] = True
    if zone.stay_seconds and "stay" not in visit and now.has_lasted(since, zone.stay_seconds):
        visit["stay"] = _timed("stay", visit, tracked.moment, tracked)
    events: list[Event] = []
    # Every new object is stationary at first, so one that was parked takes a while to tell.
    can_tell = "moved" in visit or now.is_last or now.has_lasted(since, PARAMS.parked_s)
    is_due = "counts" in visit and (can_tell or "stay" in visit)
    if "label" not in visit and is_due and tracked.is_real and zone.counts(tracked.label):
        visit["label"] = tracked.label
        events.append(_enter(visit))
    if "label" in visit and "stay" in visit and "stayed" not in visit:
        visit["stayed"] = True
        events.append(visit["stay"])
    return visit, [event | _entered_as(visit) for event in events]


def _entered_as(visit: Visit) -> Event:
    return {key: visit[key] for key in ("id", "label") if key in visit}


def _without(visit: Visit, key: str) -> Visit:
    return {other: value for other, value in visit.items() if other != key}


def _enter(visit: Visit) -> Event:
    return {"type": "enter", "stationary": "moved" not in visit} | visit.get("came", {})


def _timed(kind: str, visit: Visit, moment: Moment, tracked: SceneObject) -> Event:
    seconds = round(visit["until"] - visit["since"], 3)
    return {"type": kind, "seconds": seconds, "stationary": tracked.stationary} | moment


def _past_edge(zone: Zone, seen: VisibleObject, anchor: str, inside: bool) -> Past:
    if anchor == "outline":
        return _outline_past(zone, seen, inside)
    depth = depth_in(zone, seen.point(anchor))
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
