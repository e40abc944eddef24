"""One object's frame in the shape stage: register its outline, ask the prior, and learn."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from contourflow.algorithms.affine import scale_of, translation
from contourflow.algorithms.arrays import Affine, Field
from contourflow.algorithms.outline import Outline
from contourflow.algorithms.portable import portable
from contourflow.algorithms.shape.canvas import area, canvas_around, shape_of
from contourflow.algorithms.shape.contact import free_points, others_on_canvas, settled
from contourflow.algorithms.shape.mending import with_hidden_parts, without_leaks
from contourflow.algorithms.shape.prior import ShapePrior
from contourflow.algorithms.shape.registration import centred, contour_points, register
from contourflow.algorithms.shape.training import ShapeModel, align

STIFFNESS = 50.0
LEAST_CHANGE = 0.03  # Of the area: smaller changes are not worth a doubt.
LEAST_HIDDEN = 0.06
RELEASE = 0.03
RELEASE_LEAK = 0.1
LEAST_EXPLAINED = 0.6
PATIENCE_FRAMES = 5
LEAST_TRAINED_OVERLAP = 0.5
WHOLE_START = 0.9
DRIFT_RATE = 0.5
MOST_SWERVE_CELLS = 4.0
NET = 0.4
HOLD = 0.5
NET_LEAK = -10.0
AREA_RATE = 0.3
AREA_FALL = 0.1


@portable
class ShapeMemory:
    model: Any  # The prior's own.
    pose: Affine
    cells: float  # The whole shape's usual area on the canvas.
    drift: tuple[float, float] = (0.0, 0.0)  # The pose's pixels per frame.
    misfits: int = 0  # Frames in a row on which the model did not explain the outline.


@dataclass(frozen=True, slots=True, eq=False)
class Mended:
    visible: Outline  # Without leaks.
    whole: Outline | None  # With hidden parts, if there are any.
    hidden_share: float


@dataclass(frozen=True, slots=True, eq=False)
class Refiner:
    prior: ShapePrior
    trained: ShapeModel | None = None
    trims: bool = True
    updates: bool = True

    def start(self, outline: Outline) -> ShapeMemory:
        """An object that is nothing like the trained shapes gets a model of its own."""
        if self.trained:
            mean = self.trained.mean
            pose = align(outline, mean)
            shape = shape_of(outline, pose, mean.shape)
            if area(np.maximum(shape, mean)) >= LEAST_TRAINED_OVERLAP * area(
                np.minimum(shape, mean)
            ):
                if area(shape) < WHOLE_START * area(mean):
                    shape = _held(shape, mean)
                return ShapeMemory(self.prior.start(shape, self.trained), pose, area(shape))
        canvas = canvas_around(outline.box)
        shape = shape_of(outline, canvas.frame_from_cell, canvas.shape)
        return ShapeMemory(self.prior.start(shape, None), canvas.frame_from_cell, area(shape))

    def step(
        self,
        memory: ShapeMemory,
        outline: Outline,
        elapsed: int,
        trusted: bool,
        others: Sequence[Outline] = (),
    ) -> tuple[ShapeMemory, Mended | None]:
        template = self.prior.template(memory.model)
        coasted = translation(*(elapsed * speed for speed in memory.drift)) @ memory.pose
        points = contour_points(outline)
        if others:
            points = free_points(points, others_on_canvas(others, coasted, template.shape), coasted)
        pose = register(points, template, _guesses(coasted, template, outline), STIFFNESS)
        observed = shape_of(outline, pose, template.shape)

        explained = np.count_nonzero((observed < 0) & (template < 2)) * scale_of(pose) ** 2
        if explained < LEAST_EXPLAINED * outline.area_px2:
            if memory.misfits >= PATIENCE_FRAMES and trusted and self.updates:
                return self.start(outline), None
            pose = centred(coasted, template, outline)
            return replace(memory, pose=pose, misfits=memory.misfits + 1), None

        shape = observed
        if others:
            near = others_on_canvas(others, pose, template.shape)
            shape = settled(observed, template, near, self.trims)
        final = self._by_prior(memory, shape)
        mended = _drawn(outline, pose, observed, final, max(LEAST_CHANGE * memory.cells, 1))
        if final is shape:
            final = _held(shape, template)
        else:
            final = final + np.where(final < shape, RELEASE, RELEASE_LEAK).astype(np.float32) * (
                shape - final
            )
        model = memory.model
        if self.updates and (trusted or mended):
            model = self.prior.learn(model, final, mended is not None)
        change = area(final) - memory.cells
        cells = memory.cells + (AREA_RATE if change > 0 else AREA_FALL) * change
        drift = _steered(memory.drift, pose, coasted, template.shape, elapsed)
        return ShapeMemory(model, pose, cells, drift), mended

    def _by_prior(self, memory: ShapeMemory, observed: Field) -> Field:
        """The shape as the prior mends it, or `observed` itself.

        A limb that swings is missed in one place and found in another. So parts are restored only
        when the area has fallen, too.
        """
        seen, least = area(observed), max(LEAST_CHANGE * memory.cells, 1)
        may_act = self.trims or memory.cells - seen > NET * LEAST_HIDDEN * memory.cells
        fused = self.prior.refine(memory.model, observed) if may_act else None
        if fused is None:
            return observed
        shape, cut = observed, np.maximum(observed, fused)
        hidden, leaked = area(np.minimum(observed, fused)) - seen, seen - area(cut)
        if self.trims and least <= leaked < seen and seen - memory.cells > NET_LEAK * leaked:
            shape, seen = cut, seen - leaked
        if hidden >= LEAST_HIDDEN * memory.cells and memory.cells - seen > NET * hidden:
            shape = np.minimum(shape, fused)
        return shape


def _drawn(
    outline: Outline, pose: Affine, observed: Field, final: Field, least: float
) -> Mended | None:
    if final is observed:
        return None
    kept = area(np.maximum(observed, final))
    hidden, leaked = area(final) - kept, area(observed) - kept
    if max(hidden, leaked) < least or not kept:
        return None
    visible = without_leaks(outline, pose, observed, final) if leaked else outline
    whole = with_hidden_parts(visible, pose, observed, final) if hidden else None
    return Mended(visible, whole, hidden / area(final))


def _guesses(coasted: Affine, template: Field, outline: Outline) -> Iterator[Affine]:
    yield coasted
    yield centred(coasted, template, outline)


def _held(observed: Field, template: Field) -> Field:
    """The shape to learn when the prior did not act.

    An occluder that creeps takes less on each frame than any tolerance. If those losses were
    learned they would never add up, so losses that no gain makes up for are learned slowly.
    """
    missing = np.count_nonzero((template < 0) & (observed >= 0))
    if area(template) - area(observed) <= HOLD * missing:
        return observed
    return observed + (1 - RELEASE) * np.minimum(template - observed, 0)


def _steered(
    drift: tuple[float, float], pose: Affine, coasted: Affine, grid: Sequence[int], elapsed: int
) -> tuple[float, float]:
    across, down, _ = ((pose - coasted) @ (grid[1] / 2, grid[0] / 2, 1) / elapsed).tolist()
    # A jump says nothing of the next frame's motion.
    most_px = MOST_SWERVE_CELLS * scale_of(pose)
    rate = DRIFT_RATE * most_px / max(math.hypot(across, down), most_px)
    return drift[0] + rate * across, drift[1] + rate * down
