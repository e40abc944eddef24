"""Clips of a camera's recording: their parts, their outlines, and their MP4 files."""

import asyncio
import math
import shutil
import tempfile
from collections import OrderedDict
from dataclasses import dataclass
from itertools import count, islice, pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from aiohttp import web
from pydantic import BaseModel, model_validator

from contourflow.errors import InputError
from contourflow.io.digest import digest
from contourflow.io.output.layout import OutputError
from contourflow.io.recording.segments import recorded
from contourflow.io.recording.selection import MARGIN_S
from contourflow.viewer.review.cameras import Cameras, Span
from contourflow.viewer.review.queries import Time

if TYPE_CHECKING:
    from contourflow.io.recording.clip import Clip

MAX_CLIP_S = 600
_PART_S = 60  # What the page loads at a time.
_MAX_PARTS = 500
_KEPT_FILES = 4
_DRAWN = ("id", "label", "status", "bbox", "contours")


class ClipQuery(BaseModel, frozen=True):
    stream: str
    id: int | None = None
    start: Time | None = None
    end: Time | None = None
    frame: float = math.inf  # Tells which is meant, where a sender has used these times twice.
    encode: bool = False  # As H.264, for a player that cannot show the camera's own packets.

    @model_validator(mode="after")
    def _check(self) -> "ClipQuery":
        if (self.start is None, self.end is None) != (self.id is not None,) * 2:
            raise ValueError("give either an object's id, or start and end")
        return self


@dataclass(frozen=True, slots=True)
class ClipFile:
    path: Path
    times: Span  # Of its first and its last frame.


class Clips:
    """The latest files are kept, since a player fetches one in many requests."""

    def __init__(self, cameras: Cameras) -> None:
        self._cameras = cameras
        self._prefix = f"contourflow-clips-{digest(str(cameras.out.absolute()))}-"
        self._folder: Path | None = None
        self._files: OrderedDict[ClipQuery, ClipFile] = OrderedDict()
        self._numbers = count()
        # Copies are quick, and need not wait for an encoding.
        self._turns = {encode: asyncio.Lock() for encode in (False, True)}

    def delete_files(self) -> None:
        """Also those that a killed process has left."""
        for folder in Path(tempfile.gettempdir()).glob(f"{self._prefix}*"):
            shutil.rmtree(folder, ignore_errors=True)

    def parts(self, wanted: ClipQuery) -> dict[str, Any]:
        """The spans that have video, cut to lengths that load quickly."""
        folder, (start, end, frame) = self._cameras.folder_of(wanted.stream), self._span(wanted)
        spans = (
            (max(first, start), min(last, end)) for first, last in recorded(folder, start, end)
        )
        cuts = (np.linspace(a, b, math.ceil((b - a) / _PART_S) + 1) for a, b in spans if a < b)
        parts = list(islice((part for each in cuts for part in pairwise(each)), _MAX_PARTS))
        if not parts:
            raise InputError("no video of this time is kept")
        return {"parts": parts, "frame": str(frame), "is_short": end - start <= MAX_CLIP_S}

    def frames(self, wanted: ClipQuery) -> dict[str, Any]:
        """Each frame's `offset` in the file, its `time`, and what is drawn of its `record`."""
        clip = self._clip(wanted)
        frames: list[dict[str, Any]] = [
            {"offset": offset, "time": time}
            for offset, time in zip(clip.offsets, clip.times, strict=True)
        ]
        for at, record in clip.records():
            seen = (each for each in record["objects"] if each.get("contours"))
            objects = [{key: each.get(key) for key in _DRAWN} for each in seen]
            frames[at]["record"] = {"size": record["size"], "objects": objects}
        return {"frames": frames, "codec": clip.codec, "is_plain_h264": clip.is_plain_h264}

    async def file(self, wanted: ClipQuery, request: web.Request) -> ClipFile:
        # An object's clip may grow, but not between the pieces of one download.
        is_later_piece = not request.headers.get("Range", "bytes=0-").startswith("bytes=0-")
        if not (is_later_piece and wanted in self._files):
            async with self._turns[wanted.encode]:
                if request.transport is None:
                    raise web.HTTPRequestTimeout(text="The player has gone on to another clip.")
                before = self._files.get(wanted)
                self._files[wanted] = made = await asyncio.to_thread(self._made, wanted, before)
                if before and before is not made:
                    before.path.unlink(missing_ok=True)
        self._files.move_to_end(wanted)
        while len(self._files) > _KEPT_FILES:
            self._files.popitem(last=False)[1].path.unlink(missing_ok=True)
        return self._files[wanted]

    def _made(self, wanted: ClipQuery, before: ClipFile | None) -> ClipFile:
        clip = self._clip(wanted)
        times = clip.times[0], clip.times[-1]
        if before and before.times == times and before.path.exists():
            return before
        try:
            if not (self._folder and self._folder.exists()):  # The system may clear old ones.
                self._folder = Path(tempfile.mkdtemp(prefix=self._prefix))
            path = self._folder / f"{next(self._numbers)}.mp4"
            clip.write(path, encode=wanted.encode)
        except (OSError, OutputError) as error:
            raise web.HTTPInsufficientStorage(text=f"the clip cannot be made: {error}") from None
        return ClipFile(path, times)

    def _span(self, wanted: ClipQuery) -> tuple[float, float, float]:
        """The start, the end and the `frame`."""
        if wanted.id is None:
            return wanted.start or 0, wanted.end or 0, wanted.frame
        row = self._cameras.open(wanted.stream).find(wanted.id)
        return float(row["start"]) - MARGIN_S, float(row["end"]) + MARGIN_S, int(row["last_frame"])

    def _clip(self, wanted: ClipQuery) -> "Clip":
        from contourflow.io.recording.clip import Clip  # Late, since FFmpeg takes much memory.

        folder, (start, end, frame) = self._cameras.folder_of(wanted.stream), self._span(wanted)
        if wanted.id is None and end - start > MAX_CLIP_S:
            limit = f"A clip from the page lasts {MAX_CLIP_S} s at most; `export` has no limit."
            raise web.HTTPBadRequest(text=limit)
        return Clip(folder, start, min(end, start + MAX_CLIP_S), frame)
