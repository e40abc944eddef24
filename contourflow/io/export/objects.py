"""CSV with a row for each object, and counts of their movements."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from contourflow.errors import InputError
from contourflow.io.export.counts import Intervals, local_text
from contourflow.io.export.events import EventReader
from contourflow.io.export.summaries import read_summaries
from contourflow.io.export.tables import Row, as_text
from contourflow.io.output.description import About
from contourflow.io.output.object_log import image_name
from contourflow.io.output.reader import ResultFolder
from contourflow.zones import travel
from contourflow.zones.summaries import Summary, movement_of

SPEED_UNITS = {"m/s": 1.0, "km/h": 3.6, "mph": 3600 / 1609.344, "cm/s": 100.0}
OBJECT_COLUMNS = (
    *("stream", "id", "label", "score", "start", "end", "local_time", "first_frame", "last_frame"),
    *("distance", "distance_unit", "mean_speed", "top_speed", "speed_unit"),
    *("first_line", "first_direction", "last_line", "last_direction", "image"),
)
MOVEMENT_COLUMNS = ("stream", "start", "end", "local_time", "from", "to", "label", "count")


class Units:
    """Metres and the user's unit of speed where the ground is calibrated, or else pixels."""

    def __init__(self, results: ResultFolder, speed: str | None) -> None:
        if speed and not results.about.ground:
            raise InputError(f"{results.folder}: speeds in {speed} need a [ground] or a [scale]")
        self.length, self.speed = ("m", speed or "m/s") if results.about.ground else ("px", "px/s")

    def measures(self, summary: Summary) -> tuple[float | None, float | None, float | None]:
        """The distance, the mean speed and the top speed."""
        distance, mean, top = travel.measures(summary[self.length])
        factor = SPEED_UNITS.get(self.speed, 1)
        return distance, mean and mean * factor, top and top * factor


def zone_columns(about: About) -> dict[str, tuple[str, str]]:
    """By each zone's key."""
    return {
        zone.id or zone.name: (as_text(f"seconds_{zone.name}"), as_text(f"entries_{zone.name}"))
        for zone in about.places
        if zone.polygon
    }


def object_rows(results: ResultFolder, speed_unit: str | None = None) -> Iterator[Row]:
    units, names, zones = (
        Units(results, speed_unit),
        EventReader(results),
        zone_columns(results.about),
    )
    directions = {
        place.name: place.directions or {} for place in results.about.places if place.points
    }
    folder = str(results.folder.absolute())
    for each in read_summaries(results):
        row = {
            key: each[key] for key in ("id", "score", "start", "end", "first_frame", "last_frame")
        }
        row |= {"label": as_text(each["label"]), "local_time": local_text(each["start"])}
        row["distance"], row["mean_speed"], row["top_speed"] = map(_rounded, units.measures(each))
        row["distance_unit"], row["speed_unit"] = units.length, units.speed
        for which, position in (("first", 0), ("last", -1)) if each["lines"] else ():
            *_, side = passing = each["lines"][position]
            row[f"{which}_line"] = as_text(name := names.name(*passing[1:4]))
            row[f"{which}_direction"] = as_text(directions.get(name, {}).get(side, side))
        if os.path.exists(image := f"{folder}/{image_name(each)}"):  # noqa: PTH110 - speed
            row["image"] = as_text(image)
        for key, (seconds, entries) in zones.items():
            visits = each["zones"].get(key, {})
            row[seconds], row[entries] = visits.get("seconds", 0), visits.get("entries", 0)
        yield row


def _rounded(value: float | None) -> float | None:
    return value and float(f"{value:.5g}")


def movements(
    results: ResultFolder, summaries: Iterable[Summary]
) -> Iterator[tuple[float, str, str, str]]:
    """Each one's time at its origin, the names of that and of its destination, and its label."""
    names = EventReader(results)
    for each in summaries:
        if ends := movement_of(each):
            origin, destination = (names.name(*passing[1:4]) for passing in ends)
            yield ends[0][0], origin, destination, each["label"] or ""


def movement_rows(results: ResultFolder, interval_s: float) -> Iterator[Row]:
    intervals, start, end = Intervals(interval_s), 0.0, 0.0
    counts: Counter[tuple[Any, ...]] = Counter()
    for time, *movement in movements(results, read_summaries(results)):
        if not start <= time < end:
            start, end = intervals.around(time)
        counts[(start, end, *movement)] += 1
    for (start, end, *texts), count in sorted(counts.items()):
        names = zip(("from", "to", "label"), map(as_text, texts), strict=True)
        yield intervals.cells(start, end) | dict(names) | {"count": count}
