"""One object's frame in the shape stage: register its outline, ask the prior, draw the answer."""

import math
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

from contourflow.algorithms.affine import move_box, scale_of, translation
from contourflow.algorithms.arrays import Affine, Field
from contourflow.algorithms.outline import MARGIN_CELLS, Outline
from contourflow.algorithms.portable import portable
from contourflow.algorithms.shape.canvas import REACH_CELLS, area, canvas_around, place, shape_of
from contourflow.algorithms.shape.prior import ShapePrior
from contourflow.algorithms.shape.registration import centred, contour_points, register
from contourflow.algorithms.shape.training import ShapeModel, align
from contourflow.algorithms.window import Window

STIFFNESS = 20.0
LEAST_CHANGE = 0.03  # Of the area: smaller changes are not worth a doubt.
RELEASE = 0.02
RELEASE_LEAK = 0.1
LEAST_EXPLAINED = 0.6
PATIENCE_FRAMES = 5
LEAST_TRAINED_OVERLAP = 0.5
DRIFT_RATE = 0.5
MOST_SWERVE_CELLS = 4.0
NET = 0.5
NET_LEAK = -10.0
AREA_RATE = 0.3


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
                return ShapeMemory(self.prior.start(shape, self.trained), pose, area(shape))
        canvas = canvas_around(outline.box)
        shape = shape_of(outline, canvas.frame_from_cell, canvas.shape)
        return ShapeMemory(self.prior.start(shape, None), canvas.frame_from_cell, area(shape))

    def step(
        self, memory: ShapeMemory, outline: Outline, elapsed: int, trusted: bool
    ) -> tuple[ShapeMemory, Mended | None]:
        template = self.prior.template(memory.model)
        coasted = translation(*(elapsed * speed for speed in memory.drift)) @ memory.pose
        guesses = [coasted, centred(coasted, template, outline)]
        pose = register(contour_points(outline), template, guesses, STIFFNESS)
        observed = shape_of(outline, pose, template.shape)

        visible_cells = outline.area_px2 / scale_of(pose) ** 2
        if area(np.maximum(observed, template - 2)) < LEAST_EXPLAINED * visible_cells:
            if memory.misfits >= PATIENCE_FRAMES and trusted and self.updates:
                return self.start(outline), None
            return replace(memory, pose=guesses[1], misfits=memory.misfits + 1), None

        fused = self.prior.refine(memory.model, observed)
        mended, final = None, observed
        if fused is not None:
            mended, final = self._mend(outline, pose, observed, fused, memory.cells)
        model = memory.model
        if self.updates and (trusted or mended):
            model = self.prior.learn(model, final, mended is not None)
        middle = np.array([template.shape[1] / 2, template.shape[0] / 2, 1])
        step = ((pose - coasted) @ middle)[:2] / elapsed
        # A jump says nothing of the next frame's motion.
        step *= min(1.0, MOST_SWERVE_CELLS * scale_of(pose) / max(math.hypot(*step), 1e-9))
        across, down = (memory.drift + DRIFT_RATE * step).tolist()
        drift = (across, down)
        cells = memory.cells + AREA_RATE * (area(final) - memory.cells)
        return ShapeMemory(model, pose, cells, drift), mended

    def _mend(
        self, outline: Outline, pose: Affine, observed: Field, fused: Field, usual_cells: float
    ) -> tuple[Mended | None, Field]:
        """What `fused` does to the outline, and the shape to learn."""
        filled, cut = np.minimum(observed, fused), np.maximum(observed, fused)
        seen, least = area(observed), max(LEAST_CHANGE * area(fused), 1)
        hidden, leaked = area(filled) - seen, seen - area(cut)
        visible, whole, final = outline, None, observed
        if self.trims and least <= leaked < seen and seen - usual_cells > NET_LEAK * leaked:
            seen -= leaked
            leaks = np.where(cut > observed + 0.25, cut, np.float32(-REACH_CELLS))
            visible = Outline(
                outline.window, np.maximum(outline.phi, place(leaks, pose, outline.window))
            )
            final = final + (1 - RELEASE_LEAK) * (cut - observed)
        if hidden >= least and usual_cells - seen > NET * hidden:
            parts = np.where(filled < observed - 0.25, filled, np.float32(REACH_CELLS))
            whole = _joined(visible, parts, pose)
            final = final + (1 - RELEASE) * (filled - observed)
        if final is observed:
            return None, observed
        return Mended(visible, whole, hidden / area(filled) if whole else 0.0), final


def _joined(visible: Outline, parts: Field, pose: Affine) -> Outline:
    """The union, on the visible outline's own cells so that its contour stays as it is."""
    x, y, width, height = cv2.boundingRect((parts < 0).view(np.uint8))
    cell_from_part = visible.window.cell_from_frame @ pose
    x, y, width, height = move_box(cell_from_part, (x - 1, y - 1, width + 1, height + 1))
    old = visible.window
    left, top = (max(math.ceil(MARGIN_CELLS - low), 0) for low in (x, y))
    right = max(math.ceil(x + width + MARGIN_CELLS - old.columns), 0)
    bottom = max(math.ceil(y + height + MARGIN_CELLS - old.rows), 0)
    phi = cv2.copyMakeBorder(
        visible.phi, top, bottom, left, right, cv2.BORDER_CONSTANT, value=(MARGIN_CELLS,)
    )
    side = old.cell_px
    window = Window(old.x - left * side, old.y - top * side, side, phi.shape[1], phi.shape[0])
    return Outline(window, np.minimum(phi, place(parts, pose, window), out=phi))
