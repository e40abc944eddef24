"""Reads a result folder, even one that is still being written or was cut short."""

import io
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property, reduce
from itertools import takewhile
from pathlib import Path
from typing import Literal, TypeVar

import numpy as np
import PIL.Image
from pydantic import BaseModel, ValidationError

from contourflow.algorithms.arrays import Array, Box, Mask
from contourflow.errors import InputError
from contourflow.io.images import image_errors
from contourflow.io.output import layout
from contourflow.io.output.append_file import frame_of
from contourflow.io.output.description import Size, first_problem, read_about, read_versioned
from contourflow.io.output.snapshot import snapshot
from contourflow.io.output.swap import finish_swap, is_swapping
from contourflow.io.rle import fill_polygon
from contourflow.limits import check_frame_size
from contourflow.results import wrapped_id

Model = TypeVar("Model", bound=BaseModel)
Pair = tuple[float, float]


class StoredObject(BaseModel):
    id: int
    status: Literal["tracked", "occluded", "lost"]
    confidence: float
    bbox: tuple[int, int, int, int] | None = None
    centroid: Pair | None = None
    area: int | None = None
    contours: list[list[Pair]] | None = None
    aided_by: list[str] = []
    mask_value: int | None = None
    label: str | None = None
    velocity: Pair | None = None
    full_bbox: Box | None = None
    ground: Pair | None = None
    ground_velocity: Pair | None = None
    ground_speed: float | None = None
    identity: float = 1.0
    score: float = 1.0
    stationary: bool = False
    hidden: bool = False

    @property
    def rings(self) -> list[Array]:
        return [np.array(contour, np.float32) for contour in self.contours or []]


class StoredEvent(BaseModel):
    type: str
    id: int
    zone: str | None = None
    line: str | None = None
    to: str | None = None
    direction: str | None = None
    label: str | None = None
    seconds: float | None = None
    frame: int | None = None  # When it happened. Older records lack this and `time`.
    time: float | None = None
    place_id: str | None = None
    score: float = 1.0
    stationary: bool = False

    @property
    def place(self) -> str:
        return self.zone or self.line or ""

    @property
    def action(self) -> str:
        return f"{self.type} to {self.to}" if self.to else self.type


class LoggedEvent(StoredEvent):
    frame: int
    time: float
    reported_frame: int | None = None


class Record(BaseModel):
    frame: int
    time: float
    size: Size | None = None  # Older records lack it: ask `ResultFolder.size_of`.
    objects: list[StoredObject]
    events: list[StoredEvent] = []
    view: list[float] | None = []  # See zones/view.py.
    # The reader sets the rest.
    elapsed: float = 0.0  # Seconds since the first record. Unlike `time`, it never goes back.
    part: int = 0  # The index in `ResultFolder.parts`.
    line: int = 0  # In that part's log, from 0.

    @property
    def visible(self) -> list[StoredObject]:
        return [each for each in self.objects if each.bbox is not None]


class ResultFolder:
    """The folder's archived parts and its newest part, as one run and one version."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        while not self._open():
            pass

    def _open(self) -> bool:
        """Hold the results as they are now. False if an edit has replaced them meanwhile."""
        folder = self.folder
        finish_swap(folder)
        self.parts = snapshot(folder)
        if not self.parts:
            inner = next(iter(sorted(folder.glob(f"*/{layout.TRACKS}"))), None)
            hint = f"; name one stream's folder, such as {inner.parent}" if inner else ""
            raise InputError(f"{folder}: not a result folder: it has no {layout.TRACKS}{hint}")
        summary = folder / layout.SUMMARY
        self.summary = read_versioned(summary) if summary.exists() else {}
        if not any(next(part.lines(), None) for part in self.parts):
            raise InputError(f"{folder}: no frame has been tracked yet")
        self.about = read_about(folder)
        return self.is_current()

    def is_current(self) -> bool:
        """False once an edit has replaced the results that are held."""
        newest = self.parts[-1]
        return not is_swapping(self.folder) and any(map(newest.is_in, newest.folders))

    def source_file(self, moved_to: str | None = None) -> str:
        """Where the tracked frames can be read again."""
        source = moved_to or self.about.source
        if not moved_to and (self.about.endless or not source):
            raise InputError(f"{self.folder}: the frames of a live source are not kept")
        if not Path(source).exists():
            raise InputError(f"{source}: the source is not there; say where it is with --source")
        return str(Path(source).absolute())

    @property
    def has_deleted_records(self) -> bool:
        return self.parts[0].number > 1

    @cached_property
    def labels(self) -> list[str | None]:
        """The objects' labels in alphabetical order, then None if some object has none."""
        return sorted_labels(each.label for record in self.records() for each in record.visible)

    def records(self) -> Iterator[Record]:
        before, step_s = None, 0.0
        for position, part in enumerate(self.parts):
            for number, line in enumerate(part.lines()):
                record = _parsed(Record, line, part.log, number)
                record.part, record.line = position, number
                if before is not None:
                    # Where the clock was set back, the step before stands in for the unknown one.
                    step_s = record.time - before.time if record.time >= before.time else step_s
                    record.elapsed = before.elapsed + step_s
                yield (before := record)

    def earlier_events(self) -> Iterator[LoggedEvent]:
        """The events whose records a cap has deleted."""
        path, first = self.folder / layout.EVENTS, next(self.records()).frame
        with suppress(FileNotFoundError), path.open("rb") as file:
            lines = enumerate(line for line in file if line.endswith(b"\n"))
            events = (_parsed(LoggedEvent, line, path, number) for number, line in lines)
            yield from takewhile(lambda each: (each.reported_frame or each.frame) < first, events)

    def stated_size(self, record: Record) -> Size | None:
        """The frame's size, if its record or its mask tells it."""
        if record.size is None and (mask := self._mask(record, decode=False)) is not None:
            record.size = mask.size
        return record.size

    def size_of(self, record: Record) -> Size:
        """Where it is not stated, the first frame's size, grown to hold every object."""
        if size := self.stated_size(record):
            return size
        width, height = self.about.size
        for x, y, wide, high in (each.bbox for each in record.objects if each.bbox):
            width, height = max(width, x + wide), max(height, y + high)
        return width, height

    def patches(self, record: Record) -> Iterator[tuple[StoredObject, Mask]]:
        """Each visible object's pixels within its box: from the mask, or else its contours."""
        mask = self._mask(record, decode=True) if record.visible else None
        labels = None if mask is None else np.asarray(mask)
        values = [each.mask_value or wrapped_id(each.id) for each in record.visible]
        for each, value in zip(record.visible, values, strict=True):
            assert each.bbox is not None
            x, y, width, height = each.bbox
            if labels is None or values.count(value) > 1:  # Older masks may share a value.
                yield each, filled([ring - (x, y) for ring in each.rings], width, height)
            else:
                yield each, labels[y : y + height, x : x + width] == value

    def mask_files(self) -> Iterator[tuple[str, bytes]]:
        """The name and the content of each mask that is kept."""
        for part in self.parts:
            for name in (layout.mask_name(frame_of(line)) for line in part.lines()):
                if (content := part.read_mask(name)) is not None:
                    yield name, content

    def _mask(self, record: Record, decode: bool) -> PIL.Image.Image | None:
        part, name = self.parts[record.part], layout.mask_name(record.frame)
        path = part.folders[0] / layout.MASKS / name
        with image_errors(path):
            if (content := part.read_mask(name)) is None:
                return None
            image = PIL.Image.open(io.BytesIO(content))
            check_frame_size(*image.size, str(path))
            if decode:
                image.load()
            return image


def sorted_labels(labels: Iterable[str | None]) -> list[str | None]:
    return sorted(set(labels), key=lambda label: (label is None, label or ""))


def _parsed(model: type[Model], line: bytes, path: Path, number: int) -> Model:
    try:
        return model.model_validate_json(line)
    except ValidationError as error:
        raise InputError(f"{path}: line {number + 1}: {first_problem(error)}") from None


def filled(rings: list[Array], width: int, height: int) -> Mask:
    """Each ring toggles what it encloses, which leaves the holes."""
    empty = np.zeros((height, width), bool)
    return reduce(np.logical_xor, (fill_polygon(ring, (width, height)) for ring in rings), empty)
