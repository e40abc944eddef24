"""Runs the real graph over clips and keeps the cues that it meets.

A net fitted on another tracker's frames never sees its own mistakes, and cannot mend them.
"""

from collections.abc import Iterable, Iterator

import cv2
import numpy as np

from contourflow.algorithms.arrays import Field, Image, Mask
from contourflow.algorithms.segmenter import Evidence, Segmenter, Sight
from contourflow.algorithms.window import Window
from contourflow.frames import Frame
from contourflow.nodes.commands import make_start
from contourflow.nodes.ports import Start
from contourflow.pipeline.engine import Engine, LoopState
from contourflow.pipeline.graph import standard_graph
from contourflow.pipeline.local import LocalStages
from contourflow.settings import make_settings
from training.clips import LEAST_AREA_PX2
from training.samples import Sample, make_sample

KEPT_SHARE = 0.6  # Neighbouring frames are much alike.
BOX_START_SHARE = 0.25
FAILED_BELOW = 0.35
RESTART_CHANCE = 0.15


def by_hand(cues: Field) -> tuple[Field, float]:
    """A weighted sum of position, colour and motion, which drives the first roll-outs."""
    weights = np.zeros(len(cues), np.float32)
    weights[[0, 5, 6, 7, 9, 10, 11, 16]] = 0.3, 0.35, 0.2, 0.1, 0.15, 0.25, 0.5, 0.1
    return cv2.GaussianBlur(np.tensordot(weights, cues, 1), (3, 3), 0) - 0.1, 0.9


def _start(truth: Mask, rng: np.random.Generator) -> Start:
    size = truth.shape[::-1]
    box = cv2.boundingRect(truth.view(np.uint8))
    if rng.random() < BOX_START_SHARE and min(box[2:]) > 4:
        return make_start(1, size, box=box)
    return make_start(1, size, mask=truth)


def graph_with(method: Segmenter, changes: dict | None = None) -> tuple[Engine, LocalStages]:
    engine = Engine(standard_graph(), make_settings(changes=changes))
    engine.stages["levelset"].method = method
    return engine, LocalStages(engine.stages)


def roll_out(
    method: Segmenter, runs: Iterable[Iterable[tuple[Image, Mask]]], rng: np.random.Generator
) -> Iterator[Sample]:
    seen: list[tuple[Window, Evidence]] = []
    assess = method.assess

    def recording(model: object, sight: Sight) -> Evidence:
        seen.append((sight.window, assess(model, sight)))
        return seen[-1][1]

    method.assess = recording
    engine, stages = graph_with(method, {"shape.prior": "none"})
    overlaps = []
    for run in runs:
        loop, failed, stages.states = LoopState(), True, {}
        for index, (image, truth) in enumerate(run):
            restart = failed and np.count_nonzero(truth) >= LEAST_AREA_PX2
            restart = restart and (index == 0 or rng.random() < RESTART_CHANCE)
            seen.clear()
            commands = [_start(truth, rng)] if restart else []
            loop = engine.step(loop, Frame(index, 0.0, image), stages, commands).loop
            failed = False
            for window, evidence in seen:
                sample = make_sample(evidence.working.reading.cues, window, truth)
                real, found = sample.planes[..., -1] > 63, evidence.log_odds > 0
                overlaps.append((real & found).sum() / ((real | found).sum() + sample.unseen + 1))
                failed = overlaps[-1] < FAILED_BELOW
                if rng.random() < KEPT_SHARE:
                    yield sample
    print(f"rolled out {len(overlaps)} frames, mean overlap {np.mean(overlaps):.3f}", flush=True)
