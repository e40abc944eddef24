"""The server: takes requests from any number of peers, and refuses what is not one."""

import logging
import time
from contextlib import suppress
from dataclasses import dataclass
from socket import socketpair
from typing import Any

import zmq

from contourflow.transports.codec import Body, Message, MessageError, decode, encode
from contourflow.transports.endpoint import AddressError, Endpoint
from contourflow.transports.keys import Keyring
from contourflow.transports.sockets import open_socket, receive_parts, send_parts, split

log = logging.getLogger(__name__)

_DOMAIN = "contourflow"
_MAX_REFUSALS_LOGGED_PER_MINUTE = 20
# Peers have one request in flight, so only a peer that stopped reading can fill this.
_QUEUED_REPLIES = 16


@dataclass(frozen=True, slots=True, eq=False)
class Request:
    route: list[bytes]
    message: Message


class Server:
    def __init__(self, endpoint: Endpoint) -> None:
        # A context has one authenticator, so each server has its own.
        self._context = zmq.Context()
        self._refusals = _RefusalLog()
        self._authenticator: Any = None
        self._socket = open_socket(self._context, zmq.ROUTER, endpoint)
        self._socket.sndhwm = _QUEUED_REPLIES
        self._wake_read, self._wake_write = socketpair()
        self._wake_write.setblocking(False)
        self._poller = zmq.Poller()
        self._poller.register(self._socket, zmq.POLLIN)
        self._poller.register(self._wake_read.fileno(), zmq.POLLIN)
        if endpoint.guard is not None:
            self._admit_only(endpoint.guard)
        try:
            self._socket.bind(endpoint.listening_address)
        except zmq.ZMQError as error:
            self.close()
            reason = zmq.strerror(error.errno or 0)
            raise AddressError(f"cannot listen on {endpoint.address}: {reason}") from None

    def wake(self) -> None:
        """Cut the wait of `receive` short. The one method that any thread may call."""
        with suppress(OSError):  # A wake-up is already pending, or the server is closed.
            self._wake_write.send(b".")

    def receive(self, timeout_s: float) -> Request | None:
        ready = dict(self._poller.poll(int(timeout_s * 1000)))
        if self._wake_read.fileno() in ready:
            self._wake_read.recv(4096)
        if self._socket not in ready:
            return None
        parts = receive_parts(self._socket)
        # A REQ socket puts an empty part before the header.
        length = 2 if len(parts) > 1 and len(parts[1]) == 0 else 1
        route = [bytes(part) for part in parts[:length]]
        try:
            return Request(route, decode(parts[length:]))
        except MessageError as error:
            self.refuse(Request(route, Message("", 0, {})), str(error))
            return None

    def reply(self, request: Request, body: Body, kind: str = "ok") -> None:
        """Never blocks: a reply to a peer that is gone or stalled is dropped."""
        parts = encode(Message(kind, request.message.id, body))
        sent = split(parts) if request.message.pieces else parts
        send_parts(self._socket, [*request.route, *sent])

    def refuse(self, request: Request, cause: str) -> None:
        self._refusals.note(f"refused a message: {cause[:200]}")
        self.reply(request, {"text": cause[:200]}, "refused")

    def close(self) -> None:
        self._socket.close(linger=200)  # Time for the last replies to leave.
        if self._authenticator is not None:
            self._authenticator.stop()
        self._context.term()
        self._wake_write.close()
        self._wake_read.close()

    def _admit_only(self, keyring: Keyring) -> None:
        from zmq.auth.thread import ThreadAuthenticator

        quiet = logging.getLogger(f"{__name__}.zap")
        quiet.disabled = True
        self._authenticator = ThreadAuthenticator(self._context, log=quiet)
        self._authenticator.configure_curve_callback(_DOMAIN, _AllowList(keyring, self._refusals))
        self._authenticator.start()
        self._socket.curve_server = True
        self._socket.zap_domain = _DOMAIN.encode()
        # Without this, ZeroMQ accepts every peer if the authenticator has stopped.
        self._socket.set(zmq.ZAP_ENFORCE_DOMAIN, 1)


class _RefusalLog:
    """Logs causes, but not so many that a faulty peer could fill the disk."""

    def __init__(self) -> None:
        self._minute, self._count = 0, 0

    def note(self, text: str) -> None:
        minute = int(time.monotonic() / 60)
        self._count = self._count + 1 if minute == self._minute else 1
        self._minute = minute
        if self._count < _MAX_REFUSALS_LOGGED_PER_MINUTE:
            log.warning("%s", text)
        elif self._count == _MAX_REFUSALS_LOGGED_PER_MINUTE:
            log.warning("%s; further refusals in this minute are not logged", text)


@dataclass(frozen=True, slots=True)
class _AllowList:
    keyring: Keyring
    refusals: _RefusalLog

    def callback(self, domain: str, key: bytes) -> bool:
        allowed = self.keyring.allows(key)
        if not allowed:
            self.refusals.note(f"refused a peer: its key is not in {self.keyring.folder}")
        return allowed
