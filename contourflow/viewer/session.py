"""One browser's connection. Nothing is pushed, so nothing piles up.

A request is JSON with an `id` and an `ask`. Its reply is JSON with that `id`, and a `result` or an
`error`. An image comes as bytes: the id on a line, and then its packet.
"""

import asyncio
import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from aiohttp import WSMsgType, web

from contourflow.client import Record, Unavailable
from contourflow.errors import InputError
from contourflow.viewer import downloads
from contourflow.viewer.commands import run_command
from contourflow.viewer.stream_cache import StreamCache
from contourflow.viewer.zone_edits import label_problems

_MAX_WAITING = 64
_TIMELINE_BINS = 500

Handler = Callable[[Record], Awaitable[Any]]


class BrowserSession:
    def __init__(self, channel: web.WebSocketResponse, cache: StreamCache) -> None:
        self._channel, self._cache = channel, cache
        self._seen: bytes | None = None

    async def run(self) -> None:
        # Each kind has a queue, since any may be slow. Commands share one, to keep their order.
        handlers: dict[str | None, Handler] = {
            "picture": self._picture,
            "frame": self._frame,
            "status": self._status,
            "timeline": lambda _: asyncio.to_thread(self._cache.client.timeline, _TIMELINE_BINS),
            "doubts": lambda _: asyncio.to_thread(self._cache.client.doubts),
            "downloads": self._downloads,
            "prepare": self._prepare,
            None: self._command,
        }
        queues = {kind: asyncio.Queue[Record](_MAX_WAITING) for kind in handlers}
        tasks = [asyncio.create_task(self._serve(queues[kind], handlers[kind])) for kind in queues]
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

    async def _serve(self, queue: asyncio.Queue[Record], handler: Handler) -> None:
        with suppress(ConnectionError):
            while True:
                request = await queue.get()
                reply, number = await _answer(handler, request), request.get("id")
                if isinstance(packet := reply.get("result"), bytes):
                    await self._channel.send_bytes(json.dumps(number).encode() + b"\n" + packet)
                else:
                    await self._channel.send_json({"id": number, **reply})

    async def _status(self, request: Record) -> Record:
        status = await self._cache.status()
        tables = [*status.get("zones", ()), *status.get("lines", ())]
        labels = [label for table in tables for label in table.get("labels", ())]
        problems = label_problems(labels, status.get("classes"), request.get("labels") or ())
        return status | {"label_problems": problems}

    async def _picture(self, request: Record) -> bytes | None:
        pictures = self._cache.thumbnails if request.get("small") else self._cache.pictures
        self._seen = await pictures.after(self._seen)
        if self._seen is None:
            self._cache.expire_status()  # The next one says how the run ended.
        return self._seen

    async def _frame(self, request: Record) -> bytes:
        return await asyncio.to_thread(self._cache.frame, request["frame"])

    async def _downloads(self, _: Record) -> list[str]:
        folder = await self._cache.folder()
        return downloads.available(folder) if folder else []

    async def _prepare(self, request: Record) -> None:
        if (folder := await self._cache.folder()) is None:
            raise Unavailable
        async with self._cache.exporting:
            await downloads.prepare(folder, request["kind"])

    async def _command(self, request: Record) -> Any:
        try:
            return await asyncio.to_thread(run_command, self._cache.client, request)
        finally:
            self._cache.expire_status()


async def _answer(handler: Handler, request: Record) -> Record:
    try:
        return {"result": await handler(request)}
    except Unavailable:
        return {"error": "The tracker does not answer; try again."}
    except InputError as error:
        return {"error": str(error)}
    except (ValueError, TypeError, KeyError, OverflowError, OSError) as error:
        return {"error": f"The request is malformed: {error!r}"}
