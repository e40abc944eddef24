"""Trains the net of the `default` preset."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from contourflow.algorithms.inference import Fusion
from contourflow.algorithms.segmentation.cues.stack import CUE_COUNT, Cue
from training.augment import degrade, play, record
from training.dataset import Sample
from training.photos import PhotoAssets
from training.rollouts import linear_fusion, roll_out
from training.scenes import training_scene
from training.train import train, training_command

SCENE_FRAMES = 40
RUNS_PER_SCENE = 2
RUN_FRAMES = (20, 40, 40, 60, 130)
DROPOUT_GROUPS = (
    (Cue.TEMPLATE_MASK, Cue.TEMPLATE_ERROR, Cue.TEMPLATE_FIT, Cue.FIRST_TEMPLATE, Cue.GROWTH),
    range(Cue.BACKGROUND, Cue.CONTRAST),
    (Cue.COLOUR, Cue.FIRST_COLOUR),
    range(Cue.AFFINITY, Cue.BACKGROUND),
)


def collect(seed: int, assets: PhotoAssets, fusion: Fusion | None) -> Iterator[Sample]:
    rng = np.random.default_rng(seed)
    clip = record(training_scene(seed, SCENE_FRAMES, assets), rng)
    for frames in rng.choice(RUN_FRAMES, RUNS_PER_SCENE):
        run = degrade(play(clip, rng, frames), assets.photo(rng), rng)
        yield from roll_out(fusion or linear_fusion, run, rng)


@training_command
def main(**options: Any) -> None:
    """Train the tracking net on scenes made from the images in FOLDER, and write it to OUT."""
    train(collect, CUE_COUNT, dropout_groups=DROPOUT_GROUPS, **options)


if __name__ == "__main__":
    main()
