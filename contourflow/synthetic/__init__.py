"""Seeded scenes with ground truth, made from the photographs that scikit-image bundles."""

from contourflow.synthetic.demo import JUMP_FRAME, OCCLUDED_FRAMES, demo_scene
from contourflow.synthetic.random_scenes import random_scene
from contourflow.synthetic.scene import RenderedFrame, Scene

__all__ = [
    "JUMP_FRAME",
    "OCCLUDED_FRAMES",
    "RenderedFrame",
    "Scene",
    "demo_scene",
    "random_scene",
]
