"""SAM sees a box of the frame stretched to a fixed size, so its cells are not square."""

import cv2
import numpy as np

from contourflow.algorithms.arrays import Array, Box, Image, Mask
from contourflow.algorithms.geometry.boxes import padded, size_of
from contourflow.algorithms.levelset import reinitialise
from contourflow.algorithms.outline import Outline
from contourflow.algorithms.portable import portable
from contourflow.algorithms.window import View, Window

BACKGROUND_LOGIT = -8.0
# Thin parts show only when the object fills the image, so there is little context around it.
PADDING_FRACTION = 0.12
PADDING_PX = 12.0
OUTLINE_CELLS = 224 * 224


@portable
class Crop:
    """A box of the frame, and the size in pixels at which SAM sees it."""

    box: Box
    width: int
    height: int

    @staticmethod
    def of(view: View, box: Box, width: int, height: int) -> "Crop":
        """As much of `box` as `view` shows, in whole cells of the view."""
        rows, columns = _cells(view.window, box)
        count = columns.stop - columns.start, rows.stop - rows.start
        return Crop(view.window.part(columns.start, rows.start, *count).box, width, height)

    def image(self, view: View) -> Image:
        pixels = view.pixels[_cells(view.window, self.box)]
        shrinks = pixels.shape[0] > self.height and pixels.shape[1] > self.width
        method = cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR
        return cv2.resize(pixels, (self.width, self.height), interpolation=method)

    def fraction(self, point: tuple[float, float]) -> tuple[float, float]:
        """A point of the frame, in fractions of the box's width and height."""
        x, y, width, height = self.box
        return (point[0] - x) / width, (point[1] - y) / height

    def sample(self, values: Array, window: Window, stride: int, fill: float) -> Array:
        """A window's values at every `stride` pixels of this crop."""
        shape = (self.height // stride, self.width // stride)
        matrix = window.cell_from_frame @ _frame_from_cell(self.box, shape)
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(values, matrix[:2], shape[::-1], None, flags, borderValue=(fill,))


@portable
class MaskLogits:
    """One of SAM's masks, in its place in the frame."""

    crop: Crop
    values: Array  # Positive on the object.

    @property
    def box(self) -> Box:
        """Of the object. An empty mask gives the crop's box."""
        column, row, columns, rows = cv2.boundingRect((self.values > 0).view(np.uint8))
        if not columns:
            return self.crop.box
        x, y, width, height = self.crop.box
        across, down = width / self.values.shape[1], height / self.values.shape[0]
        return x + column * across, y + row * down, columns * across, rows * down

    def on(self, window: Window) -> Array:
        """The logits in a window's cells. Beyond the crop lies background."""
        # The repeated edge keeps a mask that reaches the crop's edge from ending short of it.
        values = np.pad(np.pad(self.values, 1, "edge"), 1, constant_values=BACKGROUND_LOGIT)
        matrix = np.linalg.inv(_frame_from_cell(self.crop.box, self.values.shape))
        matrix = (matrix @ window.frame_from_cell)[:2] + np.array([0, 0, 2])
        flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(values, matrix, window.shape[::-1], None, flags, cv2.BORDER_REPLICATE)

    @property
    def window(self) -> Window:
        """Square cells that cover the crop, with a margin."""
        window = Window.over(self.crop.box, OUTLINE_CELLS, finest_px=0.5)
        return window.part(-4, -4, window.columns + 8, window.rows + 8)

    def outline(self) -> Outline:
        window = self.window
        return Outline(window, reinitialise(-self.on(window))).trimmed()


def mask_iou(one: Mask, other: Mask) -> float:
    return int(np.count_nonzero(one & other)) / max(int(np.count_nonzero(one | other)), 1)


def pixel_window(box: Box, size: tuple[int, int], max_cells: int) -> Window:
    """The part of `box` that is in a frame of `size`, in the frame's own pixels if few enough."""
    low = np.clip(np.floor(box[:2]), 0, np.subtract(size, 1))
    high = np.clip(np.ceil(np.add(box[:2], box[2:])), low + 1, size)
    return Window.over((*low, *(high - low)), max_cells, finest_px=1.0)


def with_context(box: Box, fraction: float = PADDING_FRACTION) -> Box:
    return padded(box, fraction * size_of(box) + PADDING_PX)


def _cells(window: Window, box: Box) -> tuple[slice, slice]:
    def span(low: float, extent: float, count: int) -> slice:
        first = min(max(round(low / window.cell_px), 0), count - 1)
        return slice(first, min(max(round((low + extent) / window.cell_px), first + 1), count))

    x, y, width, height = box
    return span(y - window.y, height, window.rows), span(x - window.x, width, window.columns)


def _frame_from_cell(box: Box, shape: tuple[int, ...]) -> Array:
    x, y, width, height = box
    across, down = width / shape[1], height / shape[0]
    return np.array([[across, 0, x + across / 2], [0, down, y + down / 2], [0, 0, 1]])
