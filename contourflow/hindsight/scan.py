"""One pass over a run's records and frames, which gives its objects."""

from collections.abc import Container, Mapping
from typing import Any

from contourflow.algorithms.arrays import Image
from contourflow.hindsight.linking import Linker
from contourflow.hindsight.objects import Objects
from contourflow.hindsight.reading import Reader


class Scan:
    """`step_s` is the usual time between two records. It keeps out of the tracks `left_alone`."""

    def __init__(self, step_s: float, count: int | None, left_alone: Container[int] = ()) -> None:
        self._reader, self._linker, self._objects = Reader(step_s), Linker(), Objects(count)
        self._left_alone = left_alone

    def add(self, record: Mapping[str, Any], image: Image) -> None:
        seen = [e for e in self._reader.read(record, image) if e.track not in self._left_alone]
        listed = {each["id"] for each in record["objects"]}
        self._linker.add(record["frame"], self._reader.time, seen, listed)
        self._settle(is_last=False)

    def finish(self) -> Objects:
        self._settle(is_last=True)
        return self._objects

    def _settle(self, is_last: bool) -> None:
        if due := self._linker.due(is_last):
            self._linker.improve(due)
            self._objects.settle(self._linker.paths, due)
            self._linker.forget(due)
