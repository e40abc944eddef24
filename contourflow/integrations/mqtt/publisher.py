"""Passes one stream on to the broker, on a connection and with a last will of its own."""

import threading
import time

from contourflow.client import Record, Unavailable
from contourflow.integrations.alerts import ALERT_TYPES, Alerts
from contourflow.integrations.mqtt.connection import OFFLINE, ONLINE, Connection, delete_retained
from contourflow.integrations.mqtt.discovery import Discovery
from contourflow.integrations.mqtt.options import Broker, MqttOptions
from contourflow.integrations.mqtt.queue import Publication
from contourflow.integrations.mqtt.topics import (
    KINDS,
    ObjectsState,
    Topics,
    labels_in,
    make_message,
    totals_messages,
    with_zeros,
)
from contourflow.labels import ALL_CLASSES, VEHICLE, folded_label, label_matches
from contourflow.pipeline.launch.model import Launch
from contourflow.pipeline.launch.processes import socket_folder

_READER = "mqtt"
_POLL_PERIOD_S = 2.0
_PATIENCE_S = 5  # A restart of a stage, or a short break in a feed, is not announced.
_CLOSE_TIMEOUT_S = 2.5  # A service is killed 3 s after it is told to stop.


class Publisher:
    def __init__(self, options: MqttOptions, broker: Broker, alerts: Alerts) -> None:
        self._options, self._alerts, self._client = options, alerts, alerts.client
        self.topics = topics = Topics(broker.root, alerts.stream)
        self._discovery = Discovery(options.discovery_prefix, topics)
        self._objects = ObjectsState(topics)
        self._lock = threading.Lock()
        self._polling = threading.Lock()  # So that older totals never follow newer ones.
        self._ended = threading.Event()
        self._retained: set[str] = set()
        self._totals: Record | None = None  # These three as last polled.
        self._places: Record = {}
        self._classes: list[str] | None = None
        # Labels' topics come first, so that they are known before their entities are judged.
        owned = [*topics.owned(), self._discovery.filter]
        self._connection = Connection(
            broker, topics.availability, owned, options.queue_megabytes * 1e6
        )

    def publish_records(self) -> None:
        """Returns when the run ends, or its alerts are stopped."""
        try:
            polled = self._poll()  # Or a short file could end before its zones are known.
            for record in self._client.records():
                polled = polled or self._poll()
                with self._lock:
                    messages = self._objects.follow(record)
                    if self._options.tracks:
                        messages.append(make_message("record", self.topics.tracks, record))
                    self._connection.send(messages)
            self._alerts.stopped.wait()
        finally:
            with self._lock:
                self._ended.set()
                self._connection.send(self._objects.messages())
            self._connection.close(_CLOSE_TIMEOUT_S)

    def publish_events(self) -> None:
        self._alerts.pass_on(_READER, self._deliver)

    def publish_state(self) -> None:
        while not self._ended.wait(_POLL_PERIOD_S):
            if self._poll() is None:
                with self._polling:
                    self._publish([], is_blind=True)
            self._connection.report_drops()

    def _deliver(self, event: Record) -> bool:
        topics, is_alert = self.topics, event["type"] in ALERT_TYPES
        if is_alert and event["label"]:
            with self._lock:
                self._objects.labels.add(folded_label(event["label"]))
        self._poll()
        if is_alert:
            message = make_message("event", topics.alerts, self._alerts.with_links(event))
            image_topic, is_shown = topics.alert_snapshot, True
        else:
            message = make_message("event", topics.events, event)
            place = ("zones", event["zone"]) if "zone" in event else ("lines", event["line"])
            # That of a deleted zone would stay retained.
            image_topic, is_shown = topics.snapshot(*place), topics.place(*place) in self._retained
        jpeg = self._alerts.image_of(event) if is_shown and self._options.snapshots else None
        image = [Publication("snapshot", image_topic, jpeg)] if jpeg else []
        return not self._alerts.stopped.is_set() and self._connection.deliver([*image, message])

    def _poll(self) -> bool | None:
        """Publish what records lack. Gives whether the totals were known, or None for no answer."""
        with self._polling:
            try:
                status, places = self._client.status(), self._client.zones()
            except Unavailable:
                return None
            problem = _problem_in(status)
            health = {"state": status["state"], "source": status["source"]["state"]}
            health |= {"fps": round(status["fps"] or 0)} | ({"problem": problem} if problem else {})
            if status["view"] and status["view"]["paused"]:
                health["events_paused"] = True
            messages = [make_message("state", self.topics.status, health)]
            if status["totals"] is not None:
                self._totals, self._places, self._classes = (
                    status["totals"],
                    places,
                    status["classes"],
                )
            self._publish(messages, is_blind=bool(problem))
        return status["totals"] is not None

    def _publish(self, messages: list[Publication], is_blind: bool) -> None:
        """Offline comes before the emptied counts, and online after the real ones."""
        messages = [*self._totals_messages(is_blind), *messages]
        availability = Publication(
            "state", self.topics.availability, OFFLINE if is_blind else ONLINE
        )
        with self._lock:
            if not self._ended.is_set():
                self._objects.is_blind = is_blind
                messages += self._objects.messages()
                messages.insert(0 if is_blind else len(messages), availability)
                self._connection.send(messages)

    def _totals_messages(self, is_blind: bool) -> list[Publication]:
        """Zones that were deleted, in this run or since an earlier one, must not stay retained."""
        if (totals := self._totals) is None:
            return []
        before = self._retained | self._connection.pop_found()
        expected = {
            (kind, place["name"]): self._expected_labels(kind, place, before)
            for kind in KINDS
            for place in self._places[kind]
        }
        messages = totals_messages(self.topics, totals, expected, is_blind)
        named = {folded_label(each) for each in self._classes or ()} - {ALL_CLASSES}
        with self._lock:
            self._objects.labels |= named | set(labels_in(before, self.topics.occupancy("")))
            labels = sorted(self._objects.labels)
        if self._options.discovery:
            filled = with_zeros(totals, expected)
            messages[:0] = self._discovery.messages(filled, self._options.snapshots, labels)
        self._retained = {*(each.topic for each in messages), *map(self.topics.occupancy, labels)}
        gone = before - self._retained
        gone |= {f"{topic}/snapshot" for topic in gone if self.topics.is_place(topic)}
        return messages + [Publication("state", topic, b"") for topic in gone]

    def _expected_labels(self, kind: str, place: Record, retained: set[str]) -> list[str]:
        """Those that are named, and those of an earlier run, whose entities must stay."""
        earlier = labels_in(retained, self.topics.label(kind, place["name"], ""))
        wanted = place.get("labels") or [ALL_CLASSES]
        named = map(folded_label, [*wanted, *(self._classes or ())])
        labels = [*earlier, *(n for n in named if n not in (ALL_CLASSES, VEHICLE))]
        return [label for label in labels if any(label_matches(label, each) for each in wanted)]


def withdraw_removed(options: MqttOptions, broker: Broker, launch: Launch) -> None:
    """A camera that has been taken out of the running graph leaves nothing retained."""
    marks = socket_folder(launch)
    for stream in launch.streams:
        (marks / f"{stream}.mqtt").touch()
    for mark in (each for each in marks.glob("*.mqtt") if each.stem not in launch.streams):
        topics = Topics(broker.root, mark.stem)
        filters = [*topics.all(), Discovery(options.discovery_prefix, topics).filter]
        while not delete_retained(broker, filters, f"{topics.base}/removed"):
            time.sleep(_POLL_PERIOD_S)
        mark.unlink(missing_ok=True)


def _problem_in(status: Record) -> str | None:
    """Why the stream has not known for a while who is there."""
    source = status["source"]
    is_silent = source["state"] == "stalled" or (source["live"] and source["state"] != "ok")
    if is_silent and source["silent_s"] >= _PATIENCE_S:
        return "no frames are coming"
    if down := [each["node"] for each in status["down"] if each["seconds"] >= _PATIENCE_S]:
        return f"down: {', '.join(down)}"
    is_failing = status["failures"] >= _PATIENCE_S * max(status["fps"] or 0, 1)
    return "tracking fails on every frame" if is_failing else None
