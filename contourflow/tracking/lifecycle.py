"""Creates, corrects and removes the objects of `--auto`."""

from dataclasses import replace
from typing import Any

import numpy as np

from contourflow.algorithms.arrays import Array, Box, Mask
from contourflow.algorithms.detection.assignment import assign_foreground
from contourflow.algorithms.detection.base import MotionRegion
from contourflow.algorithms.detection.grid import box_of, outline_of, paint
from contourflow.algorithms.geometry.affine import translation
from contourflow.algorithms.portable import portable
from contourflow.algorithms.window import Window
from contourflow.limits import MAX_OBJECTS
from contourflow.tracking.types import Command, Remove, Start, Tick, Track

MIN_HITS = 3
SAME_OBJECT_FRACTION = 0.2  # Of the smaller of a moving region and an outline.
# In processed frames.
CONFIRM_WITHIN = 24  # To be seen moving again after a start from optical flow.
MAX_AGE = 50
MAX_AGE_AT_BORDER = 4  # When last seen at the frame's edge.
MAX_AGE_ON_BACKGROUND = 4  # For an outline that lies on the background.
MERGE_BEFORE_AGE = 8  # An object this young that joins another was a piece of it.
# Overlaps with the foreground under which an outline is corrected.
ALONE_OVERLAP = 0.7
CROWDED_OVERLAP = 0.4  # Where objects touch, their appearance tells them apart better.


@portable
class ManagedTrack:
    """An object that was started automatically."""

    box: Box  # Where it last was, in frame coordinates.
    velocity: tuple[float, float] = (0.0, 0.0)  # Unlike its track's, kept through corrections.
    age: int = 0
    missing: int = 0  # Frames in a row.
    confirmed: bool = True


@portable
class Candidate:
    box: Box
    hits: int


class TrackManager:
    """One frame's decisions. `managed_tracks`, `candidates` and `commands` are its results."""

    def __init__(
        self,
        window: Window,
        tracks: tuple[Track, ...],
        managed_tracks: dict[int, ManagedTrack],
        candidates: tuple[Candidate, ...],
        tick: Tick,
    ) -> None:
        self.managed_tracks = {
            t.id: _followed(managed_tracks[t.id], t, tick) for t in tracks if t.id in managed_tracks
        }
        self.candidates = candidates
        self.commands: list[Command] = []
        self._window, self._tracks, self._tick = window, tracks, tick
        self._born = 0
        # The tracks' positions in `tracks`, from 1, where they should be on this frame.
        self._expected = np.zeros(window.shape, np.uint8)
        for number, track in enumerate(tracks, 1):
            if track.status != "lost":
                shift = np.multiply(self.managed_tracks.get(track.id, track).velocity, tick.elapsed)
                paint(window, self._expected, track.outline, translation(*shift), number)

    @property
    def covered(self) -> Mask:
        return self._expected > 0

    def admit_regions(self, regions: list[MotionRegion], as_boxes: bool, at_once: bool) -> None:
        """Start objects on what optical flow found, `at_once` or after several sightings."""
        count = len(self._tracks) + 1
        areas, fresh = np.bincount(self._expected.ravel(), minlength=count)[1:], []
        for region in regions:
            shared = np.bincount(self._expected[region.inside], minlength=count)[1:]
            smaller = np.minimum(areas, np.count_nonzero(region.inside))
            explaining = np.flatnonzero(shared > SAME_OBJECT_FRACTION * smaller)
            for position in explaining:
                self._change(self._tracks[position].id, confirmed=True)
            if not len(explaining):
                fresh.append(region.inside)
        for inside in fresh if at_once else self._confirmed(fresh):
            if self._revives(inside):
                continue
            rough = outline_of(self._window, inside)
            start = Start(0, box=rough.box) if as_boxes else Start(0, rough=rough)
            self._create_track(start, ManagedTrack(rough.box, confirmed=False))

    def follow_foreground(self, foreground: Mask, known: Mask) -> None:
        """Correct the objects by a background model's foreground, which is right where `known`."""
        shares = assign_foreground(foreground | (self.covered & ~known), self._expected)
        sizes = np.bincount(shares.owners.ravel(), minlength=len(self._tracks) + 1)
        for number, track in enumerate(self._tracks, 1):
            managed = self.managed_tracks.get(track.id)
            if managed is None or track.status == "lost":
                continue
            expected, owned = self._expected == number, shares.owners == number
            area, common = np.count_nonzero(expected), np.count_nonzero(expected & owned)
            others = shares.companions.get(number, [])
            if common <= 0.1 * area:
                self._change(track.id, missing=managed.missing + 1)
                continue
            # A speck left on the background hardly changes the overlap, but stretches the box.
            spans = [np.prod(box_of(self._window, each)[2:]) for each in (owned, expected)]
            overlap = min(common / (area + sizes[number] - common), spans[0] / spans[1])
            confirmed = managed.confirmed or bool(np.count_nonzero(owned & known) > 0.2 * area)
            self._change(track.id, missing=0, confirmed=confirmed)
            piece = managed.age < MERGE_BEFORE_AGE and any(
                sizes[m] > sizes[number] for m in others if m < number
            )
            # Found again, but far from where it could have got to: that is another object.
            id_switch = managed.missing and not _near(self._due(managed), track.outline.box)
            if piece or id_switch:
                self._remove(track.id)
            elif overlap < (CROWDED_OVERLAP if others else ALONE_OVERLAP):
                self.commands.append(Start(track.id, outline=outline_of(self._window, owned)))
        unassigned = [inside for inside in shares.strays if not self._revives(inside)]
        for inside in self._confirmed(unassigned):
            outline = outline_of(self._window, inside)
            self._create_track(Start(0, outline=outline), ManagedTrack(outline.box))

    def count_misses(self, only_lost_are_missing: bool) -> None:
        """Without a background model, an object that is not lost is taken to be there."""
        for track in self._tracks:
            if (managed := self.managed_tracks.get(track.id)) is not None:
                if track.status == "lost":
                    self._change(track.id, missing=managed.missing + 1)
                elif only_lost_are_missing:
                    self._change(track.id, missing=0)

    def remove_stale(self) -> None:
        for track in self._tracks:
            if (managed := self.managed_tracks.get(track.id)) is None:
                continue
            max_age = MAX_AGE_ON_BACKGROUND
            if track.status == "lost":
                max_age = MAX_AGE_AT_BORDER if self._at_edge(managed.box) else MAX_AGE
            if managed.missing > max_age or (
                managed.age > CONFIRM_WITHIN and not managed.confirmed
            ):
                self._remove(track.id)

    def _change(self, object_id: int, **changes: Any) -> None:
        if object_id in self.managed_tracks:
            self.managed_tracks[object_id] = replace(self.managed_tracks[object_id], **changes)

    def _remove(self, object_id: int) -> None:
        del self.managed_tracks[object_id]
        self.commands.append(Remove(object_id))

    def _create_track(self, start: Start, managed: ManagedTrack) -> None:
        if len(self._tracks) + self._born < MAX_OBJECTS:
            object_id = self._tick.next_id + self._born
            self._born += 1
            self.managed_tracks[object_id] = managed
            self.commands.append(replace(start, id=object_id))

    def _confirmed(self, regions: list[Mask]) -> list[Mask]:
        """The regions seen often enough in a row. The rest become the candidates."""
        confirmed, waiting = [], []
        for inside in regions:
            box = box_of(self._window, inside)
            earlier = [each.hits for each in self.candidates if _near(each.box, box)]
            hits = 1 + max(earlier, default=0)
            if hits >= MIN_HITS:
                confirmed.append(inside)
            else:
                waiting.append(Candidate(box, hits))
        self.candidates = tuple(waiting)
        return confirmed

    def _revives(self, inside: Mask) -> bool:
        """Give a blob to a missing object that should be about there, if there is one."""
        box = box_of(self._window, inside)
        for object_id, managed in self.managed_tracks.items():
            if managed.missing and _near(self._due(managed), box):
                self.managed_tracks[object_id] = replace(managed, box=box, missing=0)
                self.commands.append(Start(object_id, outline=outline_of(self._window, inside)))
                return True
        return False

    def _due(self, managed: ManagedTrack) -> Box:
        """Where a missing object would be by now."""
        x, y = np.multiply(managed.velocity, managed.missing * self._tick.elapsed) + managed.box[:2]
        return x, y, managed.box[2], managed.box[3]

    def _at_edge(self, box: Box) -> bool:
        x, y, width, height = box
        right, bottom = self._tick.size
        return min(x, y, right - x - width, bottom - y - height) < 0.02 * max(right, bottom)


def _followed(managed: ManagedTrack, track: Track, tick: Tick) -> ManagedTrack:
    """The managed track after its track's latest frame."""
    if track.status == "lost" or managed.missing or not managed.age:
        return replace(managed, age=managed.age + 1)
    box = track.outline.box
    step = (_centre(box) - _centre(managed.box)) / max(tick.elapsed, 1)
    x, y = (managed.velocity + max(0.3, 1 / managed.age) * (step - managed.velocity)).tolist()
    return replace(managed, box=box, velocity=(x, y), age=managed.age + 1)


def _centre(box: Box) -> Array:
    return np.add(box[:2], np.divide(box[2:], 2))


def _near(one: Box, other: Box) -> bool:
    """Whether two boxes overlap, or nearly."""
    return bool((np.abs(_centre(one) - _centre(other)) < 0.6 * np.add(one[2:], other[2:])).all())
