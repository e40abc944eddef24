"""What one stream says on which topic. See docs/integrations.md."""

import json
import math
import time
from collections import Counter, defaultdict
from types import SimpleNamespace
from typing import Any
from urllib.parse import quote

from contourflow.client import Record
from contourflow.integrations.mqtt.queue import Kind, Message
from contourflow.zones import Zone, update_zones

_OBJECTS_PERIOD_S = 1.0


def make_message(kind: Kind, topic: str, content: Any) -> Message:
    text = json.dumps(content, ensure_ascii=False, separators=(",", ":"))
    return Message(kind, topic, text.encode())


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
        self.status = f"{self.base}/status"

    def zone(self, name: str) -> str:
        return f"{self.base}/zones/{topic_level(name)}"

    def line(self, name: str) -> str:
        return f"{self.base}/lines/{topic_level(name)}"


class Totals:
    """Follows the records: which objects there are, who is in each zone, and who has crossed."""

    def __init__(self, topics: Topics) -> None:
        self._topics = topics
        self._latest: Record | None = None
        self._statuses: list[tuple[int, str]] | None = None
        self._sent_at = -math.inf
        self._zones: list[Record] = []
        self._lines: list[str] = []
        self._inside: dict[str, set[int]] = {}
        self._crossings: dict[str, Counter[str]] = defaultdict(Counter)

    def follow(self, record: Record) -> list[Message]:
        is_first, self._latest = self._latest is None, record
        if is_first:
            self._inside = _occupants(self._zones, record)
        when = {"frame": record["frame"], "time": record["time"]}
        events = record.get("events", [])
        for event in events:
            self._count(event)
        messages = [make_message("event", self._topics.events, event | when) for event in events]
        statuses = [(each["id"], each["status"]) for each in record["objects"]]
        if statuses != self._statuses or time.monotonic() - self._sent_at >= _OBJECTS_PERIOD_S:
            self._statuses, self._sent_at = statuses, time.monotonic()
            messages += self.objects()
        return messages + (self.zone_states() if events or is_first else [])

    def set_zones(self, zones: list[Record], lines: list[Record]) -> None:
        for deleted in {z["name"] for z in self._zones} - {z["name"] for z in zones}:
            self._inside.pop(deleted, None)
        self._zones, self._lines = zones, [line["name"] for line in lines]

    def objects(self) -> list[Message]:
        if (record := self._latest) is None:
            return []
        listed = [{k: v for k, v in each.items() if k != "contours"} for each in record["objects"]]
        count = sum(each["status"] != "lost" for each in listed)
        content = {"frame": record["frame"], "time": record["time"], "count": count}
        return [make_message("state", self._topics.objects, content | {"objects": listed})]

    def zone_states(self) -> list[Message]:
        states: dict[str, Record] = {}
        for zone in self._zones:
            ids = sorted(self._inside.get(zone["name"], ()))
            states[self._topics.zone(zone["name"])] = {"count": len(ids), "ids": ids}
        for name in self._lines:
            crossed = self._crossings[name]
            states[self._topics.line(name)] = {side: crossed[side] for side in ("left", "right")}
        return [make_message("state", topic, content) for topic, content in states.items()]

    def _count(self, event: Record) -> None:
        if event["type"] == "cross":
            self._crossings[event["line"]][event["to"]] += 1
        elif event["type"] == "enter":
            self._inside.setdefault(event["zone"], set()).add(event["id"])
        elif event["type"] == "leave":
            self._inside.get(event["zone"], set()).discard(event["id"])


def _occupants(zones: list[Record], record: Record) -> dict[str, set[int]]:
    """Events tell of changes alone, so a node that joins late must see who is already inside."""
    result: Any = SimpleNamespace(objects=[SimpleNamespace(**each) for each in record["objects"]])
    _, entries = update_zones([Zone(**zone) for zone in zones], [], None, result)
    return {z["name"]: {e["id"] for e in entries if e["zone"] == z["name"]} for z in zones}
