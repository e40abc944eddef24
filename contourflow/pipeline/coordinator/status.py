"""What `status` reports: the stream's progress, and each process's health and speed."""

import json
import os
import time
from collections import defaultdict, deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from contourflow.errors import InputError
from contourflow.io.live.credentials import redact
from contourflow.io.output.append_file import count_records
from contourflow.io.output.growth import days_that_fit
from contourflow.io.output.layout import FORMAT, NODES, SUMMARY, write_json
from contourflow.io.output.writer import ResultWriter
from contourflow.models.detection import describe_detector
from contourflow.pipeline.coordinator.checkpoint import RunState
from contourflow.pipeline.coordinator.commands import Commands
from contourflow.pipeline.coordinator.event_feed import EventFeed
from contourflow.pipeline.executors.background import BackgroundCall
from contourflow.pipeline.executors.peers import Peers
from contourflow.pipeline.graph import FEEDBACK, Graph
from contourflow.pipeline.launch.model import Launch, Process
from contourflow.pipeline.launch.processes import peers_of
from contourflow.zones import ZoneSet
from contourflow.zones.totals import Table, captions, printable

_RATE_WINDOW_S = 3
_KEPT_CALLS = 512
_CHECK_S = 0.5
_STALLED_S, _STALLED_PERIODS = 2, 3
_HUNG_S = 3


class Meter:
    """When a process's latest calls ended, and how long they took."""

    def __init__(self) -> None:
        self.calls = 0
        self._recent: deque[tuple[float, float]] = deque(maxlen=_KEPT_CALLS)

    def note(self, took_s: float) -> None:
        self.calls += 1
        self._recent.append((time.monotonic(), took_s))

    def rate(self) -> float:
        now, recent = time.monotonic(), list(self._recent)
        if len(recent) < 2:
            return 0.0
        since = max(recent[0][0], now - _RATE_WINDOW_S)
        return round(sum(ended > since for ended, _ in recent) / (now - since), 1)

    def idle_s(self) -> float | None:
        """Since the latest call ended."""
        return round(time.monotonic() - self._recent[-1][0], 1) if self._recent else None

    def period_s(self) -> float:
        """The shorter of the last two intervals between calls, since one may be an outage."""
        ends = [ended for ended, _ in list(self._recent)[-3:]]
        return float(np.diff(ends).min()) if len(ends) > 1 else 0.0

    def latency_ms(self, percentile: float = 50) -> float | None:
        took = [took_s for _, took_s in list(self._recent)]
        return round(1000 * float(np.percentile(took, percentile)), 2) if took else None


class StatusReporter:
    """The loop writes its attributes; the control thread reads them, and owns the sockets."""

    def __init__(
        self,
        launch: Launch,
        process: Process,
        commands: Commands,
        peers: Peers,
        in_process: bool,
    ) -> None:
        assert process.stream is not None
        self._launch, self._process, self._commands = launch, process, commands
        self._stream = launch.streams[process.stream]
        self._graph = launch.graph_of(process.stream)
        self._others = peers_of(launch, process)
        self._peers = {o.name: peers.connect(o) for o in self._others if not in_process}
        self._seen_restarts = peers.restarts
        self._next_check = 0.0
        self._last_alive = dict.fromkeys(self._graph.nodes, time.monotonic())  # By node.
        self.calling: tuple[str, float] | None = None  # The node being called, and since when.
        self.meters: defaultdict[str, Meter] = defaultdict(Meter)
        self.own_meter = self.meters[process.name]
        self.slow_calls: dict[str, BackgroundCall] = {}  # By node.
        self.inherited_restarts: dict[str, int] = {}  # From an earlier coordinator of this run.
        self.state = RunState("", {})
        self.events = EventFeed()  # The control server puts its own here.
        self.phase = "starting"
        self.writer: ResultWriter | None = None
        self.frame_count: int | None = None
        self.size: tuple[int, int] | None = None
        self.asked_for_frame: float | None = time.monotonic()
        self.source_problem: Callable[[], str | None] = lambda: None

    def note_call(self, process_name: str, took_s: float) -> None:
        self.meters[process_name].note(took_s)

    def check_peers(self) -> None:
        """Check the connection to every process, also those that the loop seldom calls."""
        if time.monotonic() < self._next_check:
            return
        self._next_check = time.monotonic() + _CHECK_S
        for peer in self._peers.values():
            with suppress(InputError):  # The loop meets the same mismatch, and reports it.
                peer.is_ready()
        self._last_alive |= {
            other.node: time.monotonic()
            for other in self._others
            if other.name not in self._peers or self._peers[other.name].hello
        }

    def restarts(self) -> dict[str, int]:
        listed = self._listed()
        services = [name for name in self._launch.services if name in listed]
        return {
            name: max(
                self.inherited_restarts.get(name, 0) + self._seen_restarts(name),
                listed.get(name, {}).get("restarts", 0),
            )
            for name in [self._process.name, *(other.name for other in self._others), *services]
        }

    def totals(self) -> Table | None:
        return self.events.status(self._regions())["totals"]

    def totals_text(self) -> str:
        totals = self.totals()
        return printable("; ".join(captions(totals, self._regions().lines))) if totals else ""

    def latency_ms(self) -> dict[str, float | None]:
        """From a frame's decoding to the publication of its record."""
        return {"p50": self.own_meter.latency_ms(50), "p95": self.own_meter.latency_ms(95)}

    def status(self) -> dict[str, Any]:
        self._next_check = 0
        self.check_peers()
        state, phase, listed = self.state, self.phase, self._listed()
        nodes = {
            name: self._node(name, restarts, listed.get(name, {}))
            for name, restarts in self.restarts().items()
        }
        return {
            "stream": self._process.stream,
            "state": phase,
            "frame": state.position,
            "frames": state.frames,
            "frame_count": self.frame_count,
            "dropped": state.dropped,
            "skipped": state.skipped,
            "failures": state.failures,
            **_unlabelled(state),
            "fps": self.own_meter.rate(),
            "frame_age_s": self.own_meter.idle_s(),
            "classes": self._classes,
            "down": self._down(nodes),
            "latency_ms": self.latency_ms(),
            "tracking_ms": tracking_ms(state, self._graph),
            "objects": state.ids,
            "size": self.size,
            "source": self.source(),
            "recording": self._recording(),
            "disk_problem": self.writer and self.writer.problem,
            **self.events.status(self._regions()),
            "history": None if phase == "starting" else self._commands.history(),
            "edges": edges_of(self._graph),
            "nodes": nodes,
        }

    def close(self) -> None:
        for peer in self._peers.values():
            peer.link.close()

    def is_stall(self, silent_s: float) -> bool:
        return silent_s > _STALLED_S and silent_s > _STALLED_PERIODS * self.own_meter.period_s()

    @cached_property
    def _classes(self) -> list[str] | None:
        """The labels that objects can get by themselves, if they are known."""
        stream = self._stream
        if not stream.classes:
            return None if stream.detections else []
        try:
            return list(describe_detector(stream.detector).select(stream.classes))
        except InputError:  # Only the detector's machine may have the model.
            return None

    def _recording(self) -> dict[str, Any] | None:
        if self.writer is None or not (self.writer.spec.endless or self.writer.recording):
            return None
        spec, thread = self.writer.spec, self.writer.recording
        return {
            "mode": spec.record,
            **(thread.status() if thread else {"state": "off", "problem": None}),
            "keep_days": spec.keep_days,
            "days_that_fit": days_that_fit(spec.folder),
        }

    def _regions(self) -> ZoneSet:
        return self._commands.log.places_on().regions

    def source(self) -> dict[str, Any]:
        asked = self.asked_for_frame
        silent_s = 0.0 if asked is None else time.monotonic() - asked
        state = (
            "connecting" if self.size is None else "stalled" if self.is_stall(silent_s) else "ok"
        )
        return {
            "name": redact(self._stream.source),
            "live": self._stream.drops_frames,
            "state": state,
            "silent_s": round(silent_s, 1),
            "problem": None if state == "ok" else self.source_problem(),
        }

    def _down(self, nodes: dict[str, dict[str, Any]]) -> list[dict[str, Any]]:
        """The stages that have no live process, or give no answer."""
        calls = {node: call.began for node, call in self.slow_calls.items()}
        calls |= dict([calling] if (calling := self.calling) else [])
        now, down = time.monotonic(), []
        for node in self._graph.nodes if self.phase == "running" else ():
            own = [each for each in nodes.values() if each["node"] == node]
            is_dead = bool(self._peers) and not any(each["alive"] for each in own)
            since = min(calls.get(node) or now, self._last_alive[node] if is_dead else now)
            slow = self.slow_calls.get(node)
            if is_dead or now - since > _HUNG_S or (slow and slow.failure):
                problem = next((each["problem"] for each in own if each["problem"]), None)
                facts = {"node": node, "seconds": round(now - since, 1), "problem": problem}
                down.append(facts | {"stops_tracking": slow is None})
        return down

    def _node(self, name: str, restarts: int, listed: dict[str, Any]) -> dict[str, Any]:
        process, meter = self._launch.processes[name], self.meters[name]
        slow = self.slow_calls.get(process.node)
        pid: int | None = os.getpid()
        if name in self._peers:
            pid = (self._peers[name].hello or {}).get("pid")
        elif process.role == "service":
            pid = listed.get("pid") if listed.get("state") == "ready" else None
        return {
            "node": process.node,
            "role": process.role,
            "alive": pid is not None,
            "pid": pid,
            "restarts": restarts,
            "calls": meter.calls,
            "rate": None if process.role == "service" else meter.rate(),
            "latency_ms": meter.latency_ms(),
            "problem": listed.get("problem") or (slow and slow.problem),
        }

    def _listed(self) -> dict[str, Any]:
        try:
            return dict(json.loads((self._launch.out / NODES).read_bytes()))
        except (OSError, ValueError):
            return {}


def _unlabelled(state: RunState) -> dict[str, int]:
    return {"unlabelled": state.unlabelled} if state.unlabelled else {}


def tracking_ms(state: RunState, graph: Graph) -> float:
    costs = state.costs
    cpu_s = sum(costs[node][1] for node in graph.nodes if node in costs)
    return round(1000 * cpu_s / max(state.frames, 1), 3)


def edges_of(graph: Graph) -> list[dict[str, Any]]:
    """Node to node, without the ports."""
    edges: dict[tuple[str, str, bool], bool] = {}
    for name, spec in graph.nodes.items():
        sources = [edge for edge in spec.edges() if not edge.startswith(FEEDBACK)]
        for edge in spec.edges() + ([] if sources else ["capture"]):
            origin = edge.removeprefix(FEEDBACK).partition(".")[0]
            edges[origin, name, edge.startswith(FEEDBACK)] = spec.when is not None
    edges[graph.result.partition(".")[0], "coordinator", False] = False
    return [
        {"from": origin, "to": name, "feedback": feedback, "conditional": conditional}
        for (origin, name, feedback), conditional in edges.items()
    ]


def write_summary(
    launch: Launch, stream: str, state: RunState, reporter: StatusReporter, finished: bool
) -> None:
    graph, restarts = launch.graph_of(stream), state.all_restarts()
    # After a kill the folder may hold more frames than the run has got back to.
    later, skipped = count_records(launch.out_of(stream), state.position)
    state = replace(state, frames=state.frames + later, skipped=state.skipped + skipped)
    stages = {}
    for node in ("capture", *graph.nodes, "coordinator"):
        calls, cpu_s = state.costs.get(node, (0, 0.0))
        per_call_ms = round(1000 * cpu_s / max(calls, 1), 3)
        stages[node] = {"calls": calls, "ms": round(1000 * cpu_s, 3), "ms_per_call": per_call_ms}
    summary = {
        "format": FORMAT,
        "finished": finished,
        "frames": state.frames,
        "dropped": state.dropped,
        "skipped": state.skipped,
        **_unlabelled(state),
        "seconds": round(state.seconds, 4),
        "fps": round(state.frames / state.seconds, 2) if state.seconds else 0.0,
        "tracking_ms": tracking_ms(state, graph),
        "latency_ms": reporter.latency_ms(),
        "totals": reporter.totals(),
        "stages": stages,
        "restarts": sum(restarts.values()),
        "restarts_by_node": restarts,
        "settings": launch.full_settings.model_dump(mode="json"),
    }
    write_json(launch.out_of(stream) / SUMMARY, summary)
