"""The report's charts, in a square of side 100 with y running down."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

import numpy as np

from contourflow.io.export.counts import MAX_INTERVAL_S, Counts, local_time
from contourflow.io.report.timeline import Timeline

Ticks = list[tuple[float, str]]  # Each position, with its text.
MAX_BARS = 30
ROUND_INTERVALS_S = (
    *(n * unit for unit in (1, 60) for n in (1, 2, 5, 10, 15, 30)),
    *(n * 3600 for n in (1, 3, 6, 12)),
    *(n * 86400 for n in (1, 7, 30)),
)


class Bar(NamedTuple):
    x: float
    width: float
    height: float
    series: int
    text: str


@dataclass(frozen=True, slots=True)
class Chart:
    title: str
    x_ticks: Ticks
    y_ticks: Ticks
    curves: dict[int, str] = field(default_factory=dict)  # SVG paths by object id.
    bars: list[Bar] = field(default_factory=list)
    legend: list[str] = field(default_factory=list)  # The names of the bars' series.


def svg_path(points: Iterable[Sequence[float] | None]) -> str:
    """A line through the points, broken at each None. A lone point shows as a dot."""
    runs = (list(filter(None, run)) for there, run in groupby(points, key=bool) if there)
    return "".join("M" + " ".join(f"{x:.2f},{y:.2f}" for x, y in [run[0], *run]) for run in runs)


def number(value: float | None, decimals: int = 0) -> str:
    text = "" if value is None else f"{value:,.{decimals}f}"
    return text.rstrip("0").rstrip(".") if decimals else text


def measure(value: float | None) -> str:
    """With three digits, or all before the point."""
    return number(value, max(2 - math.floor(math.log10(abs(value))), 0) if value else 0)


def duration(seconds: float) -> str:
    for unit_s, name in ((86400, "d"), (3600, "h"), (60, "min")):
        if seconds >= 2 * unit_s or seconds == unit_s:
            return f"{number(seconds / unit_s, 1)} {name}"
    return f"{number(seconds, 1 if seconds >= 10 else 2)} s"


def _round_step(highest: float, steps: int) -> float:
    decade = 10 ** math.floor(math.log10(highest / steps))
    return next(decade * n for n in (1, 2, 5, 10, 20) if highest / (decade * n) <= steps)


def _round_interval(seconds: float, steps: int) -> float:
    if seconds <= steps:
        return max(_round_step(seconds or 1, steps), 0.01)
    return next((each for each in ROUND_INTERVALS_S if seconds <= steps * each), MAX_INTERVAL_S)


def _axis(highest: float, step: float) -> tuple[float, list[tuple[float, float]]]:
    """The axis's end, and each tick's position and value."""
    count = max(math.ceil(highest / step - 1e-9), 1)
    return count * step, [(100 * n / count, n * step) for n in range(count + 1)]


def _value_axis(highest: float, min_step: float = 0) -> tuple[float, Ticks]:
    top, ticks = _axis(highest, max(_round_step(max(highest, 1), 5), min_step))
    return top, [(100 - at, number(value, 3)) for at, value in ticks]


def measure_chart(timeline: Timeline, title: str, measure: str) -> Chart:
    """A curve for each object."""
    series = {
        track.id: [(sample.seconds, getattr(sample, measure)) for sample in track.samples]
        for track in timeline.shown
    }
    highest = max((value or 0 for points in series.values() for _, value in points), default=0)
    end, step = timeline.seconds or 1, _round_interval(timeline.seconds, 6)
    x_ticks = [(100 * n * step / end, duration(n * step)) for n in range(int(end / step) + 1)]
    top, y_ticks = _value_axis(max(highest, 1))
    curves = {
        object_id: svg_path(
            None if y is None else (100 * x / end, 100 - 100 * y / top) for x, y in points
        )
        for object_id, points in series.items()
    }
    return Chart(title, x_ticks, y_ticks, curves)


def _bar_chart(title: str, edges: Sequence[str], series: dict[str, list[int]]) -> Chart:
    """`edges` name the limits of the slots. In each slot the series stand side by side."""
    slots = len(edges) - 1
    top, y_ticks = _value_axis(max(map(max, series.values())), min_step=1)
    width = 80 / slots / len(series)
    bars = [
        Bar(
            *((100 * slot + 10) / slots + place * width, width, 100 * count / top, place),
            f"{edges[slot]} to {edges[slot + 1]}: {count:,} {name}",
        )
        for place, (name, counts) in enumerate(series.items())
        for slot, count in enumerate(counts)
        if count
    ]
    x_ticks = [(100 * n / slots, edges[n]) for n in range(0, slots + 1, math.ceil(slots / 5))]
    return Chart(title, x_ticks, y_ticks, bars=bars, legend=list(series))


def count_interval_s(timeline: Timeline) -> float:
    deleted_s = max(timeline.first.time - timeline.start_time, 0)
    return _round_interval(deleted_s + timeline.seconds, MAX_BARS)


def count_charts(counts: Counts, interval_s: float) -> list[Chart]:
    """One for each zone and line, with all labels together."""

    def moment(time: float) -> str:
        if (clock := local_time(time)) is None:
            return duration(time)
        return clock.strftime(
            "%X" if interval_s < 60 else "%H:%M" if interval_s < 3600 else "%d %b %H:%M"
        )

    intervals = counts.intervals
    edges = [moment(time) for time in [*(each.start for each in intervals), intervals[-1].end]]
    charts = []
    for (kind, name), of_place in groupby(counts.series, key=lambda each: each[:2]):
        sums: dict[str, Counter[int]] = {}
        for each in of_place:
            found = {slot: interval.counts[each] for slot, interval in enumerate(intervals)}
            sums.setdefault(
                counts.side_name(each.name, each.event) if each.kind == "line" else each.event,
                Counter(),
            ).update(found)
        series = {event: list(found.values()) for event, found in sums.items()}
        charts.append(_bar_chart(f"{kind.title()} {name}", edges, series))
    return charts


def stay_chart(zone: str, seconds: Sequence[float]) -> Chart:
    step = _round_interval(max(seconds), MAX_BARS // 2)
    return _histogram(f"Zone {zone}", "stays", seconds, step, duration)


def speed_chart(speeds: Sequence[float], unit: str) -> Chart:
    step = _round_step(max(speeds), MAX_BARS // 2)
    return _histogram(f"Mean speed ({unit})", "objects", speeds, step, lambda edge: f"{edge:g}")


def _histogram(
    title: str, noun: str, values: Sequence[float], step: float, text: Callable[[float], str]
) -> Chart:
    edges = [value for _, value in _axis(max(values), step)[1]]
    counts = np.histogram(np.minimum(values, edges[-1]), edges)[0].tolist()
    return _bar_chart(title, list(map(text, edges)), {noun: counts})
