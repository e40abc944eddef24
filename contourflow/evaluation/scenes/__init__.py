"""Seeded scenes with known truth, made from the photographs that scikit-image bundles."""

from contourflow.evaluation.scenes.demo import JUMP_FRAME, OCCLUDED_FRAMES, demo_scene
from contourflow.evaluation.scenes.portraits import portrait_scene
from contourflow.evaluation.scenes.scene import Scene, Shot
from contourflow.evaluation.scenes.varied import random_scene

__all__ = [
    "JUMP_FRAME",
    "OCCLUDED_FRAMES",
    "Scene",
    "Shot",
    "demo_scene",
    "portrait_scene",
    "random_scene",
]
