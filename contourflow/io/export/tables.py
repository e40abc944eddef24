"""CSV for spreadsheets, with a row for each object on each frame."""

import csv
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, islice
from typing import Any, NamedTuple, TextIO

import cv2
import numpy as np

from contourflow.algorithms.arrays import Array
from contourflow.io.export.events import EventReader
from contourflow.io.output.reader import Record, ResultFolder, StoredEvent, StoredObject
from contourflow.results import rescaled

Row = dict[str, Any]  # By column. A cell that it lacks is empty.


def perimeter_px(rings: Sequence[Array]) -> float:
    """Of all parts and holes."""
    return sum(cv2.arcLength(ring, closed=True) for ring in rings)


def orientation_deg(rings: Sequence[Array]) -> float | None:
    """The long axis, from -90 to 90: 0 is level, and positive is clockwise on the screen."""
    sums = np.zeros(6)
    for ring in rings:
        moments = cv2.moments(ring)  # As if the ring ran clockwise, whichever way it does.
        sign = np.sign(cv2.contourArea(ring, oriented=True))
        sums += sign * np.array([moments[f"m{n}"] for n in ("00", "10", "01", "20", "11", "02")])
    if not sums[0]:
        return None
    x, y, xx, xy, yy = sums[1:] / sums[0]
    return math.degrees(math.atan2(2 * (xy - x * y), (xx - x * x) - (yy - y * y)) / 2)


VELOCITY = ("velocity_x", "velocity_y")
FULL_BBOX = ("full_bbox_x", "full_bbox_y", "full_bbox_width", "full_bbox_height")
GROUND, GROUND_VELOCITY = ("ground_x", "ground_y"), ("ground_velocity_x", "ground_velocity_y")
COLUMNS = (
    *("frame", "time", "id", "status", "confidence", "area", "perimeter"),
    *("centroid_x", "centroid_y", "orientation", "speed"),
    *("bbox_x", "bbox_y", "bbox_width", "bbox_height", "zones", "events"),
    *("frame_width", "frame_height", "label", *VELOCITY, *FULL_BBOX, *GROUND, *GROUND_VELOCITY),
    *("ground_speed", "identity", "score", "stationary", "hidden"),
)
# Some spreadsheets also begin a cell after a semicolon, a tab or a line break.
FORMULA_START = re.compile(r"""(^|[;\t\r\n])(?=[\s"]*[=+\-@])""")


class _Event(NamedTuple):
    """Small, since those of a whole run are kept."""

    id: int
    action: str
    place: str
    label: str | None

    @staticmethod
    def of(event: StoredEvent) -> "_Event":
        return _Event(event.id, event.action, event.place, event.label)


@lru_cache(maxsize=1024)
def as_text(*names: str | None) -> str:
    """One cell. An apostrophe keeps a spreadsheet from running a name as a formula."""
    return FORMULA_START.sub(r"\1'", " | ".join(filter(None, names)))


def write_table(file: TextIO, columns: Sequence[str], rows: Iterable[Row]) -> None:
    """Writes nothing if the first row cannot be made."""
    rows, table = iter(rows), csv.writer(file)
    first = list(islice(rows, 1))
    table.writerow(columns)
    table.writerows(map(row.get, columns) for row in chain(first, rows))


def frame_rows(results: ResultFolder) -> Iterator[Row]:
    inside: dict[tuple[int, str], None] = {}  # Object and zone, in the order of entry.
    reader, first = EventReader(results), next(results.records()).frame
    for deleted in reader.earlier():
        _follow_zones(inside, _Event.of(deleted))
    # A record may hold events of earlier frames, so they are gathered first.
    by_frame: defaultdict[int, list[_Event]] = defaultdict(list)
    for stored in (each for record in results.records() for each in reader.of(record)):
        if stored.frame < first:
            _follow_zones(inside, _Event.of(stored))
        else:
            by_frame[stored.frame].append(_Event.of(stored))
    before: Record | None = None
    old_size = results.about.size
    for record in results.records():
        size = results.size_of(record)
        earlier = {
            each.id: rescaled(each.centroid, old_size, size)
            for each in (before.objects if before else ())
            if each.centroid
        }
        seconds = record.time - before.time if before else 0
        rows = {each.id: _row(each, earlier.get(each.id), seconds) for each in record.objects}
        happened = by_frame.pop(record.frame, [])
        for event in happened:
            removed = {"id": event.id, "status": "removed", "label": as_text(event.label)}
            rows.setdefault(event.id, removed)
            _follow_zones(inside, event)
        shared = {"frame": record.frame, "time": record.time}
        shared |= {"frame_width": size[0], "frame_height": size[1]}
        for object_id, row in rows.items():
            zones = as_text(*(zone for at, zone in inside if at == object_id))
            events = as_text(*(f"{e.action}: {e.place}" for e in happened if e.id == object_id))
            yield row | shared | {"zones": zones, "events": events}
        before, old_size = record, size


def _follow_zones(inside: dict[tuple[int, str], None], event: _Event) -> None:
    if event.action == "enter":
        inside[event.id, event.place] = None
    elif event.action == "leave":
        inside.pop((event.id, event.place), None)


def _row(stored: StoredObject, was_at: tuple[float, float] | None, seconds: float) -> Row:
    row: Row = {
        "id": stored.id,
        "status": stored.status,
        "confidence": stored.confidence,
        "label": as_text(stored.label),
        "identity": stored.identity,
        "score": stored.score,
        "stationary": int(stored.stationary),
        "hidden": int(stored.hidden),
    }
    if stored.bbox is None or stored.centroid is None:
        return row
    rings = stored.rings
    row |= zip(("bbox_x", "bbox_y", "bbox_width", "bbox_height"), stored.bbox, strict=True)
    for names, values in (
        (VELOCITY, stored.velocity),
        (FULL_BBOX, stored.full_bbox),
        (GROUND, stored.ground),
        (GROUND_VELOCITY, stored.ground_velocity),
    ):
        row |= zip(names, values or (), strict=False)
    row["ground_speed"] = stored.ground_speed
    row |= zip(("centroid_x", "centroid_y"), stored.centroid, strict=True)
    row |= {"area": stored.area, "perimeter": round(perimeter_px(rings), 2)}
    if (angle := orientation_deg(rings)) is not None:
        row["orientation"] = round(angle, 2)
    if was_at is not None and seconds > 0:
        row["speed"] = round(math.dist(was_at, stored.centroid) / seconds, 2)
    return row
