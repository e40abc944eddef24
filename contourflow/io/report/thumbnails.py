"""A few frames from across a run, as pictures to embed."""

import base64
from contextlib import suppress
from dataclasses import dataclass

import cv2

from contourflow.algorithms.arrays import Image
from contourflow.errors import InputError
from contourflow.io.output.layout import OVERLAY
from contourflow.io.output.reader import Record, ResultFolder
from contourflow.io.sources import open_source
from contourflow.io.sources.bit_depth import spread_over

MAX_PX = 960
JPEG_QUALITY = 80


@dataclass(frozen=True, slots=True)
class Thumbnail:
    record: Record
    size: tuple[int, int]
    picture: str | None = None  # A data URL.
    outlined: bool = False  # Whether the picture shows the outlines already.


def make_thumbnails(results: ResultFolder, frames: int, moved_to: str | None) -> list[Thumbnail]:
    wanted = set(spread_over(frames))
    records = (record for position, record in enumerate(results.records()) if position in wanted)
    return [_still(results, record, moved_to) for record in records]


def _still(results: ResultFolder, record: Record, moved_to: str | None) -> Thumbnail:
    """From the source; failing that from the overlay, and failing that without a picture."""
    size = results.size_of(record)
    # A source that the user names must be readable.
    with suppress(*([] if moved_to else [InputError])):
        return Thumbnail(record, size, _picture(results.source_file(moved_to), record.frame))
    part = results.parts[record.part]
    for folder in part.folders:
        with suppress(InputError, OSError):
            picture = _picture(str((folder / OVERLAY).absolute()), record.line)
            if part.is_in(folder):  # Otherwise the overlay there is a later part's.
                return Thumbnail(record, size, picture, outlined=True)
    return Thumbnail(record, size)


def _picture(source: str, index: int) -> str:
    with open_source(source, start=index, warn=lambda _: None) as opened:
        image: Image = next(opened.frames()).image
    zoom = min(MAX_PX / max(image.shape), 1)
    image = cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    jpeg = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1]
    return "data:image/jpeg;base64," + base64.b64encode(jpeg.tobytes()).decode()
