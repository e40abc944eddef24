"""The level-set stage: moves each contour to its object's edge, and runs the life cycle."""

from functools import cached_property
from typing import Any

import cv2
import numpy as np

from contourflow.algorithms.scene.model import prepare_scene
from contourflow.algorithms.segmentation.base import Segmenter
from contourflow.algorithms.window import crop
from contourflow.nodes.stage import NOTE, Cut, Ports, Stage
from contourflow.tracking.frame_step import FrameStep, TrackingState
from contourflow.tracking.keyframes.corrections import mark_absent, with_corrections
from contourflow.tracking.life_cycle.matching import load_solver
from contourflow.tracking.outlining.initialise import Initialiser
from contourflow.tracking.outlining.segmenters import make_segmenter
from contourflow.tracking.outlining.step import OutlineStep
from contourflow.tracking.sources.lookalikes import prepare_lookalikes
from contourflow.tracking.types import Motion, Start, StreamOptions, Tick


class LevelSetStage(Stage[TrackingState]):
    inputs = ("tracks", "motions", "commands")
    optional_inputs = ("predictions", "regions", "detections", "options", "keyframes", "request")
    outputs = ("tracks", "fixed", "request")

    @cached_property
    def method(self) -> Segmenter:
        return make_segmenter(self.settings)

    @cached_property
    def _steps(self) -> list[FrameStep]:
        """For files, and for feeds, on which `LatePrompts` runs SAM beside the loop."""
        initialisers = Initialiser(self.settings), Initialiser(self.settings, uses_sam=False)
        return [FrameStep(self.settings, OutlineStep(self.method, each)) for each in initialisers]

    def _step(self, inputs: Ports) -> FrameStep:
        return self._steps["options" in inputs and inputs["options"].live]

    def prepare(self) -> None:
        prepare_scene()
        prepare_lookalikes()
        _warm_up(self, StreamOptions(live=True))

    def prepare_stream(self, options: StreamOptions) -> None:
        if options.live or options.classes:
            load_solver()
        if not options.live and self.settings.prompt.model == "sam":
            _warm_up(self, options)

    def cuts(self, inputs: Ports) -> dict[str, Cut]:
        return self._step(inputs).cuts(self._corrected(inputs))

    def step(
        self, state: TrackingState | None, inputs: Ports
    ) -> tuple[TrackingState, dict[str, Any]]:
        step = self._step(inputs)
        state, outputs = step.run(state or TrackingState(), self._corrected(inputs))
        if self._has_keyframes:
            outputs["tracks"] = mark_absent(outputs["tracks"], inputs)
        note = {"unlabelled": state.beliefs.unlabelled, "overfull_at": state.beliefs.overfull_at}
        note["wants_look_ahead"] = state.scene.wants_look_ahead
        return state, outputs | {NOTE: note}

    @property
    def _has_keyframes(self) -> bool:
        return self.settings.levelset.force == "deep"

    def _corrected(self, inputs: Ports) -> Ports:
        return with_corrections(inputs) if self._has_keyframes else inputs


def _warm_up(stage: Stage, options: StreamOptions) -> None:
    """Track a few synthetic frames, so that every kernel is compiled before the first frame."""
    image = np.random.default_rng(0).integers(0, 80, (64, 64, 3), np.uint8)
    image[20:44, 20:44] += cv2.bitwise_not(image[:24, :24]) // 2
    state, tracks = None, ()
    for index in range(3):
        inputs = {
            "tick": Tick("warm-up", 0, index, 0.0, min(index, 1), (64, 64), 2),
            "options": options,
            "tracks": tracks,
            "motions": {1: Motion(np.eye(3), 1.0)},
            "commands": () if index else (Start(1, box=(20.0, 20.0, 24.0, 24.0)),),
        }
        cuts = stage.cuts(inputs)
        views = {key: crop(image, wanted.window, wanted.motion) for key, wanted in cuts.items()}
        state, outputs = stage.step(state, inputs | {"views": views})
        tracks = outputs["tracks"]
