"""Waits until a change of side has lasted long enough to count. Timers are plain data."""

from enum import IntEnum
from typing import NamedTuple

from contourflow.zones.params import PARAMS

# Since when the object has been past an edge, and since when far past it.
Timer = list[float | None]
_ROUNDING_S = 1e-5  # Records round their times.


class Past(IntEnum):
    """How far an object is on the other side of an edge."""

    NOT = 0
    BARELY = 1  # By no more than its jitter.
    CLEARLY = 2
    FAR = 3


class Now(NamedTuple):
    clock: float  # Seconds that never go back.
    is_last: bool  # No frame follows, so there is nothing to wait for.

    def has_lasted(self, since: float | None, seconds: float) -> bool:
        return since is not None and self.clock - since >= seconds - _ROUNDING_S

    def advance(self, timer: Timer | None, past: Past) -> Timer | None:
        if not past:
            return None
        since, far_since = timer or (self.clock, None)
        far_since = self.clock if far_since is None else far_since
        return [since, far_since if past == Past.FAR else None]

    def is_due(self, timer: Timer | None, past: Past, far_s: float) -> bool:
        since, far_since = timer or (None, None)
        has_waited = self.has_lasted(since, PARAMS.near_s) or self.has_lasted(far_since, far_s)
        return past >= Past.CLEARLY and (has_waited or self.is_last)
