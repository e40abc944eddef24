"""Where and when each object was seen, and what its path says on either side of a frame."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from contourflow.algorithms.arrays import Array, Box
from contourflow.algorithms.geometry.boxes import size_of

LOOK_S = 4.0  # How much of a path describes its end.
_MOTION_S = 0.7  # A sighting's weight for the velocity falls to 1/e over this time,
_COLOURS_S = 2.0  # and for the colours over this.


@dataclass(slots=True)
class Sighting:
    frame: int
    time: float
    step_s: float  # Since the record before.
    track: int  # Its id in the record.
    box: Box  # With hidden parts.
    size: tuple[int, int]  # Of the frame.
    contact: float  # The largest share of its box that lies in another object's.
    identity: float
    score: float
    label: str | None
    is_whole: bool
    has_jumped: bool  # It was found again far from its path.
    colours: Array | None = None  # A sample, on some frames.
    crowd: Sequence[Array] = ()  # The usual colours of the other objects.

    @property
    def clearness(self) -> float:
        return (1 - self.contact) ** 2 * self.identity * (1 if self.is_whole else 0.4) + 0.01

    def follows(self, other: "Sighting") -> bool:
        """Whether no frame lies between them."""
        return self.time - other.time < 1.5 * self.step_s


class End:
    """A path up to a frame, or from a frame on. Its sightings come nearest first."""

    def __init__(self, sightings: Sequence[Sighting], rows: Array, way: int) -> None:
        self.at, self.sightings, self._way = sightings[0], sightings, way
        self.scores: dict[End, float] = {}  # Of a tail, by head.
        rows = rows - (self.at.time, 0, 0, 0, 0, 0, 0, 0)
        times, steps, clearness = rows[:, 0], rows[:, 5], rows[:, 6]
        weights = steps * np.sqrt(clearness) * np.exp(-abs(times) / _MOTION_S)
        weights /= weights.sum()
        mean_s, x, y, log_width, log_height = (weights @ rows[:, :5]).tolist()
        moment, across, down = ((weights * (times - mean_s)) @ rows[:, :3]).tolist()
        # In pixels a second, forwards in time. Points are complex numbers.
        self.velocity = complex(across, down) / (moment + 1e-3)
        self.centre = complex(x, y) - self.velocity * mean_s
        self.size_px, self.height_px = math.exp((log_width + log_height) / 2), math.exp(log_height)
        ages_s = steps.cumsum()  # Time out of view does not age what was seen before it.
        self.seconds = float(ages_s[-1])
        self.identity = float(rows[: ages_s.searchsorted(_MOTION_S) + 1, 7].min())
        self._clear_s = (steps * clearness * np.exp(-ages_s / _COLOURS_S)).astype(np.float32)
        self.clear_s = float(self._clear_s.sum())

    @cached_property
    def colours(self) -> Array | None:
        pairs = zip(self._clear_s, self.sightings, strict=True)
        samples = [weight * each.colours for weight, each in pairs if each.colours is not None]
        total = sum(samples[1:], samples[0]) if samples else None
        return None if total is None else total / (np.linalg.norm(total) + np.float32(1e-9))

    @cached_property
    def like_crowd(self) -> list[float]:
        """From 0 to 1, for each of the other objects."""
        return [] if self.colours is None else [float(self.colours @ e) for e in self.at.crowd]

    @cached_property
    def at_edge(self) -> float:
        """From 0 to 1: how surely a tail leaves the frame, or a head enters it."""
        (x, y, width, height), (right, bottom) = self.at.box, self.at.size
        velocity, margin = -self._way * self.velocity, size_of(self.at.box) / 10
        gaps = x, y, right - x - width, bottom - y - height
        speeds = -velocity.real, -velocity.imag, velocity.real, velocity.imag
        outwards = (
            speed
            for gap, speed in zip(gaps, speeds, strict=True)
            if speed > 0 and gap < margin + 2 * speed * self.at.step_s
        )
        return max(outwards, default=0) / (abs(velocity) + 1e-6)


class Path:
    """One object's recent sightings, in order."""

    def __init__(self) -> None:
        self.sightings: list[Sighting] = []
        self._rows: Array = np.empty((0, 8))  # For `End`, of the first so many.
        self._ends: dict[tuple[int, int], End] = {}  # By position and way.

    def position(self, frame: int) -> int:
        """Of its first sighting on that frame or later."""
        return bisect_left(self.sightings, frame, key=lambda each: each.frame)

    def between(self, frames: range) -> list[Sighting]:
        return self.sightings[self.position(frames.start) : self.position(frames.stop)]

    def tail(self, frame: int) -> End | None:
        """What it was before that frame."""
        return self._end(self.position(frame) - 1, -1)

    def head(self, frame: int) -> End | None:
        """What it is from that frame on."""
        return self._end(self.position(frame), 1)

    def exchange(self, other: "Path", frame: int) -> None:
        cuts = [(path, path.position(frame)) for path in (self, other)]
        given = [path.sightings[at:] for path, at in cuts]
        for (path, at), taken in zip(cuts, reversed(given), strict=True):
            path.sightings[at:], path._rows, path._ends = taken, path._rows[:at], {}

    def forget(self, frame: int) -> None:
        """All before that frame that no `tail` from there on needs."""
        if at := self.position(frame):
            since = self.sightings[at - 1].time - LOOK_S
            old = bisect_left(self.sightings, since, key=lambda each: each.time)
            self.sightings, self._rows = self.sightings[old:], self._rows[old:]
        self._ends = {}

    def _end(self, at: int, way: int) -> End | None:
        if not 0 <= at < len(self.sightings):
            return None
        if (at, way) not in self._ends:
            if new := self.sightings[len(self._rows) :]:
                self._rows = np.vstack([self._rows, list(map(_row, new))])
            rows = self._rows[at::way]
            count = np.count_nonzero(abs(rows[:, 0] - rows[0, 0]) <= LOOK_S)
            self._ends[at, way] = End(self.sightings[at::way][:count], rows[:count], way)
        return self._ends[at, way]


def _row(each: Sighting) -> tuple[float, ...]:
    x, y, width, height = each.box
    place = x + width / 2, y + height / 2, math.log(width), math.log(height)
    return each.time, *place, each.step_s, each.clearness, each.identity
