"""Text on filled boxes that do not cover each other. The page's tags.js follows the same rules."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from contourflow.algorithms.arrays import Array, Image
from contourflow.io.drawing import Colour
from contourflow.zones.totals import printable

_INK, _FONT = (24, 20, 16), cv2.FONT_HERSHEY_SIMPLEX
# Where a tag may go, in its own widths and heights from its point. Below it, it hides its object.
_STEPS = sorted(
    ((across, down) for down in range(-3, 3) for across in (0, -1, 1, -2, 2)),
    key=lambda step: (step[1] > 0, 2 * step[0] ** 2 + step[1] ** 2),
)

Rectangle = tuple[int, int, int, int]  # Left, top, right and bottom.


@dataclass(frozen=True, slots=True)
class Tag:
    text: str
    point: tuple[float, float]  # It stands above this, if there is room.
    colour: Colour
    short: str = ""  # What it says where the text has no room.


def draw_tags(image: Image, tags: Sequence[Tag], unit_px: float) -> None:
    """The earlier of two tags keeps its place. One that finds no room nearby is left out.

    Each gets room for its short text first, so that no long one takes another's only place.
    """
    size, pad = (image.shape[1], image.shape[0]), round(3 * unit_px)
    placed: dict[int, tuple[Rectangle, Array]] = {}

    def place(index: int, patch: Array, corners: list[tuple[float, float]]) -> None:
        height, width = patch.shape[:2]
        others = [box for at, (box, _) in placed.items() if at != index]
        for x, y in corners:
            left = int(max(min(x, size[0] - width - pad), pad))
            top = int(max(min(y, size[1] - height - pad), pad))
            box = (left, top, left + width, top + height)
            if not any(_meet(box, other) for other in others):
                placed[index] = box, patch
                return

    for index, tag in enumerate(tags):
        patch = _patch(tag.short or tag.text, tag.colour, unit_px)
        height, width = patch.shape[:2]
        x, y = tag.point[0] - width / 2, tag.point[1] - height - 2 * pad
        place(index, patch, [(x + i * (width + 1), y + j * (height + 1)) for i, j in _STEPS])
    for index, ((left, top, right, _), _) in list(placed.items()):
        patch = _patch(tags[index].text, tags[index].colour, unit_px)
        spare = patch.shape[1] - (right - left)
        place(index, patch, [(left - share * spare, top) for share in (0.5, 0, 1)])
    for (left, top, right, bottom), patch in placed.values():
        part = image[top:bottom, left:right]
        part[:] = patch[: part.shape[0], : part.shape[1]]


def _meet(one: Rectangle, other: Rectangle) -> bool:
    return one[0] < other[2] and other[0] < one[2] and one[1] < other[3] and other[1] < one[3]


@lru_cache(maxsize=512)
def _patch(text: str, colour: Colour, unit_px: float) -> Array:
    text = printable(text)
    scale, weight, pad = 0.45 * unit_px, max(round(unit_px), 1), round(3 * unit_px)
    (width, height), _ = cv2.getTextSize(text, _FONT, scale, weight)
    patch = np.full((height + 2 * pad, width + 2 * pad, 3), colour, np.uint8)
    cv2.putText(patch, text, (pad, height + pad), _FONT, scale, _INK, weight, cv2.LINE_AA)
    return patch
