"""From the cells that differ from the background to objects, without shadows and ghosts."""

from dataclasses import dataclass

import cv2
import numpy as np

from contourflow.algorithms.arrays import Array, Image, Mask
from contourflow.algorithms.scene.background_model import CHANGED, FAINT, LIT, SHADED
from contourflow.algorithms.scene.grid import grown
from contourflow.algorithms.scene.patches import MIN_CELLS, USUAL_SPECKS

_CROSS, _DISC = (cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (n, n)) for n in (3, 9))
_SQUARE = np.ones((3, 3), np.uint8)
_LOG = np.rint(90 * np.log1p(np.arange(256) / 20)).astype(np.uint8)  # 90 steps to a factor of e.


@dataclass(frozen=True, slots=True)
class ForegroundParams:
    # Steps in the `_LOG` of the ratio to the background: at an edge, and along a whole outline.
    min_edge: int = 27
    min_outline: int = 16
    max_halo: float = 0.4  # Of the difference nearby.
    min_crisp: float = 0.8  # Of a plain object's outline.
    speck_ratio: int = 10  # Of its contrast to the mean around it.
    ghost_edge_ratio: float = 1.5


PARAMS = ForegroundParams()


def find_foreground(
    kinds: Array,
    pixels: Image,
    background: Image,
    covered: Mask,
    counted: bool,
) -> tuple[Mask, Mask, Mask]:
    """The cells of objects, of the specks among them, and of ghosts: places that objects left.

    Known objects lie on `covered`. If they are `counted`, that keeps out noise, so more is given.
    """
    found, differs = np.zeros((3, *kinds.shape), bool), kinds >= SHADED
    # A speck must outdo the ripples and the noise around it. Half as much keeps a known one.
    contrast = contrast_of(pixels, background)
    clutter = cv2.blur(np.minimum(contrast, 32).astype(np.uint16) * PARAMS.speck_ratio, (17, 17))
    distinct = differs & (contrast > np.where(covered, clutter // 2, clutter + PARAMS.speck_ratio))
    x, y, width, height = cv2.boundingRect(
        np.bitwise_or(cv2.erode(differs.view(np.uint8), _CROSS), distinct)
    )
    if width:
        reach = len(_DISC)
        part = np.s_[max(y - reach, 0) : y + height + reach, max(x - reach, 0) : x + width + reach]
        kinds, pixels, background = kinds[part], pixels[part], background[part]
        contrast, covered = contrast[part], covered[part]
        body = _without_light(kinds, pixels, background)
        # Blur and compression spread a difference outwards.
        halo = contrast < cv2.convertScaleAbs(cv2.dilate(contrast, _SQUARE), alpha=PARAMS.max_halo)
        body = np.bitwise_or(cv2.erode(body, _CROSS), body & ~halo)
        body = cv2.morphologyEx(body, cv2.MORPH_OPEN, _CROSS)
        distinct = distinct[part] & (covered | ~is_like_neighbours(pixels, background, 3))
        specks = _specks(differs[part], distinct, contrast, body.view(bool), covered, counted)
        objects, ghosts = _judge_outlines(body | specks, pixels, background)
        found[:, part[0], part[1]] = objects, objects & specks, ghosts
    return found[0], found[1], found[2]


def contrast_of(pixels: Image, background: Image) -> Image:
    return cv2.cvtColor(cv2.absdiff(pixels, background), cv2.COLOR_BGR2GRAY)


def is_like_neighbours(pixels: Image, background: Image, side: int) -> Mask:
    """The cells that blur, or a slight shift of the background, can explain."""
    square, slack = np.ones((side, side), np.uint8), np.full_like(background, 6)
    low = cv2.subtract(cv2.erode(background, square), slack)
    return cv2.inRange(pixels, low, cv2.add(cv2.dilate(background, square), slack)) > 0


def _without_light(kinds: Array, pixels: Image, background: Image) -> Array:
    """Light and shadow scale the ground evenly, and add no edges but their own outline."""
    differs = (kinds >= SHADED).view(np.uint8)
    inner = cv2.erode(differs, _CROSS, borderValue=(0,)).view(bool)
    now, empty = (cv2.LUT(cv2.cvtColor(a, cv2.COLOR_BGR2GRAY), _LOG) for a in (pixels, background))
    ratio = cv2.subtract(now, empty, dtype=cv2.CV_16S)
    sharp = cv2.morphologyEx(ratio, cv2.MORPH_GRADIENT, _CROSS) > PARAMS.min_edge
    # A pool of light is soft. Widened, a bright object's outline outlasts the filters below.
    solid = (kinds == CHANGED) | (sharp & inner) | ((kinds == LIT) & grown(sharp, 1))
    # A crisp patch is a plain grey object, unless a solid part of it may cast the rest.
    count, labels = cv2.connectedComponents(differs)
    border = differs.view(bool) & ~inner
    depth, solids, length, crisp = (
        np.bincount(labels[cells], minlength=count)
        for cells in (inner, inner & solid, border, border & sharp)
    )
    solid |= _chosen(labels, (crisp > PARAMS.min_crisp * length) & (4 * solids < depth))
    body: Array = cv2.morphologyEx(cv2.medianBlur(solid.view(np.uint8), 3), cv2.MORPH_CLOSE, _DISC)
    # Bodies are upright, and their shadows lie beside or below them.
    between = cv2.morphologyEx(body, cv2.MORPH_CLOSE, np.ones((21, 1), np.uint8))
    kept: Array = np.bitwise_and(cv2.dilate(between, _CROSS), differs) | body & (kinds >= FAINT)
    body = cv2.morphologyEx(kept, cv2.MORPH_CLOSE, _CROSS)
    outlines, _ = cv2.findContours(body, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    cv2.drawContours(body, outlines, -1, (1,), cv2.FILLED)
    return body


def _specks(
    differs: Mask, distinct: Mask, contrast: Image, body: Mask, covered: Mask, counted: bool
) -> Mask:
    """Objects that are too small or thin for the filters of `body`. They must stand alone."""
    count, found = cv2.connectedComponents(grown(differs, 2).view(np.uint8))
    labels = np.asarray(found, np.int32)
    peaks = np.zeros(count, np.uint8)
    np.maximum.at(peaks, labels[distinct], contrast[distinct])
    strong = differs.copy()
    strong[differs] = contrast[differs] > PARAMS.max_halo * peaks[labels[differs]]
    area, core, solid, known = (
        np.bincount(labels[each], minlength=count) for each in (differs, strong, body, covered)
    )
    is_thin = (peaks > 0) & (solid < MIN_CELLS)
    if counted:
        return strong & _chosen(labels, is_thin | (peaks > 0) & (3 * solid < core))
    wanted = is_thin & (core < MIN_CELLS) & (area < 3 * MIN_CELLS)
    is_clear = np.count_nonzero(wanted & (known == 0)) <= USUAL_SPECKS
    return strong & _chosen(labels, wanted & (is_clear | (known > 0)))


def _judge_outlines(body: Array, pixels: Image, background: Image) -> tuple[Mask, Mask]:
    """Objects and ghosts among the patches of `body`.

    A ghost's outline is in the background, and no longer in the frame. A patch whose outline is
    in neither is tinted light or shadow.
    """
    count, labels = cv2.connectedComponents(body)
    rows, columns = np.divmod(np.flatnonzero(body > cv2.erode(body, _CROSS)), body.shape[1])
    down, across = np.array([[0, 0, 0, 1, -1], [0, 1, -1, 0, 0]])[..., None]
    around = np.ravel_multi_index((rows + down, columns + across), body.shape, mode="clip")
    now, empty = (each.reshape(-1, 3).take(around, axis=0) for each in (pixels, background))
    ratio, owners = _LOG.take(now).astype(np.int16) - _LOG.take(empty), labels[rows, columns]
    present, remembered, new = (
        np.bincount(owners, np.maximum.reduce(list(np.ptp(each, axis=0).T)), count)
        for each in (now, empty, ratio)
    )
    ghosts = remembered > PARAMS.ghost_edge_ratio * present
    soft = new < PARAMS.min_outline * np.bincount(owners, minlength=count)
    return body.view(bool) & ~_chosen(labels, ghosts | soft), _chosen(labels, ghosts)


def _chosen(labels: Array, wanted: Mask) -> Mask:
    return wanted.take(labels) if wanted.any() else np.zeros(labels.shape, bool)
