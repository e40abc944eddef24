"""Fills the report's template with charts and thumbnails."""

import base64
import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import cv2
from jinja2 import Environment, PackageLoader, StrictUndefined

from contourflow.algorithms.arrays import Image
from contourflow.errors import InputError
from contourflow.io.output.layout import OVERLAY
from contourflow.io.output.reader import Record, ResultFolder
from contourflow.io.palette import OBJECT_COLOURS, colour_of
from contourflow.io.report.timeline import Timeline
from contourflow.io.sources import open_source
from contourflow.io.sources.bit_depth import spread_over
from contourflow.results import rescaled

MAX_LISTED_OBJECTS = 500
THUMBNAIL_PX, JPEG_QUALITY = 960, 80
Point = Sequence[float]


@dataclass(frozen=True, slots=True)
class Chart:
    """Curves lie in a square of side 100, with y running down."""

    title: str
    x_ticks: list[float]
    y_ticks: list[float]
    curves: dict[int, str]


def render_report(results: ResultFolder, moved_to: str | None = None) -> str:
    timeline = Timeline(results, max_charted=len(OBJECT_COLOURS))
    templates = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"colour": colour_of, "path": svg_path, "number": _number}
    about = results.about
    zones = []
    for zone in about.places:
        corners = zone.polygon + zone.polygon[:1] + zone.points
        drawn_on = zone.size or about.size
        zones.append((zone.name, [rescaled(at, drawn_on, timeline.size) for at in corners]))
    return templates.get_template("report.html").render(
        title=(about.source if about.endless else Path(about.source).name) or results.folder.name,
        zones=zones,
        summary=results.summary,
        timeline=timeline,
        tracks=list(timeline.tracks.values())[:MAX_LISTED_OBJECTS],
        thumbnails=make_thumbnails(results, timeline.frames, moved_to),
        charts=[
            _chart(timeline, "Area (px²)", "area"),
            _chart(timeline, "Confidence", "confidence"),
        ],
    )


def svg_path(points: Iterable[Point | None]) -> str:
    """A line through the points, broken at each None. A lone point shows as a dot."""
    runs = (list(filter(None, run)) for there, run in groupby(points, key=bool) if there)
    return "".join("M" + " ".join(f"{x:.2f},{y:.2f}" for x, y in [run[0], *run]) for run in runs)


def _chart(timeline: Timeline, title: str, measure: str) -> Chart:
    series = {
        track.id: [(sample.seconds, getattr(sample, measure)) for sample in track.samples]
        for track in timeline.charted
    }
    highest = max((value or 0 for points in series.values() for _, value in points), default=0)
    xs, ys = _ticks(timeline.seconds), _ticks(max(highest, 1))
    curves = {
        object_id: svg_path(
            None if y is None else (100 * x / xs[-1], 100 - 100 * y / ys[-1]) for x, y in points
        )
        for object_id, points in series.items()
    }
    return Chart(title, xs, ys, curves)


def _ticks(highest: float) -> list[float]:
    """Round numbers from 0, the last of which is at least `highest`."""
    highest = highest if highest > 0 else 1
    decade = 10 ** math.floor(math.log10(highest / 6))
    step = next(decade * n for n in (1, 2, 5, 10) if highest / (decade * n) <= 6)
    return [step * n for n in range(math.ceil(highest / step - 1e-9) + 1)]


def _number(value: float, decimals: int = 0) -> str:
    text = f"{value:,.{decimals}f}"
    return text.rstrip("0").rstrip(".") if decimals else text


@dataclass(frozen=True, slots=True)
class Thumbnail:
    record: Record
    size: tuple[int, int]
    url: str | None = None  # A data URL.
    outlined: bool = False  # Whether the image shows the outlines already.


def make_thumbnails(results: ResultFolder, frames: int, moved_to: str | None) -> list[Thumbnail]:
    wanted = set(spread_over(frames))
    records = (record for position, record in enumerate(results.records()) if position in wanted)
    return [_thumbnail(results, record, moved_to) for record in records]


def _thumbnail(results: ResultFolder, record: Record, moved_to: str | None) -> Thumbnail:
    """From the source; failing that from the overlay, and failing that without an image."""
    size = results.size_of(record)
    # A source that the user names must be readable.
    with suppress(*([] if moved_to else [InputError])):
        return Thumbnail(record, size, _data_url(results.source_file(moved_to), record.frame))
    part = results.parts[record.part]
    for folder in part.folders:
        with suppress(InputError, OSError):
            url = _data_url(str((folder / OVERLAY).absolute()), record.line)
            if part.is_in(folder):  # Otherwise the overlay there is a later part's.
                return Thumbnail(record, size, url, outlined=True)
    return Thumbnail(record, size)


def _data_url(source: str, index: int) -> str:
    with open_source(source, start=index, warn=lambda _: None) as opened:
        image: Image = next(opened.frames()).image
    zoom = min(THUMBNAIL_PX / max(image.shape), 1)
    image = cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    jpeg = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1]
    return "data:image/jpeg;base64," + base64.b64encode(jpeg.tobytes()).decode()
