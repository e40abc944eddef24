"""Zones, counting lines and ignored regions, as users write them."""

import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import numpy as np
import shapely
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SerializerFunctionWrapHandler,
    field_validator,
    model_serializer,
    model_validator,
)

from contourflow.errors import nearest_name
from contourflow.labels import label_matches
from contourflow.results import rescaled
from contourflow.settings.base import ConfigModel, check_table

MAX_CORNERS = 10_000
DEFAULT_OVERLAP = 0.1


def _pairs(given: Any) -> Any:
    """X, Y, X, Y, … stands for a list of pairs."""
    given = given.tolist() if isinstance(given, np.ndarray) else given
    if isinstance(given, list | tuple) and all(isinstance(n, int | float) for n in given):
        if len(given) % 2:
            raise ValueError("must be X,Y pairs")
        return list(zip(given[::2], given[1::2], strict=True))
    return given


def _composed(name: str) -> str:
    """macOS saves é as two characters; events should name a zone alike from any file."""
    return unicodedata.normalize("NFC", name)


def _has_length(points: tuple[Any, ...]) -> tuple[Any, ...]:
    if len(points) != 2 or points[0] == points[1]:
        raise ValueError("must be two different X,Y pairs")
    return points


Points = Annotated[tuple[tuple[float, float], ...], BeforeValidator(_pairs)]
Segment = Annotated[Points, AfterValidator(_has_length)]
Name = Annotated[str, Field(min_length=1, max_length=200), AfterValidator(_composed)]


Labels = Annotated[
    tuple[Name, ...], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)
]


class Place(ConfigModel):
    """What zones and lines share.

    Attributes:
        name: Events and totals give it.
        labels: Only objects with one of these labels count. With none, all do.
        anchor: The part that counts. By default the feet of an object that is labelled or upright,
            and the outline of any other.
        min_seconds: How long an object must be in the zone, or past the line, before it counts.
        renamed_from: In an edit, the name that it had, if more than its name changes.
        id: What its visits and totals are kept by, if not by `name`. Edits set it.
    """

    name: Name
    labels: Labels = ()
    anchor: Literal["outline", "feet", "centre"] | None = None
    min_seconds: float = Field(default=0, ge=0)
    renamed_from: Name | None = None
    id: str | None = None

    @property
    def key(self) -> str:
        return self.id or self.name

    def counts(self, label: str | None) -> bool:
        return not self.labels or any(label_matches(label, each) for each in self.labels)

    @model_serializer(mode="wrap")
    def _without_defaults(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Clients compare what they get back with what they sent."""
        fields = type(self).model_fields
        return {k: v for k, v in dump(self).items() if getattr(self, k) != fields[k].default}


class Zone(Place):
    """An area of the image.

    Attributes:
        polygon: Its corners in pixels.
        overlap: An outline is inside when this fraction of it, or of the zone if that is smaller,
            is common to both. Giving it makes the outline the default anchor.
        stay_seconds: An object that has been inside for so long raises a `stay` event.
    """

    polygon: Points
    overlap: float | None = Field(default=None, gt=0, le=1)
    stay_seconds: float | None = Field(default=None, gt=0)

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


class Directions(ConfigModel):
    """The names of crossing to each side."""

    left: Name = "left"
    right: Name = "right"

    @model_validator(mode="after")
    def _differ(self) -> "Directions":
        if self.left == self.right:
            raise ValueError("must have two different names")
        return self


class Line(Place):
    """A counting line.

    Attributes:
        points: Its ends in pixels. Left and right are as seen on the screen when walking from the
            first to the second.
        directions: Names such as "in" and "out".
    """

    points: Segment
    directions: Directions | None = None

    @cached_property
    def segment(self) -> shapely.LineString:
        return shapely.LineString(self.points)

    @property
    def side_names(self) -> dict[str, str]:
        return side_names(self.points, (self.directions or Directions()).model_dump())


def side_names(points: Sequence[Sequence[float]], directions: Mapping[str, str]) -> dict[str, str]:
    """By a line's stored side: the user's name for it, or else where it lies on the screen."""
    (x0, y0), (x1, y1) = points
    if abs(y1 - y0) >= abs(x1 - x0):
        seen = ("left", "right") if y1 < y0 else ("right", "left")
    else:
        seen = ("up", "down") if x1 > x0 else ("down", "up")
    named = {side: name for side, name in directions.items() if name != side}
    return dict(zip(("left", "right"), seen, strict=True)) | named


def by_kind(places: Sequence[Zone | Line]) -> tuple[list[Zone], list[Line]]:
    zones = [each for each in places if isinstance(each, Zone)]
    return zones, [each for each in places if isinstance(each, Line)]


def check_names(zones: Sequence[Zone | Line]) -> None:
    """Events identify zones and lines by name. Raises ValueError, as pydantic expects."""
    for noun, texts in (("name", [z.name for z in zones]), ("id", [z.key for z in zones])):
        for text in texts:
            if texts.count(text) > 1:
                raise ValueError(f"the {noun} {text!r} is used twice")


def label_problem(label: str, classes: Collection[str] | None) -> str | None:
    """Why nothing that is detected can have this label, as a clause; or None if something can.

    `classes` are those being detected, and None if they are not known, as with a detections file.
    """
    if classes is None or any(label_matches(label, c) or label_matches(c, label) for c in classes):
        return None
    if not classes:
        return f"nothing is labelled {label!r}, since no detector runs"
    return f"{label!r} is not being detected: {nearest_name(label, classes)}"


ZoneOrLine = TypeVar("ZoneOrLine", Zone, Line)


class IgnoredRegion(ConfigModel):
    """No object starts here by itself."""

    polygon: Annotated[Points, AfterValidator(Zone._encloses_area)]
    name: str = Field(default="", max_length=200)


Region = TypeVar("Region", bound=Zone | Line | IgnoredRegion)


def points_of(region: Zone | Line | IgnoredRegion) -> Points:
    return region.points if isinstance(region, Line) else region.polygon


def with_points(region: Region, points: Iterable[Sequence[float]]) -> Region:
    fields = {key: getattr(region, key) for key in type(region).model_fields}
    fields["points" if isinstance(region, Line) else "polygon"] = tuple(map(tuple, points))
    # Not validated again: rounding could make edges that nearly touch count as crossing.
    copy: Any = type(region).model_construct(**fields)
    return copy


def stretched(region: Region, drawn_on: Sequence[int], size: Sequence[int]) -> Region:
    """`region` in the pixels of a frame of `size`."""
    if tuple(drawn_on) == tuple(size):
        return region
    return with_points(region, (rescaled(each, drawn_on, size) for each in points_of(region)))


class ZoneSet(ConfigModel):
    zones: tuple[Zone, ...] = ()
    lines: tuple[Line, ...] = ()
    ignore: tuple[IgnoredRegion, ...] = ()

    @model_validator(mode="after")
    def _names_are_unique(self) -> "ZoneSet":
        check_names(self.zones)
        check_names(self.lines)
        return self

    @property
    def places(self) -> list[Zone | Line]:
        return [*self.zones, *self.lines]

    def labels_outside(self, classes: Collection[str]) -> list[tuple[str, str]]:
        """Each zone's or line's name with a label that a detector of `classes` never gives."""
        pairs = ((each.name, label) for each in self.places for label in each.labels)
        return [(name, label) for name, label in pairs if label_problem(label, classes or None)]

    def tables(self) -> dict[str, Any]:
        """As clients sent them, without ids."""
        hidden = {"__all__": {"id"}}
        return self.model_dump(mode="json", exclude={"zones": hidden, "lines": hidden})


def check_zone_set(zones: Any, lines: Any, ignore: Any = (), key: str = "") -> ZoneSet:
    return check_table(ZoneSet, {"zones": zones, "lines": lines, "ignore": ignore}, Path(), key)
