"""Both shape models, from the masks of a training sequence: Hu et al. (2013), V-B and VI-A."""

from collections.abc import Sequence

import numpy as np

from contourflow.algorithms.arrays import Affine, Field
from contourflow.algorithms.outline import Outline
from contourflow.algorithms.portable import portable
from contourflow.algorithms.shape.canvas import canvas_around, shape_of
from contourflow.algorithms.shape.modes import Modes, learn_modes
from contourflow.algorithms.shape.periodicity import period
from contourflow.algorithms.shape.registration import contour_points, pose_by_moments, register
from contourflow.algorithms.subspace import Subspace

RANK = 20
ALIGNMENT_ROUNDS = 2
STIFFNESS = 5.0


@portable
class ShapeModel:
    subspace: Subspace
    modes: Modes
    coefficients: Field  # Of the training shapes in the subspace, a row per frame.
    period: int | None  # In frames, if the shapes repeat.

    @property
    def mean(self) -> Field:
        return self.subspace.mean.reshape(self.modes.means.shape[1:])


def align(outline: Outline, template: Field) -> Affine:
    """The template's pose on an outline of which nothing is known."""
    guess = pose_by_moments(template, outline)
    return register(contour_points(outline), template, [guess], STIFFNESS)


def train(outlines: Sequence[Outline]) -> ShapeModel:
    """Learn from the outlines of consecutive frames, none of them empty."""
    typical = sorted(outlines, key=lambda outline: outline.area_px2)[len(outlines) // 2]
    canvas = canvas_around(typical.box)
    template = shape_of(typical, canvas.frame_from_cell, canvas.shape)
    for _ in range(ALIGNMENT_ROUNDS):
        poses = [align(outline, template) for outline in outlines]
        pairs = zip(outlines, poses, strict=True)
        shapes = np.stack([shape_of(outline, pose, canvas.shape) for outline, pose in pairs])
        template = shapes.mean(axis=0)
    samples = shapes.reshape(len(shapes), -1)
    subspace = Subspace.fit(samples, RANK)
    return ShapeModel(subspace, learn_modes(shapes), subspace.project(samples), period(shapes))
