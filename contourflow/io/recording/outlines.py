"""Draws the stored records over a clip's frames."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from contourflow.algorithms.arrays import Array, Image
from contourflow.frames import Frame
from contourflow.io.output.description import read_about
from contourflow.io.output.reader import StoredObject, filled
from contourflow.io.overlay import draw_result
from contourflow.results import FrameResult, TrackedObject
from contourflow.zones import Line, Zone, stretched
from contourflow.zones.events import Record
from contourflow.zones.view import shown

_MAX_BRIDGED_S = 1.1


class Outlines:
    """`records` come with the numbers of their frames, which must be drawn in order."""

    def __init__(self, folder: Path, records: Iterator[tuple[int, Record]]) -> None:
        self._about, self._records = read_about(folder), records
        self._before: tuple[int, Record] | None = None
        self._after = next(records, None)

    def draw(self, image: Image, number: int) -> Image:
        while self._after is not None and self._after[0] <= number:
            self._before, self._after = self._after, next(self._records, None)
        objects = []
        if self._before is not None and (shifts := self._shifts(number)):
            record = self._before[1]
            image = at_size(image, *record["size"])
            stored = (StoredObject(**each) for each in record["objects"] if each["id"] in shifts)
            objects = [_shifted(each, shifts[each.id], *record["size"]) for each in stored]
        frame = Frame(number, 0.0, image)
        places = shown(self._places(frame.size), self._before[1] if self._before else {})
        return draw_result(FrameResult(frame, objects), places)

    def _shifts(self, number: int) -> dict[int, Array]:
        """By id. On a frame that was not tracked, an outline is on its way to the next record's."""
        assert self._before is not None
        at, record = self._before
        before = _centroids(record)
        if at == number:
            return dict.fromkeys(before, np.zeros(2))
        if self._after is None:
            return {}
        later, following = self._after
        passed_s = following["time"] - record["time"]
        if passed_s > _MAX_BRIDGED_S or following["size"] != record["size"]:
            return {}
        share, after = (number - at) / (later - at), _centroids(following)
        return {key: share * (after[key] - before[key]) for key in before.keys() & after.keys()}

    def _places(self, size: tuple[int, int]) -> list[Zone | Line]:
        places = []
        for each in self._about.places:
            kind, own = (Zone, {"polygon"}) if each.polygon else (Line, {"points", "directions"})
            place = kind(**each.model_dump(include={"name", *own}, exclude_none=True))
            places.append(stretched(place, each.size or self._about.size, size))
        return places


def _centroids(record: Record) -> dict[int, Array]:
    return {each["id"]: np.array(each["centroid"]) for each in record["objects"] if each["bbox"]}


def at_size(image: Image, width: int, height: int) -> Image:
    """An encoded frame may have gained a pixel, or have been scaled down."""
    is_padded = 0 <= image.shape[1] - width <= 1 and 0 <= image.shape[0] - height <= 1
    return image[:height, :width] if is_padded else cv2.resize(image, (width, height))


def _shifted(stored: StoredObject, shift: Array, width: int, height: int) -> TrackedObject:
    assert stored.bbox is not None and stored.centroid is not None
    x, y, wide, high = stored.bbox
    left, top = np.clip(
        np.round(shift + np.array([x, y])), 0, (width - wide, height - high)
    ).astype(int)
    rings = [ring + shift for ring in stored.rings]
    return TrackedObject(
        *(stored.id, stored.status, stored.confidence),
        bbox=(left, top, wide, high),
        centroid=tuple(stored.centroid + shift),
        contours=rings,
        patch=filled([ring - (left, top) for ring in rings], wide, high),
        label=stored.label,
    )
