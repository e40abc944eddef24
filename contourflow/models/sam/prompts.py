"""Outlines an object from a box or from clicks."""

from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np

from contourflow.algorithms.arrays import Array, Box, Mask
from contourflow.algorithms.portable import portable
from contourflow.algorithms.window import View
from contourflow.models.sam.crop import Crop, MaskLogits, mask_iou, with_context
from contourflow.models.sam.network import Candidate, Features, Label, Point, Sam, best_rated

Click = tuple[float, float]  # In frame coordinates.

SIDE_PX = 448
LONG_SIDE_PX = 672  # Of a whole frame that is not about square.
CACHED_IMAGES = 4
BOX_LOGIT_BIAS = 0.5  # On small images SAM leaves out more of an object than it adds to it.
# A single click often gives part of the object. Clicks all over that part give more of it.
GROWTH_ROUNDS = 2
GROWTH_CLICKS = 4
GROWTH_LOGIT = -0.5
MAX_BORDER_FRACTION = 0.25  # A mask that covers more of the image's border is the background.
# Area above a logit of 1 over that above -1. Growth into the background has no clear edge.
MIN_STABILITY = 0.7
SAME_MASK_IOU = 0.85


@portable
class Proposal:
    mask: MaskLogits
    confidence: float  # SAM's estimate of the mask's IoU.


class SamPrompter:
    """Keeps the features of the latest images, so that a further click needs only the decoder."""

    def __init__(self, sam: Sam) -> None:
        self.sam = sam
        self._encode_bytes = lru_cache(CACHED_IMAGES)(self._encode)

    def features(self, view: View, crop: Crop) -> Features:
        return self._encode_bytes(crop.image(view).tobytes(), crop.height, crop.width)

    def from_box(
        self, view: View, box: Box, clicks: Sequence[Click] = (), side_px: int = SIDE_PX
    ) -> Proposal:
        """The object that fills `box`, and lies under all `clicks`."""
        crop = Crop.of(view, with_context(box), side_px, side_px)
        features = self.features(view, crop)
        points = [*corners(crop, box), *((*crop.fraction(each), Label.OBJECT) for each in clicks)]
        # A second pass, given the first answer, closes its holes.
        first = self.sam.segment(features, points)[0]
        found = self.sam.segment(features, points, first.logits)[0]
        return Proposal(MaskLogits(crop, found.logits + BOX_LOGIT_BIAS), found.iou)

    def from_click(self, view: View, click: Click) -> list[Proposal]:
        """The whole object under `click`, then the other candidates from large to small.

        `view` shows the whole frame.
        """
        crop = _overview(view)
        features, point = self.features(view, crop), (*crop.fraction(click), Label.OBJECT)
        candidates = self.sam.segment(features, [point])
        grown = [_largest(candidates)]
        for _ in range(GROWTH_ROUNDS):
            part = piece_at(grown[0].logits > GROWTH_LOGIT, point)
            grown.insert(0, _largest(self.sam.segment(features, [point, *spread_over(part)])))
        candidates.sort(key=_area, reverse=True)
        whole = next(filter(_is_object, [*grown, *candidates]), grown[0])
        rough = _only_piece(crop, whole, point)
        close_up = self.from_box(view, rough.box, [click])
        proposals = [Proposal(close_up.mask, min(close_up.confidence, whole.iou))]
        shown = [rough.values > 0]
        for candidate in (grown[0], *candidates):
            if mask_iou(candidate.logits > 0, shown[0]) >= SAME_MASK_IOU:
                continue
            # A second pass cleans up a candidate that is speckled.
            points = [point, *spread_over(piece_at(candidate.logits > 0, point))]
            mask = _only_piece(crop, self.sam.segment(features, points, candidate.logits)[0], point)
            inside = mask.values > 0
            if inside.any() and all(mask_iou(inside, other) < SAME_MASK_IOU for other in shown):
                proposals.append(Proposal(mask, candidate.iou))
                shown.append(inside)
        return proposals

    def _encode(self, pixels: bytes, height: int, width: int) -> Features:
        return self.sam.encode(np.frombuffer(pixels, np.uint8).reshape(height, width, 3))


def corners(crop: Crop, box: Box) -> list[Point]:
    x, y, width, height = box
    return [
        (*crop.fraction((x, y)), Label.TOP_LEFT),
        (*crop.fraction((x + width, y + height)), Label.BOTTOM_RIGHT),
    ]


def piece_at(inside: Mask, point: Point, gap_cells: int = 1) -> Mask:
    """The connected part of a mask that is nearest to `point`. It may span small gaps."""
    if not inside.any():
        return inside
    bridged = cv2.dilate(inside.view(np.uint8), np.ones((2 * gap_cells + 1,) * 2, np.uint8))
    labels = cv2.connectedComponents(bridged)[1]
    cells = np.argwhere(inside)
    place = np.multiply((point[1], point[0]), inside.shape) - 0.5
    nearest = cells[np.square(cells - place).sum(axis=1).argmin()]
    return inside & (labels == labels[tuple(nearest)])


def _overview(view: View) -> Crop:
    aspect = view.window.columns / view.window.rows
    width, height = (LONG_SIDE_PX if ratio > 1.2 else SIDE_PX for ratio in (aspect, 1 / aspect))
    return Crop(view.window.box, width, height)


def _area(candidate: Candidate) -> int:
    return int(np.count_nonzero(candidate.logits > 0))


def _largest(candidates: Sequence[Candidate]) -> Candidate:
    objects = [each for each in candidates if not is_background(each.logits)]
    return max(objects, key=_area) if objects else best_rated(candidates)


def _is_object(candidate: Candidate) -> bool:
    logits = candidate.logits
    stable = np.count_nonzero(logits > 1) > MIN_STABILITY * np.count_nonzero(logits > -1)
    return bool(stable) and not is_background(logits)


def is_background(logits: Array) -> bool:
    border = np.r_[logits[0], logits[-1], logits[:, 0], logits[:, -1]]
    return bool(np.mean(border > 0) > MAX_BORDER_FRACTION)


def _only_piece(crop: Crop, candidate: Candidate, point: Point) -> MaskLogits:
    piece = piece_at(candidate.logits > GROWTH_LOGIT, point)
    return MaskLogits(crop, np.where(piece, candidate.logits, -np.abs(candidate.logits)))


def spread_over(inside: Mask) -> list[Point]:
    """Clicks that are well inside a mask, and far from each other."""
    if not inside.any():
        return []
    depth = cv2.distanceTransform(np.pad(inside, 1).view(np.uint8), cv2.DIST_L1, 3)[1:-1, 1:-1]
    cells = np.argwhere(depth >= 0.3 * depth.max())
    gaps = np.square(cells - np.unravel_index(depth.argmax(), depth.shape)).sum(axis=1)
    points = []
    for _ in range(GROWTH_CLICKS):
        cell = cells[gaps.argmax()]
        gaps = np.minimum(gaps, np.square(cells - cell).sum(axis=1))
        y, x = (cell + 0.5) / inside.shape
        points.append((x, y, Label.OBJECT))
    return points
