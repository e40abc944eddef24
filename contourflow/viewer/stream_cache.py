"""One stream's images and status, fetched once however many browsers watch.

Nothing is fetched unless a browser is waiting for it, so a stalled one costs nothing.
"""

import asyncio
import json
import math
import time
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from functools import partial
from pathlib import Path

from contourflow.client import Client, Picture, Record, Unavailable
from contourflow.errors import InputError
from contourflow.viewer.rate_limit import RateLimiter

_STATUS_AGE_S = 0.4
_STATUS_TIMEOUT_S = 0.8  # Shorter than a coordinator's restart, so that the page shows one.
_COMMAND_TIMEOUT_S = 60  # A first outline may have to load its model.
_THUMBNAIL_SIDE_PX, _THUMBNAIL_FPS = 640, 5


class StreamCache:
    def __init__(self, client: Client, max_side: int, max_fps: float) -> None:
        self.client, self._max_side = copy(client), max_side
        self.client.timeout = _COMMAND_TIMEOUT_S
        self.pictures = NewestPicture(client, max_side, max_fps)
        self.thumbnails = NewestPicture(
            client, min(max_side, _THUMBNAIL_SIDE_PX), min(max_fps, _THUMBNAIL_FPS)
        )
        self.exporting = asyncio.Lock()  # Two exports of a kind would write the same file.
        self._status_client = copy(client)
        self._status_client.timeout = _STATUS_TIMEOUT_S
        # Its own thread, so that one stream that does not answer cannot delay the others.
        self._status_thread = ThreadPoolExecutor(1, "status")
        self._status: asyncio.Future[Record] | None = None
        self._status_at = -math.inf
        self._last_status: Record = {}
        self._told_of_page = False

    def frame(self, index: int) -> bytes:
        return _packet(self.client.frame(index, self._max_side))

    async def status(self) -> Record:
        """The client's `status` with its zones; empty while the coordinator is away."""
        is_old = time.monotonic() - self._status_at > _STATUS_AGE_S
        if self._status is None or (self._status.done() and is_old):
            self._status_at = time.monotonic()
            self._status = asyncio.wrap_future(self._status_thread.submit(self._ask_status))
        return await asyncio.shield(self._status)

    def expire_status(self) -> None:
        self._status = None

    async def folder(self) -> Path | None:
        folder = (self._last_status or await self.status()).get("folder")
        return Path(folder) if folder else None

    def _ask_status(self) -> Record:
        client = self._status_client
        try:
            if not self._told_of_page:
                client.keep_open()
                self._told_of_page = True
            # Status comes last, since a stopped coordinator leaves once it has given it.
            self._last_status = {"ignore": []} | client.zones() | client.status()
        except Unavailable:
            self._told_of_page = False  # The next coordinator may not know.
            last = self._last_status
            has_ended = last.get("state") == "interrupted" or (
                last.get("state") == "finished" and last["source"]["live"]
            )
            return last if has_ended else {}
        if self._last_status["state"] == "running":
            # A run that ended on another host may have been started again.
            self.pictures.has_ended = self.thumbnails.has_ended = False
        return self._last_status


class NewestPicture:
    def __init__(self, client: Client, max_side: int, max_fps: float) -> None:
        self._follow = partial(client.pictures, max_side=max_side, max_fps=max_fps)
        self._pictures = self._follow()
        self.has_ended = False
        self._limiter = RateLimiter(max_fps)
        self._thread = ThreadPoolExecutor(1, "pictures")
        self._packet: bytes | None = None
        self._next_packet: asyncio.Future[bytes | None] | None = None

    async def after(self, seen: bytes | None) -> bytes | None:
        """The newest packet that is not `seen`, or None once the run has ended."""
        if self._packet is not seen and self._packet is not None:
            return self._packet
        if self._next_packet is None or self._next_packet.done():
            self._next_packet = asyncio.wrap_future(self._thread.submit(self._fetch))
        return await asyncio.shield(self._next_packet)

    def _fetch(self) -> bytes | None:
        self._limiter.wait()
        if self.has_ended:
            return None
        try:
            picture = next(self._pictures, None)
        except InputError:
            self._pictures = self._follow()  # A spent generator would pass for the run's end.
            raise
        if picture is None:
            self._pictures, self.has_ended = self._follow(), True
            return None
        self._packet = _packet(picture)
        return self._packet


def _packet(picture: Picture) -> bytes:
    """A line of JSON and then the JPEG, so that outlines are never out of step."""
    header = picture.record | {"size": picture.frame_size}
    return json.dumps(header, separators=(",", ":")).encode() + b"\n" + picture.jpeg
