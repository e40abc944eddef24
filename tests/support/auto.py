"""Runs `--auto` over frames, and judges what it finds."""

from collections.abc import Iterable, Iterator
from itertools import chain, pairwise

import cv2
import numpy as np

from contourflow.algorithms.arrays import Box, Image, Mask
from contourflow.frames import Frame
from contourflow.pipeline.engine import Engine, LoopState
from contourflow.pipeline.executors.local import LocalStages, one_thread
from contourflow.pipeline.graph import standard_graph
from contourflow.results import FrameResult, render
from contourflow.settings import Settings


def follow_regions(images: Iterable[Image], settings: Settings) -> Iterator[FrameResult]:
    """Unlike `Tracker(auto=True)` this looks a frame ahead, as `track --auto` does."""
    engine = Engine(standard_graph(auto=True), settings)
    stages, loop = LocalStages(engine.stages), LoopState()
    frames = (Frame(index, index / 25, image) for index, image in enumerate(images))
    for frame, following in pairwise(chain(frames, [None])):
        assert frame is not None
        with one_thread():
            outcome = engine.step(loop, frame, stages, following=following)
        loop = outcome.loop
        yield render(frame, outcome.tracks, outcome.size, settings.shape.output == "whole")


def box_overlap(one: Box, other: Box) -> float:
    """Intersection over union."""
    across = min(one[0] + one[2], other[0] + other[2]) - max(one[0], other[0])
    down = min(one[1] + one[3], other[1] + other[3]) - max(one[1], other[1])
    common = max(across, 0) * max(down, 0)
    return common / (one[2] * one[3] + other[2] * other[3] - common)


def box_overlaps(result: FrameResult, truth: Mask) -> list[float]:
    """Of each object in view with the truth."""
    x, y, width, height = cv2.boundingRect(truth.astype(np.uint8))
    boxes = [each.bbox for each in result.objects if each.bbox is not None]
    return [box_overlap(box, (x, y, width, height)) for box in boxes]
