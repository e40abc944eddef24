"""Fills the report's template."""

import colorsys
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from statistics import fmean, median
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from natsort import natsorted

from contourflow.io.export.counts import Counts, local_time
from contourflow.io.export.frames import STORED_SOURCE, SourceOptions
from contourflow.io.export.objects import Units, movements
from contourflow.io.output.layout import stream_name
from contourflow.io.output.reader import Pair, ResultFolder
from contourflow.io.palette import OBJECT_COLOURS, colour_of
from contourflow.io.report import charts
from contourflow.io.report.images import heat_map, read_images
from contourflow.io.report.timeline import Timeline
from contourflow.results import rescaled
from contourflow.zones.summaries import is_real

GOLDEN_TURN = 0.381966  # Steps of this much leave no two hues close for the longest.


@dataclass(frozen=True, slots=True)
class Arrow:
    """Points from a line to one of its sides."""

    start: Pair
    heading: Pair  # A unit vector.
    text: str


@dataclass(frozen=True, slots=True)
class DrawnPlace:
    name: str
    corners: list[Pair]
    arrows: list[Arrow]


def render_report(
    streams: Iterable[ResultFolder],
    source: SourceOptions = STORED_SOURCE,
    speed_unit: str | None = None,
) -> str:
    """One HTML page. Its images come from the source, or else from the overlay."""
    templates = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"colour": distinct_colour, "path": charts.svg_path, "clock": local_time}
    templates.filters |= {"number": charts.number, "duration": charts.duration}
    templates.filters |= {"mean": fmean, "median": median, "measure": charts.measure}
    templates.filters |= {"percentile": np.percentile}
    templates.tests["real"] = is_real
    sections = []
    for number, results in enumerate(streams):
        values = _values(results, source, Units(results, speed_unit))
        values |= {"prefix": f"s{number}-" if number else "", "stream": stream_name(results.folder)}
        html = templates.get_template("stream.html").render(values)
        overview = {key: values[key] for key in ("prefix", "stream", "title", "units", "speeds")}
        overview |= {"seconds": values["timeline"].seconds, "labels": values["labels"]}
        sections.append(overview | {"html": html})
    title = sections[0]["title"] if len(sections) == 1 else stream_name(results.folder.parent)
    return templates.get_template("report.html").render(title=title, streams=sections)


def _values(results: ResultFolder, source: SourceOptions, units: Units) -> dict[str, Any]:
    timeline, about = Timeline(results), results.about
    interval_s = charts.count_interval_s(timeline)
    counts = Counts(results, interval_s)
    thumbnails, portraits = read_images(results, timeline, source)
    stays = {zone: [*chain(*by.values())] for zone, by in sorted(timeline.stays.seconds.items())}
    real = list(filter(is_real, timeline.summaries.values()))
    # By label, and under None for all labels together.
    speeds: dict[str | None, list[float]] = defaultdict(list)
    matrices: dict[str | None, Counter[tuple[str, str]]] = defaultdict(Counter)
    for each in real:
        if speed := units.measures(each)[1]:
            for label in (None, each["label"] or ""):
                speeds[label].append(speed)
    for _, origin, destination, own in movements(results, real):
        for label in (None, own):
            matrices[label][origin, destination] += 1
    return {
        "title": (about.source if about.endless else Path(about.source).name)
        or results.folder.name,
        "places": list(_places(results, timeline.size, counts)),
        "summary": results.summary,
        "timeline": timeline,
        "labels": Counter(each["label"] or "" for each in real),
        "units": units,
        "speeds": _all_first(speeds),
        "speed_chart": speeds and charts.speed_chart(speeds[None], units.speed),
        "matrices": _all_first(matrices),
        "ends": natsorted({name for pair in matrices.get(None, ()) for name in pair}),
        "thumbnails": thumbnails,
        "portraits": portraits,
        "heat_map": heat_map(timeline.heat),
        "counts": counts,
        "interval_s": interval_s,
        "count_charts": charts.count_charts(counts, interval_s),
        "stay_charts": [charts.stay_chart(zone, each) for zone, each in stays.items() if each],
        "measure_charts": {
            measure: charts.measure_chart(timeline, title, measure)
            for measure, title in (("area", "Area (px²)"), ("confidence", "Confidence"))
        },
    }


def _all_first(by_label: dict[str | None, Any]) -> list[tuple[str, Any]]:
    """With titles. The sum is left out where it has one part."""
    labels = sorted(label for label in by_label if label is not None)
    parts = [(label or ("No label" if labels[1:] else "All"), by_label[label]) for label in labels]
    return [("All", by_label[None]), *parts] if len(parts) > 1 else parts


def distinct_colour(object_id: int) -> str:
    """The overlay's colour, until those would repeat."""
    if object_id <= len(OBJECT_COLOURS):
        return colour_of(object_id)
    lightness = (0.62, 0.72, 0.82)[object_id % 3]
    channels = colorsys.hls_to_rgb(object_id * GOLDEN_TURN % 1, lightness, 0.9)
    return "#" + bytes(round(255 * each) for each in channels).hex()


def _places(results: ResultFolder, size: tuple[int, int], counts: Counts) -> Iterator[DrawnPlace]:
    for place in results.about.places:
        drawn_on = place.size or results.about.size
        corners = place.polygon + place.polygon[:1] + place.points
        scaled = [rescaled(corner, drawn_on, size) for corner in corners]
        arrows = list(_arrows(place.name, scaled[0], scaled[-1], counts)) if place.points else []
        yield DrawnPlace(place.name, scaled, arrows)


def _arrows(name: str, first: Pair, second: Pair, counts: Counts) -> Iterator[Arrow]:
    x, y = ((b - a) / (math.dist(first, second) or 1) for a, b in zip(first, second, strict=True))
    # Not side by side, where the texts of two neighbouring lines would meet.
    for side, heading, along in (("left", (y, -x), 0.4), ("right", (-y, x), 0.6)):
        start = first[0] + along * (second[0] - first[0]), first[1] + along * (second[1] - first[1])
        crossings = [s for s in counts.series if (s.kind, s.name, s.event) == ("line", name, side)]
        total = sum(counts.totals[each] for each in crossings)
        yield Arrow(start, heading, f"{counts.side_name(name, side)} {total:,}")
