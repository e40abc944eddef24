"""Fills the report's template."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from contourflow.io.output.reader import ResultFolder
from contourflow.io.palette import OBJECT_COLOURS, colour_of
from contourflow.io.report.thumbnails import make_thumbnails
from contourflow.io.report.timeline import Timeline
from contourflow.results import rescaled

MAX_LISTED_OBJECTS = 500
Point = Sequence[float]


@dataclass(frozen=True, slots=True)
class Chart:
    """Curves lie in a square of side 100, with y running down."""

    title: str
    x_ticks: list[float]
    y_ticks: list[float]
    curves: dict[int, str]


def render_report(results: ResultFolder, moved_to: str | None = None) -> str:
    history = Timeline(results, most_charted=len(OBJECT_COLOURS))
    templates = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"colour": colour_of, "path": svg_path, "number": _number}
    about = results.about
    places = []
    for place in about.places:
        corners = place.polygon + place.polygon[:1] + place.points
        drawn_on = place.size or about.size
        places.append((place.name, [rescaled(at, drawn_on, history.size) for at in corners]))
    return templates.get_template("report.html").render(
        title=(about.source if about.endless else Path(about.source).name) or results.folder.name,
        places=places,
        summary=results.summary,
        history=history,
        lives=list(history.lives.values())[:MAX_LISTED_OBJECTS],
        strip=make_thumbnails(results, history.frames, moved_to),
        charts=[_chart(history, "Area (px²)", "area"), _chart(history, "Confidence", "confidence")],
    )


def svg_path(points: Iterable[Point | None]) -> str:
    """A line through the points, broken at each None. A lone point shows as a dot."""
    runs = (list(filter(None, run)) for there, run in groupby(points, key=bool) if there)
    return "".join("M" + " ".join(f"{x:.2f},{y:.2f}" for x, y in [run[0], *run]) for run in runs)


def _chart(history: Timeline, title: str, measure: str) -> Chart:
    series = {
        life.id: [(sample.seconds, getattr(sample, measure)) for sample in life.samples]
        for life in history.charted
    }
    highest = max((value or 0 for points in series.values() for _, value in points), default=0)
    xs, ys = _ticks(history.seconds), _ticks(max(highest, 1))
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
