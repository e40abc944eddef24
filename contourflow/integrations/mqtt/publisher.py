"""Passes one stream on to the broker, on a connection and with a last will of its own."""

import threading
from contextlib import suppress

from contourflow.client import Client, Record, Unavailable
from contourflow.integrations.mqtt.connection import OFFLINE, ONLINE, Connection
from contourflow.integrations.mqtt.discovery import Discovery
from contourflow.integrations.mqtt.options import Broker, Options
from contourflow.integrations.mqtt.queue import Message
from contourflow.integrations.mqtt.topics import ObjectsState, Topics, make_message, totals_messages

_READER = "mqtt"
_POLL_PERIOD_S = 2.0
_CLOSE_TIMEOUT_S = 2.5  # A service is killed 3 s after it is told to stop.


class Publisher:
    def __init__(self, options: Options, broker: Broker, stream: str, client: Client) -> None:
        self._options, self._client = options, client
        self.topics = topics = Topics(broker.root, stream)
        self._discovery = Discovery(options.discovery_prefix, topics)
        self._objects = ObjectsState(topics.objects)
        self._lock = threading.Lock()
        self._polling = threading.Lock()  # So that older totals never follow newer ones.
        self._ended, self._events_ended = threading.Event(), threading.Event()
        self._retained: set[str] = set()
        owned = [*topics.owned(), self._discovery.filter]
        self._connection = Connection(
            broker, topics.availability, owned, options.queue_megabytes * 1e6
        )

    def publish_records(self) -> None:
        """Returns when the run ends, or at `stop`."""
        try:
            polled = self._poll()  # Or a short file could end before its zones are known.
            for record in self._client.records():
                polled = polled or self._poll()
                with self._lock:
                    messages = self._objects.follow(record)
                    if self._options.tracks:
                        messages.append(make_message("record", self.topics.tracks, record))
                    self._connection.send(messages)
            self._events_ended.wait()
        finally:
            with self._lock:
                self._ended.set()
                self._connection.send(self._objects.messages())
            self._connection.close(_CLOSE_TIMEOUT_S)

    def publish_events(self) -> None:
        """The coordinator remembers how far this got, so the next is asked for only on delivery."""
        try:
            for event in self._client.events(reader=_READER):
                self._poll()
                messages = [
                    *self._snapshot(event),
                    make_message("event", self.topics.events, event),
                ]
                if self._events_ended.is_set() or not self._connection.deliver(messages):
                    return
        finally:
            self._events_ended.set()

    def publish_state(self) -> None:
        while not self._ended.wait(_POLL_PERIOD_S):
            answers = self._poll() is not None
            with self._lock:
                if not (answers or self._ended.is_set()):
                    self._connection.send([Message("state", self.topics.availability, OFFLINE)])
            self._connection.report_drops()

    def stop(self) -> None:
        self._events_ended.set()
        self._client.close()

    def _snapshot(self, event: Record) -> list[Message]:
        kind, name = ("zones", event["zone"]) if "zone" in event else ("lines", event["line"])
        # That of a deleted zone would stay retained.
        wanted = event.get("snapshot") and self.topics.place(kind, name) in self._retained
        while wanted and self._options.snapshots and not self._events_ended.is_set():
            with suppress(Unavailable):
                jpeg = self._client.snapshot(event["snapshot"])
                return [Message("snapshot", self.topics.snapshot(kind, name), jpeg)] if jpeg else []
        return []

    def _poll(self) -> bool | None:
        """Publish what records lack. Gives whether the totals were known, or None for no answer."""
        with self._polling:
            try:
                status = self._client.status()
            except Unavailable:
                return None
            health = {"state": status["state"], "source": status["source"]["state"]}
            health["fps"] = round(status["fps"] or 0)
            messages = [Message("state", self.topics.availability, ONLINE)]
            if status["totals"] is not None:
                messages += self._totals(status["totals"])
            messages.append(make_message("state", self.topics.status, health))
            with self._lock:
                if not self._ended.is_set():
                    self._connection.send([*messages, *self._objects.messages()])
        return status["totals"] is not None

    def _totals(self, totals: Record) -> list[Message]:
        """Zones that were deleted, in this run or since an earlier one, must not stay retained."""
        options = self._options
        messages = self._discovery.messages(totals, options.snapshots) if options.discovery else []
        messages += totals_messages(self.topics, totals)
        before = self._retained | self._connection.pop_found()
        self._retained = {each.topic for each in messages}
        gone = before - self._retained
        gone |= {f"{topic}/snapshot" for topic in gone if self.topics.is_place(topic)}
        return messages + [Message("state", topic, b"") for topic in gone]
