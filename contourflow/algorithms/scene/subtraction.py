"""One step of background subtraction: compare a frame with the model, then learn from it."""

from dataclasses import dataclass

import cv2
import numpy as np

from contourflow.algorithms.arrays import Image, Mask
from contourflow.algorithms.portable import portable
from contourflow.algorithms.scene.background_model import (
    FAINT,
    SAME,
    SHADED,
    UNKNOWN,
    BackgroundModel,
)
from contourflow.algorithms.scene.foreground import find_foreground
from contourflow.algorithms.scene.lighting import exposure_gain
from contourflow.algorithms.scene.patches import Patch, find_patches
from contourflow.algorithms.scene.regions import Region
from contourflow.algorithms.scene.registration import Registration
from contourflow.algorithms.window import View, Window


@dataclass(frozen=True, slots=True)
class SubtractionParams:
    learn_every_s: float = 0.1
    min_seen_s: float = 0.3
    max_new_foreground: float = 0.5  # Of the image. More is a light, or another scene.
    shake_slack: int = 6  # In grey levels.
    margin_cells: int = 3  # Around objects, in which nothing is learned.


PARAMS = SubtractionParams()


@portable
class Subtraction:
    """The masks and regions lie on the frame; the model, where the camera rests."""

    model: BackgroundModel
    foreground: Mask
    background: Mask
    known: Mask
    regions: tuple[Region, ...] = ()
    unlearned_s: float = 0.0
    relit: bool = False  # Whether the model had to be learned again on this frame.

    @staticmethod
    def first(earlier: Image, covered: Mask, later: Image, elapsed_s: float) -> "Subtraction":
        model = BackgroundModel.first(earlier, _grown(covered), later, elapsed_s)
        nothing = np.zeros_like(covered)
        return Subtraction(model, nothing, nothing, nothing)


def subtract(
    before: Subtraction,
    view: View,
    covered: Mask,
    offset: Registration,
    elapsed_s: float,
    *,
    shaking: bool,
    light_switched: bool = False,
) -> Subtraction:
    """Objects lie on `covered`, and `offset` leads from the model's cells to the frame's."""
    pixels, covered, last_foreground, in_view = (
        offset.undo(each)
        for each in (view.pixels, covered, before.foreground, np.ones_like(covered))
    )
    objects = covered | last_foreground
    model = before.model
    model = model.exposed(exposure_gain(model.colours, pixels, ~objects & (model.seen_s > 0)))
    kinds = model.compare(pixels)
    new = np.count_nonzero((kinds >= SHADED) & ~objects)
    if relit := light_switched or bool(new > PARAMS.max_new_foreground * kinds.size):
        model = before.model.relit(pixels, _grown(objects))
        kinds = model.compare(pixels)
    kinds[~in_view] = UNKNOWN
    empty = model.image
    if shaking:
        kinds[(kinds > FAINT) & _within_neighbours(pixels, empty)] = FAINT

    contrast = cv2.cvtColor(cv2.absdiff(pixels, empty), cv2.COLOR_BGR2GRAY)
    foreground, ghosts = find_foreground(kinds, contrast, pixels, empty)
    known = kinds != UNKNOWN
    # Under an object, what looks like a shadow or noise may be a part of it.
    doubtful = _grown(foreground, 1) | covered
    # A colour that was only just seen may be that of an object whose outline slipped.
    proved = known & (model.seen_s >= PARAMS.min_seen_s)
    background = proved & ~foreground & ((kinds == SAME) | ~doubtful)

    unlearned_s = before.unlearned_s + elapsed_s
    if unlearned_s >= PARAMS.learn_every_s or ghosts.any():
        ghosts = _grown(ghosts, 1) & ~foreground
        kinds[ghosts] = UNKNOWN
        kept = (_grown(covered) | (_grown(foreground) & ~known)) & ~ghosts | ~in_view
        model, unlearned_s = model.learned(pixels, kinds, kept, foreground, unlearned_s), 0.0
    return Subtraction(
        model,
        offset.apply(foreground),
        offset.apply(background),
        offset.apply(known),
        tuple(_region(patch, view.window, offset) for patch in find_patches(foreground, contrast)),
        unlearned_s,
        relit,
    )


def _within_neighbours(pixels: Image, empty: Image) -> Mask:
    """The cells that blur, or a slight shift of the background, can explain."""
    square, slack = np.ones((5, 5), np.uint8), np.full_like(empty, PARAMS.shake_slack)
    low, high = (
        cv2.subtract(cv2.erode(empty, square), slack),
        cv2.add(cv2.dilate(empty, square), slack),
    )
    return cv2.inRange(pixels, low, high) > 0


def _region(patch: Patch, grid: Window, offset: Registration) -> Region:
    corner, extent = np.array([patch.left, patch.top]), patch.inside.shape[::-1]
    x, y = np.rint(corner + offset.shift_at(corner + np.divide(extent, 2))).astype(int).tolist()
    return Region(grid.part(x, y, *extent), patch.inside)


def _grown(mask: Mask, cells: int = PARAMS.margin_cells) -> Mask:
    return cv2.dilate(mask.view(np.uint8), np.ones((2 * cells + 1,) * 2, np.uint8)).view(bool)
