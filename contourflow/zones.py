"""Zones and counting lines, tested against each object's outline.

Every event needs a clear change, so an outline that jitters on an edge raises none.
"""

import unicodedata
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import numpy as np
import shapely
from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from contourflow.settings.base import ConfigModel, check_table

if TYPE_CHECKING:
    from contourflow.results import FrameResult, TrackedObject

Event = dict[str, Any]
# By zone or line, then by object id as text: True for inside, or what `_update_side` keeps.
# Under "frame" is the size that the centres in it refer to.
State = dict[str, dict[str, Any]]

MARGIN_PX = 2.0
CLEAR_FRACTION = 0.9  # An object is on one side of a line when this fraction of it is.
MAX_CORNERS = 10_000


def _pairs(given: Any) -> Any:
    """X, Y, X, Y, … stands for a list of pairs."""
    if isinstance(given, list | tuple) and all(isinstance(n, int | float) for n in given):
        if len(given) % 2:
            raise ValueError("must be X,Y pairs")
        return list(zip(given[::2], given[1::2], strict=True))
    return given


def _composed(name: str) -> str:
    """macOS saves é as two characters; events should name a zone alike from any file."""
    return unicodedata.normalize("NFC", name)


Points = Annotated[tuple[tuple[float, float], ...], BeforeValidator(_pairs)]
Name = Annotated[str, Field(min_length=1, max_length=200), AfterValidator(_composed)]


class Zone(ConfigModel):
    """An object enters when `overlap` of it, or of the zone if that is smaller, is common to both.

    It leaves when less than half as much is.
    """

    name: Name
    polygon: Points
    overlap: float = Field(default=0.1, gt=0, le=1)

    @field_validator("polygon")
    @classmethod
    def _encloses_area(cls, corners: Points) -> Points:
        if not 3 <= len(corners) <= MAX_CORNERS:
            raise ValueError(f"must be 3 to {MAX_CORNERS:,} X,Y pairs")
        polygon = shapely.Polygon(corners)
        if polygon.convex_hull.area == 0:
            raise ValueError("encloses no area")
        if not polygon.is_valid:
            raise ValueError("crosses itself; list the corners in order around the zone")
        return corners

    @cached_property
    def region(self) -> shapely.Polygon:
        return shapely.Polygon(self.polygon)

    @cached_property
    def wider_region(self) -> shapely.Polygon:
        """For leaving, since a fraction of a small object is less than its jitter."""
        return self.region.buffer(MARGIN_PX)


class Line(ConfigModel):
    """Sides are as seen on the screen when walking from the first point to the second."""

    name: Name
    points: Points

    @field_validator("points")
    @classmethod
    def _has_length(cls, points: Points) -> Points:
        if len(points) != 2 or points[0] == points[1]:
            raise ValueError("must be two different X,Y pairs")
        return points


def check_names(zones: Sequence[Zone | Line]) -> None:
    """Events identify zones and lines by name. Raises ValueError, as pydantic expects."""
    names = [zone.name for zone in zones]
    for name in names:
        if names.count(name) > 1:
            raise ValueError(f"the name {name!r} is used twice")


def update_zones(
    zones: Sequence[Zone], lines: Sequence[Line], state: State | None, result: "FrameResult"
) -> tuple[State, list[Event]]:
    """The next state, which is plain data, and this frame's events. Start with no state."""
    if not zones and not lines:
        return {}, []
    before = state or {}
    shapes = {str(each.id): _shape_of(each) for each in result.objects if each.contours}
    shapes = {at: shape for at, shape in shapes.items() if shape.area > 0}
    after: State = {}
    events: list[Event] = []
    for zone in zones:
        key = f"zone {zone.name}"
        was = before.get(key, {})
        after[key] = {at: True for at, shape in shapes.items() if _is_in(zone, shape, at in was)}
        # An object that is lost or removed leaves, so that counts of objects inside stay right.
        for kind, one, other in (("leave", was, after[key]), ("enter", after[key], was)):
            events += [
                {"type": kind, "zone": zone.name, "id": int(at)} for at in one if at not in other
            ]
    for line in lines:
        key, size = f"line {line.name}", result.frame.size
        after["frame"] = {"size": list(size)}
        zoom = np.divide(size, before.get("frame", after["frame"])["size"])
        was = {
            at: [side, (zoom * centre).tolist(), touched]
            for at, (side, centre, touched) in before.get(key, {}).items()
        }
        # A lost object keeps its side: it may cross while it is hidden.
        after[key] = {at: was[at] for each in result.objects if (at := str(each.id)) in was}
        for at, shape in shapes.items():
            after[key][at], direction = _update_side(line, shape, was.get(at))
            if direction:
                events.append({"type": "cross", "line": line.name, "id": int(at), "to": direction})
    return after, events


def _shape_of(tracked: "TrackedObject") -> shapely.Geometry:
    contours = [contour for contour in tracked.contours or [] if len(contour) >= 3]
    rings = np.array([shapely.LinearRing(contour) for contour in contours], object)
    # With y running down, Shapely's counter-clockwise is an outline, and clockwise a hole.
    outlines, holes = rings[shapely.is_ccw(rings)], rings[~shapely.is_ccw(rings)]
    parts = shapely.polygons(outlines)
    owners = [
        min(
            np.flatnonzero(shapely.contains_xy(parts, *hole.coords[0])),
            default=None,
            key=lambda at: parts[at].area,
        )
        for hole in holes
    ]
    shape = shapely.MultiPolygon(
        [
            (outline, [hole for hole, owner in zip(holes, owners, strict=True) if owner == at])
            for at, outline in enumerate(outlines)
        ]
    )
    return shape if shape.is_valid else shape.buffer(0)


def _is_in(zone: Zone, shape: shapely.Geometry, was_in: bool) -> bool:
    common = (zone.wider_region if was_in else zone.region).intersection(shape).area
    needed = zone.overlap / 2 if was_in else zone.overlap - 1e-9
    return bool(common >= needed * min(shape.area, zone.region.area))


def _update_side(line: Line, shape: shapely.Geometry, was: Any) -> tuple[Any, str | None]:
    """The object's side, centre and whether it has touched the line; and where it crossed to."""
    side, centre, touched = was or (0, None, False)
    now = [shape.centroid.x, shape.centroid.y]
    segment = shapely.LineString(line.points)
    # The path catches an object that jumps the line between two frames.
    path = shapely.LineString([centre or now, now])
    touching = bool(segment.intersects(shape))
    touched = touched or touching or bool(centre and centre != now and segment.intersects(path))
    clear = _side_of(line, shape)
    if not clear:
        return [side, now, touched], None
    crossed = touched and clear == -side
    return [clear, now, touching], ("right" if clear > 0 else "left") if crossed else None


def _side_of(line: Line, shape: shapely.Geometry) -> int:
    """1 if the object is clearly to the right, -1 to the left, and 0 if it is on the line."""
    origin, end = np.array(line.points)
    along = (end - origin) / np.linalg.norm(end - origin)
    right = np.array([-along[1], along[0]])
    aligned = shapely.transform(shape, lambda points: (points - origin) @ np.c_[along, right])
    first, top, last, bottom = aligned.bounds
    if top >= MARGIN_PX or bottom <= -MARGIN_PX:
        return 1 if top > 0 else -1
    for side, low, high in ((1, MARGIN_PX, bottom), (-1, top, -MARGIN_PX)):
        beyond = shapely.box(first, low, last, high)
        if low < high and aligned.intersection(beyond).area >= CLEAR_FRACTION * aligned.area:
            return side
    return 0


ZoneOrLine = TypeVar("ZoneOrLine", Zone, Line)


class IgnoredRegion(ConfigModel):
    """No object starts here by itself."""

    polygon: Annotated[Points, AfterValidator(Zone._encloses_area)]
    name: str = Field(default="", max_length=200)


class ZoneSet(ConfigModel):
    zones: tuple[Zone, ...] = ()
    lines: tuple[Line, ...] = ()
    ignore: tuple[IgnoredRegion, ...] = ()

    @model_validator(mode="after")
    def _names_are_unique(self) -> "ZoneSet":
        check_names(self.zones)
        check_names(self.lines)
        return self


def check_zone_set(zones: Any, lines: Any, ignore: Any = (), key: str = "") -> ZoneSet:
    return check_table(ZoneSet, {"zones": zones, "lines": lines, "ignore": ignore}, Path(), key)


def with_launch_edits(drawn: ZoneSet, before: ZoneSet, after: ZoneSet) -> ZoneSet:
    """`drawn`, with what was added, changed or removed as the launch file went to `after`."""
    zones = _merged(drawn.zones, before.zones, after.zones)
    lines = _merged(drawn.lines, before.lines, after.lines)
    ignore = [each for each in drawn.ignore if each not in before.ignore or each in after.ignore]
    ignore += [each for each in after.ignore if each not in (*before.ignore, *ignore)]
    return drawn.model_copy(update={"zones": zones, "lines": lines, "ignore": tuple(ignore)})


def _merged(
    drawn: tuple[ZoneOrLine, ...], before: tuple[ZoneOrLine, ...], after: tuple[ZoneOrLine, ...]
) -> tuple[ZoneOrLine, ...]:
    names = {zone.name for zone in after}
    kept = {zone.name: zone for zone in drawn if zone not in before or zone.name in names}
    return tuple((kept | {zone.name: zone for zone in after if zone not in before}).values())
