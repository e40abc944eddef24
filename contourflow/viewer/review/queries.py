"""The objects that pass a filter: as a list, as counts, and along a timeline."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, time, timedelta
from functools import cached_property
from itertools import pairwise
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

import numpy as np
from pydantic import BaseModel, Field, field_validator, model_validator

from contourflow.algorithms.arrays import Array
from contourflow.io.export.tables import Row, as_text
from contourflow.io.output.growth import days_that_fit
from contourflow.viewer.review.cameras import CameraResults, Span
from contourflow.viewer.review.coverage import recorded_minutes

PAGE_OBJECTS = 60
TIMELINE_BINS = 240
COUNT_COLUMNS = ("stream", "start", "end", "local_time", "label", "zone", "count", "outage_seconds")
_MAX_DAYS = 400
_DAY_S = 86400

Time = Annotated[float, Field(ge=-_DAY_S, le=1e11)]


class Filter(BaseModel):
    """From an address's query. An empty name passes all."""

    stream: str = ""
    label: str = ""
    zone: str = ""
    start: Time
    end: Time
    by: Literal["hour", "day"] = "hour"
    tz: str = "UTC"  # The browser's time zone, in which hours and days begin.
    # The `start`, `stream` and `id` of the last object on the page before this one.
    before: tuple[Time, str, int] | None = None

    @field_validator("before", mode="before")
    @classmethod
    def _split(cls, text: str) -> list[str]:
        return text.split(",")

    @model_validator(mode="after")
    def _check(self) -> "Filter":
        if not 0 < self.end - self.start <= _MAX_DAYS * _DAY_S:
            raise ValueError(f"end must be after start, by {_MAX_DAYS} days at most")
        try:
            ZoneInfo(self.tz)
        except (KeyError, OSError):
            raise ValueError(f"{self.tz!r} is not a time zone such as Europe/Paris") from None
        return self

    def clock(self, seconds: float) -> datetime:
        return datetime.fromtimestamp(seconds, ZoneInfo(self.tz))

    @cached_property
    def edges(self) -> list[float]:
        """Of its hours or days. The first and the last may be parts of one."""
        edges = [self.start]
        while (at := edges[-1]) < self.end:
            clock = self.clock(at)
            if self.by == "hour":
                after = at // 1 + 3600 - 60 * clock.minute - clock.second
            else:
                after = datetime.combine(clock + timedelta(1), time(), clock.tzinfo).timestamp()
            edges.append(min(after, self.end))
        return edges

    def chunks(self, camera: CameraResults) -> Iterator[Array]:
        """The rows of the objects that were there at any time from `start` to `end`."""
        passes = [
            self.label in ("", label) and self.zone in ("", *zones) for label, zones in camera.kinds
        ]
        wanted = np.array(passes, bool)
        for rows in camera.objects.chunks():
            is_there = (rows["start"] < self.end) & (rows["end"] >= self.start)
            yield rows.compress(is_there & wanted[rows["kind"]])


def described(camera: CameraResults, row: Array) -> dict[str, Any]:
    start, end, object_id, frame, _, kind = row.item()
    label, zones = camera.kinds[kind]
    return {
        **{"stream": camera.name, "id": object_id, "first_frame": frame},
        **{"start": start, "end": end, "label": label, "zones": zones},
        "going_on": camera.is_up and object_id in camera.objects.going_on["id"],
    }


def newest_objects(cameras: Sequence[CameraResults], wanted: Filter) -> dict[str, Any]:
    """A page of them, the last to appear first."""
    most = PAGE_OBJECTS + 1  # The last tells that there are more.

    def candidates(
        camera: CameraResults,
    ) -> Iterator[tuple[tuple[float, str, int], CameraResults, Array]]:
        for rows in wanted.chunks(camera):
            if wanted.before:
                start, name, object_id = wanted.before
                wins_tie = rows["id"] < object_id if camera.name == name else camera.name < name
                rows = rows[(rows["start"] < start) | ((rows["start"] == start) & wins_tie)]
            if len(rows) > most:
                rows = rows[rows["start"] >= np.partition(rows["start"], -most)[-most]]
            for row in rows[np.lexsort((rows["id"], rows["start"]))[-most:]]:
                yield (float(row["start"]), camera.name, int(row["id"])), camera, row

    found = (each for camera in cameras for each in candidates(camera))
    newest = heapq.nlargest(most, found, key=lambda each: each[0])
    objects = [described(camera, row) for _, camera, row in newest[:PAGE_OBJECTS]]
    return {"objects": objects, "has_more": len(newest) > PAGE_OBJECTS}


def counts_of(camera: CameraResults, wanted: Filter, edges: Sequence[float]) -> dict[str, Array]:
    """By label: how many objects appeared between each two edges."""
    labels, label_of = np.unique([label for label, _ in camera.kinds], return_inverse=True)
    counts = np.zeros((len(labels), len(edges)), int)  # First come those that were there already.
    for rows in wanted.chunks(camera):
        bins = np.searchsorted(edges, rows["start"], "right")
        np.add.at(counts, (label_of[rows["kind"]], bins), 1)
    return dict(zip(labels.tolist(), counts[:, 1:], strict=True))


def chart(cameras: Sequence[CameraResults], wanted: Filter) -> dict[str, Any]:
    sums: dict[str, Any] = defaultdict(int)
    for camera in cameras:
        for label, counts in counts_of(camera, wanted, wanted.edges).items():
            sums[label] += counts
    counted = {label: sums[label].tolist() for label in sorted(sums) if sums[label].any()}
    return {"edges": wanted.edges, "counts": counted}


def timeline(camera: CameraResults, wanted: Filter) -> dict[str, Any]:
    start, end = wanted.start, wanted.end
    edges = np.linspace(start, end, TIMELINE_BINS + 1).tolist()
    activity = sum(counts_of(camera, wanted, edges).values(), np.zeros(TIMELINE_BINS, int))
    unseen_s = (end - start) / (4 * TIMELINE_BINS)  # A shorter gap would not show.
    return {
        **{"name": camera.name, "is_up": camera.is_up, "is_removed": camera.is_removed},
        **{"first_time": camera.about.first_time, "last_time": camera.last_time},
        "progress": camera.objects.progress,
        "activity": activity.tolist(),
        "outages": within(camera.outages(), wanted, unseen_s),
        "recorded": within(_runs(recorded_minutes(camera.folder, start, end), unseen_s), wanted),
        "days_that_fit": days_that_fit(camera.folder),
    }


def _runs(minutes: Array, min_gap_s: float) -> Iterator[Span]:
    is_first = np.diff(minutes, prepend=-np.inf) > 60 + min_gap_s
    lasts = minutes[np.roll(is_first, -1)]
    return zip(minutes[is_first].tolist(), (lasts + 60).tolist(), strict=True)


def within(spans: Iterable[Span], wanted: Filter, min_gap_s: float = 0) -> list[Span]:
    """Cut to the filter's time, and joined where they are no more than `min_gap_s` apart."""
    cut = ((max(start, wanted.start), min(end, wanted.end)) for start, end in spans)
    joined: list[Span] = []
    for start, end in sorted(each for each in cut if each[0] < each[1]):
        if joined and start - joined[-1][1] <= min_gap_s:
            joined[-1] = joined[-1][0], max(joined[-1][1], end)
        else:
            joined.append((start, end))
    return joined


def count_rows(cameras: Sequence[CameraResults], wanted: Filter) -> Iterator[Row]:
    """With zeros, up to the present. `outage_seconds` tells an outage from a quiet hour."""
    now = max([datetime.now().timestamp(), *(camera.last_time for camera in cameras)])
    intervals = [
        {"start": f"{start:.16g}", "end": f"{end:.16g}", "zone": as_text(wanted.zone)}
        | {"local_time": wanted.clock(start).isoformat(" ")}
        for start, end in pairwise(wanted.edges)
        if start <= now
    ]
    for camera in cameras:
        counts = counts_of(camera, wanted, wanted.edges)
        labels = [wanted.label] if wanted.label else list(counts) or ["object"]
        unwatched = [(wanted.start, camera.about.first_time or wanted.start), *camera.outages()]
        if not camera.is_up:
            unwatched.append((camera.last_time, now))
        outages_s = _seconds_between(wanted.edges, within(unwatched, wanted))
        for at, cells in enumerate(intervals):
            shared = cells | {"stream": as_text(camera.name), "outage_seconds": outages_s[at]}
            for label in labels:
                count = counts[label][at] if label in counts else 0
                yield shared | {"label": as_text(label), "count": count}


def _seconds_between(edges: Sequence[float], spans: list[Span]) -> list[int]:
    """How much of each interval the spans cover. They are in order, and apart."""
    ends = np.array(spans or [(0, 0)])
    covered = np.cumsum(ends[:, 1] - ends[:, 0])
    so_far = np.column_stack([np.r_[0, covered[:-1]], covered])
    return np.diff(np.interp(edges, ends.ravel(), so_far.ravel())).round().astype(int).tolist()
