"""Outlines a live stream's prompts with SAM, beside the loop.

The built-in net starts the object at once. SAM's outline is tracked through the frames that have
passed meanwhile, and then corrects the object.
"""

import logging
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from contourflow.frames import Frame
from contourflow.pipeline.engine import Engine, LoopState
from contourflow.pipeline.executors.local import LocalStages, one_thread
from contourflow.pipeline.graph import standard_graph
from contourflow.pipeline.watchdog import describe
from contourflow.settings import Settings, make_settings
from contourflow.tracking.outlining.initialise import group_prompts, sam_loads, wants_sam
from contourflow.tracking.types import Command, Start, Track

log = logging.getLogger(__name__)

_KEPT_FRAMES, _KEPT_BYTES = 32, 256 * 2**20
# The most steps in each round of catching up. They must shrink, or a busy loop would stay ahead.
_ROUNDS = (32, 32, 8, 2)  # The first holds the prompt, and the second what passed meanwhile.
_Step = tuple[Frame, list[Start]]


@dataclass(eq=False)
class _Job:
    """One object, tracked apart from the others."""

    automatic: bool
    steps: list[_Step] = field(default_factory=list)  # Still to be done, oldest first.
    stride: int = 1  # Frames are kept this far apart.
    loop: LoopState = field(default_factory=LoopState)
    states: dict[str, Any] = field(default_factory=dict)
    thread: threading.Thread | None = None
    ended: bool = False


class LatePrompts:
    """An `engine.Corrections`."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._jobs: dict[int, _Job] = {}
        self._steps_lock, self._turn = threading.Lock(), threading.Lock()
        if settings.prompt.model == "sam":  # Or else the first click loads it: most get none.
            _ = self._engine

    def __call__(
        self, frame: Frame, commands: Sequence[Command], before: Frame, tracks: Sequence[Track]
    ) -> list[Start]:
        prompts = group_prompts(commands)
        for n in (c.id for c in commands if not isinstance(c, Start) or c.has_shape):
            if job := self._jobs.pop(n, None):
                job.ended = True
        for n, starts in prompts.items():
            if n not in self._jobs and any(wants_sam(self._settings, each) for each in starts):
                self._jobs[n] = _Job(starts[0].automatic)
                if not starts[0].has_shape:  # The clicks change its present outline.
                    known = (each.outline for each in tracks if each.id == n and each.followed)
                    self._jobs[n].steps += [(before, [Start(n, outline=each)]) for each in known]
        corrections = []
        for n, job in list(self._jobs.items()):
            is_busy = job.thread is not None and job.thread.is_alive()
            if is_busy or n in prompts or any(starts for _, starts in job.steps):
                self._keep(job, (frame, prompts.get(n, [])))
                if not is_busy:
                    job.thread = threading.Thread(target=self._catch_up, args=(job,), name="sam")
                    job.thread.start()
                continue
            del self._jobs[n]
            for track in () if job.ended else self._step(job, (frame, [])):
                if track.status != "lost" and any(each.id == n for each in tracks):
                    corrections.append(Start(n, outline=track.outline, automatic=job.automatic))
        return corrections

    def _keep(self, job: _Job, step: _Step) -> None:
        frame, starts = step
        most = max(min(_KEPT_FRAMES, _KEPT_BYTES // frame.image.nbytes), 2)
        with self._steps_lock:
            if starts or not job.steps or frame.index - job.steps[-1][0].index >= job.stride:
                job.steps.append(step)
            if len(job.steps) > most:
                job.steps, job.stride = _thinned(job.steps, most), 2 * job.stride

    def _catch_up(self, job: _Job) -> None:
        try:
            with self._turn, one_thread():
                job.ended |= not sam_loads(self._settings)
                for most in _ROUNDS:
                    with self._steps_lock:
                        steps, job.steps, job.stride = job.steps, [], 1
                    for step in _thinned(steps, most):
                        if not job.ended:
                            self._step(job, step)
        except Exception as error:
            log.warning("an object keeps its built-in outline: %s", describe(error))
            job.ended = True

    def _step(self, job: _Job, step: _Step) -> tuple[Track, ...]:
        engine, stages = self._engine
        result = engine.step(job.loop, step[0], stages.on(job.states), step[1])
        job.loop = result.loop
        return result.tracks

    @cached_property
    def _engine(self) -> tuple[Engine, LocalStages]:
        changes = {
            "prompt.model": "sam",
            "levelset.backbone": self._settings.levelset.backbone,
            "auto.background": False,
            "shape.prior": "none",
        }
        engine = Engine(standard_graph(), make_settings(changes=changes))
        return engine, LocalStages(engine.stages)


def _thinned(steps: list[_Step], most: int) -> list[_Step]:
    """About `most` of them, evenly spread up to the last, and all that have a prompt."""
    stride = max(-(-len(steps) // most), 1)
    return [step for at, step in enumerate(steps, 1 - len(steps)) if step[1] or not at % stride]
