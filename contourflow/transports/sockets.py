"""What both ends of a connection share: socket options, and moving a message's parts."""

from collections.abc import Sequence
from itertools import groupby

import zmq

from contourflow.transports.codec import MAX_MESSAGE_BYTES, Part
from contourflow.transports.endpoint import Endpoint

HEARTBEAT_MS = 1000
SILENCE_MS = 5000
PIECE_BYTES = 2**16  # Crosses a link of 14 kB/s within SILENCE_MS.
# ZeroMQ disconnects silently on a longer part. Below this, the codec can name the cause.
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
    socket.handshake_ivl = SILENCE_MS
    if kind == zmq.ROUTER:
        # ZeroMQ takes a part that is still arriving for silence, and anyone may send a long one.
        # So a server leaves it to TCP to drop a peer that stops acknowledging its heartbeats.
        socket.heartbeat_timeout, socket.tcp_maxrt = 0, SILENCE_MS
    else:
        socket.heartbeat_timeout = SILENCE_MS
    if keys is not None:
        socket.curve_publickey, socket.curve_secretkey = keys
    return socket


def send_parts(socket: zmq.Socket, parts: Sequence[Part]) -> None:
    for part in parts[:-1]:
        socket.send(part, _MORE, copy=False)
    socket.send(parts[-1], _LAST, copy=False)


def split(parts: Sequence[Part]) -> Sequence[Part]:
    """Cut long parts into pieces, each of which shows the receiver that the sender is alive.

    The pieces of each part follow an empty one. A message without a long part stays as it is.
    """
    if max(map(len, parts)) <= PIECE_BYTES:
        return parts
    pieces: list[Part] = []
    for part in (memoryview(each) for each in parts):
        pieces += [b"", *(part[at : at + PIECE_BYTES] for at in range(0, len(part), PIECE_BYTES))]
    return pieces


def join(pieces: Sequence[Part]) -> Sequence[Part]:
    """Undo `split`."""
    if pieces[0]:
        return pieces
    return [memoryview(bytearray().join(run)) for filled, run in groupby(pieces, bool) if filled]


def has_message(socket: zmq.Socket) -> bool:
    return bool(socket.get(_EVENTS) & _POLLIN)  # type: ignore[operator]


def receive_parts(socket: zmq.Socket) -> list[memoryview]:
    frames = [socket.recv(copy=False)]
    while frames[-1].more:
        frames.append(socket.recv(copy=False))
    return [frame.buffer for frame in frames]
