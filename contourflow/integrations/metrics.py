"""The `[metrics]` service: each stream's status, for Prometheus to scrape."""

import socket
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from threading import Event

from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import Metric
from prometheus_client.registry import Collector
from pydantic import Field

from contourflow.client import Client, Record, Unavailable
from contourflow.errors import InputError
from contourflow.pipeline.launch.model import Launch
from contourflow.settings.base import ConfigModel

_STATUS_TIMEOUT_S = 2.0


class MetricsOptions(ConfigModel):
    host: str = Field(default="127.0.0.1", min_length=1)
    port: int = Field(default=9464, ge=0, le=65535)


@dataclass(frozen=True, slots=True)
class _MetricSpec:
    """A name that ends in `_total` is a counter's. A value that is not known yet is left out."""

    name: str
    help: str
    read: Callable[[Record], float | None]


def _seconds(milliseconds: float | None) -> float | None:
    return None if milliseconds is None else milliseconds / 1000


def _latency(status: Record, percentile: str) -> float | None:
    return _seconds((status["latency_ms"] or {}).get(percentile))


_STREAM_METRICS = [
    _MetricSpec("source_up", "Whether frames are coming.", lambda s: s["source"]["state"] == "ok"),
    _MetricSpec("frames_total", "Frames tracked.", lambda s: s["frames"]),
    _MetricSpec("frames_dropped_total", "Frames dropped to stay current.", lambda s: s["dropped"]),
    _MetricSpec("frames_skipped_total", "Frames on which a stage failed.", lambda s: s["skipped"]),
    _MetricSpec("frames_per_second", "Recent rate of tracking.", lambda s: s["fps"]),
    _MetricSpec("objects", "Objects listed, lost ones included.", lambda s: len(s["objects"])),
    _MetricSpec(
        "latency_p50_seconds", "From decoded frame to record.", lambda s: _latency(s, "p50")
    ),
    _MetricSpec(
        "latency_p95_seconds", "From decoded frame to record.", lambda s: _latency(s, "p95")
    ),
    _MetricSpec(
        "events_paused",
        "Whether the zones' scene is out of view.",
        lambda s: s["view"] and s["view"]["paused"],
    ),
    _MetricSpec("tracking_seconds", "Mean CPU time a frame.", lambda s: _seconds(s["tracking_ms"])),
]
_NODE_METRICS = [
    _MetricSpec("node_up", "Whether the process answers.", lambda n: n["alive"]),
    _MetricSpec("node_restarts_total", "Restarts of the process.", lambda n: n["restarts"]),
    _MetricSpec("node_calls_total", "Requests that it has answered.", lambda n: n["calls"]),
    _MetricSpec(
        "node_latency_seconds", "Recent time a request.", lambda n: _seconds(n["latency_ms"])
    ),
]
# Of a zone or line and a label. Objects without a label have an empty one, so sums are totals.
_ZONE_METRICS = [
    _MetricSpec("zone_objects", "Objects in the zone.", lambda row: row["count"]),
    _MetricSpec("zone_entries_total", "`enter` events.", lambda row: row["enter"]),
    _MetricSpec("zone_exits_total", "`leave` events.", lambda row: row["leave"]),
    _MetricSpec("zone_long_stays_total", "`stay` events.", lambda row: row["stay"]),
]
_CROSSINGS = _MetricSpec("line_crossings_total", "`cross` events.", lambda row: row["count"])
_UP = _MetricSpec("up", "Whether the stream's coordinator answers.", bool)


class StatusCollector(Collector):
    """Asks at each scrape, so that nothing is spent while nobody looks."""

    def __init__(self, clients: Mapping[str, Client]) -> None:
        self._clients = clients

    def collect(self) -> Iterator[Metric]:
        with ThreadPoolExecutor(len(self._clients)) as pool:
            statuses = list(pool.map(_status, self._clients.values()))
        streams = [({"stream": n}, s) for n, s in zip(self._clients, statuses, strict=True)]
        answering = [(labels, status) for labels, status in streams if status]
        nodes = [
            (labels | {"node": name}, node)
            for labels, status in answering
            for name, node in status["nodes"].items()
        ]
        yield _metric(_UP, streams)
        yield from (_metric(spec, answering) for spec in _STREAM_METRICS)
        yield from (_metric(spec, nodes) for spec in _NODE_METRICS)
        totals = [(labels, status["totals"]) for labels, status in answering if status["totals"]]
        zones = [
            (labels | {"zone": name, "label": label}, counts)
            for labels, table in totals
            for name, row in table["zones"].items()
            for label, counts in _by_label(row).items()
        ]
        yield from (_metric(spec, zones) for spec in _ZONE_METRICS)
        crossings = [
            (labels | {"line": name, "direction": text, "label": label}, {"count": counts[side]})
            for labels, table in totals
            for name, row in table["lines"].items()
            for label, counts in _by_label(row).items()
            for side, text in row["directions"].items()
        ]
        yield _metric(_CROSSINGS, crossings)


def _by_label(row: Record) -> dict[str, Record]:
    labelled = row["labels"].values()
    sums = {key: value for key, value in row.items() if isinstance(value, int)}
    rest = {key: total - sum(each[key] for each in labelled) for key, total in sums.items()}
    return {"": rest} | row["labels"]


def _status(client: Client) -> Record:
    try:
        return client.status()
    except (Unavailable, InputError):
        return {}


def _metric(spec: _MetricSpec, subjects: list[tuple[dict[str, str], Record]]) -> Metric:
    name = f"contourflow_{spec.name}"
    kind = "counter" if name.endswith("_total") else "gauge"
    metric = Metric(name.removesuffix("_total"), spec.help, kind)
    for labels, subject in subjects:
        if (value := spec.read(subject)) is not None:
            metric.add_sample(name, labels, float(value))
    return metric


OPTIONS = MetricsOptions


def check(options: MetricsOptions) -> None:
    family = socket.AF_INET6 if ":" in options.host else socket.AF_INET
    try:
        socket.create_server((options.host, options.port), family=family).close()
    except OSError as error:
        raise _cannot_listen(options, error) from None


def serve(
    options: MetricsOptions,
    clients: Mapping[str, Client],
    announce: Callable[[str], None],
    _: Launch,
) -> None:
    for client in clients.values():
        client.timeout = _STATUS_TIMEOUT_S
    registry = CollectorRegistry()
    registry.register(StatusCollector(clients))
    try:
        server = start_http_server(options.port, options.host, registry)[0]
    except OSError as error:
        raise _cannot_listen(options, error) from None
    host = f"[{options.host}]" if ":" in options.host else options.host
    announce(f"Metrics: http://{host}:{server.server_port}/metrics")
    Event().wait()


def _cannot_listen(options: MetricsOptions, error: OSError) -> InputError:
    cause = str(error.strerror).partition(" (while")[0]
    return InputError(
        f"metrics: cannot listen on {options.host} port {options.port}: {cause}; "
        "choose another port or host"
    )
