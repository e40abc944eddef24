"""One browser's connection. It asks and is answered; nothing is pushed, so nothing piles up."""

import asyncio
import base64
import json
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from io import BytesIO
from typing import Any

import numpy as np
from aiohttp import WSMsgType, web
from PIL import Image

from contourflow.client import Record, Unavailable
from contourflow.errors import InputError
from contourflow.limits import check_frame_size
from contourflow.viewer.stream_cache import StreamCache

_MAX_WAITING = 64


class BrowserSession:
    def __init__(self, channel: web.WebSocketResponse, feed: StreamCache) -> None:
        self._channel, self._feed, self._client = channel, feed, feed.client
        self._seen: bytes | None = None
        self._holding = False
        self._orders = ThreadPoolExecutor(1, "orders")

    async def run(self) -> None:
        # Pictures and status may be long in coming, and orders must be obeyed in turn.
        lanes: dict[Any, asyncio.Queue[Record]] = {
            lane: asyncio.Queue(_MAX_WAITING) for lane in ("picture", "status", None)
        }
        handlers = (self._send_picture, self._send_status, self._obey)
        tasks = [
            asyncio.create_task(self._attend(queue, handler))
            for queue, handler in zip(lanes.values(), handlers, strict=True)
        ]
        try:
            async for message in self._channel:
                if message.type != WSMsgType.TEXT:
                    break
                request = dict(json.loads(message.data))
                lanes.get(request["ask"], lanes[None]).put_nowait(request)
        except (ValueError, TypeError, KeyError, RecursionError, asyncio.QueueFull):
            await self._channel.close(message=b"the request is not one that the page makes")
        finally:
            for task in tasks:
                task.cancel()
            self._orders.submit(self._release)
            self._orders.shutdown(wait=False)

    async def _attend(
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
        packet = await self._feed.picture_after(self._seen)
        if packet is None:
            await self._channel.send_json({"ended": True})
        else:
            self._seen = packet
            await self._channel.send_bytes(packet)

    async def _send_status(self, request: Record) -> None:
        await self._reply(request, result=await self._feed.status())

    async def _obey(self, request: Record) -> None:
        result = await asyncio.wrap_future(self._orders.submit(self._carry_out, request))
        self._feed.expire_status()
        await self._reply(request, result=result)

    def _carry_out(self, request: Record) -> int | None:
        match request["ask"]:
            case "add":
                return self._client.add(**_shape(request))
            case "correct":
                self._client.correct(request["object"], **_shape(request))
            case "remove":
                self._client.remove(request["object"])
            case "add-place" | "remove-place":
                self._edit_places(request)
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

    def _edit_places(self, request: Record) -> None:
        """One at a time, on the present list, so that another browser's work is not undone."""
        places, kind, place = self._client.zones(), request["kind"], request["place"]
        if request["ask"] == "add-place":
            places[kind].append(place)
        else:
            places[kind] = [each for each in places[kind] if each["name"] != place["name"]]
        self._client.set_zones(places["zones"], places["lines"])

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
