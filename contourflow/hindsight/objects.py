"""Gives the settled sightings to objects, of which only a short summary is kept."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from contourflow.algorithms.geometry.boxes import gap_to_border, size_of
from contourflow.hindsight import scores
from contourflow.hindsight.paths import End, Path, Sighting
from contourflow.io.prompts.stored import Gap

MAX_BRIDGE_S = 2.0
_BRIEF_OVERLAP_S = 0.3  # For so long, one object may be seen as two.
_UNSEEN_LOG_ODDS = -3.0  # That a newcomer is one of a count that has not been seen yet.


@dataclass(slots=True, eq=False)
class Piece:
    """A track of the run, from `first` up to the next piece of that track."""

    track: int
    first: int
    owner: "Found | None"
    seconds: float = 0.0
    label: str | None = None  # The last, since the life cycle's votes add up.


@dataclass(slots=True, eq=False)
class Found:
    """An object, as hindsight has found it."""

    pieces: list[Piece] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)  # Those to bridge.
    labels: set[str | None] = field(default_factory=set)  # All that it has had.
    score: float = 0.0  # The highest.
    last_frame: int = -1
    way: float = 0.0  # In its sizes, and over the frames on which it was seen.
    before: dict[int, int] = field(default_factory=dict)  # By a piece's first frame: the last seen.

    @property
    def seconds(self) -> float:
        return sum(each.seconds for each in self.pieces)

    @property
    def label(self) -> str | None:
        votes: defaultdict[str, float] = defaultdict(float)
        for each in self.pieces:
            if each.label is not None:
                votes[each.label] += each.seconds
        return max(votes, key=votes.__getitem__, default=None)


class Objects:
    """With a `count` there are at most so many, and a path takes over one that is out of view."""

    def __init__(self, count: int | None) -> None:
        self.count = count
        self.found: list[Found] = []
        self.pieces: dict[int, list[Piece]] = {}  # By track, in order.
        self.in_view: Counter[int] = Counter()  # On how many frames so many paths were.
        self._owners: dict[Path, Found] = {}
        self._latest: dict[Found, Sighting] = {}

    def settle(self, paths: Sequence[Path], frames: range) -> None:
        by_frame: defaultdict[int, dict[Path, Sighting]] = defaultdict(dict)
        for path in paths:
            for each in path.between(frames):
                by_frame[each.frame][path] = each
        if self.count is None:
            self._owners = {path: self._owners[path] for path in paths if path in self._owners}
            self._latest = {each: self._latest[each] for each in self._owners.values()}
        for frame in sorted(by_frame):
            seen = by_frame[frame]
            self.in_view[len(seen)] += 1
            if new := [path for path in seen if path not in self._owners]:
                self._place(new, [path for path in self._owners if path not in seen], frame)
            for path, each in seen.items():
                self._add(self._owners.get(path), each)

    def _place(self, new: list[Path], absent: list[Path], frame: int) -> None:
        """Give objects to the paths that have none."""
        unseen = len(new) if self.count is None else min(self.count - len(self.found), len(new))
        absent = [] if self.count is None else absent
        if not (unseen or absent):
            return
        heads = [path.head(frame) for path in new]
        worth = np.array(
            [
                [*(_take_over(path, head) for path in absent), *[_UNSEEN_LOG_ODDS] * unseen]
                for head in heads
                if head is not None
            ]
        )
        # If there are too many, those that last are the real ones.
        worth += [[2 * head.seconds] for head in heads if head is not None]
        pairs = scores.load_solver()(-worth.clip(-1e6)) if absent or unseen < len(new) else None
        for row, column in zip(*pairs or [range(len(new))] * 2, strict=True):
            if column >= len(absent):
                self.found.append(Found())
                self._owners[new[row]] = self.found[-1]
            elif np.isfinite(worth[row, column]):
                self._owners[new[row]] = self._owners.pop(absent[column])

    def _add(self, owner: Found | None, sighting: Sighting) -> None:
        pieces = self.pieces.setdefault(sighting.track, [])
        last = owner and self._latest.get(owner)
        is_same = pieces and pieces[-1].owner is owner
        if not is_same or (owner and owner.pieces[-1] is not pieces[-1]):
            pieces.append(Piece(sighting.track, sighting.frame, owner))
            if owner:
                owner.pieces.append(pieces[-1])
                owner.before[sighting.frame] = owner.last_frame
        pieces[-1].seconds += sighting.step_s
        pieces[-1].label = sighting.label
        if owner is None:
            return
        if last and not sighting.follows(last) and (self.count or _can_bridge(last, sighting)):
            owner.gaps.append((last.frame, sighting.frame))
        elif last:
            owner.way += math.dist(last.box[:2], sighting.box[:2]) / size_of(sighting.box)
        owner.labels.add(sighting.label)
        owner.score, owner.last_frame = max(owner.score, sighting.score), sighting.frame
        self._latest[owner] = sighting


def _take_over(path: Path, head: End) -> float:
    """The log-odds that `head` is the object of a path that is out of view."""
    tail, back = path.tail(head.at.frame), path.head(head.at.frame)
    assert tail is not None
    # It comes back while the other is still there.
    if back and min(head.at.time + head.seconds - back.at.time, back.seconds) > _BRIEF_OVERLAP_S:
        return -np.inf
    return scores.log_odds(tail, head)


def _can_bridge(before: Sighting, after: Sighting) -> bool:
    """Not where it may have been out of the frame, or was found again far from its path."""
    was_outside = all(gap_to_border(each.box, each.size) < 1 for each in (before, after))
    return after.time - before.time <= MAX_BRIDGE_S and not (was_outside or after.has_jumped)
