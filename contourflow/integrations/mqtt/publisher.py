"""Passes one stream on to the broker, on a connection and with a last will of its own."""

import threading

from contourflow.client import Client, Unavailable
from contourflow.integrations.mqtt.connection import OFFLINE, ONLINE, Connection
from contourflow.integrations.mqtt.discovery import Discovery
from contourflow.integrations.mqtt.options import Broker, Options
from contourflow.integrations.mqtt.queue import Message
from contourflow.integrations.mqtt.topics import Topics, Totals, make_message

_POLL_PERIOD_S = 2.0
_CLOSE_TIMEOUT_S = 2.5  # A service is killed 3 s after it is told to stop.


class Publisher:
    def __init__(self, options: Options, broker: Broker, stream: str, client: Client) -> None:
        self._options, self._client = options, client
        self.topics = topics = Topics(broker.root, stream)
        self._discovery = Discovery(options.discovery_prefix, topics)
        self._totals = Totals(topics)
        self._lock = threading.Lock()
        self._ended = threading.Event()
        self._retained: set[str] = set()
        owned = [f"{topics.base}/zones/+", f"{topics.base}/lines/+", self._discovery.filter]
        self._connection = Connection(
            broker, topics.availability, owned, options.queue_megabytes * 1e6
        )

    def publish_records(self) -> None:
        """Returns when the run ends, or the client is closed."""
        try:
            polled = self._poll()  # Or a short file could end before its zones are known.
            for record in self._client.records():
                polled = polled or self._poll()
                with self._lock:
                    messages = self._totals.follow(record)
                    if self._options.tracks:
                        messages.append(make_message("record", self.topics.tracks, record))
                    self._connection.send(messages)
        finally:
            with self._lock:
                self._ended.set()
                self._connection.send(self._totals.objects())
            self._connection.close(_CLOSE_TIMEOUT_S)

    def publish_state(self) -> None:
        while not self._ended.wait(_POLL_PERIOD_S):
            answers = self._poll()
            with self._lock:
                if not (answers or self._ended.is_set()):
                    self._connection.send([Message("state", self.topics.availability, OFFLINE)])
            self._connection.report_drops()

    def _poll(self) -> bool:
        """Publish what records lack: the source's state, and which zones and lines there are."""
        try:
            zone_set, status = self._client.zones(), self._client.status()
        except Unavailable:
            return False
        zones, lines = zone_set["zones"], zone_set["lines"]
        health = {"state": status["state"], "source": status["source"]["state"]}
        with self._lock:
            if self._ended.is_set():
                return True
            self._totals.set_zones(zones, lines)
            messages = self._discovery.messages(zones, lines) if self._options.discovery else []
            messages += self._totals.zone_states()
            if status["state"] != "starting":  # Until then, zones that were drawn may be missing.
                messages += self._deletions({each.topic for each in messages})
            self._connection.send(
                [
                    Message("state", self.topics.availability, ONLINE),
                    *messages,
                    *self._totals.objects(),
                    make_message(
                        "state", self.topics.status, health | {"fps": round(status["fps"] or 0)}
                    ),
                ]
            )
        return True

    def _deletions(self, kept: set[str]) -> list[Message]:
        """Zones that were deleted, in this run or since an earlier one, must not stay retained."""
        before, self._retained = self._retained | self._connection.pop_found(), kept
        return [Message("state", topic, b"") for topic in before - kept]
