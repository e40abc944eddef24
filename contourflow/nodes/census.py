"""The lives of the objects that `--auto` started: birth, correction and retirement."""

from dataclasses import replace

import cv2
import numpy as np

from contourflow.algorithms.affine import translation
from contourflow.algorithms.arrays import Array, Box, Mask
from contourflow.algorithms.detection.blobs import share_out
from contourflow.algorithms.detection.movers import Mover
from contourflow.algorithms.outline import MARGIN_CELLS, Outline, signed_distance
from contourflow.algorithms.portable import portable
from contourflow.algorithms.window import Window
from contourflow.limits import MAX_OBJECTS
from contourflow.nodes.ports import Command, Remove, Start, Tick, Track

SIGHTINGS_TO_BIRTH = 3
# In processed frames.
PROBATION = 24  # To be seen moving again after a start from optical flow.
LOST_PATIENCE = 50
LEAVING_PATIENCE = 4  # When last seen at the frame's edge.
UNBACKED_PATIENCE = 4  # For an outline that lies on the background.
INFANCY = 8  # An object this young that joins another was a piece of it.
# Overlaps with the foreground under which an outline is corrected.
ALONE_OVERLAP = 0.75
CROWDED_OVERLAP = 0.4  # Where objects touch, their looks tell them apart better.


@portable
class Ward:
    """An object that was started automatically."""

    box: Box  # Where it last was, in frame coordinates.
    velocity: tuple[float, float] = (0.0, 0.0)  # Unlike its track's, kept through corrections.
    age: int = 0
    missing: int = 0  # Frames in a row.
    proven: bool = True


@portable
class Candidate:
    box: Box
    sightings: int


class Census:
    """One frame's decisions. `wards`, `candidates` and `commands` are its results."""

    def __init__(
        self,
        window: Window,
        tracks: tuple[Track, ...],
        wards: dict[int, Ward],
        candidates: tuple[Candidate, ...],
        tick: Tick,
    ) -> None:
        self.wards = {t.id: _followed(wards[t.id], t, tick) for t in tracks if t.id in wards}
        self.candidates = candidates
        self.commands: list[Command] = []
        self._window, self._tracks, self._tick = window, tracks, tick
        self._born = 0
        # The tracks' positions in `tracks`, from 1, where they should be on this frame.
        self._expected = np.zeros(window.shape, np.uint8)
        for number, track in enumerate(tracks, 1):
            if track.status != "lost":
                self._draw(number, track)

    @property
    def covered(self) -> Mask:
        return self._expected > 0

    def admit_movers(self, movers: list[Mover], as_boxes: bool, at_once: bool) -> None:
        """Start objects on what optical flow found, `at_once` or after several sightings."""
        fresh = []
        for mover in movers:
            numbers = np.bincount(self._expected[mover.inside], minlength=len(self._tracks) + 1)
            for number in np.flatnonzero(numbers[1:] > 0.1 * numbers.sum()):
                self._change(self._tracks[number].id, proven=True)
            if numbers[0] > 0.8 * numbers.sum():
                fresh.append(mover.inside)
        for inside in fresh if at_once else self._confirmed(fresh):
            rough = self._outline(inside)
            start = Start(0, box=rough.box) if as_boxes else Start(0, rough=rough)
            self._give_birth(start, Ward(rough.box, proven=False))

    def follow_foreground(self, foreground: Mask, known: Mask) -> None:
        """Hold the objects to a background model's foreground, which is right where `known`."""
        shares = share_out(foreground | (self.covered & ~known), self._expected)
        sizes = np.bincount(shares.owners.ravel(), minlength=len(self._tracks) + 1)
        for number, track in enumerate(self._tracks, 1):
            ward = self.wards.get(track.id)
            if ward is None or track.status == "lost":
                continue
            expected, owned = self._expected == number, shares.owners == number
            area, common = np.count_nonzero(expected), np.count_nonzero(expected & owned)
            others = shares.companions.get(number, [])
            if common <= 0.1 * area:
                self._change(track.id, missing=ward.missing + 1)
                continue
            proven = ward.proven or bool(np.count_nonzero(owned & known) > 0.2 * area)
            self._change(track.id, missing=0, proven=proven)
            if ward.age < INFANCY and any(m < number and sizes[m] > sizes[number] for m in others):
                self._retire(track.id)
            elif common < (CROWDED_OVERLAP if others else ALONE_OVERLAP) * (
                area + sizes[number] - common
            ):
                self.commands.append(Start(track.id, outline=self._outline(owned)))
        strays = [inside for inside in shares.strays if not self._revives(inside)]
        for inside in self._confirmed(strays):
            outline = self._outline(inside)
            self._give_birth(Start(0, outline=outline), Ward(outline.box))

    def count_the_lost(self, only_lost_are_missing: bool) -> None:
        for track in self._tracks:
            if (ward := self.wards.get(track.id)) is not None:
                if track.status == "lost":
                    self._change(track.id, missing=ward.missing + 1)
                elif only_lost_are_missing:
                    self._change(track.id, missing=0)

    def retire_the_gone(self) -> None:
        for track in self._tracks:
            if (ward := self.wards.get(track.id)) is None:
                continue
            patience = UNBACKED_PATIENCE
            if track.status == "lost":
                patience = LEAVING_PATIENCE if self._at_edge(ward.box) else LOST_PATIENCE
            if ward.missing > patience or (ward.age > PROBATION and not ward.proven):
                self._retire(track.id)

    def _change(self, object_id: int, **changes: int) -> None:
        if object_id in self.wards:
            self.wards[object_id] = replace(self.wards[object_id], **changes)  # type: ignore[arg-type]

    def _retire(self, object_id: int) -> None:
        del self.wards[object_id]
        self.commands.append(Remove(object_id))

    def _give_birth(self, start: Start, ward: Ward) -> None:
        if len(self._tracks) + self._born < MAX_OBJECTS:
            object_id = self._tick.next_id + self._born
            self._born += 1
            self.wards[object_id] = ward
            self.commands.append(replace(start, id=object_id))

    def _confirmed(self, regions: list[Mask]) -> list[Mask]:
        """The regions seen often enough in a row. The rest become the candidates."""
        ripe, waiting = [], []
        for inside in regions:
            box = self._box(inside)
            sightings = 1 + max(
                (c.sightings for c in self.candidates if _near(c.box, box)), default=0
            )
            if sightings >= SIGHTINGS_TO_BIRTH:
                ripe.append(inside)
            else:
                waiting.append(Candidate(box, sightings))
        self.candidates = tuple(waiting)
        return ripe

    def _revives(self, inside: Mask) -> bool:
        """Give a blob to a missing object that should be about there, if there is one."""
        box = self._box(inside)
        for object_id, ward in self.wards.items():
            if not ward.missing:
                continue
            x, y = np.multiply(ward.velocity, ward.missing * self._tick.elapsed) + ward.box[:2]
            if _near((x, y, *ward.box[2:]), box):
                self.wards[object_id] = replace(ward, box=box, missing=0)
                self.commands.append(Start(object_id, outline=self._outline(inside)))
                return True
        return False

    def _at_edge(self, box: Box) -> bool:
        x, y, width, height = box
        right, bottom = self._tick.size
        return min(x, y, right - x - width, bottom - y - height) < 0.02 * max(right, bottom)

    def _box(self, inside: Mask) -> Box:
        x, y, width, height = cv2.boundingRect(inside.view(np.uint8))
        return self._part(x, y, width, height).box

    def _part(self, x: int, y: int, columns: int, rows: int) -> Window:
        whole, side = self._window, self._window.cell_px
        return Window(whole.x + x * side, whole.y + y * side, side, columns, rows)

    def _outline(self, inside: Mask) -> Outline:
        x, y, width, height = cv2.boundingRect(inside.view(np.uint8))
        phi = signed_distance(np.pad(inside[y : y + height, x : x + width], MARGIN_CELLS))
        return Outline(self._part(x - MARGIN_CELLS, y - MARGIN_CELLS, *phi.shape[::-1]), phi)

    def _draw(self, number: int, track: Track) -> None:
        window, ward = self._window, self.wards.get(track.id)
        shift: Array = np.multiply((ward or track).velocity, self._tick.elapsed)
        x, y, width, height = track.outline.box
        corners = (
            np.array([(x, y), (x + width, y + height)]) + shift - window.box[:2]
        ) / window.cell_px
        (left, top), (right, bottom) = (
            np.clip(np.add(corners, [[0], [1]]), 0, window.shape[::-1]).astype(int).tolist()
        )
        if right > left and bottom > top:
            phi = track.outline.on(
                self._part(left, top, right - left, bottom - top), translation(*shift)
            )
            self._expected[top:bottom, left:right][phi < 0] = number


def _followed(ward: Ward, track: Track, tick: Tick) -> Ward:
    """The ward after its track's latest frame."""
    if track.status == "lost" or ward.missing or not ward.age:
        return replace(ward, age=ward.age + 1)
    box = track.outline.box
    step = (_centre(box) - _centre(ward.box)) / max(tick.elapsed, 1)
    x, y = (ward.velocity + max(0.3, 1 / ward.age) * (step - ward.velocity)).tolist()
    return replace(ward, box=box, velocity=(x, y), age=ward.age + 1)


def _centre(box: Box) -> Array:
    return np.add(box[:2], np.divide(box[2:], 2))


def _near(one: Box, other: Box) -> bool:
    """Whether two boxes overlap, or nearly."""
    return bool((np.abs(_centre(one) - _centre(other)) < 0.6 * np.add(one[2:], other[2:])).all())
