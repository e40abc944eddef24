"""Runs a graph's stages for one frame. It does not know whether they run here or elsewhere."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import cv2

from contourflow.algorithms.arrays import Image
from contourflow.algorithms.portable import portable
from contourflow.algorithms.window import View, crop
from contourflow.frames import Frame
from contourflow.nodes.stage import NOTE, Cut, Ports
from contourflow.pipeline.graph import COMMANDS, FEEDBACK, Graph, execution_order, stage_class
from contourflow.settings import Settings
from contourflow.tracking.commands import rescale
from contourflow.tracking.types import Command, Restored, Start, Tick, Track

# (node name, inputs) -> (outputs, CPU seconds). The callee keeps the node's state.
Call = Callable[[str, Ports], tuple[Ports, float]]


@portable
class LoopState:
    """What one frame leaves for the next, apart from the stages' own state."""

    index: int | None = None
    image: Image | None = None  # At the size of the run's first frame, like all geometry.
    feedback: dict[str, Any] = field(default_factory=dict)
    next_id: int = 1
    notes: dict[str, Any] = field(default_factory=dict)  # By node, from its latest call.

    @property
    def size(self) -> tuple[int, int] | None:
        return None if self.image is None else (self.image.shape[1], self.image.shape[0])


@dataclass(frozen=True, slots=True, eq=False)
class StepResult:
    loop: LoopState
    tracks: tuple[Track, ...]
    size: tuple[int, int]  # Of the frame that the tracks' coordinates refer to.
    cpu_seconds: dict[str, float]  # Per node that ran, with the cutting of its views.


class Engine:
    def __init__(self, graph: Graph, settings: Settings, stream: str = "main") -> None:
        self.graph = graph
        self.settings = settings
        self.stream = stream
        self.stages = {
            name: stage_class(name, graph.nodes[name])(settings) for name in execution_order(graph)
        }
        edges = {edge for spec in graph.nodes.values() for edge in spec.edges()}
        self._fed_back = sorted(edge for edge in edges if edge.startswith(FEEDBACK))

    def step(
        self,
        loop: LoopState,
        frame: Frame,
        call: Call,
        commands: Sequence[Command] = (),
        following: Frame | None = None,
        restored: tuple[Restored, ...] | None = None,
    ) -> StepResult:
        """Run one frame. `following` is looked at only on a run's first frame.

        `restored` is passed on in the tick.
        """
        size = loop.size or frame.size
        images = {"current": at_size(frame, size), "previous": loop.image, "following": None}
        if loop.image is None and following is not None:
            images["following"] = at_size(following, size)
        if frame.size != size:
            zoom = (size[0] / frame.size[0], size[1] / frame.size[1])
            commands = [rescale(command, zoom) for command in commands]
        next_id = max([loop.next_id, *(c.id + 1 for c in commands if isinstance(c, Start))])
        elapsed = 0 if loop.index is None else max(frame.index - loop.index, 1)
        seed = self.settings.seed
        tick = Tick(self.stream, seed, frame.index, frame.time, elapsed, size, next_id, restored)

        # Before the first frame, every feedback edge holds an empty tuple.
        values: dict[str, Any] = dict.fromkeys(self._fed_back, ())
        values |= loop.feedback | {COMMANDS: tuple(commands)}
        cpu_seconds, notes = {}, dict(loop.notes)
        for name, stage in self.stages.items():
            inputs = self._gather(name, values)
            if inputs is None:
                continue
            began, computing = time.thread_time(), 0.0
            inputs["tick"], note = tick, notes.get(name)
            outputs: Ports | None = None if note is None else stage.shortcut(note, inputs)
            if outputs is None:
                inputs["views"] = _views(stage.cuts(inputs), images)
            preparing = time.thread_time() - began
            if outputs is None:
                outputs, computing = call(name, inputs)
                notes[name] = outputs.get(NOTE)
            cpu_seconds[name] = preparing + computing
            values |= {f"{name}.{port}": value for port, value in outputs.items()}

        tracks: tuple[Track, ...] = tuple(values.get(self.graph.result, ()))
        loop = replace(
            loop,
            index=frame.index,
            image=images["current"],
            feedback={e: values.get(e.removeprefix(FEEDBACK), values[e]) for e in self._fed_back},
            next_id=max([next_id, *(track.id + 1 for track in tracks)]),
            notes=notes,
        )
        return StepResult(loop, tracks, size, cpu_seconds)

    def _gather(self, name: str, values: dict[str, Any]) -> dict[str, Any] | None:
        """A node's inputs, or None if it does not run on this frame."""
        spec = self.graph.nodes[name]
        if spec.when is not None and not values.get(spec.when):
            return None
        inputs = {}
        for port, edges in spec.inputs.items():
            if ready := [edge for edge in edges if edge in values]:
                inputs[port] = values[ready[0]]
        return inputs if inputs.keys() >= set(self.stages[name].inputs) else None


def _views(cuts: dict[str, Cut], images: Mapping[str, Image | None]) -> dict[str, View]:
    return {
        key: crop(image, wanted.window, wanted.motion)
        for key, wanted in cuts.items()
        if (image := images[wanted.frame]) is not None
    }


def at_size(frame: Frame, size: tuple[int, int]) -> Image:
    if frame.size == size:
        return frame.image
    return cv2.resize(frame.image, size, interpolation=cv2.INTER_AREA)
