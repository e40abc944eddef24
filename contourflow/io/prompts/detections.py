"""Reads the boxes of a user's own detector, as MOTChallenge text."""

import csv
import math
import re
from array import array
from collections.abc import Iterator
from io import StringIO
from pathlib import Path

import numpy as np

from contourflow.algorithms.arrays import Array
from contourflow.errors import InputError
from contourflow.io.prompts.text import read_text
from contourflow.tracking.commands import MIN_BOX_SIDE_PX, detections_in
from contourflow.tracking.types import Detections

# The names that a header may give each column, without case or punctuation.
COLUMNS = {
    "frame": r"(frame|image)(id|idx|index|no|nr|num|number)?",
    "id": r"(track|object)?id|identity",
    "left": r"(bb|bbox|box)?(left|x|x1|xmin)",
    "top": r"(bb|bbox|box)?(top|y|y1|ymin)",
    "width": r"(bb|bbox|box)?(width|w)",
    "height": r"(bb|bbox|box)?(height|h)",
    "score": r"conf|confidence|(confidence|det)?score",
    "class": r"(class|category|label|cls)(name|label|id)?",
}
LAYOUT = ",".join(list(COLUMNS)[:-1])
NUMBER = re.compile(r"[-+]?[.\d]+([eE][-+]?\d+)?")
NO_SCORE = -1


class DetectionFile:
    def __init__(self, path: Path, min_score: float) -> None:
        classes: dict[str | None, int] = {}
        rows = np.frombuffer(array("d", _numbers(path, classes))).reshape(-1, len(COLUMNS))
        if not len(rows):
            raise InputError(f"{path}: holds no rows of {LAYOUT}")
        if rows[:, 4:6].max() <= 1:
            raise InputError(f"{path}: its boxes are fractions of the frame; give them in pixels")
        self._searched = _searched_frames(np.unique(rows[:, 0]).astype(int) - 1)
        scores = rows[:, 6]
        rows = rows[(scores >= min_score) | (scores == NO_SCORE)]
        if not len(rows):
            raise InputError(f"{path}: the best score is {scores.max():g}, under {min_score:g}")
        rows = rows[np.argsort(rows[:, 0], kind="stable")]
        # The format counts frames and pixels from 1.
        self._frames, self._boxes = rows[:, 0] - 1, rows[:, 2:6] - (1, 1, 0, 0)
        self._scores = np.where(rows[:, 6] == NO_SCORE, 1.0, rows[:, 6])
        self._classes, self._names = rows[:, 7].astype(int), list(classes)

    def on(self, index: int, time: float, size: tuple[int, int]) -> Detections | None:
        """A frame's detections, or None if the detector seems not to have run on it."""
        first, end = np.searchsorted(self._frames, [index, index + 1])
        if first == end and index not in self._searched:
            return None
        labels = tuple(self._names[each] for each in self._classes[first:end])
        found = Detections(index, time, self._boxes[first:end], self._scores[first:end], labels)
        return detections_in(size, found)

    def any_within(self, first_index: int, size: tuple[int, int]) -> bool:
        boxes = self._boxes[self._frames >= first_index]
        sides = np.minimum(boxes[:, :2] + boxes[:, 2:], size) - np.maximum(boxes[:, :2], 0)
        return bool((sides > MIN_BOX_SIDE_PX).all(axis=1).any())


def _searched_frames(listed: Array) -> range:
    """The format has no row for "nothing found". If most of every Nth frame is listed, all were."""
    step = int(np.gcd.reduce(np.diff(listed), initial=0)) or 1
    regular = range(listed[0], listed[-1] + 1, step)
    return regular if 2 * len(listed) > len(regular) else range(0)


def _numbers(path: Path, classes: dict[str | None, int]) -> Iterator[float]:
    """Each row's cells in turn. A class becomes its number in `classes`, which grows."""
    has_header = False
    order: list[int | None] = list(range(len(COLUMNS)))
    width = 0  # Of the first row, once it has come.
    for number, line in enumerate(StringIO(read_text(path)), 1):
        is_comment = line.lstrip('" ').startswith("#")
        try:
            cells = _cells(line)
            if not any(cells) or (is_comment and width):
                continue
            if not width and (is_comment or not any(map(NUMBER.fullmatch, cells[2:]))):
                # Above the rows: a title, or a header if it names at least some of the columns.
                found = _columns_in(cells)
                if sum(at is not None for at in found) >= 3:
                    order, has_header = _checked(found), True
                continue
            width = width or len(cells)
            if len(cells) > width:
                raise ValueError(f"{len(cells)} cells, but the first row has {width}")
            yield from _row(cells, order)
            yield classes.setdefault(_class(cells, order[-1], has_header), len(classes))
        except (ValueError, csv.Error) as error:
            raise InputError(f"{path}: line {number}: {error}") from None


def _cells(line: str) -> list[str]:
    delimiter = next((each for each in ";\t|," if each in line), " ")
    if delimiter != ",":
        if re.search(r"\d,\d", line) and (found := re.search(r"\d+\.\d[\d,]*", line)):
            raise ValueError(f"{found[0]} is unclear beside decimal commas; use one kind of mark")
        # Where commas do not separate the cells, they are decimal marks.
        line = line.replace(",", ".")
    cells = next(csv.reader([line.strip(" \r\n")], delimiter=delimiter, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def _columns_in(header: list[str]) -> list[int | None]:
    names = [re.sub(r"[\W_]", "", cell.lower()) for cell in header]
    # The longest name wins: beside `bb_left`, `x` is a world coordinate.
    longest_first = sorted(range(len(names)), key=lambda at: -len(names[at]))
    return [
        next((at for at in longest_first if re.fullmatch(pattern, names[at])), None)
        for pattern in COLUMNS.values()
    ]


def _checked(order: list[int | None]) -> list[int | None]:
    for column, at in zip(COLUMNS, order, strict=True):
        if at is None and column not in ("id", "score", "class"):
            raise ValueError(f"the header names no {column} column; the columns are {LAYOUT}")
    return order


def _class(cells: list[str], at: int | None, has_header: bool) -> str | None:
    cell = cells[at] if at is not None and at < len(cells) else ""
    if not NUMBER.fullmatch(cell):
        return cell or None
    # Without a header, rows of ten cells may end in a position in the world.
    is_position = not has_header and len(cells) >= 10 and cells[8:10] != ["-1", "-1"]
    return None if is_position or float(cell) < 0 or float(cell) % 1 else str(int(float(cell)))


def _row(cells: list[str], order: list[int | None]) -> list[float]:
    values = []
    for column, at in zip(list(COLUMNS)[:-1], order[:-1], strict=True):
        cell = cells[at] if at is not None and at < len(cells) else ""
        if column == "id" or (column == "score" and not cell):
            values.append(float(NO_SCORE))
            continue
        try:
            values.append(float(cell))
        except ValueError:
            found = f"is {cell[:20]!r}, not a number" if cell else "is missing"
            raise ValueError(f"{column} {found}; the columns are {LAYOUT}") from None
        if not math.isfinite(values[-1]):
            raise ValueError(f"{column} is {cell}, not a finite number")
    if values[0] < 1 or values[0] % 1:
        raise ValueError(f"frame is {values[0]:g}, but MOTChallenge counts whole frames from 1")
    if min(values[4:6]) < 0:
        raise ValueError(f"the box's size is negative; the columns are {LAYOUT}")
    return values
