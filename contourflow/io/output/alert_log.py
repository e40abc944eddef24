"""Alerts that are kept for their readers: a confirmed object has appeared, or has ended.

Each line holds one frame's `alerts`, and the ids that are `present` after them. It is written after
that frame's record, and what a kill has left out goes into the next line.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from pydantic_core import from_json, to_json

from contourflow.io.output import layout
from contourflow.io.output.append_file import (
    AppendOnlyFile,
    cut_after,
    last_lines,
    log_end,
    whole_lines,
)
from contourflow.io.output.object_log import image_name
from contourflow.zones.summaries import Summary, is_real

Alert = dict[str, Any]
ALERTS = Path(layout.STATE, "alerts.jsonl")
_KEPT_BYTES = 2**23  # Of some 20,000 objects.


class StoredAlerts:
    """Of a folder to which nothing is being written."""

    def __init__(self, folder: Path) -> None:
        self.lines = partial(whole_lines, folder / ALERTS)
        self.last_frame = log_end(folder / ALERTS)[1]


class AlertLog:
    """`going_on` are the summaries as of the record `last_index`."""

    def __init__(
        self, spec: layout.OutputSpec, last_index: int | None, going_on: Mapping[int, Summary]
    ) -> None:
        path, folder, self._spec = spec.folder / ALERTS, spec.folder, spec
        length, self.last_frame = cut_after(path, last_index)
        self._file = AppendOnlyFile(path, length, holds=spec.endless)
        lines = [from_json(line) for line in whole_lines(path, (self.last_frame or 0) - 1)]
        self._present: set[int] = set(lines[-1]["present"] if lines else ())
        self._confirmed: dict[int, Summary] = {}
        if not self._present <= going_on.keys():
            ended = map(from_json, whole_lines(folder / layout.OBJECTS, self.last_frame))
            self._confirmed = {each["id"]: each for each in ended if each["id"] in self._present}
        closed = {each["id"] for line in lines for each in line["alerts"]} - self._present
        self._confirm({at: each for at, each in going_on.items() if at not in closed})

    def add(self, index: int, going_on: Mapping[int, Summary], zones: Mapping[str, str]) -> bool:
        """`zones` are their names by key. Gives whether any object has appeared."""
        self._confirm(going_on)
        new = [
            self._alert("appear", s) for at, s in self._confirmed.items() if at not in self._present
        ]
        ended = [self._confirmed.pop(at) for at in sorted(self._confirmed.keys() - going_on.keys())]
        self._present = set(self._confirmed)
        if alerts := new + [self._end(each, zones) for each in ended]:
            line = {"reported_frame": index, "alerts": alerts, "present": sorted(self._present)}
            self._file.append(to_json(line) + b"\n")
            self.last_frame = index
            self._shorten()
        return bool(new)

    def lines(self, after: int) -> Iterator[bytes]:
        return self._file.lines(after)

    def close(self) -> None:
        self._file.close()

    def _confirm(self, going_on: Mapping[int, Summary]) -> None:
        self._confirmed |= {at: s for at, s in going_on.items() if s["frames"] and is_real(s)}

    def _alert(self, kind: str, summary: Summary) -> Alert:
        alert = {"type": kind, "frame": summary["first_frame"], "time": summary["start"]}
        alert |= {key: summary[key] for key in ("id", "label", "score")}
        return alert | {"snapshot": image_name(summary) if self._spec.snapshots else None}

    def _end(self, summary: Summary, zones: Mapping[str, str]) -> Alert:
        alert = self._alert("end", summary)
        alert |= {"frame": summary["last_frame"], "time": summary["end"], "start": summary["start"]}
        alert["seconds"] = round(summary["end"] - summary["start"], 3)
        return alert | {"zones": [zones[key] for key in summary["zones"] if key in zones]}

    def _shorten(self) -> None:
        if self._file.length > 2 * _KEPT_BYTES:
            with suppress(layout.OutputError):
                self._file.sync()
                kept = b"".join(line for _, line in last_lines(self._file.path, _KEPT_BYTES))
                layout.write_whole(self._file.path, kept)
                self._file.close()
                self._file = AppendOnlyFile(self._file.path, len(kept), holds=self._spec.endless)
