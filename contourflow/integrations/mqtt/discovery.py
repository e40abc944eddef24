"""Home Assistant's discovery messages: a device for each stream, with its sensors."""

import re
import zlib
from importlib.metadata import version

from contourflow.client import Record
from contourflow.integrations.mqtt.queue import Message
from contourflow.integrations.mqtt.topics import Topics, make_message

_ANY = "'ON' if value_json.count else 'OFF'"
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

    def messages(self, zones: list[Record], lines: list[Record]) -> list[Message]:
        topics = self._topics
        camera = "'ON' if value_json.source == 'ok' else 'OFF'"
        link = _DIAGNOSTIC | {"device_class": "connectivity"}
        rate = _DIAGNOSTIC | _MEASURED | {"unit_of_measurement": "fps"}
        entities = [
            ("sensor", "Objects", topics.objects, "value_json.count", _MEASURED),
            ("binary_sensor", "Presence", topics.objects, _ANY, _OCCUPANCY),
            ("binary_sensor", "Camera", topics.status, camera, link),
            ("sensor", "Frame rate", topics.status, "value_json.fps", rate),
        ]
        for name in (zone["name"] for zone in zones):
            entities += [
                ("binary_sensor", f"{name} occupied", topics.zone(name), _ANY, _OCCUPANCY),
                ("sensor", f"{name} objects", topics.zone(name), "value_json.count", _MEASURED),
            ]
        entities += [
            ("sensor", f"{name} to the {side}", topics.line(name), f"value_json.{side}", _GROWING)
            for name in (line["name"] for line in lines)
            for side in ("left", "right")
        ]
        return [self._entity(*entity) for entity in entities]

    def _entity(self, component: str, name: str, topic: str, value: str, more: Record) -> Message:
        # Home Assistant runs the template, so users' names never go into it.
        config = {
            "name": name,
            "unique_id": f"{self._node}_{_identifier(name)}",
            "state_topic": topic,
            "value_template": "{{ " + value + " }}",
            "availability_topic": self._topics.availability,
            "device": self._device,
        }
        config_topic = f"{self._prefix}/{component}/{self._node}/{_identifier(name)}/config"
        return make_message("state", config_topic, config | more)
