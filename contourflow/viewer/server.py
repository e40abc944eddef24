"""The web server, and each browser's connection. Nothing is pushed, so nothing piles up."""

import asyncio
import base64
import json
import socket
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from io import BytesIO
from typing import Any

import numpy as np
from aiohttp import WSMsgType, web
from PIL import Image

from contourflow.client import Record, Unavailable
from contourflow.errors import InputError
from contourflow.io.palette import OBJECT_COLOURS
from contourflow.limits import check_frame_size
from contourflow.viewer.auth import STATIC, AccessControl
from contourflow.viewer.stream_cache import StreamCache

_MAX_WAITING = 64
_HEARTBEAT_S = 10
_MAX_MESSAGE_BYTES = 8 * 2**20


class BrowserSession:
    def __init__(self, channel: web.WebSocketResponse, cache: StreamCache) -> None:
        self._channel, self._cache, self._client = channel, cache, cache.client
        self._seen: bytes | None = None
        self._holding = False
        self._commands = ThreadPoolExecutor(1, "commands")

    async def run(self) -> None:
        # Images and status may be slow, and commands must be run in order.
        queues: dict[Any, asyncio.Queue[Record]] = {
            kind: asyncio.Queue(_MAX_WAITING) for kind in ("picture", "status", None)
        }
        handlers = (self._send_picture, self._send_status, self._on_command)
        tasks = [
            asyncio.create_task(self._serve(queue, handler))
            for queue, handler in zip(queues.values(), handlers, strict=True)
        ]
        try:
            async for message in self._channel:
                if message.type != WSMsgType.TEXT:
                    break
                request = dict(json.loads(message.data))
                queues.get(request["ask"], queues[None]).put_nowait(request)
        except (ValueError, TypeError, KeyError, RecursionError, asyncio.QueueFull):
            await self._channel.close(message=b"the request is not one that the page makes")
        finally:
            for task in tasks:
                task.cancel()
            self._commands.submit(self._release)
            self._commands.shutdown(wait=False)

    async def _serve(
        self, queue: asyncio.Queue[Record], handler: Callable[[Record], Awaitable[None]]
    ) -> None:
        with suppress(ConnectionError):
            while True:
                request = await queue.get()
                try:
                    await handler(request)
                except Unavailable:
                    await self._reply(request, error="The tracker does not answer; try again.")
                except InputError as error:
                    await self._reply(request, error=str(error))
                except (ValueError, TypeError, KeyError, OverflowError, OSError) as error:
                    await self._reply(request, error=f"the request is malformed: {error!r}")

    async def _reply(self, request: Record, **reply: Any) -> None:
        await self._channel.send_json({"id": request.get("id"), **reply})

    async def _send_picture(self, _: Record) -> None:
        packet = await self._cache.picture_after(self._seen)
        if packet is None:
            await self._channel.send_json({"ended": True})
        else:
            self._seen = packet
            await self._channel.send_bytes(packet)

    async def _send_status(self, request: Record) -> None:
        await self._reply(request, result=await self._cache.status())

    async def _on_command(self, request: Record) -> None:
        result = await asyncio.wrap_future(self._commands.submit(self._run_command, request))
        self._cache.expire_status()
        await self._reply(request, result=result)

    def _run_command(self, request: Record) -> int | None:
        match request["ask"]:
            case "add":
                return self._client.add(**_shape(request))
            case "correct":
                self._client.correct(request["object"], **_shape(request))
            case "remove":
                self._client.remove(request["object"])
            case "add-place" | "remove-place":
                self._edit_zones(request)
            case "pause" | "play":
                self._holding = False
                (self._client.pause if request["ask"] == "pause" else self._client.play)()
            case "hold":
                self._hold()
            case "release":
                self._release()
            case unknown:
                raise InputError(f"the page has no request {unknown!r}")
        return None

    def _edit_zones(self, request: Record) -> None:
        """One at a time, on the present list, so that another browser's work is not undone."""
        zone_set, kind, zone = self._client.zones(), request["kind"], request["place"]
        if request["ask"] == "add-place":
            zone_set[kind].append(zone)
        else:
            zone_set[kind] = [each for each in zone_set[kind] if each["name"] != zone["name"]]
        self._client.set_zones(zone_set["zones"], zone_set["lines"])

    def _hold(self) -> None:
        """Pause a file while a shape is drawn. Unlike `pause`, it ends with the connection."""
        status = self._client.status()
        if status["state"] == "running" and not status["source"]["live"]:
            self._holding = True
            self._client.pause()

    def _release(self) -> None:
        if self._holding:
            self._client.play()
            self._holding = False


def _shape(request: Record) -> Record:
    if "mask" not in request:
        return {name: request.get(name) for name in ("box", "point")}
    # The brush paints at a bounded size; what it covered is opaque.
    width, height = request["size"]
    check_frame_size(width, height, "the frame")
    with Image.open(BytesIO(base64.b64decode(request["mask"])), formats=["PNG"]) as painted:
        check_frame_size(*painted.size, "the painted mask")
        cover = painted.getchannel("A").resize((width, height), Image.Resampling.BILINEAR)
    return {"mask": np.asarray(cover) > 127}


async def run_server(
    listener: socket.socket, caches: Mapping[str, StreamCache], token: str | None, own_name: str
) -> None:
    """Serve until the process is stopped."""

    async def page(_: web.Request) -> web.FileResponse:
        return web.FileResponse(STATIC / "index.html")

    async def websocket(request: web.Request) -> web.WebSocketResponse:
        # JPEG does not compress, and trying would cost more than all else here.
        channel = web.WebSocketResponse(
            heartbeat=_HEARTBEAT_S, compress=False, max_msg_size=_MAX_MESSAGE_BYTES
        )
        await channel.prepare(request)
        wanted = request.query.get("stream", "")
        stream = wanted if wanted in caches else next(iter(caches))
        welcome = {"streams": list(caches), "stream": stream, "colours": OBJECT_COLOURS}
        await channel.send_json({"welcome": welcome})
        await BrowserSession(channel, caches[stream]).run()
        return channel

    app = web.Application(
        middlewares=[AccessControl(token, own_name, listener.getsockname()[1]).admit]
    )
    app.add_routes([web.get("/", page), web.get("/socket", websocket), web.static("/", STATIC)])
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.SockSite(runner, listener).start()
    await asyncio.Event().wait()
