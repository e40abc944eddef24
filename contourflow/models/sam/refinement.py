"""Finds the part that a further click adds to an outline, or removes from it."""

import cv2
import numpy as np

from contourflow.algorithms.arrays import Array, Box, Mask
from contourflow.algorithms.geometry.boxes import enclosing, padded, size_of
from contourflow.algorithms.outline import Outline
from contourflow.algorithms.window import View
from contourflow.models.sam.crop import Crop, MaskLogits, with_context
from contourflow.models.sam.network import MASK_STRIDE_PX, Label, Point, best_rated
from contourflow.models.sam.prompts import Click, SamPrompter, is_background, piece_at, spread_over

SIDE_PX = 320
PADDING_FRACTION = 0.3
CLICK_MARGIN_FRACTION = 0.08  # A crop is used again if the click is this far inside it.
OUTLINE_LOGIT = 4.0
SLIVER_CELLS = 3
MIN_LEFT_FRACTION = 0.15  # Of the outline, after a part is removed.
MIN_DEPTH_FRACTION = 0.5
DOT_RADIUS_CELLS = 2.0


def clicked_part(
    prompter: SamPrompter,
    view: View,
    outline: Outline,
    click: Click,
    label: Label,
    last: Crop | None,
) -> MaskLogits:
    """The part under `click` that is outside the outline, or inside it for `Label.BACKGROUND`.

    `last` is the crop of the previous prompt on this frame, whose features are still at hand.
    """
    crop = last if last and _holds(last, view, click) else _around(view, outline.box, click)
    features, point = prompter.features(view, crop), (*crop.fraction(click), label)
    inside = crop.sample(outline.phi, outline.window, MASK_STRIDE_PX, fill=1.0) < 0
    adds = label == Label.OBJECT
    alone = prompter.sam.segment(features, [(*point[:2], Label.OBJECT)])
    # Clicks on the rest of the outline tell SAM that it stays.
    kept = spread_over(inside if adds else inside & (best_rated(alone).logits < 0))
    prior = np.where(inside, OUTLINE_LOGIT, -OUTLINE_LOGIT).astype(np.float32)
    answer = prompter.sam.segment(features, [*kept, point], prior)[0].logits
    # If SAM does not follow the click, the smallest thing under the click is taken.
    things = sorted((each.logits for each in alone), key=lambda v: np.count_nonzero(v > 0))
    for logits in (answer if adds else -answer, *things):
        if _value_at(logits, point) > 0:
            part = _without_slivers((logits > 0) & (inside != adds), point)
            logits = np.where(part, logits, -np.abs(logits))
            if not is_background(logits) if adds else _is_removable(logits > 0, inside, point):
                return MaskLogits(crop, logits)
    return MaskLogits(crop, _dot(inside.shape, point))


def _is_removable(part: Mask, inside: Mask, point: Point) -> bool:
    """A click on the rim of a large part is meant for a small error there, not for the part."""
    depth = cv2.distanceTransform(np.pad(part & inside, 1).view(np.uint8), cv2.DIST_L1, 3)
    central = _value_at(depth[1:-1, 1:-1], point) >= MIN_DEPTH_FRACTION * depth.max()
    return bool(central and (inside & ~part).sum() > MIN_LEFT_FRACTION * inside.sum())


def _dot(shape: tuple[int, ...], point: Point) -> Array:
    rows, columns = np.indices(shape) + 0.5
    distance = np.hypot(columns - point[0] * shape[1], rows - point[1] * shape[0])
    return (DOT_RADIUS_CELLS - distance).astype(np.float32)


def _without_slivers(changed: Mask, point: Point) -> Mask:
    """The changed piece at the click, without the thin differences along the rest of the edge."""
    square = np.ones((SLIVER_CELLS, SLIVER_CELLS), np.uint8)
    thick = cv2.morphologyEx(changed.view(np.uint8), cv2.MORPH_OPEN, square).view(bool)
    piece = piece_at(thick if _value_at(thick, point) else changed, point, gap_cells=0)
    return cv2.dilate(piece.view(np.uint8), square, iterations=2).view(bool)


def _value_at(values: Array, point: Point) -> float:
    row, column = np.minimum(np.multiply(point[1::-1], values.shape), np.subtract(values.shape, 1))
    return float(values[int(row), int(column)])


def _holds(crop: Crop, view: View, click: Click) -> bool:
    """Whether the crop shows the click's surroundings, as far as the frame has any."""
    reach = CLICK_MARGIN_FRACTION * size_of(crop.box)
    x, y, width, height = Crop.of(view, padded((*click, 0, 0), reach), 0, 0).box
    fractions = *crop.fraction((x, y)), *crop.fraction((x + width, y + height))
    return min(fractions) >= -1e-6 and max(fractions) <= 1 + 1e-6


def _around(view: View, box: Box, click: Click) -> Crop:
    both = enclosing([box, (*click, 0, 0)])
    return Crop.of(view, with_context(both, PADDING_FRACTION), SIDE_PX, SIDE_PX)
