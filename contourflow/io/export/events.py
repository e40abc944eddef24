"""Stored events as exports show them: when they happened, and under their place's present name."""

import json
from collections.abc import Iterator
from functools import cached_property
from itertools import chain, count

from contourflow.io.output import layout
from contourflow.io.output.append_file import whole_lines
from contourflow.io.output.reader import LoggedEvent, Record, ResultFolder, StoredEvent


class EventReader:
    """A deleted zone or line keeps its name, with "(deleted)" after it if another has that."""

    def __init__(self, results: ResultFolder) -> None:
        self._results = results
        self._names = {
            ("line" if place.points else "zone", place.id or place.name): place.name
            for place in results.about.places
        }

    def earlier(self) -> Iterator[LoggedEvent]:
        """Those whose records a cap has deleted."""
        return (each.model_copy(update=self._name(each)) for each in self._results.earlier_events())

    def of(self, record: Record) -> list[LoggedEvent]:
        when = {"frame": record.frame, "time": record.time}
        return [
            LoggedEvent.model_validate(when | each.model_dump(exclude_none=True) | self._name(each))
            for each in (*record.events, *self._closing.get(record.frame, ()))
        ]

    def name(self, kind: str, key: str, name_then: str) -> str:
        if (kind, key) not in self._names:
            taken = {each for (other, _), each in self._names.items() if other == kind}
            more = (f"{name_then} (deleted{f' {n}' if n > 1 else ''})" for n in count(1))
            self._names[kind, key] = next(n for n in chain([name_then], more) if n not in taken)
        return self._names[kind, key]

    @cached_property
    def _closing(self) -> dict[int, list[StoredEvent]]:
        """By frame: those that a feed raised as it ended, after that frame's record."""
        found: dict[int, list[StoredEvent]] = {}
        for line in whole_lines(self._results.folder / layout.EVENTS):
            if b'"after_frame":' in line and "after_frame" in (event := json.loads(line)):
                found.setdefault(event["after_frame"], []).append(StoredEvent(**event))
        return found

    def _name(self, event: StoredEvent) -> dict[str, str]:
        kind = "line" if event.line else "zone"
        return {kind: self.name(kind, event.place_id or event.place, event.place)}
