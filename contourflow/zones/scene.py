"""All that is known of a camera's scene, applied to its records one by one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import shapely

from contourflow.zones.events import Record, update_zones
from contourflow.zones.ground import OBJECT_KEYS, Ground, default_anchor, update_ground
from contourflow.zones.model import Line, Zone, by_kind
from contourflow.zones.objects import GROUND_KEYS
from contourflow.zones.view import is_paused, moved_point, to_scene

State = dict[str, Any]  # Plain data: the states of `zones` and of `ground`, and its `calibration`.

_ADDED = ("events", "recalibrated")


@dataclass(frozen=True, slots=True)
class CameraScene:
    places: Sequence[Zone | Line]  # In the scene's pixels, at the size of the record.
    ground: Ground | None
    calibrated_size: tuple[int, int]  # Of the frame that `ground` refers to.

    def apply(self, state: State, record: Record, is_last: bool = False) -> tuple[State, Record]:
        """The next state, and the record with new events and ground positions. Start with {}."""
        record = {key: value for key, value in record.items() if key not in _ADDED}
        zones, ground, anchor = state.get("zones"), None, default_anchor(self.ground)
        record["objects"] = [self._placed(each, record, anchor) for each in record["objects"]]
        calibration = self.ground and self.ground.checksum
        if self.ground:
            # Positions from before the ground was changed would count as a jump.
            is_same = state.get("calibration") in (None, calibration)
            known = state.get("ground") if is_same else None
            moved = update_ground(self.ground, self.calibrated_size, known, record)
            ground, record["objects"] = moved
            record |= {} if is_same else {"recalibrated": True}
        # On a skipped frame nothing was seen, so nothing entered or left.
        if "skipped" not in record and (self.places or zones):
            zones, events = update_zones(*by_kind(self.places), zones, record, is_last, anchor)
            if self.ground:
                events = [e | {key: e.get(key) for key in GROUND_KEYS} for e in events]
            record |= {"events": events} if self.places or events else {}
            zones = zones if self.places else None
        return {"zones": zones, "ground": ground, "calibration": calibration}, record

    def _placed(
        self, tracked: dict[str, Any], record: Record, anchor: str | None
    ) -> dict[str, Any]:
        """Events ignore short steps over an edge, so the time in a zone is told by `centre_in`."""
        tracked = {k: v for k, v in tracked.items() if k not in (*OBJECT_KEYS, "centre_in")}
        keys = [
            zone.key
            for zone in by_kind(self.places)[0]
            if (zone.anchor or (not zone.overlap and anchor)) == "centre"
            and tracked["bbox"]
            and not is_paused(record)
            and not zone.min_seconds
            and zone.counts(tracked.get("label"))
            and shapely.contains_xy(
                zone.region, *moved_point(to_scene(record), tracked["centroid"])
            )
        ]
        return tracked | ({"centre_in": keys} if keys else {})
