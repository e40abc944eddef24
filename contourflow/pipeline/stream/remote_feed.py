"""Frames from the capture node."""

import zmq

from contourflow.pipeline.cores import step_aside, step_back
from contourflow.pipeline.feed import Feed, Shot, SourceFacts
from contourflow.pipeline.launch import Launch
from contourflow.pipeline.placement import Process
from contourflow.pipeline.stream.peers import Peer, accepted, first_ready
from contourflow.transports.codec import Body
from contourflow.transports.link import Disconnected


class RemoteFeed(Feed):
    def __init__(self, launch: Launch, capture: Process, caller_host: str) -> None:
        assert capture.stream is not None
        # A context of its own has a thread of its own, so frames do not delay the stages' calls.
        step_aside()
        try:
            self._peer = Peer(launch, capture, caller_host, zmq.Context())
        finally:
            step_back()
        self._asks_ahead = not launch.streams[capture.stream].drops_frames
        self._asked: Body | None = None
        self._following: Body | None = None  # The request that is likely to come next.

    def facts(self) -> SourceFacts:
        greeting = first_ready([self._peer]).greeting
        assert greeting is not None
        return SourceFacts(**greeting["source"])

    def take(self, after: int | None) -> Shot | None:
        self._following = None
        body = self._fetch({"after": after})
        if body.get("ended"):
            return None
        self._following = {"after": body["index"]} if self._asks_ahead else None
        return Shot.of(body)

    def ask_ahead(self) -> None:
        if self._following is not None and self._asked is None:
            self._send(self._following)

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
