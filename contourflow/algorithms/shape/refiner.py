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
from contourflow.algorithms.shape.canonical_frame import area, canonical_grid, shape_of
from contourflow.algorithms.shape.completion import Completion, complete
from contourflow.algorithms.shape.occlusion import free_points, others_on_grid, resolve_contact
from contourflow.algorithms.shape.registration import centred, contour_points, register
from contourflow.algorithms.shape.training import ShapeModel, align


@dataclass(frozen=True, slots=True)
class RefinerParams:
    warp_cost: float = 50.0  # Size and rotation change little from one frame to the next.
    first_warp_cost: float = 5.0  # The first outline's area may be that of a part.
    drift_rate: float = 0.5
    max_drift_change_cells: float = 4.0
    min_explained: float = 0.6  # Of the outline: what must lie within `near_cells` of the template.
    near_cells: float = 2.0
    min_seen: float = 0.1  # Of the template: what must be in view.
    max_misfits: int = 5  # After this many frames that fail those two, the model starts again.
    min_fill: float = 0.3  # Of the first area. A shape that has shrunk further also starts again.
    max_on_rim: float = 0.1  # Of the grid's border. So does a shape that covers more of it.
    min_trained_overlap: float = 0.5
    min_whole_start: float = 0.9  # Of the trained area: a smaller first shape is partly hidden.


PARAMS = RefinerParams()


@portable
class ShapeMemory:
    model: Any  # The prior's own.
    pose: Affine
    cells: float  # The whole shape's usual area on the grid.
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
    eager: bool = True  # Whether to refit on each frame that the prior corrects, as in the paper.

    def initialise(self, outline: Outline) -> ShapeMemory:
        """An object that is nothing like the trained shapes gets a model of its own."""
        if self.trained:
            mean = self.trained.mean
            pose = align(outline, mean, outline.area_px2, PARAMS.first_warp_cost)
            shape = shape_of(outline, pose, mean.shape)
            common, either = area(np.maximum(shape, mean)), area(np.minimum(shape, mean))
            if common >= PARAMS.min_trained_overlap * either:
                if area(shape) < PARAMS.min_whole_start * area(mean):
                    shape = occlusion.learned_when_unchanged(shape, mean, area(mean))
                return self._first(shape, pose, self.trained)
        grid = canonical_grid(outline.box)
        pose = grid.frame_from_cell
        return self._first(shape_of(outline, pose, grid.shape), pose, None)

    def _first(self, shape: FloatMap, pose: Affine, trained: ShapeModel | None) -> ShapeMemory:
        model = self.prior.initialise(shape, trained)
        return ShapeMemory(model, pose, area(shape), area(shape), np.zeros_like(shape))

    def step(
        self,
        memory: ShapeMemory,
        outline: Outline,
        elapsed: int,
        tracked: bool,
        others: Sequence[Outline] = (),
    ) -> tuple[ShapeMemory, Completion | None]:
        """`tracked` says whether the outline's confidence is enough for that status."""
        template = self.prior.template(memory.model)
        predicted = translation(*(elapsed * speed for speed in memory.drift)) @ memory.pose
        points = contour_points(outline)
        if others:
            points = free_points(
                points, others_on_grid(others, predicted, template.shape), predicted
            )
        pose = register(points, template, _guesses(predicted, template, outline), PARAMS.warp_cost)
        observed = shape_of(outline, pose, template.shape)

        may_restart = tracked and self.updates
        if not _explains(template, observed, outline.area_px2 / scale_of(pose) ** 2):
            if may_restart and memory.misfits >= PARAMS.max_misfits:
                return self.initialise(outline), None
            pose = centred(predicted, template, outline)
            return replace(memory, pose=pose, misfits=memory.misfits + 1), None

        shape = observed
        if others:
            near = others_on_grid(others, pose, template.shape)
            shape = resolve_contact(observed, template, near, self.trims)
        absence = memory.absence
        if self.updates:
            absence = occlusion.next_absence(absence, shape, template, elapsed)
        final = occlusion.without_absent(self._corrected(memory, shape), shape, absence)
        completion = complete(
            outline, pose, observed, final, occlusion.PARAMS.min_change * memory.cells
        )
        if may_restart and not completion and _misfits_grid(template, memory):
            return self.initialise(outline), None

        if final is shape:
            learned = occlusion.without_absent(
                occlusion.learned_when_unchanged(shape, template, memory.cells), shape, absence
            )
        else:
            learned = occlusion.learned_when_corrected(shape, final)
        model = memory.model
        if self.updates and (tracked or completion):
            model = self.prior.update(model, learned, self.eager and completion is not None)
        cells = occlusion.next_usual_cells(memory.cells, shape, learned)
        drift = _next_drift(memory.drift, pose, predicted, template.shape, elapsed)
        return ShapeMemory(model, pose, cells, memory.first_cells, absence, drift), completion

    def _corrected(self, memory: ShapeMemory, observed: FloatMap) -> FloatMap:
        """The shape as the prior corrects it, or `observed` itself."""
        may_act = self.trims or occlusion.has_shrunk(observed, memory.cells)
        fused = self.prior.refine(memory.model, observed) if may_act else None
        if fused is None:
            return observed
        return occlusion.accept_changes(observed, fused, memory.cells, self.trims)


def _explains(template: FloatMap, observed: FloatMap, visible_cells: float) -> bool:
    explained = np.count_nonzero((observed < 0) & (template < PARAMS.near_cells))
    return bool(
        explained > max(PARAMS.min_explained * visible_cells, PARAMS.min_seen * area(template))
    )


def _misfits_grid(template: FloatMap, memory: ShapeMemory) -> bool:
    on_rim = area(template) - area(template[1:-1, 1:-1])
    rim = 2 * sum(template.shape)
    return on_rim > PARAMS.max_on_rim * rim or memory.cells < PARAMS.min_fill * memory.first_cells


def _guesses(predicted: Affine, template: FloatMap, outline: Outline) -> Iterator[Affine]:
    yield predicted
    yield centred(predicted, template, outline)


def _next_drift(
    drift: tuple[float, float], pose: Affine, predicted: Affine, grid: Sequence[int], elapsed: int
) -> tuple[float, float]:
    across, down, _ = ((pose - predicted) @ (grid[1] / 2, grid[0] / 2, 1) / elapsed).tolist()
    # A jump says nothing of the next frame's motion.
    max_px = PARAMS.max_drift_change_cells * scale_of(pose)
    rate = PARAMS.drift_rate * max_px / max(math.hypot(across, down), max_px)
    return drift[0] + rate * across, drift[1] + rate * down
