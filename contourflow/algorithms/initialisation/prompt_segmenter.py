"""Turns a prompt into an outline with a small net, in a few passes."""

from dataclasses import dataclass

import cv2
import numpy as np

from contourflow.algorithms.arrays import FloatMap
from contourflow.algorithms.geometry.affine import transform_points
from contourflow.algorithms.geometry.search_window import search_window
from contourflow.algorithms.inference import WEIGHTS, Fusion, FusionNet
from contourflow.algorithms.initialisation.prompt_cues import (
    PromptCues,
    PromptKind,
    PromptRegion,
    first_guess,
)
from contourflow.algorithms.levelset import reinitialise
from contourflow.algorithms.outline import Outline, signed_distance
from contourflow.algorithms.window import View, Window, recrop, warp

CELLS, PASSES = 112 * 112, 3  # Around a point.
# A region is outlined on two grids. Cells much finer than pixels only show the net their blur.
FINE_CELLS, FINEST_PX, COARSE_FRACTION, REGION_PASSES = 144 * 144, 0.7, 0.5, 2
POINT_RADIUS_CELLS = 2.5
# Sides of the windows tried around a point, as fractions of the frame's shorter side.
POINT_SCALES = (0.15, 0.25, 0.4, 0.65, 1.0, 1.5)
SAME_SIZE = 0.8  # Of two outlines under one point, by area.
GROWTH_STEPS = (0.2, 0.5, 0.8, 1.2, 1.6, 2.0, 2.5, 3.0)
SPANNED_FRACTION = 0.9
# A hole or a piece is noise if it is this small, and the net is unsure of it.
MAX_NOISE_FRACTION, MAX_NOISE_LOGIT = 0.1, 1.5
# A result is never smaller than this fraction of the prompt's area.
MIN_FRACTION = 0.05


@dataclass(frozen=True, slots=True, eq=False)
class _Guess:
    window: Window
    logits: FloatMap
    quality: float


def prompt_window(prompt: Outline, size: tuple[int, int], fraction: float = 1.0) -> Window:
    """With that `fraction` of the cells of the finest one."""
    return search_window(
        prompt.box, size, None, round(FINE_CELLS * fraction), FINEST_PX / fraction**0.5
    )


def point_window(point: tuple[float, float], side_px: float, cells: int = CELLS) -> Window:
    return Window.over((point[0] - side_px / 2, point[1] - side_px / 2, side_px, side_px), cells, 8)


def point_prompt(point: tuple[float, float], window: Window, size: tuple[int, int]) -> PromptRegion:
    column, row = transform_points(window.cell_from_frame, np.array(point)).tolist()
    rows, columns = np.indices(window.shape, np.float32)
    phi = np.hypot(columns - column, rows - row) - POINT_RADIUS_CELLS
    return PromptRegion("point", phi, window.within(size))


def region_prompt(
    kind: PromptKind, prompt: Outline, window: Window, size: tuple[int, int]
) -> PromptRegion:
    phi = prompt.on(window)
    return PromptRegion(kind, signed_distance(phi <= max(phi.min(), 0)), window.within(size))


def next_guess(logits: FloatMap) -> FloatMap:
    return 0.5 + 0.5 * np.tanh(logits * np.float32(0.75))


def _spanning(phi: FloatMap, box_phi: FloatMap) -> FloatMap:
    """Grow a guess until it nearly spans the box, as the object must.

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
        if min(wide / width, high / height) >= SPANNED_FRACTION:
            break
    return grown


def _without_noise(phi: FloatMap) -> FloatMap:
    """Windows make holes in a car, and shadows make specks beside a walker."""
    for sign in (1, -1):
        count, pieces, boxes, _ = cv2.connectedComponentsWithStats((sign * phi < 0).view(np.uint8))
        areas = boxes[:, cv2.CC_STAT_AREA]
        logits = np.bincount(pieces.ravel(), np.abs(phi).ravel(), count)
        is_small = areas < MAX_NOISE_FRACTION * np.count_nonzero(phi < 0)
        is_noise = is_small & (logits < MAX_NOISE_LOGIT * areas) & (np.arange(count) > 0)
        phi = np.where(is_noise[pieces.astype(np.intp)], -phi, phi)
    return phi


class PromptSegmenter:
    def __init__(self, fusion: Fusion | None = None) -> None:
        self._fusion = fusion or FusionNet(WEIGHTS / "start.onnx")

    def guess(self, view: View, prompt: PromptRegion, passes: int = PASSES) -> _Guess:
        cues, guess = PromptCues(view.pixels, prompt), first_guess(prompt)
        for done in range(passes):
            logits, quality = self._fusion(cues.cues(guess, first=done == 0))
            logits = np.where(prompt.in_frame, logits, np.float32(-8))
            guess = next_guess(logits)
        return _Guess(view.window, logits, quality)

    def from_region(
        self, view: View, kind: PromptKind, prompt: Outline, size: tuple[int, int], quick: bool
    ) -> tuple[Outline, float]:
        """The outline and its estimated IoU. `view` shows `prompt_window(prompt, size)`.

        Averaging with a coarser mirror image cancels some of the net's bias. If it must be
        `quick`, that alone is used, in under half the time.
        """
        window = prompt_window(prompt, size, COARSE_FRACTION)
        region, pixels = region_prompt(kind, prompt, window, size), recrop(view, window).pixels
        mirrored = PromptRegion(kind, cv2.flip(region.phi, 1), region.in_frame[:, ::-1].copy())
        guess = self.guess(View(window, cv2.flip(pixels, 1)), mirrored, REGION_PASSES)
        logits, quality = cv2.flip(guess.logits, 1), guess.quality
        if not quick:
            region = region_prompt(kind, prompt, view.window, size)
            guess = self.guess(view, region, REGION_PASSES)
            logits = (guess.logits + warp(logits, window, view.window)) / 2
            window, quality = view.window, (quality + guess.quality) / 2
        phi = np.where(region.in_frame, -logits, np.float32(8))
        if kind == "box":
            phi = _spanning(phi, prompt.on(window))
        phi = _without_noise(phi)
        if np.count_nonzero(phi < 0) <= MIN_FRACTION * np.count_nonzero(region.phi < 0):
            return prompt, quality
        return Outline(window, reinitialise(phi)).trimmed(), quality

    def from_point(
        self, view: View, point: tuple[float, float], size: tuple[int, int]
    ) -> list[tuple[Outline, float]]:
        """The best outline, then the others from large to small, each with its estimated IoU.

        `view` shows the point's surroundings at the largest of the scales.
        """
        found = []
        for scale in POINT_SCALES:
            window = point_window(point, scale * min(size))
            prompt = point_prompt(point, window, size)
            guess = self.guess(recrop(view, window), prompt)
            phi = np.minimum(-guess.logits, prompt.phi)
            _, pieces = cv2.connectedComponents((phi < 0).view(np.uint8))
            phi = np.where(pieces == pieces.flat[prompt.phi.argmin()], phi, np.abs(phi))
            found.append((Outline(window, reinitialise(phi)).trimmed(), guess.quality))
        kept: list[tuple[Outline, float]] = []
        for outline, quality in sorted(found, key=lambda each: -each[1]):
            ratios = (outline.area_px2 / other.area_px2 for other, _ in kept)
            if not any(SAME_SIZE < ratio < 1 / SAME_SIZE for ratio in ratios):
                kept.append((outline, quality))
        return [kept[0], *sorted(kept[1:], key=lambda each: -each[0].area_px2)]
