"""Runs the real graph over clips and keeps the cues that it meets.

A net trained on another tracker's frames never sees its own mistakes, and cannot correct them.
"""

from collections.abc import Iterable, Iterator

import cv2
import numpy as np

from contourflow.algorithms.arrays import FloatMap, Image, Mask
from contourflow.algorithms.segmentation.base import Observation, Prediction, Segmenter
from contourflow.algorithms.window import Window
from contourflow.frames import Frame
from contourflow.pipeline.engine import Engine, LoopState
from contourflow.pipeline.executors.local import LocalStages
from contourflow.pipeline.graph import standard_graph
from contourflow.settings import make_settings
from contourflow.tracking.commands import make_start
from contourflow.tracking.types import Start
from training.augment import MIN_AREA_PX2
from training.dataset import Sample, make_sample

KEPT_FRACTION = 0.6  # Neighbouring frames are much alike.
BOX_START_FRACTION = 0.25
FAILED_BELOW = 0.35
RESTART_CHANCE = 0.15


def linear_fusion(cues: FloatMap) -> tuple[FloatMap, float]:
    """A weighted sum of position, colour and motion, which drives the first roll-outs."""
    weights = np.zeros(len(cues), np.float32)
    weights[[0, 5, 6, 7, 9, 10, 11, 16]] = 0.3, 0.35, 0.2, 0.1, 0.15, 0.25, 0.5, 0.1
    return cv2.GaussianBlur(np.tensordot(weights, cues, 1), (3, 3), 0) - 0.1, 0.9


def _start(truth: Mask, rng: np.random.Generator) -> Start:
    size = truth.shape[::-1]
    box = cv2.boundingRect(truth.view(np.uint8))
    if rng.random() < BOX_START_FRACTION and min(box[2:]) > 4:
        return make_start(1, size, box=box)
    return make_start(1, size, mask=truth)


def graph_with(method: Segmenter, changes: dict | None = None) -> tuple[Engine, LocalStages]:
    engine = Engine(standard_graph(), make_settings(changes=changes))
    engine.stages["levelset"].method = method
    return engine, LocalStages(engine.stages)


def roll_out(
    method: Segmenter, runs: Iterable[Iterable[tuple[Image, Mask]]], rng: np.random.Generator
) -> Iterator[Sample]:
    seen: list[tuple[Window, Prediction]] = []
    predict = method.predict

    def recording(model: object, observation: Observation) -> Prediction:
        seen.append((observation.window, predict(model, observation)))
        return seen[-1][1]

    method.predict = recording
    engine, stages = graph_with(method, {"shape.prior": "none"})
    overlaps = []
    for run in runs:
        loop, failed, stages.states = LoopState(), True, {}
        for index, (image, truth) in enumerate(run):
            restart = failed and np.count_nonzero(truth) >= MIN_AREA_PX2
            restart = restart and (index == 0 or rng.random() < RESTART_CHANCE)
            seen.clear()
            commands = [_start(truth, rng)] if restart else []
            loop = engine.step(loop, Frame(index, 0.0, image), stages, commands).loop
            failed = False
            for window, prediction in seen:
                sample = make_sample(prediction.cache.stack.cues, window, truth)
                real, found = sample.planes[..., -1] > 63, prediction.logits > 0
                overlaps.append((real & found).sum() / ((real | found).sum() + sample.unseen + 1))
                failed = overlaps[-1] < FAILED_BELOW
                if rng.random() < KEPT_FRACTION:
                    yield sample
    print(f"rolled out {len(overlaps)} frames, mean overlap {np.mean(overlaps):.3f}", flush=True)
