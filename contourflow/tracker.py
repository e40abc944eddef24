"""The Python interface: the same graph as the command line's, called directly."""

import gc
import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from contourflow.algorithms.arrays import Array, Image
from contourflow.algorithms.channels import as_bgr
from contourflow.errors import InputError
from contourflow.frames import DEFAULT_FPS, Frame
from contourflow.io.prompts.command_log import CommandLog, Present, check_known, in_effect
from contourflow.io.prompts.stored import Prompt
from contourflow.labels import ALL_CLASSES
from contourflow.limits import MAX_OBJECTS, check_frame_size
from contourflow.pipeline.engine import Engine, LoopState, StepResult
from contourflow.pipeline.executors.background import BackgroundCall
from contourflow.pipeline.executors.local import LocalExecutor, LocalStages, one_thread
from contourflow.pipeline.graph import standard_graph
from contourflow.pipeline.late_prompts import LatePrompts
from contourflow.results import TrackedObject, render
from contourflow.settings import make_settings
from contourflow.tracking.commands import make_detections
from contourflow.tracking.types import Detections, Remove, StreamOptions, Track
from contourflow.zones import Line, Totals, Zone, check_ground, check_zone_set, stretched
from contourflow.zones.camera import Camera, ZonesIn
from contourflow.zones.events import Event, stamped_events
from contourflow.zones.scene import CameraScene
from contourflow.zones.scene import State as SceneState
from contourflow.zones.totals import Table
from contourflow.zones.view import in_pixels, view_field

MAX_ELAPSED = 2**31
_Start = tuple[LoopState, dict[str, Any]]  # Of a step: the loop's state and the stages'.
_MOMENT_S = 1e-4


class _Observation(NamedTuple):
    """What a frame's step means to the caller."""

    step: StepResult
    log: CommandLog
    objects: list[TrackedObject]
    time: float
    scene: SceneState


class Tracker:
    """Follows the outlines of objects through frames: uint8 arrays, BGR, BGRA or grey.

    Bad input raises `InputError` and changes nothing. A copy, by `pickle` or `copy`, continues
    exactly as the original would, unless it is `live`.

    Args:
        preset: The method: "default", "accurate" (slower), "hu2013" or "damlsm".
        settings: Changes to the preset, named as for `--set`: `{"motion.particles": 80}`.
        auto: Whether moving objects are detected and started without a prompt.
        count: How many objects the scene holds throughout. It implies `auto`.
        live: Whether the detector and SAM run in the background, so that `update` never waits for
            them. Their results then apply some frames later, and no two runs are the same.
        detect: Classes, such as `["person", "car"]` or `["all"]`, that a detector finds and labels.
        detector: The ONNX file of your own detector, in place of the pretrained one.
        zones: Tables as in a launch file: `{"name": "door", "polygon": [(0, 0), (90, 0), …]}`.
        lines: Likewise: `{"name": "gate", "points": [(320, 480), (320, 0)]}`.
        ground: `{"pixels": […], "metres": […]}`: four or more matching points on flat ground.
        scale: In its place, for a view from above: `{"pixels": [(9, 9), (9, 99)], "metres": 1}`.
            All of these are in the pixels of the first frame.
        zones_in: Whether they stay in the "scene" when the camera moves, or in the "image". With
            "auto" they stay in the scene, unless the camera travels.
    """

    def __init__(
        self,
        preset: str = "default",
        settings: Mapping[str, Any] | None = None,
        *,
        auto: bool = False,
        count: int | None = None,
        live: bool = False,
        detect: Iterable[str] | str = (),
        detector: str | Path | None = None,
        zones: Iterable[Mapping[str, Any]] = (),
        lines: Iterable[Mapping[str, Any]] = (),
        ground: Mapping[str, Any] | None = None,
        scale: Mapping[str, Any] | None = None,
        zones_in: ZonesIn = "auto",
    ) -> None:
        self._camera = Camera(zones_in)
        self._zone_set, self._ground = (
            check_zone_set(zones, lines),
            check_ground(ground, scale=scale),
        )
        self.settings = make_settings(preset, settings)
        classes = tuple(map(str, detect.split(",") if isinstance(detect, str) else detect))
        model = None if detector is None else str(Path(detector).absolute())
        classes = classes or ((ALL_CLASSES,) if model else ())
        if count is not None and not (type(count) is int and 1 <= count <= MAX_OBJECTS):
            raise InputError(f"count must be a whole number from 1 to {MAX_OBJECTS}, not {count!r}")
        if count and classes:
            raise InputError("a count of a detector's objects needs a file: use `track --count`")
        self._options = StreamOptions(auto or bool(count), classes, model, live=live, count=count)
        self._load_stages()
        self._log = CommandLog()
        self._frame: Frame | None = None
        self._detections: Detections | None = None
        self._result: StepResult | None = None  # Of the latest frame, once it has been run.
        self._applied = 0  # The number of the log's last entry when it was.
        # What that step started with, and its commands: a further prompt runs it again.
        self._before: _Start = (LoopState(), {})
        self._tracks: tuple[Track, ...] = ()
        self._commands: list[Prompt] = []
        self._has_clock = False
        self._first_size: tuple[int, int] | None = None
        self._scene_before: SceneState = {}
        self._totals = Totals()
        self._observed: _Observation | None = None
        self._events: list[Event] = []  # The latest frame's, after those that were not read.
        self._unread: list[Event] = []

    def __getstate__(self) -> dict[str, Any]:
        """All but the stages, whose models cannot be pickled and are loaded again."""
        state = dict(vars(self))
        del state["_engine"], state["_stages"]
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
        label: str | None = None,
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
            label: Its class, for zones that count only some.
        """
        return self._mark(
            None,
            frame,
            label=label,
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
        label: str | None = None,
    ) -> None:
        """Reinitialise the object `object_id`, which keeps its id. The rest is as for `add`."""
        self._mark(
            object_id,
            frame,
            label=label,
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
        self._mark(object_id, frame, refines=True, include=include, exclude=exclude)

    def remove(self, object_id: int) -> None:
        """Stop following the object `object_id`. Its id is not used again."""
        now = self._present(1)
        removal = Remove(check_known(object_id, now.next_ids()))
        self._log = self._log.with_prompt(Prompt.of(removal, now.frame, now.size, "run"), now)

    def undo(self) -> None:
        """Take back the last `add`, `correct`, `refine` or `remove`.

        An object that was corrected or removed starts again from its earlier outline, on the next
        frame.
        """
        self._log = self._log.undo(self._present(1))

    def redo(self) -> None:
        """Do again, on the next frame, what was last undone."""
        self._log = self._log.redo(self._present(1))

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
            objects, self._unread = self.objects, []
            return objects

    @property
    def objects(self) -> list[TrackedObject]:
        """The objects on the latest frame, those just added included."""
        return [] if self._frame is None else list(self._observe().objects)

    @property
    def events(self) -> list[Event]:
        """The events of the latest frame, as in `events.jsonl` but without snapshots.

        Those that `add` or `remove` raised on the frame before come first, unless they were read.
        """
        if self._frame is not None:
            self._observe()
        self._unread = []
        return [dict(each) for each in self._events]

    @property
    def totals(self) -> Table:
        """The counts of all events so far, and the objects that are in each zone now."""
        if self._frame is not None:
            self._observe()
        return self._totals.table(self._zone_set.zones, self._zone_set.lines)

    @property
    def view(self) -> Array | None:
        """The 3×3 homography from the zones' pixels to the latest frame's. None pauses events."""
        view = self._camera.view
        return view if view is None or self._frame is None else in_pixels(view, self._frame.size)

    @property
    def cpu_seconds(self) -> dict[str, float]:
        """The CPU time of each stage that ran on the latest frame, by its name."""
        return {} if self._frame is None else self._run_frame().cpu_seconds

    @property
    def _has_scene(self) -> bool:
        return bool(self._zone_set.zones or self._zone_set.lines or self._ground)

    def _observe(self) -> _Observation:
        """An event that was raised stays, so a later change of this frame counts a moment after."""
        step, frame, earlier = self._run_frame(), self._frame, self._observed
        if earlier is not None and earlier.step is step and earlier.log is self._log:
            return earlier
        assert frame is not None and self._first_size is not None
        ids = self._present(1).next_ids()
        tracks = [each for each in step.tracks if each.id in ids]
        result = render(frame, tracks, step.size, self.settings.shape.output == "whole")
        objects, time, state = result.objects, frame.time, self._scene_before
        if earlier is not None:
            time, state = earlier.time + _MOMENT_S, state | {"zones": earlier.scene.get("zones")}
        if self._has_scene:
            drawn: list[Zone | Line] = [*self._zone_set.zones, *self._zone_set.lines]
            places = [stretched(each, self._first_size, frame.size) for each in drawn]
            scene = CameraScene(places, self._ground, self._first_size)
            record = result.record() | view_field(self._camera.view, frame.size)
            state, record = scene.apply(state, record | {"time": round(time, 6)})
            objects = list(map(_on_ground, objects, record["objects"]))
            events, self._totals = stamped_events(record), Totals(self._totals.stored())
            for event in events:
                self._totals.add(event)
            self._events, self._unread = self._events + events, self._unread + events
        self._observed = _Observation(step, self._log, objects, time, state)
        return self._observed

    def _load_stages(self) -> None:
        graph = standard_graph(self.settings, self._options.auto, bool(self._options.classes))
        engine = self._engine = Engine(graph, self.settings, options=self._options)
        self._stages = LocalStages(engine.stages, self._options)
        if self._options.live:
            for name, stage in engine.slow.items():
                executor = LocalExecutor({name: stage}, self._options, lambda *_: None)
                call = BackgroundCall(name, executor, stage.cpu_budget, daemon=False)
                call.wait_until_ready(None)
                engine.background[name] = call
            engine.corrections = LatePrompts(self.settings)
            gc.collect()  # After so much loading a full one is due, and would hold up a frame.

    @contextmanager
    def _rollback_on_error(self) -> Iterator[None]:
        before = self.__getstate__()
        try:
            yield
        except BaseException:
            self.__setstate__(before)
            raise

    def _present(self, frames_ahead: int) -> Present:
        """For a command on the latest frame, or on the next."""
        frame, result = self._frame, self._result
        if frame is None:
            return Present(0, (0, 0))
        loop, tracks = (result.loop, result.tracks) if result else (self._before[0], self._tracks)
        done = -1 if loop.index is None else loop.index
        pending = [
            e for e in self._log.prompts if e.number > self._applied or (e.frame or 0) > done
        ]
        ids, index = [each.id for each in tracks], frame.index + frames_ahead
        return Present(index, frame.size, ids, loop.next_id, pending, tracks, self._first_size)

    def _mark(self, object_id: int | None, frame: Image, **arguments: Any) -> int:
        image = _checked_copy(frame)
        known = 0 if object_id is None else check_known(object_id, self._present(0).next_ids())
        prompt = Prompt.checked(known, 0, _size(image), **arguments)
        with self._rollback_on_error():
            if self._frame is None or not np.array_equal(image, self._frame.image):
                self._advance(image, 1, None)
            now = self._present(0)
            self._log = self._log.with_prompt(prompt.model_copy(update={"frame": now.frame}), now)
        return self._log.prompts[-1].id

    def _advance(self, image: Image, elapsed: int, time: float | None) -> Frame:
        index, usual_time = 0, 0.0
        self._first_size = self._first_size or _size(image)
        if self._frame is not None:
            if self._has_scene:
                self._scene_before = self._observe().scene
            step = self._run_frame()
            self._before, self._tracks = (step.loop, dict(self._stages.states)), step.tracks
            self._log = self._log.trimmed(self._frame.index)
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
        if self._has_scene:
            boxes = [each.outline.box for each in self._tracks if each.status != "lost"]
            self._camera = self._camera.after(self._frame, boxes, self._first_size)
        self._commands, self._detections, self._result = [], None, None
        self._observed, self._events = None, self._unread
        return self._frame

    def _run_frame(self) -> StepResult:
        assert self._frame is not None
        given, now = self._result, self._present(0)
        new = [each for each in now.pending if (each.frame or 0) <= self._frame.index]
        if given is not None and not new:
            return given
        states, commands = dict(self._stages.states), self._commands + new
        result = None  # What has entered from the background cannot enter again.
        if not (given and self._options.live):
            result = self._step(self._before, commands, self._detections)
        ids = replace(now, pending=new).next_ids()
        if result is None or (given and {each.id for each in result.tracks} != ids):
            # The prompts may change which objects this frame starts or ends, but the caller has
            # seen those. So they are applied in a step of their own, on the same image.
            assert given is not None
            self._before, self._tracks = (given.loop, states), given.tracks
            commands, self._detections = new, None
            result = self._step(self._before, commands, None)
        self._commands, self._result, self._applied = commands, result, self._log.count
        return result

    def _step(
        self, start: _Start, prompts: list[Prompt], detections: Detections | None
    ) -> StepResult:
        frame, (loop, states) = self._frame, start
        assert frame is not None
        ids = [each.id for each in self._tracks]
        commands = in_effect((each.command(frame.size) for each in prompts), ids)
        # An id that was given is not used again, even if its object was never tracked.
        taken = self._log.highest_reserved() if self._result is None else 0
        loop = replace(loop, next_id=max(loop.next_id, taken + 1))
        self._stages.states = dict(states)
        with one_thread():
            return self._engine.step(loop, frame, self._stages, commands, detections=detections)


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
