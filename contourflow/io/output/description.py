"""`source.json`: what a run remembers about its source, its cap and its zones."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from contourflow.errors import InputError
from contourflow.frames import DEFAULT_FPS
from contourflow.io.output import layout
from contourflow.io.prompts.text import read_text
from contourflow.zones import Ground, Line, Zone, stretched

Size = tuple[int, int]


class StoredZone(BaseModel):
    name: str
    id: str | None = None
    polygon: tuple[tuple[float, float], ...] = ()
    points: tuple[tuple[float, float], ...] = ()
    labels: tuple[str, ...] = ()
    stay_seconds: float | None = None
    directions: dict[str, str] | None = None  # The names of "left" and "right".
    size: Size | None = None  # Of the frame that its coordinates refer to; by default the first.


class About(BaseModel):
    source: str
    size: Size  # Of the run's first frame.
    first_time: float | None = None  # Of the first record. Older folders do not state it.
    fingerprint: str | None = None  # Of a path, by its first tracked frame. Older folders lack it.
    fps: float = DEFAULT_FPS
    endless: bool = False
    max_mb: float | None = None  # None in a folder that does not state its cap.
    places: list[StoredZone] = []
    ground: Ground | None = None


def read_about(folder: Path) -> About:
    try:
        return About.model_validate(read_versioned(folder / layout.SOURCE))
    except ValidationError as error:
        raise InputError(f"{folder / layout.SOURCE}: {first_problem(error)}") from None


def earlier_about(folder: Path) -> About | None:
    """None before the run's first frame, or if a power cut has left the file empty."""
    path = folder / layout.SOURCE
    return read_about(folder) if path.exists() and path.stat().st_size else None


def read_versioned(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise InputError(f"{path}: not valid JSON: {error}") from None
    version = content.get("format") if isinstance(content, dict) else None
    if version != layout.FORMAT:
        raise InputError(
            f"{path}: its format is {version!r}, but this release reads {layout.FORMAT}"
        )
    return content


def first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    return ": ".join(filter(None, [".".join(map(str, problem["loc"])), problem["msg"]]))


ZoneOrLine = TypeVar("ZoneOrLine", bound=Zone | Line)


class ZoneSizes:
    """The coordinates of a zone or line refer to the first frame that it was applied to."""

    def __init__(self, about: About | None) -> None:
        self._sizes = {_key(p): p.size or about.size for p in about.places} if about else {}

    def scaled(self, zone: ZoneOrLine, size: Size) -> ZoneOrLine:
        """`zone` in the pixels of a frame of `size`."""
        return stretched(zone, self._sizes.get(_key(zone), size), size)

    def keep(self, zones: Sequence[Zone | Line], size: Size) -> list[dict[str, Any]]:
        """Give `size` to the new zones, forget the removed, and return all as they are stored."""
        self._sizes = {_key(zone): self._sizes.get(_key(zone), size) for zone in zones}
        return [zone.model_dump() | {"size": self._sizes[_key(zone)]} for zone in zones]


def _key(zone: Zone | Line | StoredZone) -> tuple[object, ...]:
    return zone.name, getattr(zone, "polygon", ()), getattr(zone, "points", ())
