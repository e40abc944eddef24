"""Seeded scenes with ground truth, made from the photographs that scikit-image bundles."""

from contourflow.synthetic.demo import JUMP_FRAME, OCCLUDED_FRAMES, demo_scene

__all__ = ["JUMP_FRAME", "OCCLUDED_FRAMES", "demo_scene"]
