"""One step of background subtraction: compare a frame with the model, then learn from it."""

from dataclasses import replace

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
from contourflow.algorithms.scene.foreground import contrast_of, find_foreground, is_like_neighbours
from contourflow.algorithms.scene.grid import grown
from contourflow.algorithms.scene.lighting import exposed
from contourflow.algorithms.scene.patches import Patch, find_patches
from contourflow.algorithms.scene.regions import Region
from contourflow.algorithms.scene.registration import Registration
from contourflow.algorithms.window import View, Window

LEARN_EVERY_S = 0.1
MARGIN_CELLS = 3  # Around objects, in which nothing is learned.
MIN_AREA_PX2 = 16


@portable
class SceneInput:
    """What is known of a frame before it is compared with the background."""

    view: View
    covered: Mask  # Objects lie there.
    elapsed_s: float
    switched: bool = False  # Whether the light has changed at once.
    counted: bool = False  # Whether the number of objects is known.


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


def subtract(
    before: Subtraction, frame: SceneInput, offset: Registration, shaking: bool
) -> Subtraction:
    """`offset` leads from the model's cells to the frame's."""
    pixels, covered, last_foreground, in_view = map(
        offset.undo,
        (frame.view.pixels, frame.covered, before.foreground, np.ones_like(frame.covered)),
    )
    objects, model = covered | last_foreground, before.model
    model = replace(model, colours=exposed(model.colours, pixels, ~objects & (model.seen_s > 0)))
    kinds = model.compare(pixels)
    # A change of most of the image is a light, or another scene.
    new = np.count_nonzero((kinds >= SHADED) & ~objects)
    if relit := frame.switched or bool(2 * new > kinds.size):
        model = before.model.relit(pixels, grown(objects, MARGIN_CELLS))
        kinds = model.compare(pixels)
    kinds[~in_view] = UNKNOWN
    empty = model.image
    if shaking:
        kinds[(kinds > FAINT) & is_like_neighbours(pixels, empty, 5)] = FAINT

    foreground, specks, ghosts = find_foreground(kinds, pixels, empty, covered, frame.counted)
    contrast, known = contrast_of(pixels, empty), kinds != UNKNOWN
    patches = find_patches(foreground, specks, contrast, frame.counted)
    found = (_region(each, contrast, frame.view.window, offset) for each in patches)
    regions = tuple(each for each in found if each.area_px2 >= MIN_AREA_PX2)
    # Under an object, what looks like a shadow or noise may be a part of it.
    doubtful = grown(foreground, 1) | covered
    # A colour that was only just seen may be that of an object whose outline slipped.
    proved = known & (model.seen_s >= 3 * LEARN_EVERY_S)
    background = proved & ~foreground & ((kinds == SAME) | ~doubtful)

    unlearned_s = before.unlearned_s + frame.elapsed_s
    if unlearned_s >= LEARN_EVERY_S or ghosts.any():
        ghosts = grown(ghosts, 1) & ~foreground
        kinds[ghosts] = UNKNOWN
        near = grown(covered, MARGIN_CELLS) | (grown(foreground, MARGIN_CELLS) & ~known)
        model = model.learned(pixels, kinds, near & ~ghosts | ~in_view, foreground, unlearned_s)
        unlearned_s = 0.0
    foreground, background, known = map(offset.apply, (foreground, background, known))
    return Subtraction(model, foreground, background, known, regions, unlearned_s, relit)


def _region(patch: Patch, contrast: Image, grid: Window, offset: Registration) -> Region:
    (left, top, inside), (rows, columns) = patch, patch.inside.shape
    x, y = offset.shift_at(np.array([left + columns / 2, top + rows / 2])).tolist()
    weights = contrast[top : top + rows, left : left + columns] * inside
    return Region(grid.part(left + round(x), top + round(y), columns, rows), inside, weights)
