"""What happened in a run, thinned so that a report stays small however long the run was."""

import math
from bisect import insort
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from contourflow.io.export.events import EventReader
from contourflow.io.export.summaries import read_summaries
from contourflow.io.output.reader import LoggedEvent, Pair, Record, ResultFolder, StoredObject
from contourflow.io.report.stays import Stays
from contourflow.results import rescaled
from contourflow.tracking.types import REIDENTIFIED
from contourflow.zones.geometry import VisibleObject
from contourflow.zones.summaries import Summary
from contourflow.zones.view import moved_point, to_scene

MAX_OBJECTS = 10_000
MAX_SAMPLES, MIN_SAMPLES = 600, 6  # Of an object.
TOTAL_SAMPLES = 40_000
MAX_LISTED_EVENTS = 1000
HEAT_CELLS = 240  # Along the frame's longer side.


@dataclass(frozen=True, slots=True)
class TimelineSample:
    seconds: float  # From the first record.
    area: int | None
    confidence: float
    centroid: Pair | None


@dataclass(slots=True)
class Mean:
    total: float = 0.0
    count: int = 0

    def add(self, value: float | None) -> None:
        if value is not None:
            self.total, self.count = self.total + value, self.count + 1

    @property
    def value(self) -> float | None:
        return self.total / self.count if self.count else None


@dataclass(slots=True)
class TrackQuality:
    """How well one object was tracked through the run."""

    id: int
    statuses: Counter[str] = field(default_factory=Counter)
    area: Mean = field(default_factory=Mean)
    confidence: Mean = field(default_factory=Mean)
    samples: list[TimelineSample] = field(default_factory=list)

    @property
    def frames(self) -> int:
        return self.statuses.total()

    @property
    def visible_frames(self) -> int:
        return self.frames - self.statuses["lost"]

    def count(self, stored: StoredObject) -> None:
        self.statuses[stored.status] += 1
        self.area.add(stored.area)
        self.confidence.add(stored.confidence)


class Timeline:
    """Positions and areas are in the pixels of the first record's frame, which has `size`.

    Attributes:
        summaries: By id, also of the objects whose records a cap has deleted.
        shown: The objects that have samples: all, or the `max_objects` that were visible longest.
        heat: For each cell of a grid over the frame, on how many frames an object was there.
    """

    def __init__(self, results: ResultFolder, max_objects: int = MAX_OBJECTS) -> None:
        self.summaries: dict[int, Summary] = {
            each["id"]: each | {"path": None} for each in read_summaries(results)
        }
        self.tracks: dict[int, TrackQuality] = {}
        self.events: list[tuple[float, LoggedEvent]] = []  # With seconds from the first record.
        self._reader = EventReader(results)
        self.from_above = bool(results.about.ground and results.about.ground.from_above)
        self.stays = Stays()
        self.first = self.last = next(results.records())
        self.size = results.size_of(self.first)
        self.heat = np.zeros([math.ceil(HEAT_CELLS * n / max(self.size)) for n in self.size[::-1]])
        self.frames = self.paused_frames = self.event_count = self.earlier_events = 0
        self.start_time = (
            self.first.time if results.about.first_time is None else results.about.first_time
        )
        for event in self._reader.earlier():
            self.earlier_events += 1
            self.start_time = min(self.start_time, event.time)
            self.stays.add(event, event.time - self.first.time)
        for record in self._in_scene(results):
            self._count(record, results.size_of(record))
        longest = sorted(self.tracks.values(), key=lambda track: -track.visible_frames)
        self.shown = sorted(longest[:max_objects], key=lambda track: track.id)
        self._sample(results)

    @property
    def seconds(self) -> float:
        return self.last.elapsed

    def _in_scene(self, results: ResultFolder) -> Iterator[Record]:
        """Centroids and areas as the first frame would show them."""
        for record in results.records():
            size, matrix = results.size_of(record), to_scene(vars(record))
            for each in record.objects if size != self.size or matrix is not None else ():
                at = each.centroid
                each.centroid = at and rescaled(moved_point(matrix, at), size, self.size)
                each.area = each.area and round(each.area * math.prod(self.size) / math.prod(size))
            yield record

    def _count(self, record: Record, size: tuple[int, int]) -> None:
        self.last, self.frames = record, self.frames + 1
        self.paused_frames += record.view is None
        for each in record.objects:
            if each.id not in self.tracks:
                self.tracks[each.id] = TrackQuality(each.id)
            self.tracks[each.id].count(each)
            if each.bbox and each.centroid and record.view is not None:
                seen = VisibleObject(vars(each), size, to_scene(vars(record)))
                has_feet = seen.has_feet(is_new=False) and not self.from_above
                at = rescaled(seen.feet, size, self.size) if has_feet else each.centroid
                rows, columns = self.heat.shape
                x, y = rescaled(at, self.size, (columns, rows))
                self.heat[min(max(int(y), 0), rows - 1), min(max(int(x), 0), columns - 1)] += 1
        for event in self._reader.of(record):
            self.event_count += 1
            elapsed = record.elapsed - max(record.time - event.time, 0)
            self.stays.add(event, elapsed)
            if len(self.events) < MAX_LISTED_EVENTS:
                insort(self.events, (elapsed, event), key=lambda listed: listed[1].frame)

    def _sample(self, results: ResultFolder) -> None:
        """Each stretch of frames is shown by its least confident one, so that no loss is hidden."""
        share = min(max(TOTAL_SAMPLES // max(len(self.shown), 1), MIN_SAMPLES), MAX_SAMPLES)
        strides = {track.id: math.ceil(track.frames / share) for track in self.shown}
        seen: Counter[int] = Counter()
        for record in self._in_scene(results):
            for each in record.objects:
                if each.id not in strides:
                    continue
                # A re-identification is no travel, so the path breaks there.
                has_jumped = REIDENTIFIED in each.aided_by or record.view is None
                centroid = None if has_jumped else each.centroid
                sample = TimelineSample(record.elapsed, each.area, each.confidence, centroid)
                samples = self.tracks[each.id].samples
                if seen[each.id] % strides[each.id] == 0:
                    samples.append(sample)
                else:
                    samples[-1] = min(
                        samples[-1], sample, key=lambda s: (bool(s.centroid), s.confidence)
                    )
                seen[each.id] += 1
