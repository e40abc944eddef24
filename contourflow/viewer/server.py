"""The page's files, and the socket behind it."""

import asyncio
import socket
from collections.abc import Mapping

from aiohttp import web

from contourflow.io.palette import OBJECT_COLOURS
from contourflow.viewer.auth import STATIC, AccessControl
from contourflow.viewer.session import BrowserSession
from contourflow.viewer.stream_cache import StreamCache

_HEARTBEAT_S = 10
_MAX_MESSAGE_BYTES = 8 * 2**20


async def run_server(
    listener: socket.socket, feeds: Mapping[str, StreamCache], token: str | None, own_name: str
) -> None:
    """Serve until the process is stopped."""

    async def page(_: web.Request) -> web.FileResponse:
        return web.FileResponse(STATIC / "index.html")

    async def converse(request: web.Request) -> web.WebSocketResponse:
        # JPEG does not compress, and trying would cost more than all else here.
        channel = web.WebSocketResponse(
            heartbeat=_HEARTBEAT_S, compress=False, max_msg_size=_MAX_MESSAGE_BYTES
        )
        await channel.prepare(request)
        wanted = request.query.get("stream", "")
        stream = wanted if wanted in feeds else next(iter(feeds))
        welcome = {"streams": list(feeds), "stream": stream, "colours": OBJECT_COLOURS}
        await channel.send_json({"welcome": welcome})
        await BrowserSession(channel, feeds[stream]).run()
        return channel

    app = web.Application(
        middlewares=[AccessControl(token, own_name, listener.getsockname()[1]).admit]
    )
    app.add_routes([web.get("/", page), web.get("/socket", converse), web.static("/", STATIC)])
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.SockSite(runner, listener).start()
    await asyncio.Event().wait()
