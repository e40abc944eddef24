"""Both shape models, from the masks of a training sequence: Hu et al. (2013), V-B and VI-A."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from contourflow.algorithms.arrays import Affine, FloatMap
from contourflow.algorithms.incremental_pca import Subspace
from contourflow.algorithms.outline import Outline
from contourflow.algorithms.portable import portable
from contourflow.algorithms.shape.canonical_frame import area, canonical_grid, shape_of
from contourflow.algorithms.shape.modes import Modes, learn_modes, period
from contourflow.algorithms.shape.registration import centred, contour_points, register

RANK = 20
ALIGNMENT_ROUNDS = 2
WARP_COST = 30.0
CALIBRATION_FRAMES = 48
SIZE_FRAMES = 15
MAX_AREA_RATIO = 1.25


@portable
class ShapeModel:
    subspace: Subspace
    modes: Modes
    coefficients: FloatMap  # Of the training shapes in the subspace, a row per frame.
    period: int | None  # In frames, if the shapes repeat.

    @property
    def mean(self) -> FloatMap:
        return self.subspace.mean.reshape(self.modes.means.shape[1:])

    @property
    def last_shapes(self) -> FloatMap:
        """The end of the training sequence, on which the priors calibrate their gates."""
        shapes = self.subspace.reconstruct(self.coefficients[-CALIBRATION_FRAMES:])
        return shapes.reshape(len(shapes), *self.mean.shape)


def align(outline: Outline, template: FloatMap, area_px2: float, warp_cost: float) -> Affine:
    """The template's pose on an outline of about that area, when there is no earlier pose."""
    scale = math.sqrt(area_px2 / max(area(template), 1))
    guess = centred(np.diag([scale, scale, 1.0]), template, outline)
    return register(contour_points(outline), template, [guess], warp_cost)


def train(outlines: Sequence[Outline]) -> ShapeModel:
    """Learn from the outlines of consecutive frames, none of them empty."""
    typical = sorted(outlines, key=lambda outline: outline.area_px2)[len(outlines) // 2]
    grid = canonical_grid(typical.box)
    template = shape_of(typical, grid.frame_from_cell, grid.shape)
    # Limbs change the area within a stride; the object's size follows its mean over several frames.
    areas = np.array([outline.area_px2 for outline in outlines])
    steady = cv2.blur(areas[None], (SIZE_FRAMES, 1))[0]
    steady = steady.clip(areas / MAX_AREA_RATIO, areas * MAX_AREA_RATIO)
    for _ in range(ALIGNMENT_ROUNDS):
        poses = [
            align(each, template, size, WARP_COST)
            for each, size in zip(outlines, steady, strict=True)
        ]
        pairs = zip(outlines, poses, strict=True)
        shapes = np.stack([shape_of(outline, pose, grid.shape) for outline, pose in pairs])
        template = shapes.mean(axis=0)
    samples = shapes.reshape(len(shapes), -1)
    subspace = Subspace.fit(samples, RANK)
    return ShapeModel(subspace, learn_modes(shapes), subspace.project(samples), period(shapes))
