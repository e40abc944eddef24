"""One stream's images and status, fetched once however many browsers watch.

Nothing is fetched unless a browser is waiting for it, so a stalled one costs nothing.
"""

import asyncio
import json
import math
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from functools import partial

import psutil

from contourflow.client import Client, Record, Unavailable
from contourflow.errors import InputError

_STATUS_AGE_S = 0.4
_STATUS_TIMEOUT_S = 0.8  # Shorter than a coordinator's restart, so that the page shows one.


class StreamCache:
    def __init__(self, client: Client, max_side: int, max_fps: float) -> None:
        self.client = client
        self._status_client = copy(client)
        self._status_client.timeout = _STATUS_TIMEOUT_S
        self._follow = partial(client.pictures, max_side=max_side, max_fps=max_fps)
        self._pictures = self._follow()
        self._limiter = RateLimiter(max_fps)
        self._thread = ThreadPoolExecutor(1, "pictures")
        self._packet: bytes | None = None
        self._next_packet: asyncio.Future[bytes | None] | None = None
        self._status: asyncio.Future[Record] | None = None
        self._status_at = -math.inf

    async def picture_after(self, seen: bytes | None) -> bytes | None:
        """The newest packet that is not `seen`, or None once the run has ended."""
        if self._packet is not seen:
            return self._packet
        if self._next_packet is None or self._next_packet.done():
            self._next_packet = asyncio.get_running_loop().run_in_executor(
                self._thread, self._fetch
            )
        return await asyncio.shield(self._next_packet)

    async def status(self) -> Record:
        """The client's `status` with `zones` and `lines`; empty while the coordinator is away."""
        is_old = time.monotonic() - self._status_at > _STATUS_AGE_S
        if self._status is None or (self._status.done() and is_old):
            self._status_at = time.monotonic()
            self._status = asyncio.ensure_future(asyncio.to_thread(self._ask_status))
        return await asyncio.shield(self._status)

    def expire_status(self) -> None:
        self._status = None

    def _ask_status(self) -> Record:
        with suppress(Unavailable):
            return self._status_client.status() | self._status_client.zones()
        return {}

    def _fetch(self) -> bytes | None:
        """A packet is a line of JSON and then the JPEG, so that outlines are never out of step."""
        self._limiter.wait()
        try:
            picture = next(self._pictures, None)
        except InputError:
            self._pictures = self._follow()  # A spent generator would pass for the run's end.
            raise
        if picture is None:
            return None
        header = picture.record | {"size": picture.frame_size, "waiting": picture.waiting}
        self._packet = json.dumps(header, separators=(",", ":")).encode() + b"\n" + picture.jpeg
        return self._packet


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
