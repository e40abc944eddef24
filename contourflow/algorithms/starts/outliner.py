"""Turns a hint into an outline with a small net, in a few passes."""

from dataclasses import dataclass

import cv2
import numpy as np

from contourflow.algorithms.affine import move_points
from contourflow.algorithms.arrays import Field
from contourflow.algorithms.fused.net import WEIGHTS, Fusion, FusionNet
from contourflow.algorithms.levelset import redistance
from contourflow.algorithms.outline import Outline, signed_distance
from contourflow.algorithms.region import search_window
from contourflow.algorithms.starts.hint import (
    Hint,
    HintKind,
    HintReader,
    barrier_distance,
    first_guess,
)
from contourflow.algorithms.window import View, Window, recut

CELLS = 112 * 112
PASSES = 3
POINT_RADIUS_CELLS = 2.5
# Sides of the windows tried around a point, as shares of the frame's shorter side.
POINT_SCALES = (0.15, 0.25, 0.4, 0.65, 1.0, 1.5)
GROWTH_STEPS = (0.2, 0.5, 0.8, 1.2, 1.6, 2.0, 2.5, 3.0)
SPANNED_SHARE = 0.9
# In log-odds. Motion soon cuts off what is too much, but is slow to add what was missed.
BOLDNESS = 0.4
OPEN_BELOW = 0.6
OPEN_PENALTY = 3.0
# A hint is never answered with less than this share of its area.
LEAST_SHARE = 0.05


@dataclass(frozen=True, slots=True, eq=False)
class _Guess:
    window: Window
    log_odds: Field
    quality: float


def hint_window(hint: Outline, size: tuple[int, int]) -> Window:
    return search_window(hint.box, size, None, CELLS, finest_px=0.25)


def point_window(point: tuple[float, float], side_px: float, cells: int = CELLS) -> Window:
    return Window.over((point[0] - side_px / 2, point[1] - side_px / 2, side_px, side_px), cells, 8)


def point_hint(point: tuple[float, float], window: Window, size: tuple[int, int]) -> Hint:
    column, row = move_points(window.cell_from_frame, np.array(point)).tolist()
    rows, columns = np.indices(window.shape, np.float32)
    phi = np.hypot(columns - column, rows - row) - POINT_RADIUS_CELLS
    return Hint("point", phi, window.within(size))


def region_hint(kind: HintKind, hint: Outline, window: Window, size: tuple[int, int]) -> Hint:
    phi = hint.on(window)
    return Hint(kind, signed_distance(phi <= max(phi.min(), 0)), window.within(size))


def next_guess(log_odds: Field) -> Field:
    return 0.5 + 0.5 * np.tanh(log_odds * np.float32(0.75))


def _spanning(phi: Field, box_phi: Field) -> Field:
    """Grow a guess until it reaches the box's four sides, as the object must.

    Growth favours the inscribed ellipse, and goes first where the net was least sure.
    """
    x, y, width, height = cv2.boundingRect((box_phi < 0).view(np.uint8))
    if min(width, height) < 4:
        return box_phi
    rows, columns = np.indices(phi.shape, np.float32)
    radius = np.hypot((2 * (columns - x) + 1) / width - 1, (2 * (rows - y) + 1) / height - 1)
    lift = np.clip((1.15 - radius) * 4, 0, 1)
    for strength in GROWTH_STEPS:
        grown = np.maximum(phi - np.float32(strength) * lift, 2 * box_phi)
        _, _, wide, high = cv2.boundingRect((grown < 0).view(np.uint8))
        if min(wide / width, high / height) >= SPANNED_SHARE:
            break
    return grown


class Outliner:
    def __init__(self, fusion: Fusion | None = None) -> None:
        self._fusion = fusion or FusionNet(WEIGHTS / "start.onnx")

    def guess(self, view: View, hint: Hint) -> _Guess:
        reader, guess = HintReader(view.pixels, hint), first_guess(hint)
        for done in range(PASSES):
            log_odds, quality = self._fusion(reader.cues(guess, first=done == 0))
            log_odds = np.where(hint.in_frame, log_odds, np.float32(-8))
            guess = next_guess(log_odds)
        return _Guess(view.window, log_odds, quality)

    def from_region(
        self, view: View, kind: HintKind, hint: Outline, size: tuple[int, int]
    ) -> Outline:
        """`view` shows `hint_window(hint, size)`."""
        region = region_hint(kind, hint, view.window, size)
        # The net leans on shapes that it knows; its mirror image leans differently.
        mirrored = Hint(kind, cv2.flip(region.phi, 1), region.in_frame[:, ::-1].copy())
        other = self.guess(View(view.window, cv2.flip(view.pixels, 1)), mirrored)
        phi = -(self.guess(view, region).log_odds + other.log_odds[:, ::-1]) / 2 - BOLDNESS
        if kind == "box":
            lab = cv2.cvtColor(view.pixels, cv2.COLOR_BGR2Lab)
            # What can be reached from outside the box without crossing an edge is scenery.
            openness = np.clip(
                OPEN_BELOW - barrier_distance(lab, (region.phi > 2) & region.in_frame), 0, 1
            )
            phi = _spanning(phi + OPEN_PENALTY * openness, hint.on(view.window))
        if np.count_nonzero(phi < 0) <= LEAST_SHARE * np.count_nonzero(region.phi < 0):
            return hint
        return Outline(view.window, redistance(phi)).trimmed()

    def from_point(self, view: View, point: tuple[float, float], size: tuple[int, int]) -> Outline:
        """`view` shows the point's surroundings at the largest of the scales."""
        guesses = []
        for scale in POINT_SCALES:
            window = point_window(point, scale * min(size))
            guesses.append(self.guess(recut(view, window), point_hint(point, window, size)))
        best = max(guesses, key=lambda guess: guess.quality)
        disc = point_hint(point, best.window, size).phi
        phi = np.minimum(-best.log_odds, disc)
        _, pieces = cv2.connectedComponents((phi < 0).view(np.uint8))
        phi = np.where(pieces == pieces.flat[disc.argmin()], phi, np.abs(phi))
        return Outline(best.window, redistance(phi)).trimmed()
