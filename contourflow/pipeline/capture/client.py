"""Frames from the capture node."""

from collections import deque

import zmq

from contourflow.io.recording.packets import Packet
from contourflow.pipeline.capture.base import CapturedFrame, FrameReader, SourceInfo
from contourflow.pipeline.executors.peers import Peer, Peers, accepted, first_ready
from contourflow.pipeline.launch.model import Launch, Process
from contourflow.transports.client import Disconnected, RpcClient
from contourflow.transports.codec import Body

# A coordinator that is stopping waits for the last packets, but hardly for a capture that is gone.
_PACKETS_WAIT_S, _ABSENT_WAIT_S = 5.0, 0.2


class _PacketLink:
    def __init__(self, peer: Peer, context: zmq.Context) -> None:
        self._peer, self.link = peer, RpcClient(peer.link.endpoint, context)
        self._cursor, self._has_asked, self._wait_s = None, False, _PACKETS_WAIT_S

    def read(self) -> list[Packet]:
        packets, has_more = list[Packet](), True
        while has_more and (body := self._reply()):
            packets += [Packet(**each | {"data": bytes(each["data"])}) for each in body["packets"]]
            self._cursor, has_more = body["cursor"], body["has_more"]
        return packets

    def _reply(self) -> Body | None:
        """A request outlasts the wait, since a slow network may need longer."""
        try:
            if not self._has_asked:
                self.link.send("packets", {"cursor": self._cursor})
            reply = self.link.wait(self._wait_s)
            self._has_asked = reply is None
        except Disconnected:
            reply, self._has_asked = None, False
        self._wait_s = _PACKETS_WAIT_S if reply else _ABSENT_WAIT_S
        return accepted(self._peer, reply) if reply else None


class RemoteFrameReader(FrameReader):
    def __init__(self, launch: Launch, capture: Process, peers: Peers) -> None:
        assert capture.stream is not None
        # A separate context has its own I/O thread, so frames do not delay the stages' calls.
        self._context = zmq.Context()
        self._peer = peers.connect(capture, self._context)
        self._packets: _PacketLink | None = None
        self._prefetch = not launch.streams[capture.stream].drops_frames
        self._pending: Body | None = None
        self._batch: deque[CapturedFrame] = deque()
        self._taken: int | None = None  # The frame that `_batch` follows.
        self._problem: str | None = None

    def facts(self) -> SourceInfo:
        hello = first_ready([self._peer]).hello
        assert hello is not None
        return SourceInfo(**hello["source"])

    def take(self, after: int | None) -> CapturedFrame | None:
        if not self._batch or after != self._taken:
            self._batch = deque(map(CapturedFrame.of, self._fetch({"after": after})["frames"]))
        captured = self._batch.popleft() if self._batch else None
        self._taken = captured.frame.index if captured else None
        return captured

    def sample(self, number: int) -> CapturedFrame | None:
        return next(map(CapturedFrame.of, self._fetch({"sample": number})["frames"]), None)

    def problem(self) -> str | None:
        return self._problem

    def packets(self) -> list[Packet]:
        self._packets = self._packets or _PacketLink(self._peer, self._context)
        return self._packets.read()

    def ask_ahead(self) -> None:
        if self._prefetch and self._taken is not None and not (self._batch or self._pending):
            self._send({"after": self._taken})

    def close(self) -> None:
        self._peer.link.close()
        if self._packets is not None:
            self._packets.link.close()

    def _fetch(self, request: Body) -> Body:
        while True:
            try:
                if self._pending != request:
                    first_ready([self._peer])
                    self._send(request)
                if reply := self._peer.link.wait(1):
                    self._pending, body = None, accepted(self._peer, reply)
                    self._problem = body.get("problem")
                    if "frames" in body:
                        return body
            except Disconnected:
                self._pending = None
                self._peer.send_hello()

    def _send(self, request: Body) -> None:
        self._peer.link.send("next", request)
        self._pending = request
