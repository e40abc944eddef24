"""Finds the header of a detections file, and what each of its columns holds."""

import re
from dataclasses import dataclass

MOT_ORDER = "frame,id,left,top,width,height,score,class"

_BOX = "(?:bb|bbox|box)"
_OF_DETECTION = "(?:det|detection|pred|predicted|obj|object|class|cls|bb|bbox|box)"
_PERCENT = "(?:pct|percent|percentage)"


def _of_box(*names: str) -> tuple[str, ...]:
    return *(f"{_BOX}(?:{name})" for name in names), *names


# The names of each column, without case or punctuation. An earlier pattern wins: beside `bb_left`,
# `x` is a world coordinate.
_NAMES = {
    "frame": tuple(f"{word}(id|idx|index|no|nr|num|number)?" for word in ("frame", "(image|img)")),
    "left": _of_box("left|xmin|minx|xtl|x0", "x1", "x"),
    "top": _of_box("top|ymin|miny|ytl|y0", "y1", "y"),
    "right": _of_box("right|xmax|maxx|xbr|x2", "x1"),
    "bottom": _of_box("bottom|ymax|maxy|ybr|y2", "y1"),
    "width": _of_box("width|w"),
    "height": _of_box("height|h"),
    "centre x": _of_box("cx|xc|xcent(er|re)|cent(er|re)x"),
    "centre y": _of_box("cy|yc|ycent(er|re)|cent(er|re)y"),
    "score": tuple(
        f"{before}({name})s?{_PERCENT}?"
        for before in ("", _OF_DETECTION)
        for name in ("(conf|confidence)?score", "conf|confidence", "prob|proba|probability|p")
    ),
}
_CLASS_NAMES = (
    f"{_OF_DETECTION}?(class|cls|category|label)(name|label|id|idx|index)?",
    f"{_OF_DETECTION}?(name|type)|object|species",
)
# Corners come first, since `width` and `height` beside them are often the image's.
_BOX_FORMS = (
    ("left", "top", "right", "bottom"),
    ("left", "top", "width", "height"),
    ("centre x", "centre y", "width", "height"),
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Columns:
    """Positions in a row."""

    numbers: dict[str, int]  # The frame, one of the forms of a box, and perhaps the score.
    classes: tuple[int, ...]  # A file may have both a name and a number.
    header: tuple[str, ...] = ()

    @property
    def are_in_mot_order(self) -> bool:
        is_class_last = all(at >= MOT_COLUMNS.classes[0] for at in self.classes)
        return is_class_last and self.numbers.items() <= MOT_COLUMNS.numbers.items()

    @property
    def has_percentages(self) -> bool:
        name = self.header[self.numbers["score"]] if self.header and "score" in self.numbers else ""
        return bool(re.search(f"%|{_PERCENT}", name.lower()))

    @property
    def unknown(self) -> list[str]:
        """The names in the header that mean nothing here."""
        known = ["(track|tracker|object)?id|time.*|", *sum(_NAMES.values(), _CLASS_NAMES)]
        return [name for name in self.header if not any(_find([name], each) for each in known)]


MOT_COLUMNS = Columns(
    numbers={"frame": 0, "left": 2, "top": 3, "width": 4, "height": 5, "score": 6}, classes=(7,)
)


def count_known(header: list[str]) -> int:
    return sum(any(_find(header, each) for each in patterns) for patterns in _NAMES.values())


def columns_in(header: list[str]) -> Columns:
    """Raises `ValueError` unless the header names a frame and a box, each in one way."""
    found: dict[str, list[int]] = {}
    for column, patterns in _NAMES.items():
        taken = [at for positions in found.values() for at in positions]  # `x1` is either side.
        matches = ([at for at in _find(header, each) if at not in taken] for each in patterns)
        found[column] = next(filter(None, matches), [])
    box = max(_BOX_FORMS, key=lambda form: sum(bool(found[column]) for column in form))
    for column in ("frame", *box):
        if not found[column]:
            raise ValueError(
                f"the header names no {column} column; name the columns as in {MOT_ORDER} "
                "or frame,x1,y1,x2,y2,score,class, in any order"
            )
    used = {column: found[column] for column in ("frame", *box, "score") if found[column]}
    for column, (first, *others) in used.items():
        if others:
            names = f"{header[first]!r} or {header[others[0]]!r}"
            raise ValueError(f"{column} may be {names}; rename the other one")
    return Columns(
        numbers={column: positions[0] for column, positions in used.items()},
        classes=tuple(at for each in _CLASS_NAMES for at in _find(header, each)),
        header=tuple(header),
    )


def _find(header: list[str], pattern: str) -> list[int]:
    # A unit may follow a name, as in "left (px)".
    names = (re.sub(r"[(\[].*|[\W_]|(?<=[\W_])px$", "", cell.lower()) for cell in header)
    return [at for at, name in enumerate(names) if re.fullmatch(pattern, name)]
