"""Reads a result folder's summaries of objects, in flat memory."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import reduce
from itertools import groupby, pairwise
from operator import itemgetter

from pydantic_core import from_json, to_json

from contourflow.errors import InputError
from contourflow.io.output import layout
from contourflow.io.output.append_file import frame_of, log_end
from contourflow.io.output.object_log import replayed, saved_summaries
from contourflow.io.output.reader import Record, ResultFolder
from contourflow.zones.summaries import FORMAT, Summaries, Summary, joined


def read_summaries(results: ResultFolder) -> Iterator[Summary]:
    """One for each object, in the order of ids."""
    with closing(sqlite3.connect("")) as table:  # A temporary file.
        table.execute("CREATE TABLE summaries (id, content)")
        table.executemany("INSERT INTO summaries VALUES (?, ?)", _as_they_ended(results))
        rows = table.execute("SELECT * FROM summaries ORDER BY id, rowid")
        for _, stretches in groupby(rows, itemgetter(0)):
            yield reduce(joined, (from_json(content) for _, content in stretches))


def _as_they_ended(results: ResultFolder) -> Iterator[tuple[int, bytes]]:
    path, first = results.folder / layout.OBJECTS, next(results.records()).frame
    after, summaries = first - 1, Summaries()
    with suppress(FileNotFoundError), path.open("rb") as file:
        frame, saved = saved_summaries(results.folder)
        # An edit may have replaced the results since they were opened.
        if frame is not None and results.is_current():
            after, summaries = frame, saved
        for number, line in enumerate(file, 1):
            if not line.endswith(b"\n"):
                break
            summary = _checked(line, f"{path}: line {number}")
            if summary["reported_frame"] > after:
                break
            yield summary["id"], line
    if log_end(results.folder / layout.TRACKS)[1] != after:
        lines = _lines_after(results, after)
        for _, ended in replayed(summaries, lines, results.about.size, results.folder):
            yield from ((each["id"], to_json(each)) for each in ended)
    yield from ((each["id"], to_json(each)) for each in summaries.so_far())


def _checked(line: bytes, where: str) -> Summary:
    try:
        summary: Summary = from_json(line)
        version = summary["format"]
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{where}: is not an object's summary; was it edited?") from None
    if version != FORMAT:
        raise InputError(f"{where}: its format is {version!r}, but this release reads {FORMAT}")
    return summary


def _lines_after(results: ResultFolder, after: int) -> Iterator[bytes]:
    is_past = False
    for position, (part, later) in enumerate(pairwise([*results.parts, None])):
        next_line = later and next(later.lines(), None)
        if part is None or (next_line and frame_of(next_line) <= after):
            continue
        for line in part.lines():
            if is_past := is_past or frame_of(line) > after:
                yield line if b'"size"' in line else _with_size(results, position, line)


def _with_size(results: ResultFolder, part: int, line: bytes) -> bytes:
    """Only its mask tells the size of a record of release 0.1."""
    size = results.stated_size(Record(frame=frame_of(line), time=0, objects=[], part=part))
    return b'{"size":%s,%s' % (to_json(size), line[1:])
