"""The client: one request in flight to one server."""

import itertools
import logging
import math
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import NoReturn

import zmq
from zmq.utils.monitor import parse_monitor_message

from contourflow.transports.codec import Body, Message, MessageError, decode, encode
from contourflow.transports.endpoint import Endpoint
from contourflow.transports.sockets import has_message, join, open_socket, receive_parts, send_parts

log = logging.getLogger(__name__)

_RECONNECT_MS = 20
_MAX_RECONNECT_MS = 100
_REFUSED = zmq.EVENT_HANDSHAKE_FAILED_AUTH | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
_monitor_numbers = itertools.count()


class Disconnected(ConnectionError):
    """The server died or timed out. The request in flight is lost, and may be sent again."""


class RpcClient:
    """Connects whenever the server is there. For one thread at a time."""

    def __init__(self, endpoint: Endpoint, context: zmq.Context | None = None) -> None:
        self.endpoint = endpoint
        self._context = context or zmq.Context.instance()
        self.refused = False  # Whether the server has rejected this side's key.
        self._server_key = endpoint.guard and endpoint.guard.public(endpoint.host)
        self._request_id = 0
        self._open()

    def send(self, kind: str, body: Body) -> None:
        self._request_id += 1
        may_be_slow = self.endpoint.address.startswith("tcp://")
        parts = encode(Message(kind, self._request_id, body, pieces=may_be_slow))
        try:
            send_parts(self._socket, parts)
        except zmq.Again:
            # ZeroMQ gives up on a server that broke the protocol, and leaves nowhere to send.
            self.reset()
            with suppress(zmq.Again):  # It has refused this socket too, which `receive` reports.
                send_parts(self._socket, parts)

    def receive(self) -> Message | None:
        """The reply to the latest request, if it has come."""
        while has_message(self._socket):
            try:
                reply = decode(join(receive_parts(self._socket)))
            except MessageError as error:
                log.warning("refused a reply from %s: %s", self.endpoint.address, error)
                self._disconnect(pause=True)
            # The server cannot know the id of a request that it could not decode.
            if reply.id == self._request_id or reply.kind == "refused":
                self._answered, self.refused = True, False
                return reply
        if has_message(self._monitor):
            self.refused |= bool(
                parse_monitor_message(self._monitor.recv_multipart())["event"] & _REFUSED
            )
            self._disconnect(pause=not self._answered)
        return None

    def wait(self, timeout_s: float) -> Message | None:
        deadline = time.monotonic() + timeout_s
        while True:
            wait_for_any([self], deadline - time.monotonic())
            if (reply := self.receive()) or time.monotonic() >= deadline:
                return reply

    def ask(self, kind: str, body: Body, timeout_s: float = math.inf) -> Message | None:
        """Send a request that is safe to repeat, again after each disconnection."""
        deadline = time.monotonic() + timeout_s
        while time.monotonic() < deadline:
            try:
                self.send(kind, body)
                if reply := self.wait(deadline - time.monotonic()):
                    return reply
            except Disconnected:
                continue
        self.reset()
        return None

    def reset(self) -> None:
        """Start over on a new socket, so that nothing queued on the old one is delivered late."""
        self.close()
        self._open()

    def close(self) -> None:
        if not self._socket.closed:
            self._socket.disable_monitor()
        self._monitor.close(linger=0)
        self._socket.close()

    def _disconnect(self, pause: bool) -> NoReturn:
        if pause:
            time.sleep(
                _RECONNECT_MS / 1000
            )  # A server that disconnects at once must not cause a busy loop.
        self.reset()
        raise Disconnected(self.endpoint.address)

    def _open(self) -> None:
        self._answered = False
        self._socket: zmq.Socket = open_socket(self._context, zmq.DEALER, self.endpoint)
        self._socket.reconnect_ivl = _RECONNECT_MS
        self._socket.reconnect_ivl_max = _MAX_RECONNECT_MS
        self._socket.connect_timeout = 1000  # Or a restored link waits out the kernel's back-off.
        if self._server_key:
            self._socket.curve_serverkey = self._server_key
        events = f"inproc://link-events-{next(_monitor_numbers)}"
        self._socket.monitor(events, zmq.EVENT_DISCONNECTED | _REFUSED)
        self._monitor: zmq.Socket = self._context.socket(zmq.PAIR)
        self._monitor.rcvhwm = 0  # A full monitor would block every socket of the process.
        self._monitor.connect(events)
        self._socket.connect(self.endpoint.address)
        self.watched = [(self._socket, zmq.POLLIN), (self._monitor, zmq.POLLIN)]


def wait_for_any(clients: Iterable[RpcClient], timeout_s: float) -> None:
    """Sleep until some client has a reply or a disconnection to report, for a second at most."""
    watched = [entry for client in clients for entry in client.watched]
    zmq.zmq_poll(watched, math.ceil(min(max(timeout_s, 0), 1) * 1000))
