"""Frames from the capture node."""

from collections import deque

import zmq

from contourflow.pipeline.cores import step_aside, step_back
from contourflow.pipeline.feed import Feed, Shot, SourceFacts
from contourflow.pipeline.launch import Launch
from contourflow.pipeline.placement import Process
from contourflow.pipeline.stream.peers import Peers, accepted, first_ready
from contourflow.transports.codec import Body
from contourflow.transports.link import Disconnected


class RemoteFeed(Feed):
    def __init__(self, launch: Launch, capture: Process, peers: Peers) -> None:
        assert capture.stream is not None
        # A context of its own has a thread of its own, so frames do not delay the stages' calls.
        step_aside()
        try:
            self._peer = peers.connect(capture, zmq.Context())
        finally:
            step_back()
        self._asks_ahead = not launch.streams[capture.stream].drops_frames
        self._asked: Body | None = None
        self._shots: deque[Shot] = deque()
        self._taken: int | None = None  # The frame that `_shots` follow.

    def facts(self) -> SourceFacts:
        greeting = first_ready([self._peer]).greeting
        assert greeting is not None
        return SourceFacts(**greeting["source"])

    def take(self, after: int | None) -> Shot | None:
        if not self._shots or after != self._taken:
            self._shots = deque(map(Shot.of, self._fetch({"after": after})["frames"]))
        shot = self._shots.popleft() if self._shots else None
        self._taken = shot.frame.index if shot else None
        return shot

    def ask_ahead(self) -> None:
        if self._asks_ahead and self._taken is not None and not (self._shots or self._asked):
            self._send({"after": self._taken})

    def close(self) -> None:
        self._peer.link.close()

    def _fetch(self, request: Body) -> Body:
        while True:
            try:
                if self._asked != request:
                    first_ready([self._peer])
                    self._send(request)
                if reply := self._peer.link.wait(1):
                    self._asked = None
                    return accepted(self._peer, reply)
            except Disconnected:
                self._asked = None
                self._peer.greet()

    def _send(self, request: Body) -> None:
        self._peer.link.send("next", request)
        self._asked = request
