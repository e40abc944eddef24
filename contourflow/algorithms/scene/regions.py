"""Parts of the image that may be objects, and the image without them."""

import cv2
import numpy as np

from contourflow.algorithms.arrays import Box, Image, Mask
from contourflow.algorithms.outline import MARGIN_CELLS, Outline, signed_distance
from contourflow.algorithms.portable import portable
from contourflow.algorithms.window import Window


@portable
class Region:
    """A connected patch of foreground, or of optical flow."""

    window: Window  # Just large enough to hold it.
    inside: Mask
    contrast: Image | None = None  # Of its cells with the background, and 0 outside it.

    @staticmethod
    def of_mask(grid: Window, inside: Mask) -> "Region":
        x, y, width, height = cv2.boundingRect(inside.view(np.uint8))
        cells = inside[y : y + height, x : x + width].copy()
        return Region(grid.part(x, y, width, height), cells)

    @property
    def box(self) -> Box:
        return self.window.box

    @property
    def area_px2(self) -> float:
        return int(np.count_nonzero(self.inside)) * self.window.cell_px**2

    @property
    def outline(self) -> Outline:
        phi = signed_distance(np.pad(self.inside, MARGIN_CELLS))
        return Outline(self.window.part(-MARGIN_CELLS, -MARGIN_CELLS, *phi.shape[::-1]), phi)


@portable
class EmptyScene:
    """A frame on the scene's grid, without those of its things that travel at some time."""

    pixels: Image
    usual: Image  # As most of the video shows it.
    revealed: Mask  # Where the things were taken out.
    # If the objects are counted: the area of one, and how many are seen at a time.
    usual_area_px2: float
    usual_count: int
