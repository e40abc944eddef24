"""Zones, counting lines and the ground: what records mean in the scene. See docs/events.md."""

from contourflow.zones.edits import with_identities, with_launch_edits
from contourflow.zones.events import State, update_zones
from contourflow.zones.geometry import feet_of
from contourflow.zones.ground import Ground, check_ground
from contourflow.zones.model import (
    IgnoredRegion,
    Line,
    Zone,
    ZoneSet,
    by_kind,
    check_names,
    check_zone_set,
    label_problem,
    stretched,
)
from contourflow.zones.totals import Totals

__all__ = [
    "Ground",
    "IgnoredRegion",
    "Line",
    "State",
    "Totals",
    "Zone",
    "ZoneSet",
    "by_kind",
    "check_ground",
    "check_names",
    "check_zone_set",
    "feet_of",
    "label_problem",
    "stretched",
    "update_zones",
    "with_identities",
    "with_launch_edits",
]
