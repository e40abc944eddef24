"""What one stream says on which topic. See docs/integrations.md."""

import json
import math
import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any
from urllib.parse import quote, unquote

from contourflow.client import Record
from contourflow.integrations.mqtt.queue import Kind, Publication
from contourflow.labels import folded_label, label_matches
from contourflow.zones.params import PARAMS

KINDS = ("zones", "lines")
_OBJECTS_PERIOD_S = 1.0
Labels = Mapping[tuple[str, str], Sequence[str]]  # By kind and name.


def make_message(kind: Kind, topic: str, content: Any) -> Publication:
    text = json.dumps(content, ensure_ascii=False, separators=(",", ":"))
    return Publication(kind, topic, text.encode())


def topic_level(name: str) -> str:
    """A name as one level of a topic: nothing in it splits the topic or acts as a wildcard."""
    return "".join(c if c.isprintable() and c not in "%/+#" else quote(c, safe="") for c in name)


class Topics:
    def __init__(self, root: str, stream: str) -> None:
        self.base = f"{root}/{topic_level(stream)}"
        self.availability = f"{self.base}/availability"
        self.tracks = f"{self.base}/tracks"
        self.objects = f"{self.base}/objects"
        self.events = f"{self.base}/events"
        self.alerts = f"{self.base}/alerts"
        self.alert_snapshot = f"{self.alerts}/snapshot"
        self.totals = f"{self.base}/totals"
        self.status = f"{self.base}/status"

    def place(self, kind: str, name: str) -> str:
        """`kind` is "zones" or "lines"."""
        return f"{self.base}/{kind}/{topic_level(name)}"

    def label(self, kind: str, name: str, label: str) -> str:
        return f"{self.place(kind, name)}/labels/{topic_level(label)}"

    def occupancy(self, label: str) -> str:
        return f"{self.base}/labels/{topic_level(label)}"

    def snapshot(self, kind: str, name: str) -> str:
        return f"{self.place(kind, name)}/snapshot"

    def zone_totals(self, name: str) -> str:
        return f"{self.place('zones', name)}/totals"

    def owned(self) -> list[str]:
        """Filters for those that come and go with zones, lines and labels, but for snapshots."""
        endings = ("+", "+/totals", "+/labels/+")
        places = [f"{self.base}/{kind}/{ending}" for kind in KINDS for ending in endings]
        return [*places, f"{self.base}/labels/+"]

    def all(self) -> list[str]:
        """Filters for all of them. `#` alone could take another run's."""
        return [f"{self.base}/+", *(f"{self.base}/{k}/+/#" for k in (*KINDS, "labels", "alerts"))]

    def is_place(self, topic: str) -> bool:
        return topic.rpartition("/")[0] in [f"{self.base}/{kind}" for kind in KINDS]


def labels_in(topics: Iterable[str], start: str) -> list[str]:
    """Of the topics that are `start` and a label."""
    return [unquote(each.removeprefix(start)) for each in sorted(topics) if each.startswith(start)]


def totals_messages(
    topics: Topics, totals: Record, expected: Labels | None = None, is_blind: bool = False
) -> list[Publication]:
    """The `expected` labels get zeros. While the stream `is_blind`, no zone says it is occupied."""
    states = {topics.totals: totals}
    for name, row in totals["zones"].items():
        by_label = {label: each["count"] for label, each in row["labels"].items()}
        occupancy = {"count": row["count"], "ids": row["ids"]} | _if_any(labels=by_label)
        states[topics.place("zones", name)] = {"count": 0, "ids": []} if is_blind else occupancy
        states[topics.zone_totals(name)] = row
    for name, row in totals["lines"].items():
        named = {text: row[side] for side, text in row["directions"].items() if text != side}
        more = _if_any(directions=named, labels=row["labels"])
        states[topics.place("lines", name)] = {"left": row["left"], "right": row["right"]} | more
    for kind, rows in with_zeros(totals, expected or {}).items():
        for name, row in rows.items():
            states |= {topics.label(kind, name, k): each for k, each in row["labels"].items()}
    return [make_message("state", topic, content) for topic, content in states.items()]


def with_zeros(totals: Record, expected: Labels) -> Record:
    """`totals` with a row for each expected label that has had no event, however it is spelt."""
    filled: Record = {kind: {} for kind in KINDS}
    for kind in KINDS:
        for name, row in totals[kind].items():
            zeros = {key: 0 for key, value in row.items() if isinstance(value, int)}
            labels = dict(row["labels"])
            for label in expected.get((kind, name), ()):
                if folded_label(label) not in map(folded_label, labels):
                    labels[label] = zeros
            filled[kind][name] = row | {"labels": labels}
    return filled


def _if_any(**tables: Record) -> Record:
    return {key: table for key, table in tables.items() if table}


class ObjectsState:
    """The `objects` topic and those of `labels`, which follow the records at a slower rate."""

    def __init__(self, topics: Topics) -> None:
        self._topics = topics
        self.labels: set[str] = set()  # Folded. Those that were ever there stay.
        self._latest: Record | None = None
        self._statuses: Sequence[tuple[object, ...]] | None = None
        self.is_blind = False  # The last objects must not be retained as if they were still seen.
        self._sent_at = -math.inf

    def follow(self, record: Record) -> list[Publication]:
        self._latest = record
        statuses = [
            (
                each["id"],
                each["status"],
                each.get("stationary"),
                each.get("label"),
                _is_present(each),
            )
            for each in record["objects"]
        ]
        if statuses == self._statuses and time.monotonic() - self._sent_at < _OBJECTS_PERIOD_S:
            return []
        self._statuses, self._sent_at = statuses, time.monotonic()
        return self.messages()

    def messages(self) -> list[Publication]:
        if self._latest is None and not self.is_blind:
            return []
        record = self._latest or {"frame": None, "time": None}
        objects = [] if self.is_blind else record["objects"]
        listed = [{k: v for k, v in each.items() if k != "contours"} for each in objects]
        present = list(filter(_is_present, listed))
        content = {"frame": record["frame"], "time": record["time"], "count": len(present)}
        content["moving"] = sum(
            bool(each["bbox"] and not each.get("stationary")) for each in present
        )
        content["labels"] = Counter(filter(None, (each.get("label") for each in present)))
        self.labels |= set(map(folded_label, content["labels"]))
        states = {self._topics.objects: content | {"objects": listed}}
        for label in sorted(self.labels):
            ids = [each["id"] for each in present if label_matches(each.get("label"), label)]
            states[self._topics.occupancy(label)] = {"count": len(ids), "ids": ids}
        return [make_message("state", topic, state) for topic, state in states.items()]


def _is_present(tracked: Record) -> bool:
    is_there = tracked["status"] != "lost" or tracked.get("hidden")
    return bool(is_there and tracked.get("score", 1) >= PARAMS.min_score)
