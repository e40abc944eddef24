"""One decoded image of a source."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

DEFAULT_FPS = 25.0  # For sources that state no rate.


@dataclass(frozen=True, slots=True, eq=False)
class Frame:
    """`index` counts the source's frames from 0, skipped and dropped ones too."""

    index: int
    time: float  # The source's own, in seconds.
    image: NDArray[np.uint8]  # Upright, BGR, C-contiguous, at the displayed size.

    @property
    def size(self) -> tuple[int, int]:
        return self.image.shape[1], self.image.shape[0]
