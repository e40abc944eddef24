"""One object and one line: when it has crossed."""

from collections.abc import Sequence
from typing import Any

import shapely

from contourflow.zones.geometry import Point, VisibleObject, distance_right_of, side_of_outline
from contourflow.zones.model import Line
from contourflow.zones.params import PARAMS
from contourflow.zones.timer import Now, Past

# `side` is 1 for the right, -1 for the left and 0 if not known. `at` is the anchor as fractions of
# the frame, and `by_feet` which anchor that is. `touched` says that it went through the line and
# not round an end. `timer` runs while it is on the other side, and once clearly, it has `label`.
Passage = dict[str, Any]
Event = dict[str, Any]


def update_passage(
    line: Line, passage: Passage, seen: VisibleObject, by_feet: bool, size: Sequence[int], now: Now
) -> tuple[Passage, list[Event]]:
    """An empty passage is an object that has not been seen yet."""
    if seen.is_reidentified:
        passage = {}
    if by_feet and passage and not passage.get("by_feet"):
        # The anchor changes only when the feet are on the outline's side.
        by_feet = passage["side"] * distance_right_of(line, seen.feet) >= 0
        passage = {"side": passage["side"]} if by_feet else passage
    side, touched = passage.get("side", 0), passage.get("touched", False)
    at = seen.feet if by_feet else seen.shape.centroid.coords[0]
    before = (passage["at"][0] * size[0], passage["at"][1] * size[1]) if "at" in passage else at
    # The path catches an object that jumps the line between two frames, or crosses it hidden.
    offset = distance_right_of(line, at)
    changed_side = (offset > 0) != (distance_right_of(line, before) > 0)
    through = changed_side and _meets(line, before, at)
    if by_feet:
        touching, touched = False, through if changed_side else touched
        now_on, past = (1 if offset > 0 else -1), seen.past_by(abs(offset))
    else:
        touching = bool(line.segment.intersects(seen.shape))
        touched = touched or through or touching
        now_on = side_of_outline(line, seen.shape)
        past = Past.FAR if now_on else Past.NOT
    after = {"side": side, "at": [at[0] / size[0], at[1] / size[1]], "by_feet": by_feet}
    settled = after | {"side": now_on, "touched": touching}
    after["touched"] = touched
    if not now_on or (not side and abs(offset) <= PARAMS.margin_px):
        return after, []
    if now_on != -side or not touched:
        return settled, []
    timer = now.advance(passage.get("timer"), past) or [now.clock, None]
    after |= {"timer": timer} | ({"label": seen.label} if past >= Past.CLEARLY else {})
    confirmed = now.is_due(timer, past, PARAMS.far_s if by_feet else 0)
    if confirmed and now.has_lasted(timer[0], line.min_seconds):
        return settled, _crossing(line, after)
    return after, []


def end_passage(line: Line, passage: Passage) -> list[Event]:
    """An object that goes out of sight just past the line has crossed it."""
    return _crossing(line, passage) if "label" in passage and not line.min_seconds else []


def _meets(line: Line, one: Point, other: Point) -> bool:
    return bool(line.segment.intersects(shapely.LineString([one, other])))


def _crossing(line: Line, passage: Passage) -> list[Event]:
    if not line.counts(passage["label"]):
        return []
    side = "left" if passage["side"] > 0 else "right"
    named = {"direction": getattr(line.directions, side)} if line.directions else {}
    return [{"type": "cross", "label": passage["label"], "to": side} | named]
