"""A floor on the accuracy of the shipped nets, on scenes whose seeds training never draws."""

import cv2
import numpy as np
import pytest

from contourflow import Tracker
from contourflow.evaluation.metrics import region_overlap
from training.synthetic.random_scenes import random_scene

SEEDS = range(9000, 9010)


@pytest.fixture(scope="module")
def clips():
    clips = [list(random_scene(seed, 14, (300, 200))) for seed in SEEDS]
    return [clip for clip in clips if np.count_nonzero(clip[0].labels) > 300]


@pytest.mark.parametrize(("prompt", "floor"), [("mask", 0.82), ("box", 0.73)])
def test_the_default_tracker_outlines_unseen_scenes(clips, prompt, floor):
    overlaps = []
    for first, *rest in clips:
        tracker = Tracker()
        shape = first.labels if prompt == "mask" else cv2.boundingRect(first.labels)
        tracker.add(first.image, **{prompt: shape})
        for frame in rest:
            (found,) = tracker.update(frame.image)
            overlaps.append(region_overlap(found.mask, frame.labels > 0))

    assert len(clips) >= 8 and np.mean(overlaps) >= floor
