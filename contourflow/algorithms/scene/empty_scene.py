"""What the objects on one frame hide, from frames spread over the whole video."""

from collections.abc import Sequence

import cv2
import numpy as np

from contourflow.algorithms.arrays import Array, Image, Mask
from contourflow.algorithms.scene.background_model import FAINT, BackgroundModel
from contourflow.algorithms.scene.foreground import contrast_of, find_foreground, is_like_neighbours
from contourflow.algorithms.scene.grid import grown
from contourflow.algorithms.scene.lighting import exposed
from contourflow.algorithms.scene.model import PARAMS, is_usable, small_of
from contourflow.algorithms.scene.patches import MIN_CELLS, Patch, find_patches
from contourflow.algorithms.scene.regions import EmptyScene
from contourflow.algorithms.scene.registration import register
from contourflow.algorithms.scene.subtraction import MARGIN_CELLS, SceneInput
from contourflow.algorithms.window import View

MIN_PLACES = 3  # At which a thing's like must be seen, for it to travel.


def empty_scene(view: View, samples: Sequence[Image], count: int | None) -> EmptyScene | None:
    """None if few `samples` show the view of this frame, in its light, or nothing travels."""
    now, counted, nothing = view.pixels, count is not None, np.zeros(view.window.shape, bool)
    samples = [each for sample in samples if (each := _aligned(sample, view)) is not None]
    if len(samples) < MIN_PLACES:
        return None
    empty = np.sort(samples, axis=0)[len(samples) // 2]
    if counted:
        empty = _without_resting(empty, samples)
    model = BackgroundModel.first(empty, now, np.ones(view.window.shape))
    # What rests for most of the video is in the median, and shows as a ghost once it has left.
    for sample in samples:
        kinds = model.compare(sample)
        objects, _, ghosts = find_foreground(kinds, sample, empty, nothing, counted)
        ghosts = _around(ghosts, kinds) & ~grown(objects, 1)
        model.colours[ghosts] = empty[ghosts] = sample[ghosts]
    (patches, own), *others = (_things(model, each, counted) for each in (now, *samples))
    rest = np.concatenate([things for _, things in others])
    travels = np.array([_places(each, rest) >= MIN_PLACES for each in own], bool)
    # A part of the scenery that sways has the rest of it around.
    travels &= own[:, 3] / own[:, 2] > [3 * _unevenness(empty, each) for each in patches]
    # A count also takes what stays near one place, unless it is far fainter than the rest.
    is_wanted = travels | counted & (5 * own[:, 3] > own[:, 3].max(initial=0))
    chosen = [at for at in np.lexsort((-own[:, 3], ~travels)) if is_wanted[at]][:count]
    if not chosen:
        return None
    taken, staying = nothing.copy(), nothing.copy()
    for at, (left, top, inside) in enumerate(patches):
        cells = taken if at in chosen else staying
        cells[top : top + inside.shape[0], left : left + inside.shape[1]] |= inside
    revealed = _around(taken, model.compare(now)) & ~grown(staying, 1) | taken
    heaviest = [things[np.argsort(-things[:, 3])[:count]] for _, things in others]
    area, weight = np.median(np.concatenate([*heaviest, own[chosen]])[:, 2:4], axis=0)
    seen = np.median([np.count_nonzero(2 * things[:, 3] > weight) for _, things in others])
    pixels, area_px2 = np.where(revealed[..., None], empty, now), area * view.window.cell_px**2
    return EmptyScene(pixels, empty, revealed, float(area_px2), int(seen))


def _aligned(sample: Image, view: View) -> Image | None:
    nothing = np.zeros(view.window.shape, bool)
    offset = register(small_of(view.pixels), small_of(sample), nothing, shear=True)
    in_view = ~grown(~offset.undo(~nothing), 1)
    sample = exposed(offset.undo(sample), view.pixels, in_view)
    if not is_usable(offset, SceneInput(view, nothing, 0.0)):
        return None
    is_alike = np.median(contrast_of(sample, view.pixels)[::4, ::4]) < PARAMS.min_difference
    return np.where(in_view[..., None], sample, view.pixels) if is_alike else None


def _without_resting(median: Image, samples: Sequence[Image]) -> Image:
    """An animal that only turns on the spot is a blot in the median, of which parts come clear.

    On a street this would erase the markings over which grey cars drive.
    """
    ground = cv2.medianBlur(median, round(median.size**0.5 / 16) * 2 + 1)
    depth = contrast_of(median, ground)
    blots = grown(~grown(depth < 2 * PARAMS.min_difference, 1), 1)
    least = np.min([cv2.blur(contrast_of(each, ground), (3, 3)) for each in samples], axis=0)
    count, labels = cv2.connectedComponents(blots.view(np.uint8))
    cleared = np.bincount(labels[blots & (least < depth // 4)], minlength=count)
    blots &= (4 * cleared > np.bincount(labels.ravel())).take(labels.astype(np.intp))
    if not blots.any():
        return median
    animal = np.full_like(median, np.median(median[blots], axis=0))
    farthest = np.argmax([contrast_of(each, animal) for each in samples], axis=0)
    clearest = np.take_along_axis(np.array(samples), farthest[None, ..., None], 0)[0]
    is_ground = grown(blots, 2 * MARGIN_CELLS) & is_like_neighbours(clearest, ground, 9)
    return np.where(is_ground[..., None], clearest, np.where(blots[..., None], ground, median))


def _around(cells: Mask, kinds: Array) -> Mask:
    """With the legs, tails and shadows that join them."""
    return grown(cells | grown(cells, 2 * MARGIN_CELLS) & (kinds >= FAINT), 1)


def _things(model: BackgroundModel, pixels: Image, counted: bool) -> tuple[list[Patch], Array]:
    """A frame's patches, and for each its column, row, area, summed contrast and mean colour."""
    empty, nothing, rows = model.image, np.zeros(pixels.shape[:2], bool), []
    objects, specks, _ = find_foreground(model.compare(pixels), pixels, empty, nothing, counted)
    contrast = contrast_of(pixels, empty)
    patches = find_patches(objects, specks, contrast, counted)
    for left, top, inside in patches:
        down, across = np.nonzero(inside) + np.array([[top], [left]])
        weight, colour = contrast[down, across].sum(), pixels[down, across].mean(axis=0)
        rows.append((across.mean(), down.mean(), len(down), weight, *colour))
    return patches, np.reshape(rows, (-1, 7))


def _unevenness(image: Image, patch: Patch) -> float:
    (left, top, _), (rows, columns) = patch, patch.inside.shape
    around = image[max(top - 2, 0) : top + rows + 2, max(left - 2, 0) : left + columns + 2]
    # Aligning blurs a bit of gravel, but leaves a trace of it.
    is_speck = np.count_nonzero(patch.inside) < MIN_CELLS
    return float((np.ptp(around, axis=(0, 1)) if is_speck else around.std(axis=(0, 1))).mean())


def _places(thing: Array, others: Array) -> int:
    """At how many places far from it, and from each other, things of its size and colour show."""
    is_alike = np.abs(np.log(others[:, 2] / thing[2])) < 1
    is_alike &= np.abs(others[:, 4:] - thing[4:]).max(axis=1) < 3 * PARAMS.min_difference
    if thing[2] < MIN_CELLS:  # A speck's cells are partly ground, so only their sum is steady.
        is_alike = np.abs(np.log((others[:, 3] + 1) / (thing[3] + 1))) < 1
    squares = np.rint((others[is_alike, :2] - thing[:2]) / (2 * np.sqrt(thing[2]) + MARGIN_CELLS))
    return len({(x, y) for x, y in squares.tolist() if max(abs(x), abs(y)) > 1})
