"""The coordinator's connections to the other processes."""

import logging
import time
from collections.abc import Sequence

import zmq

from contourflow.errors import InputError
from contourflow.pipeline.handshake import RELEASE, config_hash
from contourflow.pipeline.launch.model import Launch, Process
from contourflow.pipeline.launch.processes import endpoint_of
from contourflow.transports.client import Disconnected, RpcClient, wait_for_any
from contourflow.transports.codec import Body, Message

log = logging.getLogger(__name__)

_FIRST_WARNING_S = 60  # Longer than a first run takes to compile.


class Peer:
    """Sends `hello` on each new connection to a process, which answers once it is ready."""

    def __init__(
        self, process: Process, link: RpcClient, config_hash: str, instances: set[str]
    ) -> None:
        """Each instance of the process that answers is added to `instances`."""
        self.process, self.link = process, link
        self.hello: Body | None = None
        self._recipe, self._instances = config_hash, instances
        self.send_hello()

    def send_hello(self) -> None:
        self.hello = None
        self.link.send("hello", {})

    def is_ready(self) -> bool:
        try:
            while reply := self.link.receive():
                self.hello = self.hello or self._checked(reply)
        except Disconnected:
            self.send_hello()
        return self.hello is not None

    def _checked(self, reply: Message) -> Body:
        where = f"{self.process.name} at {self.process.address}"
        if reply.kind != "ok":
            raise InputError(f"{where} refuses this coordinator: {reply.body.get('text')}")
        if (release := reply.body.get("release", "0.1.0")) != RELEASE:
            raise InputError(
                f"{where} runs contourflow {release}, not {RELEASE}: upgrade every host"
            )
        if reply.body.get("recipe") != self._recipe:
            raise InputError(
                f"{where} is another node, or has other settings: "
                "start every node from the same launch file"
            )
        self._instances.add(reply.body["instance"])
        return reply.body


class Peers:
    """Makes one coordinator's connections, from any of its threads."""

    def __init__(self, launch: Launch, caller_host: str) -> None:
        self._launch, self._host = launch, caller_host
        self._instances: dict[str, set[str]] = {name: set() for name in launch.processes}

    def connect(self, process: Process, context: zmq.Context | None = None) -> Peer:
        link = RpcClient(endpoint_of(self._launch, process, self._host), context)
        return Peer(
            process, link, config_hash(self._launch, process), self._instances[process.name]
        )

    def restarts(self, name: str) -> int:
        """Counted by who has answered, which also works with another host's supervisor."""
        return max(len(self._instances[name]) - 1, 0)


def first_ready(peers: Sequence[Peer]) -> Peer:
    """Wait for any of them; the earlier in the sequence is preferred."""
    began, warning_s = time.monotonic(), _FIRST_WARNING_S
    refusal_logged = False
    while True:
        if ready := next((peer for peer in peers if peer.is_ready()), None):
            return ready
        waited_s = time.monotonic() - began
        name, address = peers[0].process.name, peers[0].process.address
        if peers[0].link.refused and not refusal_logged:
            log.warning("%s at %s refuses this host's key: copy the .key file there", name, address)
            refusal_logged = True
        if waited_s >= warning_s:
            log.warning("has waited %.0f s for %s at %s", waited_s, name, address)
            warning_s *= 2
        wait_for_any([peer.link for peer in peers], 1)


def accepted(peer: Peer, reply: Message) -> Body:
    """The body of a reply, or the error that it stands for."""
    if reply.kind == "bad-input":
        raise InputError(str(reply.body.get("text")))
    if reply.kind != "ok":
        raise InputError(f"{peer.process.name} refused a request: {reply.body.get('text')}")
    return reply.body
