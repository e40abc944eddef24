"""A connection to the broker that reconnects by itself."""

import logging
import secrets
import socket
import ssl
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion

from contourflow.errors import InputError
from contourflow.integrations.mqtt.options import PASSWORD_VARIABLE, Broker
from contourflow.integrations.mqtt.queue import Publication, SendQueue, SizeLimit

log = logging.getLogger(__name__)

ONLINE, OFFLINE = b"online", b"offline"
_KEEPALIVE_S = 10
_TIMEOUT_S = 5
_RETRY_S = 1
# Paho would queue without end for a broker that has stopped reading, so it gets few at a time.
_WINDOW = 32


class Unreachable(InputError):
    """The broker cannot be reached. Unlike a refusal, this may be temporary."""


def _new_client_id() -> str:
    return f"contourflow{secrets.token_hex(6)}"


def _make_client(broker: Broker, client_id: str) -> paho.Client:
    client = paho.Client(CallbackAPIVersion.VERSION2, client_id, reconnect_on_failure=False)
    client.connect_timeout = _TIMEOUT_S
    if broker.user:
        client.username_pw_set(broker.user, broker.password)
    if broker.tls:
        client.tls_set_context(broker.tls)
    return client


def try_broker(broker: Broker) -> None:
    """Log in once. Raises InputError with the cause and the remedy."""
    client, answers = _make_client(broker, _new_client_id()), []
    client.on_connect = lambda _client, _data, _flags, reason, _more: answers.append(reason)
    deadline = time.monotonic() + _TIMEOUT_S
    try:
        client.connect(broker.host, broker.port, _TIMEOUT_S)
    except (OSError, ValueError) as error:
        raise _failure(broker, error) from None
    while not answers and time.monotonic() < deadline and client.loop(0.1) == paho.MQTT_ERR_SUCCESS:
        pass
    client.disconnect()
    if not answers:
        needed = "a client certificate (cert_file)" if broker.tls else "TLS (mqtts://)"
        raise Unreachable(
            f"mqtt: {broker} does not answer as a broker: check the port, "
            f"and whether it wants {needed}"
        )
    if answers[0].is_failure:
        raise InputError(_refusal(broker, answers[0]))


def delete_retained(broker: Broker, filters: Sequence[str], marker: str) -> bool:
    """False if the broker did not finish. `marker` is a topic that one of the filters takes."""
    client, markers = _make_client(broker, _new_client_id()), []

    def on_message(_client: Any, _data: Any, message: paho.MQTTMessage) -> None:
        if message.retain:
            client.publish(message.topic, b"", retain=True)
        elif message.topic == marker:  # It comes after all that was sent before it.
            markers.append(message)
            if len(markers) == 1:
                client.publish(marker)

    def on_connect(*_: Any) -> None:
        client.subscribe([(each, 0) for each in filters])
        client.publish(marker)

    client.on_connect, client.on_message = on_connect, on_message
    deadline = time.monotonic() + _KEEPALIVE_S
    with suppress(OSError, ValueError):
        client.connect(broker.host, broker.port, _KEEPALIVE_S)
        while len(markers) < 2 and time.monotonic() < deadline and not client.loop(0.1):
            pass
        client.disconnect()
    return len(markers) == 2


def _failure(broker: Broker, error: Exception) -> InputError:
    if isinstance(error, ssl.SSLCertVerificationError):
        return InputError(
            f"mqtt: the certificate of {broker} is not trusted ({error.verify_message}): use the "
            "host name that it bears, and give its authority as ca_file or in SSL_CERT_FILE"
        )
    if broker.tls and isinstance(error, ssl.SSLError | ConnectionResetError):
        return InputError(f"mqtt: {broker} does not speak TLS: use its TLS port, or mqtt://")
    is_name = isinstance(error, socket.gaierror | ValueError)
    cause = "its name is unknown" if is_name else getattr(error, "strerror", None) or "no answer"
    return Unreachable(
        f"mqtt: cannot reach the broker at {broker}: {cause}; check the host and port, and that "
        "it runs (or set wait = true under [mqtt] to start without it)"
    )


def _refusal(broker: Broker, reason: Any) -> str:
    if reason not in ("Not authorized", "Bad user name or password"):
        return f"mqtt: {broker} refuses the connection: {reason}; see the broker's log"
    cause = f"the user {broker.user!r} or its password" if broker.user else "anonymous users"
    return (
        f"mqtt: {broker} refuses {cause} ({reason}): name the user as in mqtt://USER@HOST, "
        f"and put the password in {PASSWORD_VARIABLE}"
    )


class Connection:
    """`availability` is a topic. `pop_found` returns the retained topics under `owned`."""

    def __init__(
        self, broker: Broker, availability: str, owned: Sequence[str], queue_bytes: float
    ) -> None:
        self._broker, self._availability, self._owned = broker, availability, owned
        self._queue = SendQueue(queue_bytes)
        self._changed = threading.Condition()
        self._found: set[str] = set()
        self._connected = self._lost = self._closed = False
        self._in_flight: list[Publication] = []  # Taken from the queue, and not yet delivered.
        self._published: set[int] = set()  # Paho's ids for those that it has just delivered.
        self._by_id: dict[int, Publication] = {}
        self._limit = SizeLimit()
        self._too_large: set[str] = set()  # Topics that were warned of.
        self._problem: str | None = None
        self._client_id = _new_client_id()
        threading.Thread(target=self._run, name="mqtt", daemon=True).start()

    def send(self, messages: Sequence[Publication]) -> None:
        with self._changed:
            for message in messages:
                self._queue.put(message)
            self._changed.notify_all()

    def deliver(self, events: Sequence[Publication]) -> bool:
        """Wait until the broker has them, however long it is away. False if closed first."""

        def is_delivered() -> bool:
            kinds = {message.kind for message in self._in_flight}
            return not (self._queue.has_events() or kinds & {"event", "snapshot"})

        self.send(events)
        with self._changed:
            self._changed.wait_for(lambda: self._closed or is_delivered())
            return is_delivered()

    def pop_found(self) -> set[str]:
        with self._changed:
            found, self._found = self._found, set()
        return found

    def report_drops(self) -> None:
        with self._changed:
            dropped = self._queue.pop_dropped() if self._connected or self._closed else {}
        if dropped:
            counts = " and ".join(f"{count} {kind}s" for kind, count in dropped.items())
            log.warning(
                "the queue for %s was full: the oldest %s were dropped", self._broker, counts
            )

    def close(self, timeout_s: float) -> None:
        """Deliver what waits, if that takes no longer than `timeout_s`, and go offline."""
        deadline = time.monotonic() + timeout_s
        for last in ([], [Publication("state", self._availability, OFFLINE)]):
            self.send(last)
            with self._changed:
                delivered = self._changed.wait_for(self._is_idle, deadline - time.monotonic())
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        self.report_drops()
        if delivered:  # Otherwise the broker publishes the last will.
            self._client.disconnect()
            # Paho's thread sends DISCONNECT; without it the broker would send the will too.
            self._client.loop_stop()
        else:
            log.warning("%s did not get the last messages", self._broker)

    def _is_idle(self) -> bool:
        return self._connected and not self._queue and not self._in_flight

    def _open(self) -> None:
        """A new client for each connection, as paho would repeat a refused message for ever."""
        self._client = client = _make_client(self._broker, self._client_id)
        client.will_set(self._availability, OFFLINE, qos=1, retain=True)
        client.on_connect, client.on_disconnect = self._on_connect, self._on_disconnect
        client.on_publish, client.on_message = self._on_publish, self._on_message
        try:
            client.connect(self._broker.host, self._broker.port, _KEEPALIVE_S)
        except (OSError, ValueError):
            self._on_disconnect()
        else:
            client.loop_start()

    def _run(self) -> None:
        while True:
            self._open()
            while message := self._next_message():
                self._publish(message)
            with self._changed:
                if self._changed.wait_for(lambda: self._closed, _RETRY_S):
                    return
                self._limit.note_disconnect(self._in_flight)
                for message in reversed(self._in_flight):
                    self._queue.put_back(message)
                self._in_flight, self._by_id, self._published = [], {}, set()
                self._lost = False

    def _wait_for(self, condition: Callable[[], object]) -> bool:
        """False if the connection ends first. The caller holds the lock."""
        self._changed.wait_for(lambda: self._closed or self._lost or condition())
        return not (self._closed or self._lost)

    def _can_send(self) -> bool:
        is_trying = any(map(self._limit.is_untried, self._in_flight))
        has_room = len(self._in_flight) < _WINDOW and not is_trying
        return self._connected and has_room and bool(self._queue)

    def _next_message(self) -> Publication | None:
        with self._changed:
            while self._wait_for(self._can_send):
                message = self._queue.take()
                if self._limit.excludes(message):
                    self._warn_of_size(message)
                    self._changed.notify_all()
                elif self._limit.is_untried(message) and self._in_flight:
                    self._queue.put_back(message)
                    self._wait_for(lambda: not self._in_flight)
                else:
                    self._in_flight.append(message)
                    return message
        return None

    def _publish(self, message: Publication) -> None:
        qos = int(message.kind != "record" or self._limit.is_untried(message))
        # Outside the lock, since paho holds its own while it calls back.
        retain = message.kind in ("state", "snapshot")
        sent = self._client.publish(message.topic, message.payload, qos, retain)
        with self._changed:
            self._by_id[sent.mid] = message
            self._clear_delivered()

    def _clear_delivered(self) -> None:
        """Paho may report a delivery before `publish` has given its id."""
        for message_id in self._published & self._by_id.keys():
            self._published.remove(message_id)
            message = self._by_id.pop(message_id)
            self._in_flight.remove(message)
            self._limit.note_accepted(message)
        self._changed.notify_all()

    def _warn_of_size(self, message: Publication) -> None:
        if message.topic not in self._too_large:
            self._too_large.add(message.topic)
            log.warning(
                "%s hangs up on large messages, so those of about %d bytes or more on %s are left "
                "out: raise its limit (max_packet_size in Mosquitto) and restart it",
                *(self._broker, message.size, message.topic),
            )

    def _on_connect(
        self, client: paho.Client, _data: Any, _flags: Any, reason: Any, _: Any
    ) -> None:
        if reason.is_failure:
            self._warn_once(_refusal(self._broker, reason).removeprefix("mqtt: "))
            return
        if self._problem:
            log.warning("the broker at %s is back", self._broker)
        client.subscribe([(topic, 0) for topic in (self._availability, *self._owned)])
        with self._changed:
            self._connected, self._problem = True, None
            self._queue.repeat_states()
            self._changed.notify_all()

    def _on_disconnect(self, *_: Any) -> None:
        with self._changed:
            self._connected, self._lost = False, True
            self._changed.notify_all()
        if not (self._closed or self._problem):
            self._warn_once(f"the broker at {self._broker} is away; queueing and trying again")

    def _on_publish(self, _client: Any, _data: Any, message_id: int, *_: Any) -> None:
        with self._changed:
            self._published.add(message_id)
            self._clear_delivered()

    def _on_message(self, _client: Any, _data: Any, message: paho.MQTTMessage) -> None:
        with self._changed:
            if message.topic != self._availability:
                self._found |= {message.topic} if message.retain else set()
            elif message.retain:
                return  # From before this connection, whose own message is on its way.
            elif message.payload == OFFLINE and self._queue.state_of(message.topic) == ONLINE:
                # The will of a node whose machine died comes late, after its successor's ONLINE.
                self._queue.repeat_states()
                self._changed.notify_all()

    def _warn_once(self, problem: str) -> None:
        if problem != self._problem:
            log.warning("%s", problem)
        self._problem = problem
