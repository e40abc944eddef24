"""The Python interface: the same graph as the command line's, called directly."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from contourflow.algorithms.arrays import Image
from contourflow.algorithms.channels import as_bgr
from contourflow.errors import InputError
from contourflow.frames import DEFAULT_FPS, Frame
from contourflow.labels import ALL_CLASSES
from contourflow.limits import MAX_OBJECTS, check_frame_size
from contourflow.pipeline.engine import Engine, LoopState, StepResult
from contourflow.pipeline.executors.local import LocalStages, one_thread
from contourflow.pipeline.graph import standard_graph
from contourflow.results import TrackedObject, render
from contourflow.settings import make_settings
from contourflow.tracking.commands import make_detections, make_refinement, make_start
from contourflow.tracking.types import Command, Detections, Remove, StreamOptions
from contourflow.zones import Line, Totals, Zone, check_ground, check_zone_set, stretched
from contourflow.zones.events import Event, stamped_events
from contourflow.zones.scene import Scene
from contourflow.zones.scene import State as SceneState
from contourflow.zones.totals import Table

MAX_ELAPSED = 2**31


class _Observation(NamedTuple):
    """What a frame's step means to the caller."""

    step: StepResult
    objects: list[TrackedObject]
    events: list[Event]
    scene: SceneState


class Tracker:
    """Follows the outlines of objects through frames: uint8 arrays, BGR, BGRA or grey.

    Bad input raises `InputError` and changes nothing. A copy, by `pickle` or `copy`, continues
    exactly as the original would.

    Args:
        preset: The method: "default", "accurate" (slower), "hu2013" or "damlsm".
        settings: Changes to the preset, named as for `--set`: `{"motion.particles": 80}`.
        auto: Whether moving objects are detected and started without a prompt.
        detect: Classes, such as `["person", "car"]` or `["all"]`, that a detector finds and labels.
        detector: The ONNX file of your own detector, in place of the pretrained one.
        zones: Tables as in a launch file: `{"name": "door", "polygon": [(0, 0), (90, 0), …]}`.
        lines: Likewise: `{"name": "gate", "points": [(320, 480), (320, 0)]}`.
        ground: `{"pixels": […], "metres": […]}`: four or more matching points on flat ground.
            All three are in the pixels of the first frame.
    """

    def __init__(
        self,
        preset: str = "default",
        settings: Mapping[str, Any] | None = None,
        *,
        auto: bool = False,
        detect: Iterable[str] | str = (),
        detector: str | Path | None = None,
        zones: Iterable[Mapping[str, Any]] = (),
        lines: Iterable[Mapping[str, Any]] = (),
        ground: Mapping[str, Any] | None = None,
    ) -> None:
        self._zone_set, self._ground = check_zone_set(zones, lines), check_ground(ground)
        self.settings = make_settings(preset, settings)
        classes = tuple(map(str, detect.split(",") if isinstance(detect, str) else detect))
        model = None if detector is None else str(Path(detector).absolute())
        self._options = StreamOptions(auto, classes or ((ALL_CLASSES,) if model else ()), model)
        self._load_stages()
        # The latest frame can be run again with more commands, from what it started with.
        self._frame: Frame | None = None
        self._commands: list[Command] = []
        self._detections: Detections | None = None
        self._before: tuple[LoopState, dict[str, Any]] = (LoopState(), {})
        self._result: StepResult | None = None
        self._ids: set[int] = set()
        self._next_id = 1
        self._has_clock = False
        self._first_size: tuple[int, int] | None = None
        self._scene_before: SceneState = {}
        self._totals_before = Totals()
        self._observed: _Observation | None = None
        # Events that `add` raised, on the frame before, and those of this frame that were given.
        self._missed: list[Event] = []
        self._given: list[Event] = []

    def __getstate__(self) -> dict[str, Any]:
        """All but the stages, whose models cannot be pickled and are loaded again."""
        state = vars(self) | {"_commands": list(self._commands), "_ids": set(self._ids)}
        del state["_engine"], state["_stages"]
        state["_observed"] = None
        return state | {"stage_states": dict(self._stages.states)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "_stages" not in vars(self):
            self._load_stages()
        self._stages.states = vars(self).pop("stage_states")

    def add(
        self,
        frame: Image,
        *,
        box: ArrayLike | None = None,
        mask: ArrayLike | None = None,
        polygon: ArrayLike | None = None,
        point: ArrayLike | None = None,
        include: ArrayLike | None = None,
        exclude: ArrayLike | None = None,
    ) -> int:
        """Start an object from exactly one prompt, and return its id.

        Args:
            frame: The latest frame, or a new one, which then counts as the next frame.
            box: x, y, width and height in pixels from the top left. The object in it is segmented.
            mask: At the frame's size, non-zero on the object. It is used as it is.
            polygon: Three or more x, y corners in pixels: a rough outline, which is refined.
            point: x, y in pixels. The object under it is segmented.
            include: More x, y points on parts of the object. They may be the only prompt.
            exclude: Points on what is not the object.
        """
        if len(self._ids) >= MAX_OBJECTS:
            raise InputError(f"the limit of {MAX_OBJECTS} objects at a time is reached")
        return self._start(
            None,
            frame,
            box=box,
            mask=mask,
            polygon=polygon,
            point=point,
            include=include,
            exclude=exclude,
        )

    def correct(
        self,
        object_id: int,
        frame: Image,
        *,
        box: ArrayLike | None = None,
        mask: ArrayLike | None = None,
        polygon: ArrayLike | None = None,
        point: ArrayLike | None = None,
        include: ArrayLike | None = None,
        exclude: ArrayLike | None = None,
    ) -> None:
        """Reinitialise the object `object_id`, which keeps its id. The rest is as for `add`."""
        self._start(
            self._known_id(object_id),
            frame,
            box=box,
            mask=mask,
            polygon=polygon,
            point=point,
            include=include,
            exclude=exclude,
        )

    def refine(
        self,
        object_id: int,
        frame: Image,
        *,
        include: ArrayLike | None = None,
        exclude: ArrayLike | None = None,
    ) -> None:
        """Add or remove parts of the object `object_id`, and keep the rest of its outline.

        Args:
            object_id: As `add` returned it.
            frame: As for `add`.
            include: x, y points in pixels, on parts that the outline lacks.
            exclude: Points on parts that it should not have.
        """
        image = _checked_copy(frame)
        start = make_refinement(self._known_id(object_id), _size(image), include, exclude)
        self._move_to(image)
        self._commands.append(start)
        self._result = None

    def remove(self, object_id: int) -> None:
        """Stop following the object `object_id`. Its id is not used again."""
        object_id = self._known_id(object_id)
        self._ids.remove(object_id)
        self._commands.append(Remove(object_id))
        self._result = None

    def update(
        self, frame: Image, *, elapsed: int = 1, time: float | None = None, detections: Any = None
    ) -> list[TrackedObject]:
        """Follow every object to `frame`, and return them all, lost ones included.

        Args:
            frame: The next image. It is copied, and its size may differ from the last one's.
            elapsed: Frames since the latest one: 3 if two were skipped. Predicted motion scales.
            time: The frame's time in seconds, on any clock. By default frames are 1/25 s apart.
            detections: Your detector's boxes on this frame, which start, correct and label objects:
                a `supervision.Detections`, or rows of x1, y1, x2, y2, score and class. Give an
                empty list if it found nothing, and None if it did not run.
        """
        if not (isinstance(elapsed, Real) and 1 <= elapsed <= MAX_ELAPSED and elapsed % 1 == 0):
            raise InputError(f"elapsed must be 1 or more whole frames, not {elapsed!r}")
        if time is not None and not (isinstance(time, Real) and math.isfinite(time)):
            raise InputError(f"time must be a finite number of seconds, not {time!r}")
        with self._rollback_on_error():
            latest = self._advance(_checked_copy(frame), int(elapsed), time)
            if detections is not None:
                self._detections = make_detections(latest, detections)
            self._given = self.events
            return self.objects

    @property
    def objects(self) -> list[TrackedObject]:
        """The objects on the latest frame, those just added included."""
        return [] if self._frame is None else list(self._observe().objects)

    @property
    def events(self) -> list[Event]:
        """The events of the latest frame, as in `events.jsonl` but without snapshots.

        Those that `add` or `remove` raised on the frame before come first, unless they were read.
        """
        self._given = self._missed + self._latest_events()
        return [dict(each) for each in self._given]

    @property
    def totals(self) -> Table:
        """The counts of all events so far, and the objects that are in each zone now."""
        return self._totals().table(self._zone_set.zones, self._zone_set.lines)

    @property
    def cpu_seconds(self) -> dict[str, float]:
        """The CPU time of each stage that ran on the latest frame, by its name."""
        return {} if self._frame is None else self._run_frame().cpu_seconds

    def _latest_events(self) -> list[Event]:
        return self._observe().events if self._frame is not None and self._has_scene else []

    @property
    def _has_scene(self) -> bool:
        return bool(self._zone_set.zones or self._zone_set.lines or self._ground)

    def _totals(self) -> Totals:
        totals = Totals(self._totals_before.stored())
        for event in self._latest_events():
            totals.add(event)
        return totals

    def _observe(self) -> _Observation:
        step, frame = self._run_frame(), self._frame
        if self._observed is not None and self._observed.step is step:
            return self._observed
        assert frame is not None and self._first_size is not None
        result = render(frame, step.tracks, step.size, self.settings.shape.output == "whole")
        self._observed = _Observation(step, result.objects, [], {})
        if self._has_scene:
            drawn: list[Zone | Line] = [*self._zone_set.zones, *self._zone_set.lines]
            places = [stretched(each, self._first_size, frame.size) for each in drawn]
            scene = Scene(places, self._ground, self._first_size)
            state, record = scene.apply(self._scene_before, result.record())
            objects = [
                _on_ground(each, stored)
                for each, stored in zip(result.objects, record["objects"], strict=True)
            ]
            self._observed = _Observation(step, objects, stamped_events(record), state)
        return self._observed

    def _load_stages(self) -> None:
        graph = standard_graph(self.settings, self._options.auto, bool(self._options.classes))
        self._engine = Engine(graph, self.settings, options=self._options)
        self._stages = LocalStages(self._engine.stages, self._options)

    @contextmanager
    def _rollback_on_error(self) -> Iterator[None]:
        before = self.__getstate__()
        try:
            yield
        except BaseException:
            self.__setstate__(before)
            raise

    def _known_id(self, object_id: int) -> int:
        if object_id not in self._ids:
            raise InputError(f"no object has id {object_id}; the ids are {sorted(self._ids)}")
        return int(object_id)

    def _start(self, object_id: int | None, frame: Image, **shape: ArrayLike | None) -> int:
        image = _checked_copy(frame)
        start = make_start(0, _size(image), **shape)
        self._move_to(image)
        object_id = object_id or self._next_id
        self._commands.append(replace(start, id=object_id))
        self._ids.add(object_id)
        self._next_id = max(self._next_id, object_id + 1)
        self._result = None
        return object_id

    def _move_to(self, image: Image) -> None:
        if self._frame is None or not np.array_equal(image, self._frame.image):
            self._advance(image, 1, None)

    def _advance(self, image: Image, elapsed: int, time: float | None) -> Frame:
        index, usual_time = 0, 0.0
        self._first_size = self._first_size or _size(image)
        if self._frame is not None and self._has_scene:
            events = self._missed + self._latest_events()
            self._missed = [each for each in events if each not in self._given]
            self._totals_before, self._scene_before = self._totals(), self._observe().scene
        if self._frame is not None:
            self._before = (self._run_frame().loop, dict(self._stages.states))
            index, usual_time = (
                self._frame.index + elapsed,
                self._frame.time + elapsed / DEFAULT_FPS,
            )
        if time is not None and not self._has_clock:
            # The frames so far had no time, so they are taken to lead up to this one.
            loop, states = self._before
            self._before = replace(loop, time=time - elapsed / DEFAULT_FPS), states
            zones = self._scene_before.get("zones")
            self._scene_before = {"zones": zones and zones | {"time": time - elapsed / DEFAULT_FPS}}
            self._has_clock = True
        self._frame = Frame(index, usual_time if time is None else float(time), image)
        self._commands, self._detections, self._result = [], None, None
        return self._frame

    def _run_frame(self) -> StepResult:
        if self._result is None:
            assert self._frame is not None
            loop, states = self._before
            self._stages.states = dict(states)
            with one_thread():
                self._result = self._engine.step(
                    loop, self._frame, self._stages, self._commands, detections=self._detections
                )
            self._ids = {track.id for track in self._result.tracks}
            self._next_id = max(self._next_id, self._result.loop.next_id)
        return self._result


def _on_ground(tracked: TrackedObject, stored: dict[str, Any]) -> TrackedObject:
    position, velocity = stored.get("ground"), stored.get("ground_velocity")
    return replace(
        tracked,
        ground=position and tuple(position),
        ground_velocity=velocity and tuple(velocity),
        ground_speed=stored.get("ground_speed"),
    )


def _size(image: Image) -> tuple[int, int]:
    return image.shape[1], image.shape[0]


def _checked_copy(frame: Image) -> Image:
    """Callers reuse their buffers."""
    if not isinstance(frame, np.ndarray) or frame.dtype != np.uint8:
        found = frame.dtype if isinstance(frame, np.ndarray) else type(frame).__name__
        raise InputError(f"a frame must be a uint8 array, not {found}")
    if frame.ndim < 2 or frame.shape[2:] not in ((), (1,), (3,), (4,)):
        raise InputError(f"a frame must be grey, BGR or BGRA, not of shape {frame.shape}")
    check_frame_size(frame.shape[1], frame.shape[0], "the frame")
    return as_bgr(frame.copy())
