"""Frames from the capture node."""

from collections import deque

import zmq

from contourflow.pipeline.capture.base import CapturedFrame, FrameReader, SourceInfo
from contourflow.pipeline.executors.peers import Peers, accepted, first_ready
from contourflow.pipeline.launch.model import Launch, Process
from contourflow.transports.client import Disconnected
from contourflow.transports.codec import Body


class RemoteFrameReader(FrameReader):
    def __init__(self, launch: Launch, capture: Process, peers: Peers) -> None:
        assert capture.stream is not None
        # A separate context has its own I/O thread, so frames do not delay the stages' calls.
        self._peer = peers.connect(capture, zmq.Context())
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

    def problem(self) -> str | None:
        return self._problem

    def ask_ahead(self) -> None:
        if self._prefetch and self._taken is not None and not (self._batch or self._pending):
            self._send({"after": self._taken})

    def close(self) -> None:
        self._peer.link.close()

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
