"""`.state/outages.jsonl`: the gaps between a stream's records. A cap leaves it alone."""

from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from pydantic_core import from_json, to_json

from contourflow.io.output import layout
from contourflow.io.output.append_file import AppendOnlyFile, log_end, whole_lines
from contourflow.zones.events import Record
from contourflow.zones.params import PARAMS

_OUTAGES = Path(layout.STATE, "outages.jsonl")


class OutageLog:
    """If it `is_new`, it begins with the gaps between the records that the folder has."""

    def __init__(self, folder: Path, is_new: bool) -> None:
        self._path, self._unwritten = folder / _OUTAGES, b""
        last = None if is_new else last_record(folder)
        self._time: float | None = last["time"] if last else None
        # The usual time between two records. The first gap after a restart is not that.
        self._step_s = PARAMS.outage_s / PARAMS.outage_steps if last else 0.0
        for part in (*layout.archived_parts(folder), folder) if is_new else ():
            for line in whole_lines(part / layout.TRACKS):
                with suppress(ValueError, KeyError, TypeError):
                    self.add(from_json(line))

    def add(self, record: Record) -> None:
        before, time = self._time, record["time"]
        if before is not None and time > before:
            longest_s = PARAMS.outage_steps * self._step_s or time - before
            if time - before > max(PARAMS.outage_s, longest_s):
                outage = {"frame": record["frame"], "format": layout.FORMAT}
                self._unwritten += to_json(outage | {"start": before, "end": time}) + b"\n"
            self._step_s = min(time - before, longest_s)
        self._time = time
        if self._unwritten:
            # The records meet a full disk too, and report it.
            with (
                suppress(layout.OutputError),
                closing(AppendOnlyFile(self._path, log_end(self._path)[0])) as file,
            ):
                file.append(self._unwritten)
                self._unwritten = b""


def outages_in(folder: Path) -> Iterator[tuple[float, float]]:
    """The times of the records on both sides of each. After a kill, two may overlap."""
    for outage in map(from_json, whole_lines(folder / _OUTAGES)):
        yield outage["start"], outage["end"]


def last_record(folder: Path) -> Record | None:
    for part in (folder, *reversed(layout.archived_parts(folder))):
        if (index := log_end(part / layout.TRACKS)[1]) is not None:
            for line in whole_lines(part / layout.TRACKS, index - 1):
                return dict(from_json(line))
    return None
