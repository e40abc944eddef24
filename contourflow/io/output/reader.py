"""Reads a result folder, even one that is still being written or was cut short."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import numpy as np
import shapely
from pydantic import BaseModel, ValidationError

from contourflow.algorithms.arrays import Array, Mask
from contourflow.errors import InputError
from contourflow.io.output import layout
from contourflow.io.palette import mask_value
from contourflow.io.pictures import open_picture
from contourflow.io.text import read_text


class StoredObject(BaseModel):
    id: int
    status: Literal["tracked", "occluded", "lost"]
    confidence: float
    bbox: tuple[int, int, int, int] | None = None
    centroid: tuple[float, float] | None = None
    area: int | None = None
    contours: list[list[tuple[float, float]]] | None = None
    aided_by: list[str] = []

    @property
    def rings(self) -> list[Array]:
        return [np.array(contour, np.float32) for contour in self.contours or []]


class StoredEvent(BaseModel):
    type: str
    id: int
    zone: str | None = None
    line: str | None = None
    to: str | None = None

    @property
    def place(self) -> str:
        return self.zone or self.line or ""

    @property
    def action(self) -> str:
        return f"{self.type} to {self.to}" if self.to else self.type


class Record(BaseModel):
    frame: int
    time: float
    objects: list[StoredObject]
    events: list[StoredEvent] = []

    @property
    def visible(self) -> list[StoredObject]:
        return [each for each in self.objects if each.bbox is not None]


class StoredPlace(BaseModel):
    name: str
    polygon: list[tuple[float, float]] = []
    points: list[tuple[float, float]] = []


class About(BaseModel):
    source: str
    size: tuple[int, int]
    endless: bool = False
    places: list[StoredPlace] = []


class ResultFolder:
    """The folder's archived parts and its newest part, as one run."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.parts = [*layout.archived_parts(folder), folder]
        if not (folder / layout.TRACKS).is_file():
            inner = next(iter(sorted(folder.glob(f"*/{layout.TRACKS}"))), None)
            hint = f"; name one stream's folder, such as {inner.parent}" if inner else ""
            raise InputError(f"{folder}: not a result folder: it has no {layout.TRACKS}{hint}")
        self.summary = (
            _versioned(folder / layout.SUMMARY) if (folder / layout.SUMMARY).exists() else {}
        )
        # Fixed now, so that every pass over a running graph's results sees the same records.
        self._lengths = {part: (part / layout.TRACKS).stat().st_size for part in self.parts}
        if not any(self._lengths.values()):
            raise InputError(f"{folder}: no frame has been tracked yet")
        try:
            self.about = About.model_validate(_versioned(folder / layout.SOURCE))
        except ValidationError as error:
            raise InputError(f"{folder / layout.SOURCE}: {_first_fault(error)}") from None

    def source_file(self, moved_to: str | None = None) -> str:
        """Where the tracked frames can be read again."""
        source = moved_to or self.about.source
        if not moved_to and (self.about.endless or not source):
            raise InputError(f"{self.folder}: the frames of a live source are not kept")
        if not Path(source).exists():
            raise InputError(f"{source}: the source is not there; say where it is with --source")
        return str(Path(source).absolute())

    def records(self) -> Iterator[Record]:
        for part in self.parts:
            yield from self.records_of(part)

    def records_of(self, part: Path) -> Iterator[Record]:
        path, unread = part / layout.TRACKS, self._lengths[part]
        with path.open("rb") as file:
            for number, line in enumerate(file, 1):
                unread -= len(line)
                if unread < 0 or not line.endswith(b"\n"):
                    return  # Written since, or torn by a kill.
                try:
                    yield Record.model_validate_json(line)
                except ValidationError as error:
                    raise InputError(f"{path}: line {number}: {_first_fault(error)}") from None

    def mask_path(self, index: int) -> Path | None:
        paths = (part / layout.MASKS / layout.mask_name(index) for part in reversed(self.parts))
        return next((path for path in paths if path.exists()), None)

    def size_of(self, index: int) -> tuple[int, int]:
        """A frame's own size, if its mask tells it, and otherwise the first frame's."""
        if (path := self.mask_path(index)) is None:
            return self.about.size
        with open_picture(path) as image:
            return image.size

    def patches(self, record: Record) -> Iterator[tuple[StoredObject, Mask]]:
        """Each visible object's pixels within its box: from the mask, or else its contours."""
        labels = None
        if record.visible and (path := self.mask_path(record.frame)):
            with open_picture(path) as image:
                labels = np.asarray(image)
        for each in record.visible:
            assert each.bbox is not None
            x, y, width, height = each.bbox
            if labels is None:
                yield each, _filled([ring - (x, y) for ring in each.rings], width, height)
            else:
                yield each, labels[y : y + height, x : x + width] == mask_value(each.id)


def _filled(rings: list[Array], width: int, height: int) -> Mask:
    """By pixel centres. Each ring toggles what it encloses, which leaves the holes."""
    rows, columns = np.ogrid[:height, :width]
    patch = np.zeros((height, width), bool)
    for ring in rings:
        if len(ring) >= 3:
            patch ^= shapely.contains_xy(shapely.Polygon(ring), columns + 0.5, rows + 0.5)
    return patch


def _versioned(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise InputError(f"{path}: not valid JSON: {error}") from None
    version = content.get("format") if isinstance(content, dict) else None
    if version != layout.FORMAT:
        raise InputError(
            f"{path}: its format is {version!r}, but this release reads {layout.FORMAT}"
        )
    return content


def _first_fault(error: ValidationError) -> str:
    fault = error.errors()[0]
    return ": ".join(filter(None, [".".join(map(str, fault["loc"])), fault["msg"]]))
