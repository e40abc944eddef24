"""The report's images, as data URLs: frames, a portrait of each object, and the heat map."""

import base64
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from contourflow.algorithms.arrays import Array, Image
from contourflow.errors import InputError
from contourflow.frames import Frame
from contourflow.io.export.frames import STORED_SOURCE, SourceOptions, open_again
from contourflow.io.output.layout import OVERLAY
from contourflow.io.output.object_log import cropped, image_name, portrait_box
from contourflow.io.output.reader import Record, ResultFolder, StoredObject
from contourflow.io.recording.clip import recorded_image
from contourflow.io.recording.outlines import at_size
from contourflow.io.report.timeline import Timeline
from contourflow.io.sources import open_source
from contourflow.io.sources.base import Source
from contourflow.io.sources.bit_depth import spread_over

THUMBNAIL_PX, PORTRAIT_PX = 960, 128
QUALITY = {
    "jpeg": [cv2.IMWRITE_JPEG_QUALITY, 80],
    "webp": [cv2.IMWRITE_WEBP_QUALITY, 75],
    "png": [],
}
MAX_PORTRAIT_FRAMES = 100  # For objects without a stored image. Each may take a seek.
SEEK_FRAMES = 100  # To a nearer frame it is quicker to read on.
HEAT_BLUR_CELLS = 2.0


@dataclass(frozen=True, slots=True)
class Thumbnail:
    record: Record
    size: tuple[int, int]
    url: str | None = None
    outlined: bool = False  # Whether the image shows the outlines already.


@dataclass(frozen=True, slots=True)
class Portrait:
    box: tuple[int, int, int, int]  # The part of the frame that it shows.
    rings: list[Array]
    url: str | None


class _FrameReader:
    """From the source; or else the recording or the overlay. Ask for frames in order."""

    def __init__(self, results: ResultFolder, options: SourceOptions, cleanup: ExitStack) -> None:
        self._results = results
        self._source: Source | None = None
        self._frames: Iterator[Frame] | None = None
        self._index = 0
        # A source that the user names must be readable.
        self._ignored = [InputError] if options == STORED_SOURCE else []
        with suppress(*self._ignored):
            self._source = cleanup.enter_context(open_again(results, options, warn=lambda _: None))

    def read(self, record: Record) -> tuple[Image | None, bool]:
        """The image, and whether it shows the outlines."""
        with suppress(*self._ignored):
            if (image := self._from_source(record.frame)) is not None:
                return image, False
        if (image := recorded_image(self._results.folder, record.time, record.frame)) is not None:
            return at_size(image, *self._results.size_of(record)), False
        part = self._results.parts[record.part]
        for folder in part.folders:
            path = str((folder / OVERLAY).absolute())
            with (
                suppress(InputError, OSError),
                open_source(path, start=record.line, warn=lambda _: None) as overlay,
            ):
                image = next(overlay.frames()).image
                if part.is_in(folder):  # Otherwise the overlay there is a later part's.
                    return image, True
        return None, False

    def _from_source(self, index: int) -> Image | None:
        if self._source is None:
            return None
        if self._frames is None or index > self._index + SEEK_FRAMES:
            self._frames = self._source.frames(after=index - 1 if index else None)
        self._index = index
        return next((each.image for each in self._frames if each.index >= index), None)


def read_images(
    results: ResultFolder, timeline: Timeline, options: SourceOptions
) -> tuple[list[Thumbnail], dict[int, Portrait]]:
    """Frames across the run, and each object's best view."""
    thumbnails, portraits, spread = [], {}, set(spread_over(timeline.frames))
    summaries = (timeline.summaries[track.id] for track in timeline.shown)
    best = {each["id"]: each for each in summaries if each["best"]}
    stored = {at: results.folder / image_name(each) for at, each in best.items()}
    lacking = sorted(
        (at for at in best if not stored[at].exists()), key=lambda at: -best[at]["frames"]
    )
    frames = {best[at]["best"]["frame"] for at in lacking[:MAX_PORTRAIT_FRAMES]}
    with ExitStack() as cleanup:
        reader = _FrameReader(results, options, cleanup)
        for position, record in enumerate(results.records()):
            size, image = results.size_of(record), None
            if position in spread or record.frame in frames:
                image, outlined = reader.read(record)
            if position in spread:
                url = None if image is None else _data_url(image, "jpeg", THUMBNAIL_PX)
                thumbnails.append(Thumbnail(record, size, url, outlined))
            for each in record.visible:
                if each.id in best and best[each.id]["best"]["frame"] == record.frame:
                    portraits[each.id] = _portrait(each, stored[each.id], image, size)
    return thumbnails, portraits


def _portrait(
    stored: StoredObject, path: Path, frame: Image | None, size: tuple[int, int]
) -> Portrait:
    assert stored.bbox is not None
    box, image = portrait_box(stored.bbox), None
    with suppress(FileNotFoundError, cv2.error):
        image = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR)
    if image is None and frame is not None:
        image = cropped(cv2.resize(frame, size), stored.bbox)
    rings = [cv2.approxPolyDP(ring, box[2] / PORTRAIT_PX, True)[:, 0] for ring in stored.rings]
    return Portrait(box, rings, None if image is None else _data_url(image, "webp", PORTRAIT_PX))


def heat_map(heat: Array) -> str | None:
    """The square root keeps a path visible beside a place where someone stood."""
    if not heat.any():
        return None
    smooth = cv2.GaussianBlur(heat, (0, 0), HEAT_BLUR_CELLS)
    level = np.sqrt(smooth / smooth.max())
    colours = cv2.applyColorMap((64 + 191 * level).astype(np.uint8), cv2.COLORMAP_INFERNO)
    opacity = (235 * np.clip(5 * level, 0, 1)).astype(np.uint8)
    return _data_url(np.dstack([colours, opacity]), "png", THUMBNAIL_PX)


def _data_url(image: Image, kind: str, max_side_px: int) -> str:
    zoom = min(max_side_px / max(image.shape[:2]), 1)
    size = [max(round(side * zoom), 1) for side in image.shape[1::-1]]
    image = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    content = cv2.imencode(f".{kind}", image, QUALITY[kind])[1].tobytes()
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
