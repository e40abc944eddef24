"""What the records have told of each object so far, as zones and lines need it."""

from collections.abc import Sequence
from typing import Any

import shapely

from contourflow.algorithms.arrays import Box
from contourflow.algorithms.geometry.boxes import covered_fraction
from contourflow.zones.geometry import VisibleObject
from contourflow.zones.params import PARAMS
from contourflow.zones.view import from_scene, moved_box, to_scene

# An event's `frame` and `time`, and with a calibrated ground, its `ground` and `ground_speed`.
Moment = dict[str, Any]
# From when it was last seen: `box` (corners as fractions of the frame), `label`, `stationary` and
# `is_real`; `score` is the last that was high enough. `has_feet` says that it has ever looked so.
# `whole` is its last box that was clear of the frame's edges. Boxes are in the scene.
# `missed` says that the tracker ended it while the camera looked away, but its visits go on.
# `moment` is the last record's, and stays that from before an outage while it is `unchecked`.
Known = dict[str, Any]
GROUND_KEYS = ("ground", "ground_speed")


class SceneObject:
    """One object on one record. `tracked` is None if the record no longer lists it.

    Attributes:
        seen: None while it is lost, or only a sliver of it shows.
        is_hidden: It is not seen because something stands in front of it, or the camera has turned.
        has_ended: It was removed; or after an outage it is somewhere else, and may be another.
        absent_since: The moment for a visit that is found to have ended.
    """

    def __init__(
        self,
        tracked: dict[str, Any] | None,
        known: Known,
        record: dict[str, Any],
        outage: bool,
        anchor: str | None,
    ) -> None:
        self.is_listed, tracked = tracked is not None or "missed" in known, tracked or {}
        self.moment: Moment = {"frame": record["frame"], "time": record["time"]}
        self.moment |= {key: tracked[key] for key in GROUND_KEYS if key in tracked}
        self.is_hidden = bool(tracked.get("hidden"))
        self.seen = None
        if tracked.get("bbox"):
            self.seen = VisibleObject(tracked, record["size"], to_scene(record))
        if is_turned_away(known, self.seen, record):
            self.seen, self.is_hidden = None, True
        elif self.seen and self.seen.is_sliver:
            self.seen, self.is_hidden = None, tracked["status"] == "occluded"
        self.is_new = "has_feet" not in known
        self.is_unchecked = outage or known.get("unchecked", False)
        self.absent_since = known.get("moment", self.moment) if self.is_unchecked else self.moment
        self.has_ended = not self.is_listed
        self.known: Known = known | {"moment": self.absent_since, "unchecked": self.is_unchecked}
        if tracked:
            self.known.pop("missed", None)
        if self.seen:
            self._see(self.seen, tracked)
        self.default_anchor = anchor or ("feet" if self.known.get("has_feet") else "outline")

    def _see(self, seen: VisibleObject, tracked: dict[str, Any]) -> None:
        known, score = self.known, tracked.get("score", 1.0)
        if self.is_unchecked and "box" in known:
            self.has_ended = _overlap(known["box"], seen.corners) < PARAMS.same_place_iou
        known |= {"moment": self.moment, "unchecked": False, "box": seen.corners}
        known |= {"label": seen.label, "stationary": tracked.get("stationary", False)}
        if not seen.is_at_edge:
            known["whole"] = seen.corners
        known["has_feet"] = known.get("has_feet") or seen.has_feet(self.is_new)
        known["is_real"] = score >= PARAMS.min_score
        if known["is_real"]:
            known["score"] = score

    @property
    def is_real(self) -> bool:
        return bool(self.known.get("is_real"))

    @property
    def label(self) -> str | None:
        return self.known.get("label")

    @property
    def stationary(self) -> bool:
        return bool(self.known.get("stationary"))


def stands_in_place_of(known: Known, tracked: dict[str, Any], record: dict[str, Any]) -> bool:
    if not tracked.get("bbox") or tracked.get("label") != known.get("label"):
        return False
    box = moved_box(to_scene(record), tracked["bbox"])
    return covered_fraction(box, _whole_box(known, record)) > PARAMS.same_place_iou


def _whole_box(known: Known, record: dict[str, Any]) -> Box:
    left, top, right, bottom = (n * record["size"][at % 2] for at, n in enumerate(known["whole"]))
    return left, top, right - left, bottom - top


def is_turned_away(known: Known, seen: VisibleObject | None, record: dict[str, Any]) -> bool:
    """Whether the frame's edge has moved over the place where it stood, and it has not left it."""
    if "whole" not in known or (seen and not seen.is_at_edge):
        return False
    box = _whole_box(known, record)
    width, height = record["size"]
    in_view = covered_fraction(moved_box(from_scene(record), box), (0, 0, width, height))
    is_there = seen is None or covered_fraction(seen.box, box) > PARAMS.same_place_iou
    return in_view < 1 - PARAMS.margin_fraction and is_there


def _overlap(one: Sequence[float], other: Sequence[float]) -> float:
    boxes = shapely.box(*one), shapely.box(*other)
    return float(shapely.intersection(*boxes).area / shapely.union(*boxes).area)
