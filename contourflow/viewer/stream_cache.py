"""One stream's pictures and status, fetched once however many browsers watch.

Nothing is fetched unless a browser is waiting for it, so a stalled one costs nothing.
"""

import asyncio
import json
import math
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from copy import copy
from functools import partial

from contourflow.client import Client, Record, Unavailable
from contourflow.errors import InputError
from contourflow.viewer.rate_limit import RateLimiter

_STATUS_AGE_S = 0.4
_STATUS_TIMEOUT_S = 0.8  # Shorter than a coordinator's restart, so that the page shows one.


class StreamCache:
    def __init__(self, client: Client, max_side: int, max_fps: float) -> None:
        self.client = client
        self._hasty = copy(client)
        self._hasty.timeout = _STATUS_TIMEOUT_S
        self._follow = partial(client.pictures, max_side=max_side, max_fps=max_fps)
        self._pictures = self._follow()
        self._pace = RateLimiter(max_fps)
        self._thread = ThreadPoolExecutor(1, "pictures")
        self._packet: bytes | None = None
        self._coming: asyncio.Future[bytes | None] | None = None
        self._survey: asyncio.Future[Record] | None = None
        self._surveyed = -math.inf

    async def picture_after(self, seen: bytes | None) -> bytes | None:
        """The newest packet that is not `seen`, or None once the run has ended."""
        if self._packet is not seen:
            return self._packet
        if self._coming is None or self._coming.done():
            self._coming = asyncio.get_running_loop().run_in_executor(self._thread, self._fetch)
        return await asyncio.shield(self._coming)

    async def status(self) -> Record:
        """The client's `status` with `zones` and `lines`; empty while the coordinator is away."""
        is_old = time.monotonic() - self._surveyed > _STATUS_AGE_S
        if self._survey is None or (self._survey.done() and is_old):
            self._surveyed = time.monotonic()
            self._survey = asyncio.ensure_future(asyncio.to_thread(self._ask_status))
        return await asyncio.shield(self._survey)

    def expire_status(self) -> None:
        self._survey = None

    def _ask_status(self) -> Record:
        with suppress(Unavailable):
            return self._hasty.status() | self._hasty.zones()
        return {}

    def _fetch(self) -> bytes | None:
        """A packet is a line of JSON and then the JPEG, so that outlines are never out of step."""
        self._pace.wait()
        try:
            picture = next(self._pictures, None)
        except InputError:
            self._pictures = self._follow()  # A spent generator would pass for the run's end.
            raise
        if picture is None:
            return None
        facts = picture.record | {"size": picture.frame_size, "waiting": picture.waiting}
        self._packet = json.dumps(facts, separators=(",", ":")).encode() + b"\n" + picture.jpeg
        return self._packet
