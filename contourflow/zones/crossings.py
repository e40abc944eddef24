"""One object and one line: when it has crossed."""

from collections.abc import Sequence
from typing import Any

import shapely

from contourflow.zones.geometry import Point, distance_right_of, side_of_outline
from contourflow.zones.model import Line
from contourflow.zones.objects import SceneObject
from contourflow.zones.params import PARAMS
from contourflow.zones.timer import Now, Past

# `side` is 1 for the right, -1 for the left and 0 if not known. `at` is the point of its `anchor`,
# as fractions of the frame, and `crossed` the moment at which that last changed sides. `touched`
# says that it went through the line and not round an end. `timer` runs while it is on the other
# side, and once clearly, it `is_past`.
Passage = dict[str, Any]
Event = dict[str, Any]


def update_passage(
    line: Line, passage: Passage, tracked: SceneObject, size: Sequence[int], now: Now
) -> tuple[Passage, list[Event]]:
    """An empty passage is an object that has not been seen yet. Events are still to be judged."""
    seen, anchor = tracked.seen, line.anchor or tracked.default_anchor
    if seen is None:  # It keeps its side: it may cross while it is hidden.
        return passage, []
    if seen.is_reidentified:
        passage = {}
    if anchor not in ("outline", passage.get("anchor", anchor)):
        # The anchor changes only when the new one is on the object's side.
        if passage["side"] * distance_right_of(line, seen.point(anchor)) >= 0:
            passage = {"side": passage["side"]}
        else:
            anchor = passage["anchor"]
    side, touched, at = passage.get("side", 0), passage.get("touched", False), seen.point(anchor)
    before = (passage["at"][0] * size[0], passage["at"][1] * size[1]) if "at" in passage else at
    # The path catches an object that jumps the line between two frames, or crosses it hidden.
    offset = distance_right_of(line, at)
    changed_side = (offset > 0) != (distance_right_of(line, before) > 0)
    through = changed_side and _meets(line, before, at)
    if anchor != "outline":
        touching, touched = False, through if changed_side else touched
        now_on, past = (1 if offset > 0 else -1), seen.past_by(abs(offset))
    else:
        touching = bool(line.segment.intersects(seen.shape))
        touched = touched or through or touching
        now_on = side_of_outline(line, seen.shape)
        past = Past.FAR if now_on else Past.NOT
    after = {"side": side, "at": [at[0] / size[0], at[1] / size[1]], "anchor": anchor}
    settled = after | {"side": now_on, "touched": touching}
    after["touched"] = touched
    if crossed := tracked.moment if changed_side else passage.get("crossed"):
        after["crossed"] = crossed
    if not now_on or (not side and abs(offset) <= PARAMS.margin_px):
        return after, []
    if now_on != -side or not touched:
        return settled, []
    timer = now.advance(passage.get("timer"), past) or [now.clock, None]
    after |= {"timer": timer} | ({"is_past": True} if past >= Past.CLEARLY else {})
    confirmed = now.is_due(timer, past, 0 if anchor == "outline" else PARAMS.far_s)
    if confirmed and now.has_lasted(timer[0], line.min_seconds):
        return settled, _crossing(line, after, tracked)
    return after, []


def end_passage(line: Line, passage: Passage, tracked: SceneObject) -> list[Event]:
    """An object that goes out of sight just past the line has crossed it."""
    return (
        _crossing(line, passage, tracked) if "is_past" in passage and not line.min_seconds else []
    )


def _meets(line: Line, one: Point, other: Point) -> bool:
    return bool(line.segment.intersects(shapely.LineString([one, other])))


def _crossing(line: Line, passage: Passage, tracked: SceneObject) -> list[Event]:
    side = "left" if passage["side"] > 0 else "right"
    named = {"direction": getattr(line.directions, side)} if line.directions else {}
    event = {"type": "cross", "to": side, **named, "stationary": tracked.stationary}
    return [event | passage.get("crossed", {})]
