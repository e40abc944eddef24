"""Tints and strokes on BGR images, in place. OpenCV's take several times as long for a crowd."""

import math

import numpy as np

from contourflow.algorithms.arrays import Array, Image, Mask
from contourflow.algorithms.jit import jit

Colour = tuple[int, int, int]  # Blue, green, red.
_BLOCK = 32


def tint(image: Image, corner: tuple[int, int], mask: Mask, colour: Colour, opacity: float) -> None:
    """Blend `colour` into the pixels of `mask`, whose top left is at the x, y of `corner`."""
    (x, y), (height, width), weight = corner, mask.shape, round(256 * opacity)
    if min(x, y) < 0 or y + height > image.shape[0] or x + width > image.shape[1]:
        raise ValueError("the mask does not lie within the image")
    added = np.tile(np.array(colour, np.uint16) * weight + 128, width)
    rows, inside = image.reshape(len(image), -1), np.ascontiguousarray(mask).view(np.uint8)
    _tint(rows, int(x), int(y), inside, added, np.uint16(256 - weight))


def stroke(image: Image, points: Array, colour: Colour, width_px: float) -> None:
    """A smooth line, 1 px wide at least, through x, y `points` in frame coordinates."""
    _stroke(image, np.ascontiguousarray(points, np.float64), colour, width_px / 2 + 0.5)


def prepare_drawing() -> None:
    """Compile or load the kernels, so that no frame waits."""
    image = np.zeros((1, 1, 3), np.uint8)
    tint(image, (0, 0), np.ones((1, 1), bool), (0, 0, 0), 0)
    stroke(image, np.zeros((2, 2)), (0, 0, 0), 1)


@jit
def _tint(rows: Array, left: int, top: int, mask: Array, added: Array, kept: np.uint16) -> None:
    """Run by run. Unsigned indices and contiguous bytes let the inner loops be vectorised."""
    for y in range(len(mask)):
        inside, x = mask[y], 0
        while x < len(inside):
            start, value = x, inside[x]
            while x + _BLOCK <= len(inside):
                total = 0
                for at in range(_BLOCK):
                    total += inside[np.uint64(x + at)]
                if total != _BLOCK * value:
                    break
                x += _BLOCK
            while x < len(inside) and inside[np.uint64(x)] == value:
                x += 1
            if value:
                run = rows[top + y, 3 * (left + start) : 3 * (left + x)]
                for at in range(len(run)):
                    run[at] = np.uint16(run[at] * kept + added[at]) >> 8


@jit
def _stroke(image: Image, points: Array, colour: Colour, reach: float) -> None:
    """A pixel is covered by as much as its centre is nearer to a segment than `reach`."""
    height, width = image.shape[:2]
    for index in range(len(points) - 1):
        x0, y0 = points[index, 0] - 0.5, points[index, 1] - 0.5
        dx, dy = points[index + 1, 0] - 0.5 - x0, points[index + 1, 1] - 0.5 - y0
        squared = max(dx * dx + dy * dy, 1e-12)
        step_x, step_y = dx / squared, dy / squared
        # Along a row, the band is this wide on each side of the line.
        slope, half = (dx / dy, reach * math.sqrt(squared) / abs(dy)) if dy else (0.0, np.inf)
        top, bottom = max(y0 + min(dy, 0) - reach, 0), min(y0 + max(dy, 0) + reach, height - 1)
        left, right = max(x0 + min(dx, 0) - reach, 0), min(x0 + max(dx, 0) + reach, width - 1)
        if top > bottom or left > right:
            continue
        for y in range(math.ceil(top), int(bottom) + 1):
            middle = x0 + slope * (y - y0)
            first, last = min(max(middle - half, left), width), max(min(middle + half, right), 0)
            for x in range(math.ceil(first), int(last) + 1):
                along = min(max((x - x0) * step_x + (y - y0) * step_y, 0.0), 1.0)
                gap = (x - x0 - along * dx) ** 2 + (y - y0 - along * dy) ** 2
                row, at = np.uint64(y), np.uint64(x)
                if gap <= (reach - 1) ** 2:
                    image[row, at, 0], image[row, at, 1], image[row, at, 2] = colour
                elif gap < reach**2:
                    new = int(256 * (reach - math.sqrt(gap)))
                    for channel in range(3):
                        old = image[row, at, channel] * (256 - new)
                        image[row, at, channel] = (old + colour[channel] * new) >> 8
