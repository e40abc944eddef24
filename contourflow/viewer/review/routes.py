"""The review page's addresses. Each reads the disk in a thread, and needs no running graph."""

import asyncio
import io
from collections.abc import Awaitable, Callable
from datetime import datetime
from typing import Any, TypeVar

from aiohttp import web
from pydantic import BaseModel, ValidationError
from pydantic_core import to_json

from contourflow.errors import InputError
from contourflow.io.export.tables import write_table
from contourflow.io.output import layout
from contourflow.io.output.description import first_problem
from contourflow.viewer.auth import STATIC
from contourflow.viewer.downloads import attachment, is_within
from contourflow.viewer.review import queries
from contourflow.viewer.review.cameras import CameraResults, Cameras
from contourflow.viewer.review.clips import ClipQuery, Clips
from contourflow.viewer.review.queries import Filter

Query = TypeVar("Query", bound=BaseModel)
Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


class ObjectQuery(BaseModel):
    stream: str
    id: int
    first_frame: int | None = None  # Saves looking the object up.


class ReviewRoutes:
    def __init__(self, cameras: Cameras) -> None:
        self._cameras, self._clips = cameras, Clips(cameras)

    def table(self) -> list[web.AbstractRouteDef]:
        return [
            web.get("/review", self._page),
            web.get("/review/objects", _in_thread(Filter, self._objects)),
            web.get("/review/overview", _in_thread(Filter, self._overview)),
            web.get("/review/counts.csv", _in_thread(Filter, self._counts)),
            web.get("/review/object", _in_thread(ObjectQuery, self._object)),
            web.get("/review/parts", _in_thread(ClipQuery, self._parts)),
            web.get("/review/frames", _in_thread(ClipQuery, self._frames)),
            web.get("/clip.mp4", _checked(ClipQuery, self._clip)),
            web.get("/image.jpg", _in_thread(ObjectQuery, self._image)),
        ]

    async def clear_clips(self, _: web.Application) -> None:
        self._clips.delete_files()

    async def _page(self, _: web.Request) -> web.FileResponse:
        return web.FileResponse(STATIC / "review.html")

    def _open(self, wanted: Filter) -> tuple[list[CameraResults], dict[str, str]]:
        return self._cameras.open_all([wanted.stream] if wanted.stream else self._cameras.names())

    def _objects(self, wanted: Filter) -> web.Response:
        return web.json_response(queries.newest_objects(self._open(wanted)[0], wanted))

    def _overview(self, wanted: Filter) -> web.Response:
        cameras, problems = self._open(wanted)
        kinds = [kind for camera in cameras for kind in camera.kinds]
        overview: dict[str, Any] = {
            "streams": self._cameras.names(),
            "labels": sorted({label for label, _ in kinds}),
            "zones": sorted({zone for _, zones in kinds for zone in zones}),
            "cameras": [queries.timeline(camera, wanted) for camera in cameras],
            "problems": problems,
        }
        return web.json_response(overview | queries.chart(cameras, wanted))

    def _counts(self, wanted: Filter) -> web.Response:
        cameras, problems = self._open(wanted)
        if wanted.stream in problems:
            raise InputError(f"{wanted.stream}: {problems[wanted.stream]}")
        if any(camera.objects.progress < 1 for camera in cameras):
            raise web.HTTPServiceUnavailable(text="The objects are being indexed; try again soon.")
        table = io.StringIO()
        write_table(table, queries.COUNT_COLUMNS, queries.count_rows(cameras, wanted))
        name = f"counts-{wanted.stream or 'all'}-{wanted.clock(wanted.start):%Y-%m-%d}.csv"
        return web.Response(
            text=table.getvalue(), content_type="text/csv", headers=attachment(name)
        )

    def _object(self, wanted: ObjectQuery) -> web.Response:
        camera = self._cameras.open(wanted.stream)
        return web.json_response(queries.described(camera, camera.find(wanted.id)))

    def _image(self, wanted: ObjectQuery) -> web.FileResponse:
        folder, frame = self._cameras.folder_of(wanted.stream), wanted.first_frame
        if frame is None:
            frame = int(self._cameras.open(wanted.stream).find(wanted.id)["first_frame"])
        path = folder / layout.snapshot_name(frame, wanted.id, layout.OBJECT_IMAGES)
        if not is_within(folder, path):
            raise InputError("this object's image is not kept")
        return web.FileResponse(path)

    def _parts(self, wanted: ClipQuery) -> web.Response:
        return web.json_response(self._clips.parts(wanted))

    def _frames(self, wanted: ClipQuery) -> web.Response:
        return web.json_response(body=to_json(self._clips.frames(wanted)))

    async def _clip(self, wanted: ClipQuery, request: web.Request) -> web.StreamResponse:
        file = await self._clips.file(wanted, request)
        clock = datetime.fromtimestamp(file.times[0])
        name = f"{wanted.stream}-{clock:%Y-%m-%d-%H%M%S}.mp4"
        headers = {"Content-Disposition": f'inline; filename="{name}"'}
        return web.FileResponse(file.path, headers=headers)


def _checked(
    model: type[Query], answer: Callable[[Query, web.Request], Awaitable[web.StreamResponse]]
) -> Handler:
    async def handle(request: web.Request) -> web.StreamResponse:
        try:
            query = model.model_validate(dict(request.query))
        except ValidationError as error:
            problem = first_problem(error).replace("Value error, ", "")
            raise web.HTTPBadRequest(text=problem) from None
        try:
            return await answer(query, request)
        except InputError as error:
            raise web.HTTPNotFound(text=str(error)) from None

    return handle


def _in_thread(model: type[Query], answer: Callable[[Query], web.StreamResponse]) -> Handler:
    return _checked(model, lambda query, _: asyncio.to_thread(answer, query))
