"""Counts of events by interval, zone or line, and label."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

from contourflow.errors import InputError
from contourflow.io.export.events import EventReader
from contourflow.io.export.tables import Row, as_text
from contourflow.io.output.reader import LoggedEvent, ResultFolder, StoredEvent, sorted_labels
from contourflow.labels import label_matches
from contourflow.zones.model import side_names

DEFAULT_INTERVAL_S = 15 * 60
UNITS_S = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
MIN_INTERVAL_S, MAX_INTERVAL_S = 0.01, 366 * 86400
MAX_INTERVALS = 1_000_000
CLOCK_SET_S = 366 * 86400  # A longer step between two frames is no time that passed.
COLUMNS = (
    *("start", "end", "local_time", "kind", "name", "label"),
    *("event", "direction", "count", "frames"),
)


class Series(NamedTuple):
    """What is counted together. `event` is a zone event's type, or the side of a crossing."""

    kind: str
    name: str
    label: str | None
    event: str

    @staticmethod
    def of(event: StoredEvent) -> "Series":
        kind = "line" if event.line else "zone"
        return Series(kind, event.place, event.label, event.to or event.type)


@dataclass(slots=True)
class Interval:
    start: float
    end: float
    frames: int | None = 0  # None if a cap may have deleted some of its records.
    counts: Counter[Series] = field(default_factory=Counter)


def parse_interval(text: str) -> float:
    """Seconds, from a text such as 30s, 15m, 1h or 1d."""
    found = re.fullmatch(r"(\d*\.?\d+) *([a-z]*)", text.strip().lower())
    if not found or found[2] not in UNITS_S:
        raise InputError(f"{text!r} is not an interval such as 30s, 15m, 1h or 1d")
    return float(found[1]) * UNITS_S[found[2]]


def local_time(time: float) -> datetime | None:
    """Cameras count seconds from 1970, and files from about 0: those have no time of day."""
    return datetime.fromtimestamp(time).astimezone() if 1e9 <= time < 1e11 else None


def local_text(time: float) -> str | None:
    clock = local_time(time)
    return clock.isoformat(" ") if clock else None


class Intervals:
    """They begin at multiples of their length, on this machine's clock for times of day."""

    def __init__(self, seconds: float) -> None:
        if not MIN_INTERVAL_S <= seconds <= MAX_INTERVAL_S:
            raise InputError(f"the interval must be 0.01s to 366d, not {seconds:g}s")
        self.seconds = seconds

    def around(self, time: float) -> tuple[float, float]:
        return (start := self._start_before(time)), self.end_of(start)

    def end_of(self, start: float) -> float:
        # Not simply one length later: a day has 23 or 25 hours when summer time begins or ends.
        end = self._start_before(start + 1.5 * self.seconds)
        return end if end > start else start + self.seconds

    @staticmethod
    def cells(start: float, end: float) -> Row:
        return {"start": f"{start:.16g}", "end": f"{end:.16g}", "local_time": local_text(start)}

    def _start_before(self, time: float) -> float:
        if local_time(time) is None:
            return round((time + 5e-7) // self.seconds * self.seconds, 6)
        clock = datetime.fromtimestamp(time)
        start = clock - (clock - datetime(1970, 1, 1)) % timedelta(seconds=self.seconds)
        return min(start.replace(fold=clock.fold).timestamp(), time)


class Counts:
    """The whole run's events, in consecutive intervals. Where the clock was set, a new one begins.

    Attributes:
        series: All that could be counted, whether or not it happened.
        directions: The names of crossings, by line and side.
    """

    def __init__(self, results: ResultFolder, interval_s: float) -> None:
        self._grid = Intervals(interval_s)
        self.intervals: list[Interval] = []
        self.directions: dict[tuple[str, str], str] = {}
        self._points = {place.name: place.points for place in results.about.places if place.points}
        self._frame = -1  # The latest so far.
        first, events = next(results.records()), EventReader(results)
        if results.has_deleted_records:
            if results.about.first_time is not None:
                self._at(results.about.first_time)
            for earlier in events.earlier():
                self._add(earlier)
            self._at(first.time)
            for interval in self.intervals:
                interval.frames = None
        labels: set[str | None] = set()
        for record in results.records():
            interval, self._frame = self._at(record.time), record.frame
            if interval.frames is not None:
                interval.frames += 1
            labels.update(each.label for each in record.visible)
            for event in events.of(record):
                self._add(event)
        for place in results.about.places:
            self.directions |= {(place.name, k): v for k, v in (place.directions or {}).items()}
        self.totals: Counter[Series] = Counter()
        for interval in self.intervals:
            self.totals.update(interval.counts)
        self.series = list(_all_series(results, self.totals, labels))

    def direction(self, series: Series) -> str:
        if series.kind != "line":
            return ""
        return self.directions.get((series.name, series.event), series.event)

    def side_name(self, line: str, side: str) -> str:
        """For people to read: a side without a name is called by where it lies on the screen."""
        name, points = self.directions.get((line, side), side), self._points.get(line)
        return side_names(points, {side: name})[side] if points else name

    def _add(self, event: LoggedEvent) -> None:
        if event.frame < self._frame:  # It was confirmed later.
            past = (
                each for each in reversed(self.intervals) if each.start <= event.time < each.end
            )
            interval = next(past, self.intervals[0])
        else:
            interval, self._frame = self._at(event.time), event.frame
        interval.counts[Series.of(event)] += 1
        if event.to and event.direction:
            self.directions[event.place, event.to] = event.direction

    def _at(self, time: float) -> Interval:
        intervals, grid = self.intervals, self._grid
        if not intervals or not 0 <= time - intervals[-1].start < grid.seconds + CLOCK_SET_S:
            intervals.append(Interval(*grid.around(time)))
        if len(intervals) + (time - intervals[-1].end) / grid.seconds > MAX_INTERVALS:
            raise InputError(f"the run has over {MAX_INTERVALS:,} intervals; give a longer one")
        while time >= intervals[-1].end:
            intervals.append(Interval(intervals[-1].end, grid.end_of(intervals[-1].end)))
        return intervals[-1]


def _all_series(
    results: ResultFolder, totals: Counter[Series], labels: set[str | None]
) -> Iterator[Series]:
    """Of the current zones and lines, and of deleted ones that counted something."""
    places = {("line" if p.points else "zone", p.name): p for p in results.about.places}
    labels = (labels | {each.label for each in totals}) or {None}
    for kind, name in sorted({*places, *(each[:2] for each in totals)}):
        place, counted = places.get((kind, name)), [s for s in totals if s[:2] == (kind, name)]
        wanted = [
            label
            for given in (place.labels if place else ())
            for label in [each for each in labels if label_matches(each, given)] or [given]
        ]
        events = ["left", "right"] if kind == "line" else ["enter", "leave"]
        events += ["stay"] if place and place.stay_seconds else []
        for label in sorted_labels([*(wanted or labels), *(each.label for each in counted)]):
            for event in dict.fromkeys([*events, *(each.event for each in counted)]):
                yield Series(kind, name, label, event)


def count_rows(results: ResultFolder, interval_s: float) -> Iterator[Row]:
    """A row for each interval, zone or line, label and kind of event, zeros included."""
    counts = Counts(results, interval_s)
    cells = {
        each: {"kind": each.kind, "name": as_text(each.name), "label": as_text(each.label)}
        | {"event": "cross" if each.kind == "line" else as_text(each.event)}
        | {"direction": as_text(counts.direction(each))}
        for each in counts.series
    }
    for interval in counts.intervals:
        when = Intervals.cells(interval.start, interval.end) | {"frames": interval.frames}
        yield from (when | cells[each] | {"count": interval.counts[each]} for each in counts.series)
