"""Reads the boxes of a user's own detector, as MOTChallenge text."""

import csv
import math
import re
from array import array
from collections.abc import Iterator
from io import StringIO
from pathlib import Path

import numpy as np

from contourflow.algorithms.arrays import Array, Box
from contourflow.errors import InputError
from contourflow.io.prompts.text import read_text
from contourflow.tracking.commands import MIN_BOX_SIDE_PX

# The names that a header may give each column, without case or punctuation.
COLUMNS = {
    "frame": r"(frame|image)(id|idx|index|no|nr|num|number)?",
    "id": r"(track|object)?id|identity",
    "left": r"(bb|bbox|box)?(left|x|x1|xmin)",
    "top": r"(bb|bbox|box)?(top|y|y1|ymin)",
    "width": r"(bb|bbox|box)?(width|w)",
    "height": r"(bb|bbox|box)?(height|h)",
    "score": r"conf|confidence|(confidence|det)?score",
}
LAYOUT = ",".join(COLUMNS)
NUMBER = re.compile(r"[-+]?[.\d]+([eE][-+]?\d+)?")
NO_SCORE = -1


class Detections:
    def __init__(self, path: Path, min_score: float) -> None:
        rows = np.frombuffer(array("d", _numbers(path))).reshape(-1, len(COLUMNS))
        if not len(rows):
            raise InputError(f"{path}: holds no rows of {LAYOUT}")
        if rows[:, 4:6].max() <= 1:
            raise InputError(f"{path}: its boxes are fractions of the frame; give them in pixels")
        scores = rows[:, 6]
        rows = rows[(scores >= min_score) | (scores == NO_SCORE)]
        if not len(rows):
            raise InputError(f"{path}: the best score is {scores.max():g}, under {min_score:g}")
        # Ties go by position, so the order of the file's rows does not decide the ids.
        rows = rows[np.lexsort((rows[:, 3], rows[:, 2], -rows[:, 6], rows[:, 0]))]
        # The format counts frames and pixels from 1.
        self._frames, self._boxes = rows[:, 0] - 1, rows[:, 2:6] - (1, 1, 0, 0)

    def boxes(self, index: int, size: tuple[int, int]) -> list[Box]:
        """A frame's boxes, highest score first, clipped to the frame."""
        first, end = np.searchsorted(self._frames, [index, index + 1])
        return [tuple(box) for box in _clip(self._boxes[first:end], size).tolist()]

    def any_within(self, first_index: int, size: tuple[int, int]) -> bool:
        return len(_clip(self._boxes[self._frames >= first_index], size)) > 0


def _clip(boxes: Array, size: tuple[int, int]) -> Array:
    low = np.maximum(boxes[:, :2], 0)
    sides = np.minimum(boxes[:, :2] + boxes[:, 2:], size) - low
    return np.hstack([low, sides])[(sides > MIN_BOX_SIDE_PX).all(axis=1)]


def _numbers(path: Path) -> Iterator[float]:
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
                    order = _checked(found)
                continue
            width = width or len(cells)
            if len(cells) > width:
                raise ValueError(f"{len(cells)} cells, but the first row has {width}")
            yield from _row(cells, order)
        except (ValueError, csv.Error) as error:
            raise InputError(f"{path}: line {number}: {error}") from None


def _cells(line: str) -> list[str]:
    delimiter = next((each for each in ";\t|," if each in line), " ")
    if delimiter != ",":
        if re.search(r"\d,\d", line) and (found := re.search(r"\d+\.\d[\d,]*", line)):
            raise ValueError(f"{found[0]} is unclear beside decimal commas; use one kind of mark")
        line = line.replace(
            ",", "."
        )  # Where commas do not separate the cells, they are decimal marks.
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
        if at is None and column not in ("id", "score"):
            raise ValueError(f"the header names no {column} column; the columns are {LAYOUT}")
    return order


def _row(cells: list[str], order: list[int | None]) -> list[float]:
    values = []
    for column, at in zip(COLUMNS, order, strict=True):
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
