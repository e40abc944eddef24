"""How many images a second the machine can spare."""

import time
from dataclasses import dataclass

import psutil


@dataclass(frozen=True, slots=True)
class RateParams:
    min_fps: float = 4.0
    check_period_s: float = 0.5
    min_idle_cores: float = 0.8  # With less, the rate falls.


RATE = RateParams()


def next_rate(fps: float, max_fps: float, idle_cores: float, cores: int) -> float:
    """Falls quickly and rises slowly, so that it settles below what the machine can bear."""
    is_busy = idle_cores < min(RATE.min_idle_cores, 0.4 * cores)
    return min(max(fps / 2 if is_busy else fps + 3, RATE.min_fps), max_fps)


class RateLimiter:
    """Fetches fewer images when the CPU is busy, since a local browser uses much CPU.

    For one thread, since psutil keeps its last reading for each.
    """

    def __init__(self, max_fps: float) -> None:
        self._max_fps, self._fps = max_fps, max_fps / 2
        self._last = self._checked = 0.0

    def wait(self) -> None:
        time.sleep(max(self._last + 1 / self._fps - time.monotonic(), 0))
        self._last = time.monotonic()
        if self._last - self._checked >= RATE.check_period_s:
            loads = psutil.cpu_percent(percpu=True)
            idle_cores = len(loads) - sum(loads) / 100
            self._fps = next_rate(self._fps, self._max_fps, idle_cores, len(loads))
            self._checked = self._last
