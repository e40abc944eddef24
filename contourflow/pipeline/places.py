"""A stream's zones and lines, from the launch file or the control channel."""

from pathlib import Path
from typing import Any

from pydantic import model_validator

from contourflow.io.table import Table
from contourflow.io.zones import Line, Zone, check_names
from contourflow.pipeline.tables import check_table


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
