"""Calls stages in worker processes, whichever replica is there, and replays what one has lost."""

import itertools
import secrets
import time
from collections.abc import Callable, Collection, Mapping
from typing import Any

from contourflow.algorithms.geometry.resample import prepare_resampling
from contourflow.algorithms.portable import from_plain, to_plain
from contourflow.nodes.stage import Ports
from contourflow.pipeline.executors.base import Executor, ReplayLog
from contourflow.pipeline.executors.peers import Peer, Peers, accepted, first_ready
from contourflow.pipeline.launch.model import Launch, Process
from contourflow.pipeline.launch.processes import peers_of
from contourflow.pipeline.watchdog import StageFailed
from contourflow.transports.client import Disconnected
from contourflow.transports.codec import Body

# A snapshot is taken when replay would cost this much, which bounds the time to recover. A
# replica stands ready, whereas a worker that has to be started takes some tenths of a second...
_REPLAY_BUDGET_S, _LONE_REPLAY_BUDGET_S = 0.05, 0.3
# ...but not so often that large states crowd out the work, nor so rarely that inputs pile up.
_MIN_BACKLOG, _MAX_BACKLOG = 3, 16
_MIN_TIMEOUT_S = 0.075
_TIMEOUT_FACTOR = 4
_IDLE_S = 0.002  # A call that has lasted this long is a long one, and under way.


class _Miss(Exception):
    """The worker does not hold the state that the request builds on."""


class _Replicas:
    """The workers of one node. A stream stays with one of them, since that one has its state."""

    def __init__(self, peers: list[Peer], stream: str, on_idle: Callable[[], None]) -> None:
        self.peers = peers  # In this stream's order of preference.
        self._stream, self._on_idle = stream, on_idle
        self.current = peers[0]
        self._slowest_s = 0.0

    def step(self, log: ReplayLog, request: Body) -> Body:
        if not log.backlog and self.current is not self.peers[0]:
            self.current = first_ready(self.peers)  # Moving back needs no replay just now.
        while True:
            try:
                if self.current.hello is None:
                    self.current = first_ready(self.peers)
                if log.token is not None:
                    try:
                        return self._ask({**request, "base": log.token})
                    except _Miss:
                        pass
                return self._replay(log, request)
            except Disconnected:
                self.current.send_hello()
            except _Miss:
                continue  # The worker lost the state again during the replay.

    def _replay(self, log: ReplayLog, request: Body) -> Body:
        start: Body = {"state": log.snapshot}
        for inputs in log.backlog:
            token = secrets.token_hex(8)
            self._ask({"token": token, "inputs": inputs, **start})
            start = {"base": token}
        return self._ask({**request, **start})

    def _ask(self, request: Body) -> Body:
        peer, began = self.current, time.monotonic()
        peer.link.send("step", {"stream": self._stream, **request})
        timeout_s = max(_MIN_TIMEOUT_S, _TIMEOUT_FACTOR * self._slowest_s)
        if (reply := peer.link.wait(_IDLE_S)) is None:
            self._on_idle()
        while (reply := reply or peer.link.wait(timeout_s)) is None:
            # A frozen worker or a cut link takes seconds to show, and a replica can answer now.
            if spare := next((p for p in self.peers if p is not peer and p.is_ready()), None):
                # If the frame is merely slow, growing timeout stops it being passed to and fro.
                self._slowest_s = timeout_s / 2
                peer.link.reset()
                peer.send_hello()
                self.current = spare
                raise _Miss
        self._slowest_s = max(time.monotonic() - began, 0.98 * self._slowest_s)
        if reply.kind == "miss":
            raise _Miss
        if reply.kind == "failed":
            raise StageFailed(str(reply.body.get("text")))
        return accepted(peer, reply)


class RemoteExecutor(Executor):
    def __init__(
        self,
        launch: Launch,
        coordinator: Process,
        nodes: Collection[str],
        peers: Peers,
        on_idle: Callable[[], None],
    ) -> None:
        """`on_lull` is called when there is nothing to do but wait for a worker."""
        assert coordinator.stream is not None
        workers = [each for each in peers_of(launch, coordinator) if each.node in nodes]
        rank = list(launch.streams).index(coordinator.stream)
        self._replicas = {}
        for node, group in itertools.groupby(workers, lambda worker: worker.node):
            replicas = [peers.connect(worker) for worker in group]
            first = rank % len(replicas)  # Spreads the streams over the replicas.
            replicas = replicas[first:] + replicas[:first]
            self._replicas[node] = _Replicas(replicas, coordinator.stream, on_idle)
        self._logs: dict[str, ReplayLog] = {}
        self._committed: dict[str, ReplayLog] = {}

    def prepare(self) -> None:
        prepare_resampling()  # The cuts are made here.
        for replicas in self._replicas.values():
            first_ready(replicas.peers)

    def __call__(self, name: str, inputs: Ports) -> tuple[Ports, float]:
        log = self._logs.get(name) or ReplayLog()
        plain, token = to_plain(inputs), secrets.token_hex(8)
        request = {"token": token, "inputs": plain, "snapshot": self._snapshot_due(name, log)}
        reply = self._replicas[name].step(log, request)
        self._logs[name] = _extended(log, plain, token, reply)
        return from_plain(reply["outputs"]), reply["cpu_s"]

    def commit(self) -> None:
        self._committed = dict(self._logs)

    def roll_back(self) -> None:
        self._logs = dict(self._committed)

    def save(self) -> dict[str, ReplayLog]:
        return self._committed

    def load(self, logs: Mapping[str, ReplayLog]) -> None:
        self._logs = dict(logs)
        self.commit()

    def serving(self, node: str) -> str:
        return self._replicas[node].current.process.name

    def close(self) -> None:
        for replicas in self._replicas.values():
            for peer in replicas.peers:
                peer.link.close()

    def _snapshot_due(self, node: str, log: ReplayLog) -> bool:
        length, lone = len(log.backlog), len(self._replicas[node].peers) == 1
        budget_s = _LONE_REPLAY_BUDGET_S if lone else _REPLAY_BUDGET_S
        costly = length >= _MIN_BACKLOG and log.replay_s >= budget_s
        return self.want_snapshots or costly or length >= _MAX_BACKLOG


def _extended(log: ReplayLog, inputs: Any, token: str, reply: Body) -> ReplayLog:
    if "state" in reply:
        return ReplayLog(reply["state"], token=None if reply["state"] is None else token)
    backlog = (*log.backlog, inputs)
    return ReplayLog(log.snapshot, backlog, token, log.replay_s + reply["cpu_s"])
