"""The moments at which an id may be wrong: the moves that come closest to a gain."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any

from contourflow.algorithms.geometry.boxes import iou
from contourflow.hindsight.linking import Linker, Move
from contourflow.hindsight.paths import Path, Sighting
from contourflow.hindsight.reading import Reader

Doubt = dict[str, Any]  # As `Client.doubts` gives it.
MAX_DOUBTS = 1000
_LEAST, _LEAST_LOG_ODDS = 0.001, -6.0
_SAME_MOMENT_S = 2.0
_SAME_IOU = 0.7


class Doubts:
    """Takes the results' records in order. It goes by places and paths, and reads no image."""

    def __init__(self, step_s: float) -> None:
        self._reader, self._linker = Reader(step_s), Linker(_LEAST_LOG_ODDS)
        self._found: list[tuple[float, Doubt]] = []  # Each with its time.
        self._seen: Counter[int] = Counter()  # On how many frames, by id.
        self._together: Counter[tuple[int, int]] = Counter()
        self._met: dict[tuple[int, int], Sighting] = {}

    def add(self, record: Mapping[str, Any]) -> None:
        seen = self._reader.read(record)
        listed = {each["id"] for each in record["objects"]}
        self._linker.add(record["frame"], self._reader.time, seen, listed)
        self._seen.update(each.track for each in seen)
        for one, other in combinations([each for each in seen if each.contact > _SAME_IOU], 2):
            if iou(one.box, other.box) > _SAME_IOU:
                self._together[one.track, other.track] += 1
                self._met.setdefault((one.track, other.track), one)
        self._settle(is_last=False)

    def finish(self) -> list[Doubt]:
        """Worst first."""
        self._settle(is_last=True)
        self._keep(list(self._doubles()))
        return [doubt for _, doubt in self._found]

    def _settle(self, is_last: bool) -> None:
        if frames := self._linker.due(is_last):
            self._keep(
                [each for move in self._linker.moves(frames) if (each := _doubt(move, frames))]
            )
            self._linker.forget(frames)

    def _keep(self, new: Sequence[tuple[float, Doubt]]) -> None:
        """The worst of each moment. One about two ids covers those about either of them."""
        kept: list[tuple[float, Doubt]] = []
        by_id: dict[int, list[tuple[float, set[int]]]] = {}
        for time, doubt in sorted([*self._found, *new], key=lambda each: -each[1]["doubt"]):
            ids = set(doubt["ids"])
            near = (e for at, e in by_id.get(min(ids), ()) if abs(at - time) < _SAME_MOMENT_S)
            if not any(ids <= each for each in near):
                kept.append((time, doubt))
                for each in ids:
                    by_id.setdefault(each, []).append((time, ids))
        self._found = kept[:MAX_DOUBTS]

    def _doubles(self) -> Iterator[tuple[float, Doubt]]:
        for (one, other), frames in self._together.items():
            share, met = frames / min(self._seen[one], self._seen[other]), self._met[one, other]
            if share > 0.5:
                reason = f"{one} and {other} are on the same thing"
                yield met.time, _worded(met.frame, share, reason, "merge", one, other)


def _doubt(move: Move, frames: range) -> tuple[float, Doubt] | None:
    # Without colours, the log-odds are too sure.
    if (doubt := (1 + math.tanh(move.gain / 4)) / 2) < _LEAST:
        return None
    frame = move.placed(frames).frame
    paths = [each for each in (move.path, move.other) if each is not None]
    tails, heads = ([end(path, frame) for path in paths] for end in (Path.tail, Path.head))
    if move.other is None:
        if not (tails[0] and heads[0]):
            return None
        last, first = tails[0].at, heads[0].at
        if doubt < 0.5 and first.contact and first.follows(last):
            return None  # A swap is the likelier fault there.
        reason = f"{last.track} may be another object from here on"
        return first.time, _worded(frame, doubt, reason, "split", last.track)
    # Each of the new links is shown where its later path starts.
    links = zip(move.links, tails, reversed(heads), strict=True)
    last, first = next((a.at, b.at) for is_linked, a, b in links if is_linked and a and b)
    if first.frame != frame and not all([*tails, *heads]):
        return None
    if sum(map(bool, [*tails, *heads])) == 2:
        reason = f"{first.track} starts where {last.track} was lost"
        return first.time, _worded(frame, doubt, reason, "merge", last.track, first.track)
    if first.time - last.time > _SAME_MOMENT_S and doubt < 0.5:
        return None
    one, other = sorted((last.track, first.track))
    reason = f"{one} and {other} may have swapped"
    return first.time, _worded(frame, doubt, reason, "swap", one, other)


def _worded(frame: int, doubt: float, reason: str, kind: str, *ids: int) -> Doubt:
    fix = {"kind": kind} | dict(zip(("object", "other"), ids, strict=False))
    fix |= {} if kind == "merge" else {"frame": frame}
    return {
        "frame": frame,
        "ids": list(ids),
        "doubt": round(doubt, 3),
        "reason": reason,
        "fix": fix,
    }
