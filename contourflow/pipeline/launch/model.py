"""The launch file: streams, the graph, where processes run, and services. See docs/launch.md."""

from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PrivateAttr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from contourflow.errors import InputError, nearest_name
from contourflow.io.live import PUSH_PREFIX, is_live_address
from contourflow.io.output.layout import OutputSpec, RecordMode
from contourflow.io.prompts.spec import PromptSpec
from contourflow.labels import ALL_CLASSES
from contourflow.limits import MAX_OBJECTS
from contourflow.pipeline.graph import OPTIONAL_NODES, Graph, NodeSpec, standard_graph
from contourflow.settings import Settings, dotted, make_settings
from contourflow.settings.base import ConfigModel, LocatedPath, located
from contourflow.transports.endpoint import DEFAULT_HOST
from contourflow.transports.keys import NAME

VERSION = 1
MAX_REPLICAS = 64
# A table of one of these names starts a service node from that module.
SERVICES = {
    "view": "contourflow.viewer.service",
    "mqtt": "contourflow.integrations.mqtt",
    "metrics": "contourflow.integrations.metrics",
    "webhook": "contourflow.integrations.webhook",
}
PATH_SETTINGS = ("shape.model", "levelset.backbone", "detect.weights")


def _name(text: str) -> str:
    if not NAME.fullmatch(text):
        raise ValueError("a name may hold only letters, digits, - and _, 40 at most")
    return text


def _is_recent(seconds: float) -> float:
    if not 1e9 <= seconds < 1e11:  # Readers take lower times to count from a file's start.
        raise ValueError("must be after September 2001")
    return seconds


def seconds_since_1970(given: Any) -> Any:
    """A time without a zone is this machine's."""
    if isinstance(given, str):
        try:
            given = datetime.fromisoformat(given.replace("Z", "+00:00"))
        except ValueError:
            raise ValueError("must be as in 2027-01-15T09:00:00, perhaps with +01:00") from None
    return given.timestamp() if isinstance(given, datetime) else given


ClockTime = Annotated[float, BeforeValidator(seconds_since_1970), AfterValidator(_is_recent)]
Role = Literal["capture", "coordinator", "worker", "service"]
Name = Annotated[str, AfterValidator(_name)]
Edges = Annotated[tuple[str, ...], BeforeValidator(lambda e: [e] if isinstance(e, str) else e)]
Classes = Annotated[
    tuple[str, ...], BeforeValidator(lambda c: c.split(",") if isinstance(c, str) else c)
]


class StreamConfig(PromptSpec):
    source: str
    auto: bool = False
    count: int | None = Field(default=None, ge=1, le=MAX_OBJECTS, strict=True)
    detect: Classes = ()
    detector: LocatedPath | None = None
    start: int = Field(default=0, ge=0)
    frames: int | None = Field(default=None, ge=1)
    every: int = Field(default=1, ge=1)
    start_time: ClockTime | None = None
    live: bool = False
    ca_file: LocatedPath | None = None
    insecure: bool = False
    overlay: bool = True  # Unless it is given, not for endless feeds.
    masks: bool | None = None  # By default for files, and not for endless feeds.
    snapshots: bool = True
    record: RecordMode | None = None
    keep_days: float | None = Field(default=None, gt=0)
    max_mb: float | None = Field(default=None, ge=0)
    # Checked as `Places`, whose libraries most processes need not load.
    zones: tuple[dict[str, Any], ...] = ()
    lines: tuple[dict[str, Any], ...] = ()
    ignore: tuple[dict[str, Any], ...] = ()
    ground: dict[str, Any] | None = None
    scale: dict[str, Any] | None = None
    zones_in: Literal["auto", "scene", "image"] = "auto"

    @field_validator("source", mode="before")
    @classmethod
    def _locate_source(cls, source: Any, info: ValidationInfo) -> Any:
        source = str(source) if type(source) is int else source
        if not isinstance(source, str) or is_live_address(source) or not info.context:
            return source
        return str(located(source, info.context["folder"]))

    @model_validator(mode="before")
    @classmethod
    def _count_implies_auto(cls, table: Any) -> Any:
        if not isinstance(table, dict) or not table.get("count"):
            return table
        has_detector = any(table.get(key) for key in ("detect", "detector", "detections"))
        return table if has_detector else table | {"auto": True}

    @model_validator(mode="after")
    def _has_one_detector(self) -> "StreamConfig":
        if self.classes and self.detections:
            raise ValueError("give either `detections`, or `detect` and `detector`")
        return self

    @model_validator(mode="after")
    def _edits_a_file(self) -> "StreamConfig":
        key = "at" if self.at is not None else "prompts" if self.prompts else None
        if key and (self.drops_frames or self.max_mb):
            raise ValueError(f"`{key}` is for files and folders, without `live` or `max_mb`")
        if self.start_time and self.endless:
            raise ValueError("`start_time` is for files and folders: a feed has its own clock")
        if not self.drops_frames and (self.record_mode != "off" or self.keep_days):
            raise ValueError("`record` and `keep_days` are for feeds, and for files with `live`")
        return self

    @property
    def endless(self) -> bool:
        return is_live_address(self.source)

    @property
    def record_mode(self) -> RecordMode:
        """Who has turned off both kinds of images wants no video either."""
        is_wanted = self.endless and (self.overlay or self.snapshots)
        return self.record or ("objects" if is_wanted else "off")

    @property
    def is_camera(self) -> bool:
        """A program that pushes its frames chooses when the next one comes."""
        return self.endless and not self.source.startswith(PUSH_PREFIX)

    @property
    def drops_frames(self) -> bool:
        return self.live or self.endless

    @property
    def has_start(self) -> bool:
        return self.starts_objects or self.auto or bool(self.classes)

    @property
    def classes(self) -> tuple[str, ...]:
        """For the detector to find. With none, it does not run."""
        return self.detect or ((ALL_CLASSES,) if self.detector else ())


class NodeConfig(ConfigModel):
    """A new node, or changes to a standard one."""

    stage: str | None = None
    inputs: dict[str, Edges] = Field(default_factory=dict)
    when: str | None = None
    replicas: int = Field(default=1, ge=1, le=MAX_REPLICAS)


class GraphConfig(ConfigModel):
    standard: bool = True
    result: str = "shape.tracks"


class PlacementConfig(ConfigModel):
    host: Name = DEFAULT_HOST
    address: str | None = None


@dataclass(frozen=True, slots=True)
class Process:
    name: str  # `levelset`, its replica `levelset-2`; `capture`, or `capture-STREAM` if several.
    role: Role
    node: str  # The name without stream or replica.
    stream: str | None = None  # Of a capture or a coordinator.
    host: str = DEFAULT_HOST
    address: str = ""  # Where it listens. Services do not.


class Launch(ConfigModel):
    version: int
    out: LocatedPath
    streams: dict[Name, StreamConfig] = Field(min_length=1)
    preset: str = "default"
    settings: dict[str, Any] = Field(default_factory=dict)
    graph: GraphConfig = GraphConfig()
    nodes: dict[Name, NodeConfig] = Field(default_factory=dict)
    placement: dict[str, PlacementConfig] = Field(default_factory=dict)
    keys: LocatedPath | None = None
    sockets: LocatedPath | None = None
    hang_seconds: float = Field(default=30, ge=1)
    view: dict[str, Any] | None = None
    mqtt: dict[str, Any] | None = None
    metrics: dict[str, Any] | None = None
    webhook: dict[str, Any] | None = None
    _folder: Path
    _file: str
    _processes: dict[str, Process]
    _result_folders: dict[str, Path] = PrivateAttr(default_factory=dict)

    @property
    def folder(self) -> Path:
        """Where relative paths start."""
        return self._folder

    @property
    def file(self) -> str:
        """The file's name for messages, or nothing if the launch came from the command line."""
        return self._file

    @property
    def processes(self) -> dict[str, Process]:
        return self._processes

    @property
    def is_watched(self) -> bool:
        """Whether `run` follows the edits of its file."""
        return bool(self.file) and any(stream.endless for stream in self.streams.values())

    def processes_on(self, host: str | None) -> list[Process]:
        """Without a host, all."""
        return [process for process in self.processes.values() if host in (None, process.host)]

    @cached_property
    def full_settings(self) -> Settings:
        changes = dict(dotted(self.settings))
        for key in PATH_SETTINGS:
            if changes.get(key) and isinstance(changes[key], str):
                changes[key] = str(located(changes[key], self.folder))
        return make_settings(self.preset, changes)

    @property
    def services(self) -> dict[str, dict[str, Any]]:
        return {name: table for name in SERVICES if (table := getattr(self, name)) is not None}

    def out_of(self, stream: str) -> Path:
        usual = self.out if len(self.streams) == 1 else self.out / stream
        return self._result_folders.get(stream, usual)

    def place_results(self, folders: dict[str, Path]) -> None:
        """By stream, where a running graph has them elsewhere than a new one would."""
        self._result_folders = folders

    def output_of(self, stream: str) -> OutputSpec:
        table = self.streams[stream]
        kept = table.model_dump(include={"masks", "snapshots", "max_mb", "keep_days"})
        kept["overlay"] = table.overlay if "overlay" in table.model_fields_set else None
        kept["record"] = table.record_mode
        return OutputSpec(folder=self.out_of(stream), endless=table.endless, **kept)

    def graph_of(self, stream: str) -> Graph:
        config = self.streams[stream]
        graph = standard_graph(self.full_settings, config.auto, bool(config.classes))
        standard = graph.nodes if self.graph.standard else {}
        nodes = dict(standard)
        for name, table in self.nodes.items():
            unused = name in OPTIONAL_NODES and name not in standard
            if self.graph.standard and unused and (name == "detect" or table.stage is None):
                continue  # Of use only to other streams.
            if name not in standard and table.stage is None:
                hint = f", unless it is a standard node: {nearest_name(name, standard)}"
                raise InputError(f"nodes.{name} needs a `stage`{hint if standard else ''}")
            spec = standard.get(name, NodeSpec(""))
            nodes[name] = replace(
                spec,
                stage=table.stage or spec.stage,
                inputs={**spec.inputs, **table.inputs},
                when=spec.when if table.when is None else table.when or None,
            )
        return Graph(nodes, self.graph.result)

    def as_table(self) -> dict[str, Any]:
        """What `make_launch` takes, with absolute paths. It holds passwords, if the file did."""
        return self.model_dump(mode="json", exclude_unset=True)
