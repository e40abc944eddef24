"""Runs the real graph over a clip, and keeps the cues that the net is given."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import cv2
import numpy as np

from contourflow.algorithms.arrays import FloatMap, Mask
from contourflow.algorithms.inference import Fusion
from contourflow.algorithms.levelset import reinitialise
from contourflow.algorithms.segmentation.base import Observation, Prediction
from contourflow.algorithms.segmentation.cues.stack import Cue, ObjectModel
from contourflow.algorithms.segmentation.fusion import FusedSegmenter
from contourflow.algorithms.window import Window
from contourflow.frames import Frame
from contourflow.pipeline.engine import Engine, LoopState
from contourflow.pipeline.executors.local import LocalStages
from contourflow.pipeline.graph import standard_graph
from contourflow.settings import make_settings
from contourflow.tracking.commands import make_start
from contourflow.tracking.types import Start
from training.augment import MIN_AREA_PX2, Run
from training.dataset import FULL_COVERAGE, Sample, coverage_of, make_sample
from training.synthetic.textures import clouds

KEPT_FRACTION = 0.5  # Neighbouring frames are much alike.
BOX_START_FRACTION = 0.3
MIN_OVERLAP = 0.35  # Below it the run has failed, and may be started again.
RESTART_CHANCE = 0.15
# Windows have fewer cells when there are many objects.
WINDOW_SIDES = (52, 68, 80, 84, 84, 92, 100, 128)
FINEST_PX = (0.5, 0.75, 0.75, 1.0, 1.5)
PADDINGS = (0.14, 0.27)


def linear_fusion(cues: FloatMap) -> tuple[FloatMap, float]:
    """Position, colour and motion, which drive the roll-outs until there is a net."""
    logits = 0.7 * cues[Cue.MASK] + 0.4 * cues[Cue.COLOUR] + 0.5 * cues[Cue.MOTION_RATIO]
    return cv2.GaussianBlur(logits, (3, 3), 0), 0.9


class _Recorder(FusedSegmenter):
    logit_bias = 0.0

    def __init__(self) -> None:
        super().__init__(linear_fusion)
        self._rng = np.random.default_rng(0)
        self.seen: list[tuple[Window, Prediction]] = []

    def begin_run(self, fusion: Fusion, rng: np.random.Generator) -> None:
        self._fusion, self._rng = fusion, rng
        self.cells = int(rng.choice(WINDOW_SIDES)) ** 2
        self.finest_px = float(rng.choice(FINEST_PX))
        self.padding = rng.uniform(*PADDINGS)

    def start(self, observation: Observation) -> ObjectModel:
        """The prompt net knows the training objects, so its outlines are made worse on purpose."""
        if observation.restored is not None and self._rng.random() < 0.7:
            errors = clouds(self._rng, observation.predicted.shape[::-1], 25) - 0.3
            phi = observation.predicted.clip(-4, 4) + self._rng.uniform(0, 4.5) * errors
            phi = reinitialise(np.maximum(phi, observation.restored))
            # Outlines from motion or from a checkpoint come without a region.
            region = observation.restored if self._rng.random() < 0.75 else None
            observation = replace(observation, predicted=phi, restored=region)
        return super().start(observation)

    def predict(self, model: ObjectModel, observation: Observation) -> Prediction:
        self.seen.append((observation.window, super().predict(model, observation)))
        return self.seen[-1][1]


@cache
def _graph() -> tuple[Engine, LocalStages, _Recorder]:
    settings = make_settings(changes={"shape.prior": "none", "auto.background": False})
    engine = Engine(standard_graph(settings), settings)
    engine.stages["levelset"].method = recorder = _Recorder()
    return engine, LocalStages(engine.stages), recorder


def _start(truth: Mask, rng: np.random.Generator) -> Start:
    size = truth.shape[::-1]
    box = cv2.boundingRect(truth.view(np.uint8))
    if rng.random() < BOX_START_FRACTION and min(box[2:]) > 4:
        return make_start(1, size, box=box)
    return make_start(1, size, mask=truth)


def roll_out(fusion: Fusion, run: Run, rng: np.random.Generator) -> Iterator[Sample]:
    engine, stages, recorder = _graph()
    recorder.begin_run(fusion, rng)
    loop, failed, stages.states = LoopState(), True, {}
    for index, (image, truth) in enumerate(run):
        restart = failed and np.count_nonzero(truth) >= MIN_AREA_PX2
        restart = restart and (index == 0 or rng.random() < RESTART_CHANCE)
        recorder.seen.clear()
        commands = [_start(truth, rng)] if restart else []
        loop = engine.step(loop, Frame(index, index / 25, image), stages, commands).loop
        overlaps = []
        for window, prediction in recorder.seen:
            coverage, unseen = coverage_of(truth, window)
            real, found = coverage > FULL_COVERAGE // 2, prediction.logits > 0
            overlaps.append((real & found).sum() / ((real | found).sum() + unseen + 1))
            if rng.random() < KEPT_FRACTION:
                yield make_sample(prediction.cache.stack.cues, coverage, unseen)
        failed = not restart and max(overlaps, default=0) < MIN_OVERLAP
