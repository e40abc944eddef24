"""How often pictures are fetched: smoothly while cores are idle, and seldom when they are short.

A browser on the tracker's own machine costs far more than serving it does, and only fewer
pictures make it cost less.
"""

import time

import psutil

SLOWEST_FPS = 4.0
_LOOK_S = 0.5
_IDLE_CORES_KEPT = 0.8


def next_rate(fps: float, max_fps: float, idle_cores: float, cores: int) -> float:
    """Falls quickly and rises slowly, so that it settles below what the machine can bear."""
    is_short = idle_cores < min(_IDLE_CORES_KEPT, 0.4 * cores)
    return min(max(fps / 2 if is_short else fps + 3, SLOWEST_FPS), max_fps)


class RateLimiter:
    """For one thread, since psutil keeps its last reading for each."""

    def __init__(self, max_fps: float) -> None:
        self._max_fps, self._fps = max_fps, max_fps / 2
        self._last = self._looked = 0.0

    def wait(self) -> None:
        time.sleep(max(self._last + 1 / self._fps - time.monotonic(), 0))
        self._last = time.monotonic()
        if self._last - self._looked >= _LOOK_S:
            loads = psutil.cpu_percent(percpu=True)
            idle_cores = len(loads) - sum(loads) / 100
            self._fps = next_rate(self._fps, self._max_fps, idle_cores, len(loads))
            self._looked = self._last
