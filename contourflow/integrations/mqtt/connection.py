"""A connection to the broker that mends itself, and that nobody has to wait for."""

import logging
import secrets
import socket
import ssl
import threading
import time
from collections.abc import Sequence
from typing import Any

from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion

from contourflow.errors import InputError
from contourflow.integrations.mqtt.options import PASSWORD_VARIABLE, Broker
from contourflow.integrations.mqtt.outbox import Letter, Outbox

log = logging.getLogger(__name__)

ONLINE, OFFLINE = b"online", b"offline"
_KEEPALIVE_S = 10
_ANSWER_S = 5
_LONGEST_RETRY_S = 4
# Paho would queue without end for a broker that has stopped reading, so it gets few at a time.
_WINDOW = 32


class Unreachable(InputError):
    """The broker is not there, which may pass, unlike a refusal."""


def _make_client(broker: Broker) -> paho.Client:
    client = paho.Client(CallbackAPIVersion.VERSION2, f"contourflow{secrets.token_hex(6)}")
    client.connect_timeout = _ANSWER_S
    if broker.user:
        client.username_pw_set(broker.user, broker.password)
    if broker.tls:
        client.tls_set_context(broker.tls)
    return client


def try_broker(broker: Broker) -> None:
    """Log in once. Raises InputError with the cause and the remedy."""
    client, answers = _make_client(broker), []
    client.on_connect = lambda _client, _data, _flags, reason, _more: answers.append(reason)
    deadline = time.monotonic() + _ANSWER_S
    try:
        client.connect(broker.host, broker.port, _ANSWER_S)
    except (OSError, ValueError) as error:
        raise _failure(broker, error) from None
    while not answers and time.monotonic() < deadline and client.loop(0.1) == paho.MQTT_ERR_SUCCESS:
        pass
    client.disconnect()
    if not answers:
        wish = "a client certificate (cert_file)" if broker.tls else "TLS (mqtts://)"
        raise Unreachable(
            f"mqtt: {broker} does not answer as a broker: check the port, "
            f"and whether it wants {wish}"
        )
    if answers[0].is_failure:
        raise InputError(_refusal(broker, answers[0]))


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
    """`availability` is a topic. What the broker retains under `owned` is told by `pop_found`."""

    def __init__(
        self, broker: Broker, availability: str, owned: Sequence[str], queue_bytes: float
    ) -> None:
        self._broker, self._availability, self._owned = broker, availability, owned
        self._outbox = Outbox(queue_bytes)
        self._changed = threading.Condition()
        self._found: set[str] = set()
        self._connected = False
        self._in_flight = 0
        self._trouble: str | None = None
        self._closed = False
        self._client = client = _make_client(broker)
        client.will_set(availability, OFFLINE, qos=1, retain=True)
        client.reconnect_delay_set(1, _LONGEST_RETRY_S)
        client.max_queued_messages_set(32 * _WINDOW)
        client.on_connect, client.on_disconnect = self._on_connect, self._on_loss
        client.on_connect_fail = self._on_loss
        client.on_publish, client.on_message = self._on_publish, self._on_message
        client.connect_async(broker.host, broker.port, _KEEPALIVE_S)
        client.loop_start()
        threading.Thread(target=self._pump, name="mqtt", daemon=True).start()

    def send(self, letters: Sequence[Letter]) -> None:
        with self._changed:
            for letter in letters:
                self._outbox.put(letter)
            self._changed.notify_all()

    def pop_found(self) -> set[str]:
        with self._changed:
            found, self._found = self._found, set()
        return found

    def report_drops(self) -> None:
        with self._changed:
            dropped = self._outbox.pop_dropped() if self._connected or self._closed else {}
        if dropped:
            counts = " and ".join(f"{count} {kind}s" for kind, count in dropped.items())
            log.warning(
                "the queue for %s was full: the oldest %s were dropped", self._broker, counts
            )

    def close(self, timeout_s: float) -> None:
        """Deliver what waits, if that takes no longer than `timeout_s`, and go offline."""
        deadline = time.monotonic() + timeout_s
        for last in ([], [Letter("state", self._availability, OFFLINE)]):
            self.send(last)
            with self._changed:
                delivered = self._changed.wait_for(self._is_idle, deadline - time.monotonic())
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        self.report_drops()
        if delivered:  # Otherwise the last will speaks for us.
            self._client.disconnect()
            # Paho's thread sends the goodbye; without it the broker would send the will too.
            self._client.loop_stop()
        else:
            log.warning("%s did not get the last messages", self._broker)

    def _is_idle(self) -> bool:
        return self._connected and not self._outbox and not self._in_flight

    def _can_send(self) -> bool:
        return self._connected and self._in_flight < _WINDOW and bool(self._outbox)

    def _pump(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._closed or self._can_send())
                if self._closed:
                    return
                letter = self._outbox.take()
                self._in_flight += 1
            # Outside the lock, since paho holds its own while it calls back.
            qos, retain = int(letter.kind != "record"), letter.kind == "state"
            if self._client.publish(letter.topic, letter.payload, qos, retain).rc:
                self._on_publish()

    def _on_connect(
        self, client: paho.Client, _data: Any, _flags: Any, reason: Any, _: Any
    ) -> None:
        if reason.is_failure:
            self._complain(_refusal(self._broker, reason).removeprefix("mqtt: "))
            return
        if self._trouble:
            log.warning("the broker at %s is back", self._broker)
        client.subscribe([(topic, 0) for topic in (self._availability, *self._owned)])
        with self._changed:
            self._connected, self._in_flight, self._trouble = True, 0, None
            self._outbox.repeat_states()
            self._changed.notify_all()

    def _on_loss(self, *_: Any) -> None:
        with self._changed:
            self._connected = False
        if not (self._closed or self._trouble):
            self._complain(f"the broker at {self._broker} is away; queueing and trying again")

    def _on_publish(self, *_: Any) -> None:
        with self._changed:
            self._in_flight = max(self._in_flight - 1, 0)
            self._changed.notify_all()

    def _on_message(self, _client: Any, _data: Any, message: paho.MQTTMessage) -> None:
        with self._changed:
            if message.topic != self._availability:
                self._found |= {message.topic} if message.retain else set()
            elif message.retain:
                return  # From before this connection, whose own word is on its way.
            elif message.payload == OFFLINE and self._outbox.state_of(message.topic) == ONLINE:
                # The will of a node whose machine died comes late, after its successor's word.
                self._outbox.repeat_states()
                self._changed.notify_all()

    def _complain(self, trouble: str) -> None:
        if trouble != self._trouble:
            log.warning("%s", trouble)
        self._trouble = trouble
