"""One object's frame in the shape stage: register its outline, ask the prior, and learn."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from contourflow.algorithms.arrays import Affine, FloatMap
from contourflow.algorithms.geometry.affine import scale_of, translation
from contourflow.algorithms.outline import Outline
from contourflow.algorithms.portable import portable
from contourflow.algorithms.shape import occlusion
from contourflow.algorithms.shape.base import ShapePrior
from contourflow.algorithms.shape.canonical_frame import area, canvas_around, shape_of
from contourflow.algorithms.shape.completion import Completion, complete
from contourflow.algorithms.shape.occlusion import free_points, others_on_canvas, settled
from contourflow.algorithms.shape.registration import centred, contour_points, register
from contourflow.algorithms.shape.training import ShapeModel, align

STIFFNESS = 50.0  # Size and tilt change little from one frame to the next.
FIRST_STIFFNESS = 5.0  # The first outline's area may be that of a part.
DRIFT_RATE = 0.5
MAX_SWERVE_CELLS = 4.0
# An outline that strays from its template, or is a mere speck of it, for long is learned afresh.
MIN_EXPLAINED, NEAR_CELLS, MIN_SEEN, PATIENCE_FRAMES = 0.6, 2.0, 0.1, 5
# So is a shape that has shrunk on its canvas, or lies on the rim.
MIN_FILL, MAX_ON_RIM = 0.3, 0.1
MIN_TRAINED_OVERLAP = 0.5
PARTIAL_START = 0.9  # Of the trained area: a smaller first shape is taken to be partly hidden.


@portable
class ShapeMemory:
    model: Any  # The prior's own.
    pose: Affine
    cells: float  # The whole shape's usual area on the canvas.
    first_cells: float
    absence: FloatMap
    drift: tuple[float, float] = (0.0, 0.0)  # The pose's pixels per frame.
    misfits: int = 0  # Frames in a row on which the model did not explain the outline.


@dataclass(frozen=True, slots=True, eq=False)
class Refiner:
    prior: ShapePrior
    trained: ShapeModel | None = None
    trims: bool = True
    updates: bool = True
    eager: bool = True  # Whether to refit on each frame that the prior mends, as in the paper.

    def start(self, outline: Outline) -> ShapeMemory:
        """An object that is nothing like the trained shapes gets a model of its own."""
        if self.trained:
            mean = self.trained.mean
            pose = align(outline, mean, outline.area_px2, FIRST_STIFFNESS)
            shape = shape_of(outline, pose, mean.shape)
            common, either = area(np.maximum(shape, mean)), area(np.minimum(shape, mean))
            if common >= MIN_TRAINED_OVERLAP * either:
                if area(shape) < PARTIAL_START * area(mean):
                    shape = occlusion.held(shape, mean, area(mean))
                return self._first(shape, pose, self.trained)
        canvas = canvas_around(outline.box)
        pose = canvas.frame_from_cell
        return self._first(shape_of(outline, pose, canvas.shape), pose, None)

    def _first(self, shape: FloatMap, pose: Affine, trained: ShapeModel | None) -> ShapeMemory:
        return ShapeMemory(
            self.prior.start(shape, trained), pose, area(shape), area(shape), np.zeros_like(shape)
        )

    def step(
        self,
        memory: ShapeMemory,
        outline: Outline,
        elapsed: int,
        trusted: bool,
        others: Sequence[Outline] = (),
    ) -> tuple[ShapeMemory, Completion | None]:
        template = self.prior.template(memory.model)
        coasted = translation(*(elapsed * speed for speed in memory.drift)) @ memory.pose
        points = contour_points(outline)
        if others:
            points = free_points(points, others_on_canvas(others, coasted, template.shape), coasted)
        pose = register(points, template, _guesses(coasted, template, outline), STIFFNESS)
        observed = shape_of(outline, pose, template.shape)

        may_restart = trusted and self.updates
        if not _explains(template, observed, outline.area_px2 / scale_of(pose) ** 2):
            if may_restart and memory.misfits >= PATIENCE_FRAMES:
                return self.start(outline), None
            pose = centred(coasted, template, outline)
            return replace(memory, pose=pose, misfits=memory.misfits + 1), None

        shape = observed
        if others:
            near = others_on_canvas(others, pose, template.shape)
            shape = settled(observed, template, near, self.trims)
        absence = memory.absence
        if self.updates:
            absence = occlusion.next_absence(absence, shape, template, elapsed)
        final = occlusion.without_gone(self._by_prior(memory, shape), shape, absence)
        completion = complete(outline, pose, observed, final, occlusion.MIN_CHANGE * memory.cells)
        if may_restart and not completion and _outgrown(template, memory):
            return self.start(outline), None

        if final is shape:
            learned = occlusion.without_gone(
                occlusion.held(shape, template, memory.cells), shape, absence
            )
        else:
            learned = occlusion.released(shape, final)
        model = memory.model
        if self.updates and (trusted or completion):
            model = self.prior.learn(model, learned, self.eager and completion is not None)
        cells = occlusion.next_usual_cells(memory.cells, shape, learned)
        drift = _steered(memory.drift, pose, coasted, template.shape, elapsed)
        return ShapeMemory(model, pose, cells, memory.first_cells, absence, drift), completion

    def _by_prior(self, memory: ShapeMemory, observed: FloatMap) -> FloatMap:
        """The shape as the prior mends it, or `observed` itself."""
        may_act = self.trims or occlusion.has_shrunk(observed, memory.cells)
        fused = self.prior.refine(memory.model, observed) if may_act else None
        if fused is None:
            return observed
        return occlusion.accepted(observed, fused, memory.cells, self.trims)


def _explains(template: FloatMap, observed: FloatMap, visible_cells: float) -> bool:
    explained = np.count_nonzero((observed < 0) & (template < NEAR_CELLS))
    return bool(explained > max(MIN_EXPLAINED * visible_cells, MIN_SEEN * area(template)))


def _outgrown(template: FloatMap, memory: ShapeMemory) -> bool:
    on_rim = area(template) - area(template[1:-1, 1:-1])
    rim = 2 * sum(template.shape)
    return on_rim > MAX_ON_RIM * rim or memory.cells < MIN_FILL * memory.first_cells


def _guesses(coasted: Affine, template: FloatMap, outline: Outline) -> Iterator[Affine]:
    yield coasted
    yield centred(coasted, template, outline)


def _steered(
    drift: tuple[float, float], pose: Affine, coasted: Affine, grid: Sequence[int], elapsed: int
) -> tuple[float, float]:
    across, down, _ = ((pose - coasted) @ (grid[1] / 2, grid[0] / 2, 1) / elapsed).tolist()
    # A jump says nothing of the next frame's motion.
    most_px = MAX_SWERVE_CELLS * scale_of(pose)
    rate = DRIFT_RATE * most_px / max(math.hypot(across, down), most_px)
    return drift[0] + rate * across, drift[1] + rate * down
