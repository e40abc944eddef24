"""Parts of the image that may be objects."""

import cv2
import numpy as np

from contourflow.algorithms.arrays import Box, Mask
from contourflow.algorithms.outline import MARGIN_CELLS, Outline, signed_distance
from contourflow.algorithms.portable import portable
from contourflow.algorithms.window import Window


@portable
class Region:
    """A connected patch of foreground, or of optical flow."""

    window: Window  # Just large enough to hold it.
    inside: Mask
    travels: bool  # Whether it has moved across the image, and does not only change in place.
    velocity: tuple[float, float] = (0.0, 0.0)  # In px/s. Known only on a fixed camera.
    travelled_px: float = 0.0  # Lately, and since it split off another. The same holds.

    @staticmethod
    def of_mask(grid: Window, inside: Mask, travels: bool) -> "Region":
        x, y, width, height = cv2.boundingRect(inside.view(np.uint8))
        cells = inside[y : y + height, x : x + width].copy()
        return Region(grid.part(x, y, width, height), cells, travels)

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


def boxes_are_near(one: Box, other: Box) -> bool:
    """Whether two boxes overlap, or nearly."""
    return all(
        abs(one[n] + one[n + 2] / 2 - other[n] - other[n + 2] / 2)
        < 0.6 * (one[n + 2] + other[n + 2])
        for n in (0, 1)
    )
