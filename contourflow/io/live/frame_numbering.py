"""Numbers the frames of a live source so that a gap in time is a gap in numbers."""

import time
from collections import deque
from dataclasses import dataclass
from statistics import median


@dataclass(frozen=True, slots=True)
class GapParams:
    min_periods: int = 4  # Shorter gaps are jitter, or a camera that slows down in the dark.
    min_s: float = 0.5
    clock_jump_s: float = 5.0  # A source's clock that gains this much on ours was set, or wrapped.


GAP = GapParams()


class FrameNumbering:
    def __init__(self, fps: float) -> None:
        self._nominal_period_s = 1 / fps
        self._periods_s: deque[float] = deque(maxlen=15)
        self._arrived = time.monotonic()
        self._stamp: float | None = None
        self._number = -1
        self._time = 0.0

    @property
    def period_s(self) -> float:
        return median(self._periods_s) if self._periods_s else self._nominal_period_s

    def interrupt(self, used_time: float | None = None) -> None:
        """The next stamp comes from another connection, and cannot be compared with the last.

        Its time will be later than `used_time`.
        """
        self._stamp, self._time = None, max(self._time, used_time or 0)

    def assign(self, stamp: float, missed: int = 0) -> tuple[int, float]:
        """The number of the frame that arrives now, and its time in seconds since 1970.

        Times follow the source's stamps within a connection, and never go back.
        """
        now = time.monotonic()
        waited_s = now - self._arrived
        steps = missed + 1
        if self._stamp is not None and 0 < stamp - self._stamp < waited_s + GAP.clock_jump_s:
            passed_s = stamp - self._stamp
            self._periods_s.append(passed_s / steps)
            self._time += passed_s
        else:
            passed_s = waited_s
            self._time = max(time.time(), self._time + 1e-3)
        if passed_s > max(GAP.min_s, GAP.min_periods * self.period_s):
            steps = max(steps, round(passed_s / self.period_s))
        self._arrived, self._stamp = now, stamp
        self._number += steps
        return self._number, self._time
