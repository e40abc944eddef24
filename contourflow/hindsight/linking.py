"""Finds where paths should be cut and joined anew. It holds only some seconds of them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, product

from contourflow.algorithms.geometry.boxes import centre_of
from contourflow.hindsight import scores
from contourflow.hindsight.paths import LOOK_S, End, Path, Sighting

Point = tuple[float, float]
_TURN_S = 6.0  # So much is settled at a time.
_CUT_EVERY_S = 0.25  # While an object is at risk.
_RISKY_CONTACT, _RISKY_IDENTITY = 0.2, 0.8
_PLACE_S = 0.5  # How far from the best cut the true one may lie.
_REACH_SIZES = 2.0  # Beyond the way that an object can have gone.
_LINK_WORTH = 1.5  # Besides its log-odds, since objects seldom vanish.
_BRIEF_S = 0.6  # A link to less of a path than this is worth less.


@dataclass(frozen=True, slots=True, eq=False)
class Move:
    """From `frame` on, two paths exchange their sightings. Without `other`, it is a split."""

    frame: int
    path: Path
    other: Path | None
    gain: float  # In log-odds.
    # For each of the two: whether its sightings before the frame go on with the new ones.
    links: tuple[bool, bool] = (False, False)

    def placed(self, frames: range) -> "Move":
        """On the frame nearby at which the two are closest, if both are in view throughout."""
        ends = [path and path.head(self.frame) for path in (self.path, self.other)]
        if self.other is None or not (ends[0] and ends[1]):
            return self
        near = [_steps_near(path, ends[0].at) for path in (self.path, self.other)]
        if self.frame not in near[0] or near[0].keys() != near[1].keys():
            return self

        def added_way(frame: int) -> float:
            (a, b), (c, d) = near[0][frame], near[1][frame]
            return math.dist(a, d) + math.dist(c, b) - math.dist(a, b) - math.dist(c, d)

        return replace(self, frame=min((each for each in near[0] if each in frames), key=added_way))


class Linker:
    """Takes each frame's sightings in turn. A new link needs the `least` log-odds."""

    def __init__(self, least: float = 0.0) -> None:
        self._least = least
        self.paths: list[Path] = []
        self._by_track: dict[int, Path] = {}  # Where each listed track's next sighting goes.
        self._frames: list[tuple[int, float]] = []  # With their times. None of them is settled.

    def add(self, frame: int, time: float, seen: Sequence[Sighting], listed: set[int]) -> None:
        self._frames.append((frame, time))
        self._by_track = {at: path for at, path in self._by_track.items() if at in listed}
        for each in seen:
            if each.track not in self._by_track:
                self._by_track[each.track] = self._new_path()
            self._by_track[each.track].sightings.append(each)

    def due(self, is_last: bool) -> range:
        """The frames of which enough is known to settle them now."""
        frames = self._frames
        if not frames or not (is_last or frames[-1][1] - frames[0][1] >= _TURN_S + 2 * LOOK_S):
            return range(0)
        until = math.inf if is_last else frames[0][1] + _TURN_S
        return range(frames[0][0], max(frame for frame, time in frames if time <= until) + 1)

    def moves(self, frames: range, only: Sequence[Path] = ()) -> Iterator[Move]:
        """What might be done on those frames. With `only`, what changes one of those paths."""
        for frame, at_risk in self._cuts(frames).items():
            pairs: set[frozenset[Path]] = set()
            for path in at_risk:
                if not only or path in only:
                    yield Move(frame, path, None, -self._present(path, frame))
                for other in self.paths:
                    pair = frozenset((path, other))
                    is_wanted = other is not path and (not only or not pair.isdisjoint(only))
                    if is_wanted and pair not in pairs:
                        pairs.add(pair)
                        yield from self._exchanges(frame, path, other)

    def links(self, frames: range) -> Iterator[tuple[End, End]]:
        """The tails and heads that the moves on those frames would score."""
        for frame, at_risk in self._cuts(frames).items():
            for before, after in product(self.paths, repeat=2):
                is_tried = before is after or _can_reach(before, after, frame)
                if is_tried and (before in at_risk or after in at_risk):
                    tail, head = before.tail(frame), after.head(frame)
                    yield from [(tail, head)] if tail and head else []

    def improve(self, frames: range) -> None:
        """Make the best moves first. Some later frames count too, whose moves may be better."""
        if not frames:
            return
        time = next(time for frame, time in self._frames if frame == frames[-1])
        frames = range(frames.start, max(f for f, t in self._frames if t <= time + LOOK_S) + 1)
        moves, made = [each for each in self.moves(frames) if each.gain > 0], set()
        while moves:
            best = max(moves, key=lambda each: each.gain)
            # A move changes the ends that are near it, so moves could undo each other for ever.
            key = best.frame, frozenset(self._tracks(best))
            if key in made:
                moves.remove(best)
                continue
            made.add(key)
            changed = self._make(best.placed(frames))
            moves = [e for e in moves if e.path not in changed and e.other not in changed]
            moves += [each for each in self.moves(frames, changed) if each.gain > 0]

    def forget(self, frames: range) -> None:
        """Once they are settled."""
        self._frames = [each for each in self._frames if each[0] >= frames.stop]
        since = self._frames[0][1] - scores.MAX_GAP_S if self._frames else math.inf
        going_on = set(self._by_track.values())
        for path in self.paths:
            path.forget(frames.stop)
        self.paths = [
            each
            for each in self.paths
            if each in going_on or (each.sightings and each.sightings[-1].time > since)
        ]

    def _new_path(self) -> Path:
        self.paths.append(Path())
        return self.paths[-1]

    def _cuts(self, frames: range) -> dict[int, list[Path]]:
        """By frame, the paths that start there, or that may have changed objects."""
        cuts: dict[int, list[Path]] = {}
        for path in self.paths:
            at = path.position(frames.start)
            sightings = path.sightings[max(at - 1, 0) : path.position(frames.stop)]
            for before, each in pairwise([None, *sightings] if not at else sightings):
                assert each is not None
                if before is None or _is_cut(before, each):
                    cuts.setdefault(each.frame, []).append(path)
        return cuts

    def _worth(self, frame: int, before: Path, after: Path) -> float:
        tail, head = before.tail(frame), after.head(frame)
        if tail is None or head is None:
            return 0.0
        log_odds = scores.log_odds(tail, head)
        if before is not after and (log_odds < self._least or _is_newcomer(tail, head)):
            return 0.0
        return (log_odds + _LINK_WORTH) * min(tail.seconds / _BRIEF_S, head.seconds / _BRIEF_S, 1)

    def _present(self, path: Path, frame: int) -> float:
        return self._worth(frame, path, path)

    def _exchanges(self, frame: int, path: Path, other: Path) -> Iterator[Move]:
        ways = (path, other), (other, path)
        can = [_can_reach(before, after, frame) for before, after in ways]
        if any(can):
            new = [self._worth(frame, *way) if c else 0.0 for way, c in zip(ways, can, strict=True)]
            present = self._present(path, frame) + self._present(other, frame)
            if any(new):
                yield Move(frame, path, other, sum(new) - present, (bool(new[0]), bool(new[1])))

    def _tracks(self, move: Move) -> Iterator[int]:
        for path in filter(None, (move.path, move.other)):
            yield from (e.at.track for e in (path.tail(move.frame), path.head(move.frame)) if e)

    def _make(self, move: Move) -> list[Path]:
        """Gives the paths that have changed."""
        changed = list(filter(None, (move.path, move.other)))
        if move.other:
            self._exchange(move.path, move.other, move.frame)
        for path, is_linked in zip(changed[:], move.links, strict=False):
            if not is_linked and 0 < path.position(move.frame) < len(path.sightings):
                changed.append(self._new_path())
                self._exchange(path, changed[-1], move.frame)
        return changed

    def _exchange(self, one: Path, other: Path, frame: int) -> None:
        one.exchange(other, frame)
        swapped = {one: other, other: one}
        self._by_track = {at: swapped.get(path, path) for at, path in self._by_track.items()}


def _is_cut(before: Sighting, each: Sighting) -> bool:
    if before.track != each.track or not each.follows(before):
        return True
    if math.dist(before.box[:2], each.box[:2]) > _REACH_SIZES * max(each.box[2:]):
        return True
    is_due = each.time // _CUT_EVERY_S > before.time // _CUT_EVERY_S
    return is_due and (each.contact > _RISKY_CONTACT or each.identity < _RISKY_IDENTITY)


def _steps_near(path: Path, at: Sighting) -> dict[int, tuple[Point, Point]]:
    """By frame: its centre before and on it."""
    return {
        each.frame: (centre_of(before.box), centre_of(each.box))
        for before, each in pairwise(path.sightings)
        if abs(each.time - at.time) <= _PLACE_S and each.follows(before)
    }


def _is_newcomer(tail: End, head: End) -> bool:
    """What left by an edge is not the next to come in, however alike they are."""
    is_late = tail.at.track != head.at.track and head.at.time - tail.at.time > scores.OUTSIDE_S
    return is_late and max(tail.at_edge, head.at_edge) > 0.5


def _can_reach(before: Path, after: Path, frame: int) -> bool:
    """A quick test, which spares most pairs the score."""
    at, to = before.position(frame), after.position(frame)
    if not at or to == len(after.sightings):
        return False
    last, first = before.sightings[at - 1], after.sightings[to]
    if (gap_s := first.time - last.time) > scores.MAX_GAP_S:
        return False
    speed = 0.0
    if not first.follows(last):
        speed = max(abs(e.velocity) for e in (before.tail(frame), after.head(frame)) if e)
    reach_px = max(last.box[2:]) * (1 + gap_s / 2) + 1.5 * speed * gap_s
    return math.dist(last.box[:2], first.box[:2]) < reach_px
