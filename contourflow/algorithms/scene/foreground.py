"""From the cells that differ from the background to objects, without shadows and ghosts."""

from dataclasses import dataclass

import cv2
import numpy as np

from contourflow.algorithms.arrays import Array, Image, Mask
from contourflow.algorithms.scene.background_model import CHANGED, FAINT, LIT, SHADED

_CROSS = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (3, 3))
_DISC = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (9, 9))
_SQUARE, _COLUMN = np.ones((3, 3), np.uint8), np.ones((21, 1), np.uint8)
_DOWN, _ACROSS = np.array([[0, 0, 0, 1, -1], [0, 1, -1, 0, 0]])[
    ..., None
]  # A cell, and those beside.
_REACH = 6  # Cells, of the filters.
_LOG_SCALE = 90  # Steps of `_LOG` to a factor of e.
_LOG = np.rint(_LOG_SCALE * np.log1p(np.arange(256) / 20)).astype(np.uint8)


@dataclass(frozen=True, slots=True)
class ForegroundParams:
    min_cells: int = 20
    min_new_edge: float = 0.3  # The step in the logarithm of the ratio to the background.
    min_own_edge: float = 0.2  # The same in the frame itself.
    max_halo: float = 0.4  # Of the neighbouring cells' difference.
    # An object's outline has this step on average, or this part of its whole difference.
    min_outline: float = 0.18
    min_steepness: float = 0.8
    min_crisp: float = 0.8  # Of a plain object's outline.
    min_caster: float = 0.25  # Of a patch: the solid part that may cast the rest.
    min_convexity: float = 0.92  # A body and its shadow fill less of their hull.
    ghost_edge_ratio: float = 1.5


PARAMS = ForegroundParams()


def find_foreground(
    kinds: Array, contrast: Image, pixels: Image, background: Image
) -> tuple[Mask, Mask]:
    """The cells of objects, and those of ghosts: places that an object has left."""
    objects, ghosts = np.zeros(kinds.shape, bool), np.zeros(kinds.shape, bool)
    x, y, width, height = cv2.boundingRect(cv2.erode((kinds >= SHADED).view(np.uint8), _CROSS))
    if not width:
        return objects, ghosts
    part = np.s_[max(y - _REACH, 0) : y + height + _REACH, max(x - _REACH, 0) : x + width + _REACH]
    kinds, pixels, background = kinds[part], pixels[part], background[part]
    now, empty = (cv2.cvtColor(each, cv2.COLOR_BGR2GRAY) for each in (pixels, background))
    body = _without_halo(_without_light(kinds, now, empty), contrast[part])
    body = cv2.morphologyEx(body, cv2.MORPH_OPEN, _CROSS)
    objects[part], ghosts[part] = _judge_outlines(body, pixels, background)
    return objects, ghosts


def _without_light(kinds: Array, now: Image, empty: Image) -> Array:
    """Light and shadow scale the ground evenly, and add no edges but their own outline.

    Cells that they could explain count only among others.
    """
    differs = (kinds >= SHADED).view(np.uint8)
    inner = cv2.erode(differs, _CROSS, borderValue=(0,)).view(bool)
    now, empty = cv2.LUT(now, _LOG), cv2.LUT(empty, _LOG)
    step = int(PARAMS.min_new_edge * _LOG_SCALE)
    sharp = _edges(cv2.subtract(now, empty, dtype=cv2.CV_16S)) > step
    # A shadow that falls on another removes an edge.
    sharp &= _edges(now) > int(PARAMS.min_own_edge * _LOG_SCALE)
    solid = (kinds == CHANGED) | (sharp & inner)
    # A pool of light is soft. Widened, a bright object's outline outlasts the filters below.
    solid |= (kinds == LIT) & cv2.dilate(sharp.view(np.uint8), _SQUARE).view(bool)
    solid |= _plain_objects(differs, inner, solid, sharp)
    body: Array = cv2.morphologyEx(cv2.medianBlur(solid.view(np.uint8), 3), cv2.MORPH_CLOSE, _DISC)
    # Bodies are upright, and their shadows lie beside or below them.
    between = cv2.morphologyEx(body, cv2.MORPH_CLOSE, _COLUMN)
    kept: Array = np.bitwise_and(cv2.dilate(between, _CROSS), differs) | body & (kinds >= FAINT)
    body = cv2.morphologyEx(kept, cv2.MORPH_CLOSE, _CROSS)
    outlines, _ = cv2.findContours(body, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    cv2.drawContours(body, outlines, -1, (1,), cv2.FILLED)
    return body


def _without_halo(body: Array, contrast: Image) -> Array:
    """Blur and compression spread a difference outwards. The edge is where it has half its size."""
    weak = contrast < cv2.convertScaleAbs(cv2.dilate(contrast, _SQUARE), alpha=PARAMS.max_halo)
    return np.bitwise_or(cv2.erode(body, _CROSS), body & ~weak)


def _judge_outlines(body: Array, pixels: Image, background: Image) -> tuple[Mask, Mask]:
    """Objects and ghosts among the patches of `body`.

    A ghost's outline is in the background, and no longer in the frame. A patch whose outline is
    in neither is tinted light or shadow.
    """
    count, labels = cv2.connectedComponents(body)
    rows, columns = np.divmod(np.flatnonzero(body > cv2.erode(body, _CROSS)), body.shape[1])
    owners = labels[rows, columns]
    around = np.ravel_multi_index((rows + _DOWN, columns + _ACROSS), body.shape, mode="clip")
    now, empty = (each.reshape(-1, 3).take(around, axis=0) for each in (pixels, background))
    ratio = _LOG.take(now).astype(np.int16) - _LOG.take(empty)
    present, remembered, new, size = (
        np.bincount(owners, np.maximum.reduce(list(channels.T)), count)
        for channels in (*(np.ptp(each, axis=0) for each in (now, empty, ratio)), np.abs(ratio[0]))
    )
    ghosts = remembered > PARAMS.ghost_edge_ratio * present
    length = np.bincount(owners, minlength=count)
    soft = new < np.minimum(PARAMS.min_outline * _LOG_SCALE * length, PARAMS.min_steepness * size)
    rejected = _chosen(labels, ghosts | soft)
    return body.view(bool) & ~rejected, _chosen(labels, ghosts)


def _edges(plane: Array) -> Array:
    return cv2.morphologyEx(plane, cv2.MORPH_GRADIENT, _CROSS)


def _chosen(labels: Array, wanted: Mask) -> Mask:
    return wanted.take(labels) if wanted.any() else np.zeros(labels.shape, bool)


def _plain_objects(differs: Array, inner: Mask, solid: Mask, sharp: Mask) -> Mask:
    """A crisp patch is a plain grey object, unless a solid part stands beside it to cast it."""
    count, labels, stats, _ = cv2.connectedComponentsWithStats(differs)
    border = differs.view(bool) & ~inner
    depth, solids, length, crisp = (
        np.bincount(labels[cells], minlength=count)
        for cells in (inner, inner & solid, border, border & sharp)
    )
    plain = (depth >= PARAMS.min_cells) & (crisp > PARAMS.min_crisp * length)
    for label in np.flatnonzero(plain & (solids > PARAMS.min_caster * depth)):
        x, y, width, height, area = stats[label].tolist()
        cells = cv2.findNonZero((labels[y : y + height, x : x + width] == label).view(np.uint8))
        plain[label] = area > PARAMS.min_convexity * cv2.contourArea(cv2.convexHull(cells))
    return _chosen(labels, plain)
