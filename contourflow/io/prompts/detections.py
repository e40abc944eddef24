"""Reads the boxes of a user's own detector: MOTChallenge text, or a table with a header."""

import csv
import logging
import math
import re
from array import array
from io import StringIO
from pathlib import Path

import numpy as np

from contourflow.algorithms.arrays import Array
from contourflow.errors import InputError, error_context
from contourflow.io.prompts.detection_columns import (
    MOT_COLUMNS,
    MOT_ORDER,
    columns_in,
    count_known,
)
from contourflow.io.prompts.text import read_text
from contourflow.tracking.commands import MIN_BOX_SIDE_PX, detections_in
from contourflow.tracking.types import Detections

log = logging.getLogger(__name__)

DELIMITERS = ",;\t| "
NUMBER = re.compile(r"[-+]?(\d+[.,]?\d+|\d+\.?|\.\d+)([eE][-+]?\d+)?\s*%?")
THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
# An image's name, or -1 as a spreadsheet may show it.
NOT_A_CLASS = re.compile(r".*\.(jpe?g|png|bmp|tiff?|webp)|−1|\(1\)|1-|", re.IGNORECASE)
COMMENT = re.compile(r'[" ]*#(?!N/A|[A-Z/0]+[!?])')  # But not a spreadsheet's error.
NO_SCORE = -1
MIN_NUMBERS = 4  # In a row of data. A title or a header has fewer.
# Scores from 0 to 100 are percentages if the best is above this. Margins and logits are lower.
MIN_BEST_PERCENTAGE = 10
ADD_A_HEADER = f"without a header the columns are {MOT_ORDER}, so add one that names them"


class DetectionFile:
    def __init__(self, path: Path, min_score: float) -> None:
        text = read_text(path)
        with error_context(path):
            table = _Table(text)
            frames, boxes = table.frames(), table.boxes()
            scores, unit = table.scores()
            # A threshold above 1 can only be on the file's own scale.
            kept = np.flatnonzero(~(scores < (min_score if min_score > 1 else min_score * unit)))
            if not len(kept):
                raise InputError(f"the best score is {scores.max() / unit:g}, under {min_score:g}")
        if "score" not in table.columns.numbers and (unknown := table.columns.unknown):
            log.warning(
                "%s: every box is used, as no column is named score; if one of %s is, rename it",
                *(path, ", ".join(map(repr, unknown))),
            )
        kept = kept[np.argsort(frames[kept], kind="stable")]
        self._path, self._has_header = path, bool(table.columns.header)
        self._searched = _searched_frames(np.unique(frames).astype(int))
        self._frames, self._boxes = frames[kept], boxes[kept]
        self._scores = np.nan_to_num(scores[kept] / unit, nan=1.0)
        self._classes, self._names = np.asarray(table.classes)[kept], list(table.names)

    def on(self, index: int, time: float, size: tuple[int, int]) -> Detections | None:
        """A frame's detections, or None if the detector seems not to have run on it."""
        first, end = np.searchsorted(self._frames, [index, index + 1])
        if first == end and index not in self._searched:
            return None
        labels = tuple(self._names[each] for each in self._classes[first:end])
        found = Detections(index, time, self._boxes[first:end], self._scores[first:end], labels)
        return detections_in(size, found)

    def any_within(self, first_index: int, size: tuple[int, int]) -> bool:
        """Whether a box shows in frames of this size. Refuses sizes that must be corners."""
        low, sides = self._boxes[:, :2], self._boxes[:, 2:]
        fit_as_corners = (low < sides).all() and (sides <= np.add(size, 1)).all()
        if not self._has_header and fit_as_corners and (low + sides > size).any(1).mean() > 0.5:
            raise InputError(f"{self._path}: its boxes seem to be x1,y1,x2,y2; {ADD_A_HEADER}")
        shown = np.minimum(low + sides, size) - np.maximum(low, 0)
        return bool((shown[self._frames >= first_index] > MIN_BOX_SIDE_PX).all(axis=1).any())


def _searched_frames(listed: Array) -> range:
    """The format has no row for "nothing found". If most of every Nth frame is listed, all were."""
    step = int(np.gcd.reduce(np.diff(listed), initial=0)) or 1
    regular = range(listed[0], listed[-1] + 1, step)
    return regular if 2 * len(listed) > len(regular) else range(0)


class _Table:
    """The rows of a file, as columns of numbers."""

    def __init__(self, text: str) -> None:
        self.classes = array("i")  # Positions in `names`.
        self.names: dict[str | None, int] = {}
        self.columns = MOT_COLUMNS
        # By mark, the first number in which it is a decimal one, and in which it may group digits.
        self._decimal: dict[str, str] = {}
        self._grouping: dict[str, str] = {}
        self._has_percent_sign = False
        self._line = 0
        try:
            self._read(StringIO(text))
        except (ValueError, csv.Error) as error:
            raise InputError(f"line {self._line}: {error}") from None
        if not self.classes:
            raise InputError(f"holds no rows of {MOT_ORDER}")
        # Semicolons come from the countries that write decimal commas.
        usual = "," if self._delimiter == ";" else "."
        mark = usual if usual in self._decimal else next(iter(self._decimal), usual)
        for each, cell in (self._grouping | self._decimal).items():
            if each != mark:
                raise InputError(f"{cell} is unclear; use one decimal mark, and group no digits")

    def frames(self) -> Array:
        """From 0. They are written from 1, unless a table with a header has a frame 0."""
        frames = self._column("frame")
        return frames - min(frames.min(), 1)

    def boxes(self) -> Array:
        x, y, *others = (self._column(name) for name in list(self.columns.numbers)[1:5])
        low, sides = np.column_stack([x, y]), np.column_stack(others)
        if "right" in self.columns.numbers:
            sides -= low
        elif "centre x" in self.columns.numbers:
            low -= sides / 2
        if sides.max() <= 1:
            raise InputError("its boxes are fractions of the frame; give them in pixels")
        if not self.columns.header and np.median(sides[:, 1]) <= 1:
            raise InputError(f"its heights look like scores, so it may lack ids; {ADD_A_HEADER}")
        return np.hstack([low - 1, sides])  # The format counts pixels from 1.

    def scores(self) -> tuple[Array, int]:
        """NaN where there is none, and the score that means certainty."""
        scores = self._column("score")
        given = scores[scores != NO_SCORE]
        is_percent = (given >= 0).all() and MIN_BEST_PERCENTAGE < given.max(initial=0) <= 100
        is_percent = is_percent or self._has_percent_sign or self.columns.has_percentages
        return np.where(scores == NO_SCORE, np.nan, scores), 100 if is_percent else 1

    def _column(self, name: str) -> Array:
        return np.asarray(self._values.get(name) or np.full(len(self.classes), float(NO_SCORE)))

    def _read(self, lines: StringIO) -> None:
        above: list[str] = []
        for line in lines:
            self._delimiter = max(DELIMITERS, key=lambda each: _count_numbers(line, each))
            if not COMMENT.match(line) and _count_numbers(line, self._delimiter) >= MIN_NUMBERS:
                break
            above.append(line)
            self._line += 1
        else:
            return
        first = next(csv.reader([line], delimiter=self._delimiter, skipinitialspace=True))
        self._find_header(above, len(_trimmed(first)))
        self._values = {name: array("d") for name in self.columns.numbers}
        header = list(self.columns.header)
        # MOTChallenge's last columns are often left unnamed.
        self._width = max(len(header), len(first) * self.columns.are_in_mot_order)

        lines.seek(0)
        kept = (
            "" if at < len(above) or COMMENT.match(each) else each for at, each in enumerate(lines)
        )
        rows = csv.reader(kept, delimiter=self._delimiter, skipinitialspace=True)
        while True:
            self._line = rows.line_num + 1
            if (row := next(rows, None)) is None:
                return
            # A cell may span lines, but an open quote would swallow the rows after it.
            within = "".join(row).splitlines()[1:] if rows.line_num > self._line else []
            if any(_count_numbers(each, self._delimiter) >= MIN_NUMBERS for each in within):
                raise ValueError("a quotation mark is not closed")
            if (cells := _trimmed(row)) and cells != header:
                self._add(self._with_whole_label(cells))

    def _find_header(self, above: list[str], width: int) -> None:
        """It is the line that names most columns, or else one with a name for each cell."""
        best: tuple[int, int, list[str]] = (0, 0, [])
        for number, line in enumerate(above, 1):
            for delimiter in DELIMITERS:
                cells = _cells(line.lstrip("# "), delimiter)
                known = count_known(cells) if len(cells) >= MIN_NUMBERS else 0
                is_prose = delimiter == " " and COMMENT.match(line)
                fits = delimiter == self._delimiter and len(cells) == width and not is_prose
                if known >= 3 or fits:
                    best = max(best, (known, number, cells))
        if best[2]:
            self._line = best[1]
            self.columns = columns_in(best[2])

    def _with_whole_label(self, cells: list[str]) -> list[str]:
        """Join a label that holds the delimiter but was not quoted."""
        at = next((at for at in self.columns.classes if _is_word(_cell(cells, at))), len(cells))
        extra = len(cells) - self._width
        if self._delimiter == " " and not self.columns.header and at < len(cells):
            words = [each for each in range(at, len(cells)) if _is_word(cells[each])]
            extra = words[-1] - at
        elif extra > 0 and at != self._width - 1 and not _is_word(_cell(cells, at + extra)):
            raise ValueError(f"{len(cells)} cells, but the first line has {self._width}")
        if extra > 0:
            joint = self._delimiter.strip() + " "
            cells[at : at + extra + 1] = [joint.join(cells[at : at + extra + 1])]
        return cells

    def _add(self, cells: list[str]) -> None:
        has_header = bool(self.columns.header)
        row = {
            name: self._number(name, _cell(cells, at)) for name, at in self.columns.numbers.items()
        }
        if row["frame"] < (0 if has_header else 1) or row["frame"] % 1:
            raise ValueError(f"frame is {row['frame']:g}, but it counts whole frames from 1")
        if not has_header and NUMBER.fullmatch(cells[1]) and self._number("id", cells[1]) % 1:
            raise ValueError(f"the id is {cells[1]}, so it may lack ids; {ADD_A_HEADER}")
        if "right" in row and (row["right"] < row["left"] or row["bottom"] < row["top"]):
            raise ValueError("the box ends before it begins; name its size width and height")
        if min(row.get("width", 0), row.get("height", 0)) < 0:
            raise ValueError("the box's size is negative")
        for name, value in row.items():
            self._values[name].append(value)
        self.classes.append(self.names.setdefault(self._label(cells), len(self.names)))

    def _number(self, name: str, cell: str) -> float:
        if name == "score":
            if not cell:
                return NO_SCORE
            if cell.endswith("%"):
                cell, self._has_percent_sign = cell[:-1], True
        try:
            value = float(cell.replace(",", "."))
        except ValueError:
            found = f"is {cell[:20]!r}, not a number" if cell else "is missing"
            advice = "" if self.columns.header else f"; {ADD_A_HEADER}"
            raise ValueError(f"{name} {found}{advice}") from None
        if not math.isfinite(value):
            raise ValueError(f"{name} is {cell}, not a finite number")
        if "." in cell or "," in cell:
            marks = self._grouping if THOUSANDS.fullmatch(cell) else self._decimal
            marks.setdefault("," if "," in cell else ".", cell)
        return value

    def _label(self, cells: list[str]) -> str | None:
        """A name, or else a class's number."""
        given = [_cell(cells, at) for at in self.columns.classes]
        given = [cell for cell in given if not NOT_A_CLASS.fullmatch(cell)]
        if not given or any(map(_is_word, given)):
            return next(filter(_is_word, given), None)
        # Without a header, rows of ten cells may end in a position in the world.
        is_position = not self.columns.header and len(cells) >= 10 and cells[8:10] != ["-1", "-1"]
        number = float(given[0].replace(",", ".").rstrip("%"))
        return None if is_position or number < 0 or number % 1 else str(int(number))


def _cells(line: str, delimiter: str) -> list[str]:
    return _trimmed(next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), []))


def _trimmed(row: list[str]) -> list[str]:
    cells = [cell.strip() for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _cell(cells: list[str], at: int) -> str:
    return cells[at] if at < len(cells) else ""


def _is_word(cell: str) -> bool:
    return bool(cell) and not NUMBER.fullmatch(cell)


def _count_numbers(line: str, delimiter: str) -> int:
    return sum(bool(NUMBER.fullmatch(cell)) for cell in _cells(line, delimiter))
