"""One object and one line: when it has crossed."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely

from contourflow.zones.geometry import VisibleObject, distance_right_of, side_of_outline
from contourflow.zones.model import Line
from contourflow.zones.params import PARAMS
from contourflow.zones.timer import advance, has_lasted, is_due

# `side` is 1 for the right, -1 for the left and 0 if not known. `at` is the anchor as fractions of
# the frame. `touched` says that it went through the line and not round an end. `timer` runs while
# it is on the other side.
Passage = dict[str, Any]
Event = dict[str, Any]


def update_passage(
    line: Line,
    passage: Passage,
    seen: VisibleObject,
    by_feet: bool,
    size: Sequence[int],
    clock: float,
) -> tuple[Passage, list[Event]]:
    """An empty passage is an object that has not been seen yet."""
    if seen.is_reidentified:
        passage = {}
    now = seen.feet if by_feet else seen.shape.centroid.coords[0]
    before = np.multiply(passage["at"], size).tolist() if passage else now
    segment = shapely.LineString(line.points)
    # The path catches an object that jumps the line between two frames, or crosses it hidden.
    passes = not np.allclose(before, now) and segment.intersects(shapely.LineString([before, now]))
    side, touched = passage.get("side", 0), passage.get("touched", False)
    if by_feet:
        offset, touching = distance_right_of(line, now), False
        clear = int(np.sign(offset)) * (
            abs(offset) > (seen.margin_px if side else PARAMS.margin_px)
        )
        far = abs(offset) > PARAMS.far_fraction * seen.height
        if offset * distance_right_of(line, before) < 0:
            touched = False  # Only the latest way across counts.
    else:
        clear, far = side_of_outline(line, seen.shape), True
        touching = segment.intersects(seen.shape)
    touched = bool(touched or passes or touching)
    after = {"side": side, "at": np.divide(now, size).tolist(), "touched": touched}
    if not clear:
        return after, []
    settled = after | {"side": clear, "touched": bool(touching)}
    if clear != -side or not touched:
        return settled, []
    timer = advance(passage.get("timer"), clock, True, far)
    assert timer is not None
    after |= {"timer": timer, "label": seen.label}
    confirmed = is_due(timer, clock, PARAMS.far_s if by_feet else 0)
    if confirmed and has_lasted(timer[0], clock, line.min_seconds):
        return settled, _crossing(line, after)
    return after, []


def end_passage(line: Line, passage: Passage) -> list[Event]:
    """An object that goes out of sight just past the line has crossed it."""
    return _crossing(line, passage) if "timer" in passage and not line.min_seconds else []


def _crossing(line: Line, passage: Passage) -> list[Event]:
    if not line.counts(passage["label"]):
        return []
    side = "left" if passage["side"] > 0 else "right"
    named = {"direction": getattr(line.directions, side)} if line.directions else {}
    return [{"type": "cross", "label": passage["label"], "to": side} | named]
