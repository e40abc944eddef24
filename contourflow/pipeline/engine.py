"""Runs a graph's stages for one frame. It does not know whether they run here or elsewhere."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import cv2

from contourflow.algorithms.arrays import Image
from contourflow.algorithms.portable import portable
from contourflow.algorithms.window import View, crop
from contourflow.frames import DEFAULT_FPS, Frame
from contourflow.nodes.stage import NOTE, SlowStage, Stage
from contourflow.pipeline.graph import (
    COMMANDS,
    DETECTIONS,
    FEEDBACK,
    OPTIONS,
    Graph,
    execution_order,
    stage_class,
)
from contourflow.pipeline.launch.model import StreamConfig
from contourflow.settings import Settings
from contourflow.tracking.commands import rescale
from contourflow.tracking.types import (
    Command,
    Cut,
    Detections,
    Ports,
    Restored,
    Start,
    StreamOptions,
    Tick,
    Track,
)

# (node name, inputs) -> (outputs, CPU seconds). The callee keeps the node's state.
Call = Callable[[str, Ports], tuple[Ports, float]]
Images = dict[str | int, Image | None]  # By `Cut.frame`.


@dataclass(frozen=True, slots=True, eq=False)
class LateResult:
    outputs: Ports
    cpu_s: float
    images: dict[int, Image]  # By index: the frame of the call, and the latest ones since.


class Background(Protocol):
    """Runs one slow node's calls beside the loop."""

    @property
    def is_free(self) -> bool: ...

    def start(self, inputs: Ports, index: int, image: Image) -> None: ...

    def poll(self, index: int, image: Image) -> LateResult | None:
        """Called on each frame. It gives each result once."""


# (frame, its commands, the frame before, that frame's tracks) -> corrections for this frame.
Corrections = Callable[[Frame, Sequence[Command], Frame, Sequence[Track]], list[Start]]


@portable
class LoopState:
    """What one frame leaves for the next, apart from the stages' own state."""

    index: int | None = None
    image: Image | None = None  # At the size of the run's first frame, like all geometry.
    feedback: dict[str, Any] = field(default_factory=dict)
    next_id: int = 1
    notes: dict[str, Any] = field(default_factory=dict)  # By node, from its latest call.
    time: float = 0.0

    @property
    def size(self) -> tuple[int, int] | None:
        return None if self.image is None else (self.image.shape[1], self.image.shape[0])


@dataclass(frozen=True, slots=True, eq=False)
class StepResult:
    loop: LoopState
    tracks: tuple[Track, ...]
    size: tuple[int, int]  # Of the frame that the tracks' coordinates refer to.
    cpu_seconds: dict[str, float]  # Per node that ran, with the cropping of its views.


class Engine:
    def __init__(
        self,
        graph: Graph,
        settings: Settings,
        stream: str = "main",
        options: StreamOptions | None = None,
    ) -> None:
        self.graph, self.settings, self.stream = graph, settings, stream
        self.options = options or StreamOptions()
        self.stages = {
            name: stage_class(name, graph.nodes[name])(settings) for name in execution_order(graph)
        }
        self.slow = {n: stage for n, stage in self.stages.items() if isinstance(stage, SlowStage)}
        # Slow nodes that are listed here run beside the loop, and the others in it.
        self.background: dict[str, Background] = {}
        self.corrections: Corrections | None = None  # Of prompts, from beside the loop.
        edges = {edge for spec in graph.nodes.values() for edge in spec.edges()}
        self._fed_back = {
            e: e.removeprefix(FEEDBACK) for e in sorted(edges) if e.startswith(FEEDBACK)
        }

    def step(
        self,
        loop: LoopState,
        frame: Frame,
        call: Call,
        commands: Sequence[Command] = (),
        following: Frame | None = None,
        restored: tuple[Restored, ...] | None = None,
        detections: Detections | None = None,
    ) -> StepResult:
        """Run one frame. `commands` and `detections` are in that frame's own coordinates.

        `following` is looked at only on a run's first frame. `restored` is passed on in the tick.
        """
        size = loop.size or frame.size
        image = at_size(frame, size)
        images: Images = {"current": image, "previous": loop.image, frame.index: image}
        if loop.image is None and following is not None:
            images["following"] = at_size(following, size)
        if frame.size != size:
            zoom = (size[0] / frame.size[0], size[1] / frame.size[1])
            commands = [rescale(command, zoom) for command in commands]
            detections = detections and replace(detections, boxes=detections.boxes * (zoom * 2))
        if self.corrections is not None:
            now = Frame(frame.index, frame.time, image)
            before = now if loop.image is None else Frame(loop.index or 0, loop.time, loop.image)
            known = loop.feedback.get(FEEDBACK + self.graph.result, ())
            commands = [*commands, *self.corrections(now, commands, before, known)]
        tick = self._tick(loop, frame, size, commands, restored)

        values: dict[str, Any] = loop.feedback | {COMMANDS: tuple(commands), OPTIONS: self.options}
        if detections is not None:
            values[DETECTIONS] = detections
        cpu_seconds, notes = {}, dict(loop.notes)
        for name, stage in self.stages.items():
            began, answer = time.thread_time(), None
            beside = self.background.get(name)
            if beside is not None and (late := beside.poll(frame.index, image)):
                answer = late.outputs, late.cpu_s
                notes[name] = late.outputs.get(NOTE, notes.get(name))
                images.update(late.images.items())
            inputs = self._gather(name, values, tick)
            if inputs is not None and name in self.slow:
                inputs[NOTE] = notes.get(name)
            if inputs is not None and (beside is None or beside.is_free):
                if (outputs := _shortcut(stage, notes.get(name), inputs)) is not None:
                    answer = outputs, time.thread_time() - began
                elif _is_due(stage, notes.get(name), inputs, images):
                    inputs["views"] = _views(stage.cuts(inputs), images)
                    if beside is not None:
                        beside.start(inputs, frame.index, image)
                    else:
                        cropping_s = time.thread_time() - began
                        outputs, cpu_s = call(name, inputs)
                        answer, notes[name] = (outputs, cropping_s + cpu_s), outputs.get(NOTE)
            if answer is not None:
                values |= {f"{name}.{port}": value for port, value in answer[0].items()}
                cpu_seconds[name] = answer[1]

        tracks: tuple[Track, ...] = tuple(values.get(self.graph.result, ()))
        feedback = {edge: values[e] for edge, e in self._fed_back.items() if e in values}
        next_id = max([tick.next_id, *(track.id + 1 for track in tracks)])
        loop = LoopState(frame.index, image, feedback, next_id, notes, frame.time)
        return StepResult(loop, tracks, size, cpu_seconds)

    def _tick(
        self,
        loop: LoopState,
        frame: Frame,
        size: tuple[int, int],
        commands: Sequence[Command],
        restored: tuple[Restored, ...] | None,
    ) -> Tick:
        next_id = max([loop.next_id, *(c.id + 1 for c in commands if isinstance(c, Start))])
        elapsed = 0 if loop.index is None else max(frame.index - loop.index, 1)
        # A source's clock may stand still, or be set back.
        timed = loop.image is not None and frame.time > loop.time
        elapsed_s = frame.time - loop.time if timed else elapsed / DEFAULT_FPS
        seed, index = self.settings.seed, frame.index
        now, elapsed_s = float(frame.time), float(elapsed_s)  # A user's may be NumPy's.
        return Tick(self.stream, seed, index, now, elapsed, size, next_id, restored, elapsed_s)

    def _gather(self, name: str, values: dict[str, Any], tick: Tick) -> dict[str, Any] | None:
        """A node's inputs, or None if it does not run on this frame."""
        spec = self.graph.nodes[name]
        if spec.when is not None and not values.get(spec.when):
            return None
        inputs: dict[str, Any] = {"tick": tick}
        for port, edges in spec.inputs.items():
            if ready := [edge for edge in edges if edge in values]:
                inputs[port] = values[ready[0]]
            elif any(edge in self._fed_back for edge in edges):
                inputs[port] = ()  # Or a loop of nodes could never start.
        return inputs if inputs.keys() >= set(self.stages[name].inputs) else None


def stream_options(stream: StreamConfig) -> StreamOptions:
    detector = None if stream.detector is None else str(stream.detector)
    return StreamOptions(
        stream.auto,
        stream.classes,
        detector,
        live=stream.drops_frames,
        count=stream.count if stream.auto else None,
    )


def _shortcut(stage: Stage, note: Any, inputs: Ports) -> Ports | None:
    return None if note is None else stage.shortcut(note, inputs)


def _is_due(stage: Stage, note: Any, inputs: Ports, images: Images) -> bool:
    if not isinstance(stage, SlowStage):
        return True
    return stage.is_due(note, {**inputs, "views": _views(stage.schedule_cuts(inputs), images)})


def _views(cuts: dict[str, Cut], images: Mapping[str | int, Image | None]) -> dict[str, View]:
    return {
        key: crop(image, wanted.window, wanted.motion)
        for key, wanted in cuts.items()
        if (image := images.get(wanted.frame)) is not None
    }


def at_size(frame: Frame, size: tuple[int, int]) -> Image:
    if frame.size == size:
        return frame.image
    return cv2.resize(frame.image, size, interpolation=cv2.INTER_AREA)
