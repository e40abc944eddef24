"""The Python interface: the same graph as the command line's, called directly."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from contourflow.algorithms.arrays import Image
from contourflow.algorithms.channels import as_bgr
from contourflow.errors import InputError
from contourflow.frames import Frame
from contourflow.limits import MAX_OBJECTS, check_frame_size
from contourflow.pipeline.engine import Engine, LoopState, StepResult
from contourflow.pipeline.executors.local import LocalStages, one_thread
from contourflow.pipeline.graph import standard_graph
from contourflow.results import TrackedObject, render
from contourflow.settings import make_settings
from contourflow.tracking.commands import make_start
from contourflow.tracking.types import Command, Remove

MAX_ELAPSED = 2**31


class Tracker:
    """Follows the outlines of objects through frames: uint8, BGR or grey, as OpenCV gives them.

    `settings` takes the names of `--set`. With `auto`, moving objects are started by themselves.
    A copy, by `pickle` or `copy`, goes on exactly as the original would.
    """

    def __init__(
        self,
        preset: str = "default",
        settings: Mapping[str, Any] | None = None,
        *,
        auto: bool = False,
    ) -> None:
        self.settings = make_settings(preset, settings)
        self._auto = auto
        self._load_stages()
        # The latest frame can be run again with more commands, from what it started with.
        self._frame: Frame | None = None
        self._commands: list[Command] = []
        self._before: tuple[LoopState, dict[str, Any]] = (LoopState(), {})
        self._outcome: StepResult | None = None
        self._ids: set[int] = set()
        self._next_id = 1

    def __getstate__(self) -> dict[str, Any]:
        """All but the stages, whose models cannot be pickled and are loaded again."""
        state = vars(self) | {"_commands": list(self._commands), "_ids": set(self._ids)}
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
    ) -> int:
        """Start an object on `frame`, the latest frame or a new one, and give its id."""
        if len(self._ids) >= MAX_OBJECTS:
            raise InputError(f"the limit of {MAX_OBJECTS} objects at a time is reached")
        return self._start(None, frame, box=box, mask=mask, polygon=polygon, point=point)

    def correct(
        self,
        object_id: int,
        frame: Image,
        *,
        box: ArrayLike | None = None,
        mask: ArrayLike | None = None,
        polygon: ArrayLike | None = None,
        point: ArrayLike | None = None,
    ) -> None:
        """Say where an object is on `frame`. It keeps its id, and is learned afresh."""
        self._start(
            self._known_id(object_id), frame, box=box, mask=mask, polygon=polygon, point=point
        )

    def remove(self, object_id: int) -> None:
        """Stop following an object. Its id is not used again."""
        object_id = self._known_id(object_id)
        self._ids.remove(object_id)
        self._commands.append(Remove(object_id))
        self._outcome = None

    def update(self, frame: Image, *, elapsed: int = 1) -> list[TrackedObject]:
        """Follow every object to `frame`, which comes `elapsed` frames after the latest."""
        if not (isinstance(elapsed, Real) and 1 <= elapsed <= MAX_ELAPSED and elapsed % 1 == 0):
            raise InputError(f"elapsed must be 1 or more whole frames, not {elapsed!r}")
        with self._undone_on_error():
            self._advance(_own_copy(frame), int(elapsed))
            return self.objects

    @property
    def objects(self) -> list[TrackedObject]:
        """The objects on the latest frame, those just added included."""
        if self._frame is None:
            return []
        outcome = self._settle()
        whole = self.settings.shape.output == "whole"
        return render(self._frame, outcome.tracks, outcome.size, whole).objects

    @property
    def cpu_seconds(self) -> dict[str, float]:
        """What each stage that ran spent on the latest frame."""
        return {} if self._frame is None else self._settle().cpu_seconds

    def _load_stages(self) -> None:
        self._engine = Engine(standard_graph(self._auto), self.settings)
        self._stages = LocalStages(self._engine.stages)

    @contextmanager
    def _undone_on_error(self) -> Iterator[None]:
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
        image = _own_copy(frame)
        start = make_start(0, (image.shape[1], image.shape[0]), **shape)
        if self._frame is None or not np.array_equal(image, self._frame.image):
            self._advance(image, 1)
        object_id = object_id or self._next_id
        self._commands.append(replace(start, id=object_id))
        self._ids.add(object_id)
        self._next_id = max(self._next_id, object_id + 1)
        self._outcome = None
        return object_id

    def _advance(self, image: Image, elapsed: int) -> None:
        index = 0
        if self._frame is not None:
            self._before = (self._settle().loop, dict(self._stages.states))
            index = self._frame.index + elapsed
        self._frame, self._commands, self._outcome = Frame(index, float(index), image), [], None

    def _settle(self) -> StepResult:
        if self._outcome is None:
            assert self._frame is not None
            loop, states = self._before
            self._stages.states = dict(states)
            with one_thread():
                self._outcome = self._engine.step(loop, self._frame, self._stages, self._commands)
            self._ids = {track.id for track in self._outcome.tracks}
            self._next_id = max(self._next_id, self._outcome.loop.next_id)
        return self._outcome


def _own_copy(frame: Image) -> Image:
    """Callers reuse their buffers."""
    if not isinstance(frame, np.ndarray) or frame.dtype != np.uint8:
        found = frame.dtype if isinstance(frame, np.ndarray) else type(frame).__name__
        raise InputError(f"a frame must be a uint8 array, not {found}")
    if frame.ndim < 2 or frame.shape[2:] not in ((), (1,), (3,), (4,)):
        raise InputError(f"a frame must be grey, BGR or BGRA, not of shape {frame.shape}")
    check_frame_size(frame.shape[1], frame.shape[0], "the frame")
    return as_bgr(frame.copy())
