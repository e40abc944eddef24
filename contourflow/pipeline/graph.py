"""The graph as data: which stages run, in which order, and what feeds their inputs.

An edge is written `node.port`. `previous.node.port` is that output on the last frame, and
`capture.commands` holds the user's starts and removals, `capture.detections` the user's boxes, and
`capture.options` the stream's options. An input with several edges takes the first whose node ran.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from contourflow.errors import InputError, nearest_name
from contourflow.settings import Settings

if TYPE_CHECKING:
    from contourflow.nodes.stage import Stage

FEEDBACK = "previous."
COMMANDS, DETECTIONS, OPTIONS = "capture.commands", "capture.detections", "capture.options"
OPTIONAL_NODES = ("detect", "detector", "keyframe")  # Standard, but not in every graph.


@dataclass(frozen=True, slots=True)
class NodeSpec:
    stage: str  # `package.module:Class`
    inputs: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    when: str | None = None  # The node is skipped unless this edge holds a true value.

    def edges(self) -> list[str]:
        conditions = [self.when] if self.when else []
        return [edge for edges in self.inputs.values() for edge in edges] + conditions


@dataclass(frozen=True, slots=True)
class Graph:
    nodes: Mapping[str, NodeSpec]
    result: str = "shape.tracks"


def standard_graph(
    settings: Settings | None = None, auto: bool = False, detector: bool = False
) -> Graph:
    """The four stages of every run, and those that find objects by motion or by class."""
    last_tracks = ("previous.shape.tracks",)
    levelset: dict[str, tuple[str, ...]] = {
        "tracks": last_tracks,
        "motions": ("pso.motions", "abrupt.motions"),
        "predictions": ("abrupt.motions",),
        "commands": (COMMANDS,),
        "options": (OPTIONS,),
        "request": ("previous.levelset.request",),
        "detections": (DETECTIONS, "detector.detections") if detector else (DETECTIONS,),
    }
    nodes = {}
    if detector:
        nodes["detector"] = NodeSpec(
            "contourflow.nodes.detector:DetectorStage",
            {"options": (OPTIONS,), "request": ("previous.levelset.request",)},
        )
    if auto:
        fixed = {"fixed": ("previous.levelset.fixed",)}
        nodes["detect"] = NodeSpec("contourflow.nodes.flow:FlowStage", fixed)
        levelset["regions"] = ("detect.regions",)
    nodes["abrupt"] = NodeSpec("contourflow.nodes.abrupt:AbruptStage", {"tracks": last_tracks})
    nodes["pso"] = NodeSpec(
        "contourflow.nodes.pso:SearchStage",
        {"motions": ("abrupt.motions",), "searches": ("abrupt.searches",)},
        when="abrupt.searches",
    )
    if settings is not None and settings.levelset.force == "deep":
        nodes["keyframe"] = NodeSpec(
            "contourflow.nodes.keyframe:KeyframeStage",
            {port: levelset[port] for port in ("tracks", "motions", "options")},
        )
        levelset["keyframes"] = ("keyframe.keyframes",)
    nodes["levelset"] = NodeSpec("contourflow.nodes.levelset:LevelSetStage", levelset)
    nodes["shape"] = NodeSpec(
        "contourflow.nodes.shape:ShapeStage", {"tracks": ("levelset.tracks",)}
    )
    return Graph(nodes)


def stage_class(name: str, spec: NodeSpec) -> "type[Stage]":
    # Late, since the supervisor reads graphs and must not load OpenCV.
    from contourflow.nodes.stage import Stage

    try:
        found = resolve_name(spec.stage)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"node {name}: cannot load stage {spec.stage!r}: {error}") from error
    if not (isinstance(found, type) and issubclass(found, Stage)):
        raise InputError(f"node {name}: {spec.stage!r} is not a subclass of Stage")
    return found


def execution_order(graph: Graph) -> list[str]:
    """Check every port and edge, and give an order in which each node's inputs are ready."""
    classes = {name: stage_class(name, spec) for name, spec in graph.nodes.items()}
    offered = {f"{name}.{port}" for name, stage in classes.items() for port in stage.outputs}
    offered |= {FEEDBACK + edge for edge in offered} | {COMMANDS, DETECTIONS, OPTIONS}
    if graph.result not in offered:
        raise InputError(f"result {graph.result!r}: {nearest_name(graph.result, offered)}")
    for name, spec in graph.nodes.items():
        _check_node(name, spec, classes[name], offered)
    needs = {
        name: sorted({edge.partition(".")[0] for edge in spec.edges()} & graph.nodes.keys())
        for name, spec in graph.nodes.items()
    }
    try:
        return list(TopologicalSorter(needs).static_order())
    except CycleError as error:
        loop = " -> ".join(error.args[1])
        raise InputError(f"nodes {loop} form a loop: start one edge with {FEEDBACK!r}") from None


def _check_node(name: str, spec: NodeSpec, stage: "type[Stage]", offered: set[str]) -> None:
    accepted = stage.inputs + stage.optional_inputs
    for port in spec.inputs:
        if port not in accepted:
            raise InputError(f"node {name} has no input {port!r}: {nearest_name(port, accepted)}")
    for port in stage.inputs:
        if not spec.inputs.get(port):
            raise InputError(f"node {name}: input {port!r} is not connected")
    for edge in spec.edges():
        if edge not in offered:
            raise InputError(f"node {name}: no output {edge!r}: {nearest_name(edge, offered)}")
