"""How far an object went, without what its outline's jitter would add."""

import math

from contourflow.io.output.reader import Pair, StoredObject
from contourflow.tracking.types import REIDENTIFIED

_STEP_FRACTION = 0.25  # Of the shorter side of its box.
_MIN_STEP_PX = 2.0


class Distance:
    """Sums straight steps, each of which is longer in the image than jitter."""

    def __init__(self) -> None:
        self._total: float | None = None
        self._rest = 0.0  # Since the last step, if it is on its way.
        self._from: tuple[Pair, Pair] | None = None  # The position, and the centroid there.
        self._has_stepped = False

    @property
    def value(self) -> float | None:
        """None if it never had a position."""
        return None if self._total is None else self._total + self._rest

    def add(self, stored: StoredObject, position: Pair | None) -> None:
        """`position` is in any unit. Where it is not known, the step goes on to the next."""
        if stored.bbox is None or REIDENTIFIED in stored.aided_by:  # Its way is not known.
            self._total, self._rest, self._from, self._has_stepped = self.value, 0.0, None, False
        if position is None or stored.bbox is None or stored.centroid is None:
            return
        self._total, self._from = self._total or 0.0, self._from or (position, stored.centroid)
        if stored.stationary:
            return
        step = math.dist(self._from[0], position)
        least_px = max(_MIN_STEP_PX, _STEP_FRACTION * min(stored.bbox[2:]))
        if math.dist(self._from[1], stored.centroid) > least_px:
            self._total, self._from = self._total + step, (position, stored.centroid)
            self._rest, self._has_stepped = 0.0, True
        elif self._has_stepped:
            self._rest = step
