"""The web server: its routes, and how it stops."""

import asyncio
import signal
import socket
import threading
from collections.abc import Mapping
from weakref import WeakSet

from aiohttp import WSCloseCode, web

from contourflow.client import Unavailable
from contourflow.errors import InputError
from contourflow.io.palette import OBJECT_COLOURS
from contourflow.viewer import downloads
from contourflow.viewer.auth import STATIC, AccessControl, add_safety_headers
from contourflow.viewer.review.cameras import Cameras
from contourflow.viewer.review.routes import ReviewRoutes
from contourflow.viewer.session import BrowserSession
from contourflow.viewer.stream_cache import StreamCache

_HEARTBEAT_S = 10
_MAX_MESSAGE_BYTES = 8 * 2**20
_SHUTDOWN_S = 0.5


class Routes:
    def __init__(
        self, caches: Mapping[str, StreamCache], cameras: Cameras, access: AccessControl
    ) -> None:
        self._caches, self._cameras, self._access = caches, cameras, access
        self._channels: WeakSet[web.WebSocketResponse] = WeakSet()

    def table(self) -> list[web.AbstractRouteDef]:
        return [
            web.get("/", self._page),
            web.get("/streams", self._streams),
            web.get("/socket", self._socket),
            web.get("/download", self._download),
            web.get("/snapshot", self._snapshot),
            web.post("/sign-out", self._access.sign_out),
            web.static("/", STATIC),
        ]

    async def close_sockets(self, _: web.Application) -> None:
        closing = [each.close(code=WSCloseCode.GOING_AWAY) for each in self._channels]
        await asyncio.gather(*closing)

    def _cache_for(self, request: web.Request) -> StreamCache:
        name = request.query.get("stream", next(iter(self._caches)))
        if name not in self._caches:
            raise web.HTTPNotFound(text="There is no such stream.")
        return self._caches[name]

    async def _page(self, _: web.Request) -> web.FileResponse:
        return web.FileResponse(STATIC / "index.html")

    async def _streams(self, _: web.Request) -> web.Response:
        about = {"has_review": self._cameras.are_timed, "has_token": self._access.has_token}
        return web.json_response({"streams": list(self._caches), "colours": OBJECT_COLOURS} | about)

    async def _socket(self, request: web.Request) -> web.WebSocketResponse:
        cache = self._cache_for(request)
        # JPEG does not compress, and trying would cost more than all else here.
        channel = web.WebSocketResponse(
            timeout=_SHUTDOWN_S,
            heartbeat=_HEARTBEAT_S,
            compress=False,
            max_msg_size=_MAX_MESSAGE_BYTES,
        )
        await channel.prepare(request)
        self._channels.add(channel)
        await BrowserSession(channel, cache).run()
        return channel

    async def _download(self, request: web.Request) -> web.StreamResponse:
        if (folder := await self._cache_for(request).folder()) is None:
            raise web.HTTPNotFound(text="The tracker has not named its result folder yet.")
        return await downloads.send(request, folder, request.query.get("kind", ""))

    async def _snapshot(self, request: web.Request) -> web.Response:
        client, path = self._cache_for(request).client, request.query.get("path", "")
        try:
            jpeg = await asyncio.to_thread(client.snapshot, path)  # The tracker checks the path.
        except (InputError, Unavailable):
            jpeg = None
        if not jpeg:
            raise web.HTTPNotFound(text="There is no such snapshot.")
        return web.Response(body=jpeg, content_type="image/jpeg")


async def run_server(
    listener: socket.socket,
    caches: Mapping[str, StreamCache],
    cameras: Cameras,
    access: AccessControl,
) -> None:
    """Serve until Ctrl-C or SIGTERM."""
    # An exception from a signal's handler would end whichever task happened to be running.
    stopped = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopped.set)
    routes, review = Routes(caches, cameras, access), ReviewRoutes(cameras)
    if cameras.are_timed:
        threading.Thread(target=cameras.keep_indexed, name="index", daemon=True).start()
    app = web.Application(middlewares=[access.admit])
    app.add_routes([*review.table(), *routes.table()])
    app.on_startup.append(review.clear_clips)
    app.on_cleanup.append(review.clear_clips)
    app.on_response_prepare.append(add_safety_headers)
    app.on_shutdown.append(routes.close_sockets)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=_SHUTDOWN_S)
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        await stopped.wait()
    finally:
        await runner.cleanup()
        for cache in caches.values():
            cache.client.close()  # Or a thread that waits for a reply would keep the process.
