"""Runs the level-set stage on a made-up clip, so that it is compiled before the first frame."""

import cv2
import numpy as np

from contourflow.algorithms.window import cut
from contourflow.nodes.ports import Motion, Start, Tick
from contourflow.nodes.stage import Stage

SIDE_PX = 64


def rehearse(stage: Stage) -> None:
    image = np.random.default_rng(0).integers(0, 80, (SIDE_PX, SIDE_PX, 3), np.uint8)
    image[20:44, 20:44] += cv2.bitwise_not(image[:24, :24]) // 2
    state, tracks = None, ()
    for index in range(3):
        inputs = {
            "tick": Tick("rehearsal", 0, index, 0.0, min(index, 1), (SIDE_PX, SIDE_PX), 2),
            "tracks": tracks,
            "motions": {1: Motion(np.eye(3), 1.0)},
            "commands": () if index else (Start(1, box=(20.0, 20.0, 24.0, 24.0)),),
        }
        cuts = stage.cuts(inputs)
        views = {key: cut(image, wanted.window, wanted.motion) for key, wanted in cuts.items()}
        state, outputs = stage.step(state, inputs | {"views": views})
        tracks = outputs["tracks"]
