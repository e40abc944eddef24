"""What both ends of a connection share: socket options, and moving a message's parts."""

from collections.abc import Sequence

import zmq

from contourflow.transports.codec import MAX_MESSAGE_BYTES, Part
from contourflow.transports.endpoint import Endpoint

HEARTBEAT_MS = 250
SILENCE_MS = 5000
# ZeroMQ hangs up on a longer part without a word. Below this, the codec can name the cause.
_MAX_PART_BYTES = MAX_MESSAGE_BYTES + MAX_MESSAGE_BYTES // 4
_LOCAL_BUFFER_BYTES = 2 * 2**20  # A 480p frame then crosses in one piece.
# Plain numbers: arithmetic on pyzmq's flags costs more than the send itself.
_LAST, _MORE = int(zmq.DONTWAIT), int(zmq.DONTWAIT | zmq.SNDMORE)
_EVENTS, _POLLIN = int(zmq.EVENTS), int(zmq.POLLIN)


def open_socket(context: zmq.Context, kind: int, endpoint: Endpoint) -> zmq.Socket:
    keys = endpoint.guard.own() if endpoint.guard else None
    socket = context.socket(kind)
    socket.linger = 0
    socket.ipv6 = endpoint.is_ipv6
    socket.maxmsgsize = _MAX_PART_BYTES
    if endpoint.address.startswith("ipc://"):
        socket.sndbuf = _LOCAL_BUFFER_BYTES  # TCP sizes its own.
    socket.heartbeat_ivl = HEARTBEAT_MS
    socket.heartbeat_timeout = socket.handshake_ivl = SILENCE_MS
    if keys is not None:
        socket.curve_publickey, socket.curve_secretkey = keys
    return socket


def send_parts(socket: zmq.Socket, parts: Sequence[Part]) -> None:
    for part in parts[:-1]:
        socket.send(part, _MORE, copy=False)
    socket.send(parts[-1], _LAST, copy=False)


def has_message(socket: zmq.Socket) -> bool:
    return bool(socket.get(_EVENTS) & _POLLIN)  # type: ignore[operator]


def receive_parts(socket: zmq.Socket) -> list[memoryview]:
    frames = [socket.recv(copy=False)]
    while frames[-1].more:
        frames.append(socket.recv(copy=False))
    return [frame.buffer for frame in frames]
