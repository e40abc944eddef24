"""A prompt, and the cues that an image gives about the object that it marks."""

from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from contourflow.algorithms.arrays import FloatMap, Image, Mask
from contourflow.algorithms.jit import jit
from contourflow.algorithms.segmentation.cues import colour
from contourflow.algorithms.segmentation.cues.local_affinity import nearby_log_ratios

PROMPT_CUE_COUNT = 24
PromptKind = Literal["box", "rough", "point"]


@dataclass(frozen=True, slots=True, eq=False)
class PromptRegion:
    """`phi` outlines a tight box, a rough contour, or a small disc around a point."""

    kind: PromptKind
    phi: FloatMap
    in_frame: Mask


@jit
def _barrier_pass(plane: Image, cost: Image, low: Image, high: Image) -> None:
    """One raster pass of the minimum barrier distance (Zhang et al., 2015)."""
    for y in range(plane.shape[0]):
        for x in range(plane.shape[1]):
            for v, u in ((max(y - 1, 0), x), (y, max(x - 1, 0))):
                bottom, top = min(low[v, u], plane[y, x]), max(high[v, u], plane[y, x])
                if top - bottom < cost[y, x]:
                    cost[y, x], low[y, x], high[y, x] = top - bottom, bottom, top


def barrier_distance(lab: Image, seeds: Mask) -> FloatMap:
    """The least range of colour that a path from the seeds must cross, on a log scale."""
    total = np.zeros(seeds.shape, np.float32)
    for plane, weight in zip(cv2.split(lab), (1, 2, 2), strict=True):
        unreached = np.where(seeds, 0, 255).astype(np.uint8)
        maps = [plane, unreached, plane * seeds, np.maximum(plane, unreached)]
        # Turning the maps over between passes sweeps in all four diagonal directions.
        for axis in (-1, 0, -1, 0):
            _barrier_pass(*maps)
            maps = [cv2.flip(each, axis) for each in maps]
        total += np.float32(weight) * maps[1]
    return np.log1p(total / 8) - 1


def first_guess(prompt: PromptRegion) -> FloatMap:
    if prompt.kind == "point":
        return np.exp(-np.square(np.maximum(prompt.phi, 0) / 14))
    depth = max(-float(prompt.phi.min()), 1.0)
    return np.clip(0.4 - prompt.phi / depth, 0, 1) * (prompt.phi < 0)


class PromptCues:
    """Gives the cues for a guess; those that do not depend on the guess are worked out once."""

    def __init__(self, pixels: Image, prompt: PromptRegion) -> None:
        lab = cv2.cvtColor(pixels, cv2.COLOR_BGR2Lab)
        self._in_frame = prompt.in_frame
        self._lab = lab
        self._bins = colour.colour_bins(lab)
        self._roughness = colour.texture_bins(cv2.extractChannel(lab, 0))
        depth = max(-float(prompt.phi.min()), 1.0)
        core = prompt.phi <= prompt.phi.min() * 0.8
        outside = prompt.phi > (40 if prompt.kind == "point" else 2)
        rows, columns = prompt.phi.shape
        self._fixed = fixed = np.empty((PROMPT_CUE_COUNT, *prompt.phi.shape), np.float32)
        fixed[5] = np.clip(prompt.phi * (-2 / depth if prompt.kind != "point" else -0.05), -3, 2)
        fixed[6] = np.clip(-prompt.phi, -1, 1)
        fixed[7] = self._colour_odds(first_guess(prompt))
        fixed[8] = barrier_distance(lab, outside & prompt.in_frame)
        fixed[9] = barrier_distance(lab, core)
        image = colour.with_mask(lab)
        typical = np.median(image[core], axis=0).astype(np.uint8)
        fixed[10] = colour.compare(image, np.full_like(image, typical))[1] - 1
        colour.local_contrast(lab, fixed[11:14])
        fixed[14] = colour.edge_strength(image) - 1
        fixed[15:18] = np.moveaxis((lab - np.float32(128)) / (60, 20, 20), 2, 0)
        fixed[18] = np.linspace(-2, 2, rows, endpoint=False)[:, None]
        fixed[19] = np.abs(np.linspace(-2, 2, columns, endpoint=False)) - 1
        fixed[20], fixed[21] = prompt.kind == "rough", prompt.kind == "point"
        fixed[22] = ~prompt.in_frame * -2.0

    def _colour_odds(self, guess: FloatMap) -> FloatMap:
        counts = colour.histograms(self._bins, guess, self._in_frame, colour.COLOUR_BINS)
        return colour.log_ratios(counts).take(self._bins)

    def cues(self, guess: FloatMap, first: bool) -> FloatMap:
        cues = self._fixed.copy()
        cues[0], cues[1], cues[23] = 4 * guess - 2, self._colour_odds(guess), first
        textures = colour.histograms(self._roughness, guess, self._in_frame, colour.TEXTURE_BINS)
        cues[2] = colour.log_ratios(textures).take(self._roughness)
        nearby_log_ratios(self._lab, self._lab, guess, (3, 8), cues[3:5])
        return cues
