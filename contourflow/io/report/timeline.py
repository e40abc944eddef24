"""What happened in a run, thinned so that a report stays small however long the run was."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from contourflow.io.output.reader import Record, ResultFolder, StoredEvent, StoredObject
from contourflow.results import rescaled

MAX_SAMPLES = 600  # Of an object.
MAX_LISTED_EVENTS = 200


@dataclass(frozen=True, slots=True)
class Sample:
    seconds: float  # From the first record.
    area: int | None
    confidence: float
    centroid: tuple[float, float] | None


@dataclass(slots=True)
class TrackSummary:
    """One object through the run."""

    id: int
    first_frame: int
    last_frame: int = 0
    statuses: Counter[str] = field(default_factory=Counter)
    area_sum: int = 0
    confidence_sum: float = 0.0
    path_px: float = 0.0
    centroid: tuple[float, float] | None = None
    samples: list[Sample] = field(default_factory=list)

    @property
    def frames(self) -> int:
        return self.statuses.total()

    @property
    def visible_frames(self) -> int:
        return self.frames - self.statuses["lost"]

    def count(self, frame: int, stored: StoredObject) -> None:
        self.last_frame = frame
        self.statuses[stored.status] += 1
        self.area_sum += stored.area or 0
        self.confidence_sum += stored.confidence
        if self.centroid and stored.centroid:
            self.path_px += math.dist(self.centroid, stored.centroid)
        self.centroid = stored.centroid


class Timeline:
    """`charted` are the objects that were visible longest; only they have samples.

    Positions and areas are in the pixels of the first record's frame, which has `size`.
    """

    def __init__(self, results: ResultFolder, max_charted: int) -> None:
        self.tracks: dict[int, TrackSummary] = {}
        self.event_counts: Counter[tuple[str, str]] = Counter()
        self.events: list[tuple[Record, StoredEvent]] = []
        self.first = self.last = next(results.records())
        self.size = results.size_of(self.first)
        self.frames = 0
        self.event_counts.update((each.place, each.action) for each in results.earlier_events())
        self.earlier_events = self.event_counts.total()
        for record in self._at_one_size(results):
            self._count(record)
        longest = sorted(self.tracks.values(), key=lambda track: -track.visible_frames)
        self.charted = sorted(longest[:max_charted], key=lambda track: track.id)
        self._sample(results)

    @property
    def seconds(self) -> float:
        return self.last.elapsed

    def _at_one_size(self, results: ResultFolder) -> Iterator[Record]:
        for record in results.records():
            if (size := results.size_of(record)) != self.size:
                for each in record.objects:
                    each.centroid = each.centroid and rescaled(each.centroid, size, self.size)
                    zoom = math.prod(self.size) / math.prod(size)
                    each.area = each.area and round(each.area * zoom)
            yield record

    def _count(self, record: Record) -> None:
        self.last, self.frames = record, self.frames + 1
        for each in record.objects:
            if each.id not in self.tracks:
                self.tracks[each.id] = TrackSummary(each.id, record.frame)
            self.tracks[each.id].count(record.frame, each)
        for event in record.events:
            self.event_counts[event.place, event.action] += 1
            if len(self.events) < MAX_LISTED_EVENTS:
                self.events.append((record, event))

    def _sample(self, results: ResultFolder) -> None:
        """Each stretch of frames is shown by its least confident one, so that no loss is hidden."""
        strides = {track.id: math.ceil(track.frames / MAX_SAMPLES) for track in self.charted}
        seen: Counter[int] = Counter()
        for record in self._at_one_size(results):
            for each in record.objects:
                if each.id not in strides:
                    continue
                sample = Sample(record.elapsed, each.area, each.confidence, each.centroid)
                samples = self.tracks[each.id].samples
                if seen[each.id] % strides[each.id] == 0:
                    samples.append(sample)
                else:
                    samples[-1] = min(
                        samples[-1], sample, key=lambda s: (bool(s.area), s.confidence)
                    )
                seen[each.id] += 1
