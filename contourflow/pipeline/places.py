"""A stream's zones and lines, from the launch file or the control channel."""

from pathlib import Path
from typing import Any, TypeVar

from pydantic import model_validator

from contourflow.io.table import Table
from contourflow.io.zones import Line, Zone, check_names
from contourflow.pipeline.tables import check_table

Place = TypeVar("Place", Zone, Line)


class Places(Table):
    zones: tuple[Zone, ...] = ()
    lines: tuple[Line, ...] = ()

    @model_validator(mode="after")
    def _have_their_own_names(self) -> "Places":
        check_names(self.zones)
        check_names(self.lines)
        return self


def check_places(zones: Any, lines: Any, key: str = "") -> Places:
    return check_table(Places, {"zones": zones, "lines": lines}, Path(), key)


def with_launch_edits(drawn: Places, before: Places, after: Places) -> Places:
    """`drawn`, with what was added, changed or removed as the launch file went to `after`."""
    zones = _merged(drawn.zones, before.zones, after.zones)
    lines = _merged(drawn.lines, before.lines, after.lines)
    return drawn.model_copy(update={"zones": zones, "lines": lines})


def _merged(
    drawn: tuple[Place, ...], before: tuple[Place, ...], after: tuple[Place, ...]
) -> tuple[Place, ...]:
    names = {place.name for place in after}
    kept = {place.name: place for place in drawn if place not in before or place.name in names}
    return tuple((kept | {place.name: place for place in after if place not in before}).values())
