"""Counts of a stream's events, and who is in each zone."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from contourflow.zones.model import Directions, Line, Zone

Table = dict[str, Any]
_ZONE_KEYS, _LINE_KEYS = ("count", "enter", "leave", "stay"), ("left", "right")


class Occupant(NamedTuple):
    label: str | None
    entered: float  # The event's time.
    stayed: bool


class Totals:
    """Built from events alone, so that `events.jsonl` always gives the same."""

    def __init__(self, stored: dict[str, Any] | None = None) -> None:
        stored = stored or {"counts": [], "inside": []}
        # By a zone's or line's key, label, and an event's type or a crossing's side.
        self._counts = Counter({tuple(key): count for *key, count in stored["counts"]})
        self.inside: dict[str, dict[int, Occupant]] = {}
        for name, object_id, *occupant in stored["inside"]:
            self.inside.setdefault(name, {})[object_id] = Occupant(*occupant)

    def stored(self) -> dict[str, Any]:
        """Plain data, from which the constructor makes a copy."""
        inside = [
            [name, at, *each] for name, ids in self.inside.items() for at, each in ids.items()
        ]
        return {"counts": [[*key, count] for key, count in self._counts.items()], "inside": inside}

    def add(self, event: dict[str, Any]) -> None:
        """Count an event, which must have its `time`."""
        name = event.get("place_id") or event.get("zone") or event["line"]
        label = event.get("label") or None
        self._counts[name, label, event.get("to") or event["type"]] += 1
        if event["type"] == "enter":
            self.inside.setdefault(name, {})[event["id"]] = Occupant(label, event["time"], False)
        elif event["type"] != "cross" and event["id"] in self.inside.get(name, {}):
            occupant = self.inside[name].pop(event["id"])
            if event["type"] == "stay":
                self.inside[name][event["id"]] = occupant._replace(stayed=True)

    def table(self, zones: Sequence[Zone], lines: Sequence[Line]) -> Table:
        """The totals as users get them: see docs/events.md."""
        counts = self._counts.copy()
        for name, occupants in self.inside.items():
            counts.update((name, each.label, "count") for each in occupants.values())
        return {
            "zones": {
                zone.name: _row(zone, _ZONE_KEYS, counts)
                | {"ids": sorted(self.inside.get(zone.key, ()))}
                for zone in zones
            },
            "lines": {
                line.name: _row(line, _LINE_KEYS, counts)
                | {"directions": (line.directions or Directions()).model_dump()}
                for line in lines
            },
        }


def _row(place: Zone | Line, keys: Sequence[str], counts: Counter[tuple[Any, ...]]) -> Table:
    own = {key[1:]: count for key, count in counts.items() if key[0] == place.key}
    labels = {label for label, key in own if key in keys}
    sums = {key: sum(own.get((label, key), 0) for label in labels) for key in keys}
    named = sorted(labels - {None})
    return sums | {"labels": {n: {key: own.get((n, key), 0) for key in keys} for n in named}}


def captions(table: Table, lines: Sequence[Line] = ()) -> list[str]:
    """A short text for each zone and line of a table. `lines` tell how their sides are seen."""
    seen = {line.name: line.side_names for line in lines}
    texts = [
        f"{name}: {row['count']} inside, {row['enter']} entered"
        for name, row in table["zones"].items()
    ]
    for name, row in table["lines"].items():
        sides = (f"{text} {row[side]}" for side, text in seen.get(name, row["directions"]).items())
        texts.append(f"{name}: {', '.join(sides)}")
    return texts


def printable(text: str) -> str:
    """Names and labels must not act as line breaks or as a terminal's commands."""
    return "".join(each if each.isprintable() else "?" for each in text)
