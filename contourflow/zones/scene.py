"""All that is known of a camera's scene, applied to its records one by one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from contourflow.zones.events import Record, update_zones
from contourflow.zones.ground import Ground, default_anchor, update_ground, without_ground
from contourflow.zones.model import Line, Zone, by_kind
from contourflow.zones.objects import GROUND_KEYS

State = dict[str, Any]  # Plain data: the states of `zones` and of `ground`.


@dataclass(frozen=True, slots=True)
class Scene:
    places: Sequence[Zone | Line]  # In the pixels of the record that they are applied to.
    ground: Ground | None
    calibrated_size: tuple[int, int]  # Of the frame that `ground` refers to.

    def apply(self, state: State, record: Record, is_last: bool = False) -> tuple[State, Record]:
        """The next state, and the record with new events and ground positions. Start with {}."""
        record = {key: value for key, value in record.items() if key != "events"}
        zones, ground = state.get("zones"), None
        if self.ground:
            moved = update_ground(self.ground, self.calibrated_size, state.get("ground"), record)
            ground, record["objects"] = moved
        else:
            record["objects"] = [without_ground(each) for each in record["objects"]]
        # On a skipped frame nothing was seen, so nothing entered or left.
        if "skipped" not in record and (self.places or zones):
            anchor = default_anchor(self.ground)
            zones, events = update_zones(*by_kind(self.places), zones, record, is_last, anchor)
            if self.ground:
                events = [e | {key: e.get(key) for key in GROUND_KEYS} for e in events]
            record |= {"events": events} if self.places or events else {}
            zones = zones if self.places else None
        return {"zones": zones, "ground": ground}, record
