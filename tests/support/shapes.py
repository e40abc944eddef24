"""Masks of known shapes, and a way to run the shape stage on them."""

from functools import lru_cache

import cv2
import numpy as np

from contourflow.algorithms.outline import Outline
from contourflow.algorithms.shape.canonical_frame import shape_of
from contourflow.algorithms.window import Window
from contourflow.nodes.shape import ShapeStage
from contourflow.settings import make_settings
from contourflow.tracking.types import Track

ROWS, COLUMNS = 200, 260
Y, X = np.indices((ROWS, COLUMNS), np.float32) + 0.5
FRAME = Window(0.0, 0.0, 1.0, COLUMNS, ROWS)
STRIDE_FRAMES = 12


def disc(x, y, radius):
    return np.hypot(X - x, Y - y) < radius


def blob(x=130.0, y=100.0, scale=1.0, angle=0.0):
    """A shape without symmetry, so that its pose is unique."""
    turn = np.arctan2(Y - y, X - x) - angle
    radius = 50 * scale * (1 + 0.2 * np.cos(2 * turn) + 0.15 * np.sin(3 * turn))
    return np.hypot(X - x, Y - y) < radius


def strider(frame):
    """A trunk on two legs that open and close every `STRIDE_FRAMES`."""
    mask = np.zeros((ROWS, COLUMNS), np.uint8)
    cv2.ellipse(mask, (130, 65), (22, 42), 0, 0, 360, 1, -1)
    spread = round(22 - 20 * np.cos(2 * np.pi * frame / STRIDE_FRAMES))
    for side in (-1, 1):
        cv2.line(mask, (130, 95), (130 + side * spread, 170), 1, 18)
    return mask > 0


def as_shape(mask):
    """On a fixed grid of four pixels a cell."""
    grid = Window(0.0, 0.0, 4.0, COLUMNS // 4, ROWS // 4)
    return shape_of(Outline.of_mask(mask), grid.frame_from_cell, grid.shape)


def pixels(outline):
    return outline.on(FRAME) < 0


@lru_cache(32)
def _outline(mask_bytes):
    return Outline.of_mask(np.frombuffer(mask_bytes, bool).reshape(ROWS, COLUMNS))


def track_of(mask, frame, started=0, confidence=0.9):
    return Track(1, "tracked", confidence, _outline(mask.tobytes()), started, frame)


def stage_with(**shape):
    return ShapeStage(make_settings(changes={"shape": shape}))


def run(stage, masks):
    """The last state, and the stage's track on each frame."""
    state, tracks = None, []
    for frame, mask in enumerate(masks):
        state, outputs = stage.step(state, {"tracks": (track_of(mask, frame),)})
        tracks += outputs["tracks"]
    return state, tracks
