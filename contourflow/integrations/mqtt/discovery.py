"""Home Assistant's discovery messages: a device for each stream, with its sensors."""

import re
import zlib
from collections.abc import Iterable, Iterator
from importlib.metadata import version

from contourflow.client import Record
from contourflow.integrations.alerts import ALERT_TYPES
from contourflow.integrations.mqtt.queue import Publication
from contourflow.integrations.mqtt.topics import KINDS, Topics, make_message

_ANY = "'ON' if value_json.count else 'OFF'"
_COUNT = "value_json.count"
_MOVING = "'ON' if value_json.moving else 'OFF'"
# What was parked there already has not arrived.
_IS_PARKED = "value_json.type == 'enter' and value_json.get('stationary')"
_EVENT = f"dict(value_json, event_type='present' if {_IS_PARKED} else value_json.type) | tojson"
_ALERT = "dict(value_json, event_type=value_json.type) | tojson"
_EVENT_TYPES = {"event_types": ["enter", "present", "leave", "stay", "cross"]}
_MOTION = {"device_class": "motion"}
_OCCUPANCY = {"device_class": "occupancy"}
_MEASURED = {"state_class": "measurement"}
_GROWING = {"state_class": "total_increasing"}
_DIAGNOSTIC = {"entity_category": "diagnostic"}


def _identifier(text: str) -> str:
    """Few characters are allowed. The checksum separates names that differ only in the others."""
    return f"{re.sub('[^A-Za-z0-9]+', '_', text)[:60]}_{zlib.crc32(text.encode()):08x}"


class Discovery:
    def __init__(self, prefix: str, topics: Topics) -> None:
        self._prefix, self._topics = prefix, topics
        self._node = _identifier(topics.base)
        self._device = {
            "identifiers": [self._node],
            "name": topics.base.replace("/", " "),
            "model": "contourflow",
            "sw_version": version("contourflow"),
        }
        self.filter = f"{prefix}/+/{self._node}/+/config"

    def messages(
        self, totals: Record, snapshots: bool, labels: Iterable[str] = ()
    ) -> list[Publication]:
        topics = self._topics
        camera = "'ON' if value_json.source == 'ok' else 'OFF'"
        link = _DIAGNOSTIC | {"device_class": "connectivity"}
        rate = _DIAGNOSTIC | _MEASURED | {"unit_of_measurement": "fps"}
        entities = [
            self._reading("sensor", "Objects", topics.objects, _COUNT, _MEASURED),
            self._reading("binary_sensor", "Presence", topics.objects, _ANY, _OCCUPANCY),
            self._reading("binary_sensor", "Motion", topics.objects, _MOVING, _MOTION),
            self._reading("binary_sensor", "Camera", topics.status, camera, link),
            self._reading("sensor", "Frame rate", topics.status, "value_json.fps", rate),
            self._reading("event", "Alert", topics.alerts, _ALERT, {"event_types": ALERT_TYPES}),
        ]
        for label in labels:
            # Known by its topic, as a label may spell a zone's name.
            topic, named = topics.occupancy(label), _OCCUPANCY | {"name": f"{label} occupancy"}
            entities.append(self._reading("binary_sensor", topic, topic, _ANY, named))
        if snapshots:
            config = {"name": "Latest object", "image_topic": topics.alert_snapshot}
            entities.append(self._entity("image", topics.alert_snapshot, config))
        if totals["zones"] or totals["lines"]:
            entities.append(self._reading("event", "Event", topics.events, _EVENT, _EVENT_TYPES))
        for name, row in totals["zones"].items():
            entities += self._zone(name, row)
        for name, row in totals["lines"].items():
            entities += self._line(name, row)
        for kind in KINDS if snapshots else ():
            for name in totals[kind]:
                topic = topics.snapshot(kind, name)
                config = {"name": f"{name} snapshot", "image_topic": topic}
                entities.append(self._entity("image", topic, config))
        return entities

    def _zone(self, name: str, row: Record) -> Iterator[Publication]:
        topics = self._topics
        topic = topics.place("zones", name)
        yield self._reading("binary_sensor", f"{name} occupied", topic, _ANY, _OCCUPANCY)
        yield self._reading("sensor", f"{name} objects", topic, _COUNT, _MEASURED)
        yield self._counter(f"{name} entries", topics.zone_totals(name), "enter", _GROWING)
        for label in row["labels"]:
            topic = topics.label("zones", name, label)
            yield self._counter(f"{name} {label} objects", topic, "count", _MEASURED)
            yield self._counter(f"{name} {label} entries", topic, "enter", _GROWING)

    def _line(self, name: str, row: Record) -> Iterator[Publication]:
        for side, text in row["directions"].items():
            way = f"to the {side}" if text == side else text
            topic = self._topics.place("lines", name)
            # It keeps its id, and so its history, when the direction is given a name.
            more = _GROWING | {"name": f"{name} {way}"}
            yield self._reading(
                "sensor", f"{name} to the {side}", topic, f"value_json.{side}", more
            )
            for label in row["labels"]:
                topic = self._topics.label("lines", name, label)
                yield self._counter(f"{name} {label} {way}", topic, side, _GROWING)

    def _counter(self, name: str, topic: str, key: str, more: Record) -> Publication:
        """Known by its topic, since a name and a label may together spell another's name."""
        identity = f"{topic.removeprefix(self._topics.base)} {key}"
        return self._reading("sensor", identity, topic, f"value_json.{key}", more | {"name": name})

    def _reading(
        self, component: str, name: str, topic: str, value: str, more: Record
    ) -> Publication:
        # Home Assistant runs the template, so users' names never go into it.
        config = {"name": name, "state_topic": topic, "value_template": "{{ " + value + " }}"}
        return self._entity(component, name, config | more)

    def _entity(self, component: str, identity: str, config: Record) -> Publication:
        common = {
            "unique_id": f"{self._node}_{_identifier(identity)}",
            "availability_topic": self._topics.availability,
            "device": self._device,
        }
        topic = f"{self._prefix}/{component}/{self._node}/{_identifier(identity)}/config"
        return make_message("state", topic, config | common)
