"""Runs `--auto` over frames, and judges what it finds."""

from collections.abc import Iterable, Iterator
from itertools import chain, pairwise

import cv2
import numpy as np

from contourflow.algorithms.arrays import Box, Image, Mask
from contourflow.frames import Frame
from contourflow.pipeline.engine import Engine, LoopState
from contourflow.pipeline.graph import standard_graph
from contourflow.pipeline.local import LocalStages, one_thread
from contourflow.results import FrameResult, render
from contourflow.settings import Settings


def follow_movers(images: Iterable[Image], settings: Settings) -> Iterator[FrameResult]:
    """Unlike `Tracker(auto=True)` this looks a frame ahead, as `track --auto` does."""
    engine = Engine(standard_graph(auto=True), settings)
    stages, loop = LocalStages(engine.stages), LoopState()
    frames = (Frame(index, float(index), image) for index, image in enumerate(images))
    for frame, following in pairwise(chain(frames, [None])):
        assert frame is not None
        with one_thread():
            outcome = engine.step(loop, frame, stages, following=following)
        loop = outcome.loop
        yield render(frame, outcome.tracks, outcome.size, settings.shape.output == "whole")


def box_overlaps(result: FrameResult, truth: Mask) -> list[float]:
    """For each object in view: the intersection over union of its box and the truth's."""
    x, y, width, height = cv2.boundingRect(truth.astype(np.uint8))

    def overlap(box: Box) -> float:
        across = min(x + width, box[0] + box[2]) - max(x, box[0])
        down = min(y + height, box[1] + box[3]) - max(y, box[1])
        common = max(across, 0) * max(down, 0)
        return common / (width * height + box[2] * box[3] - common)

    return [overlap(each.bbox) for each in result.objects if each.bbox is not None]
