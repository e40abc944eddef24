"""What one run of a detector does to the objects: it starts, labels, corrects and ends them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from contourflow.algorithms.arrays import Box
from contourflow.algorithms.geometry.boxes import (
    centre_of,
    common_area,
    covered_fraction,
    iou,
    padded,
    shifted,
    size_of,
)
from contourflow.algorithms.outline import Outline
from contourflow.algorithms.scene.regions import Region
from contourflow.algorithms.window import View
from contourflow.tracking.association import Candidate, Sighting, associate
from contourflow.tracking.box_filter import BoxFilter
from contourflow.tracking.detections import current_box, current_view, sightings_of
from contourflow.tracking.identity import Identity
from contourflow.tracking.manager import MANAGER, TrackManager
from contourflow.tracking.outlines import outline_of_regions, within, without
from contourflow.tracking.types import Detections, Start

Outliner = Callable[[Start, View], Outline]


@dataclass(frozen=True, slots=True, kw_only=True)
class DetectionParams:
    # To start an object. The user's boxes have passed the user's own threshold.
    min_user_score: float = 0.3
    min_detector_score: float = 0.6
    min_evidence: float = 0.85  # Summed cubes of scores, to confirm a tentative track.
    min_crowded_evidence: float = 1.9
    # Quicker runs repeat their mistakes, so a weak box in the open needs up to twice the evidence.
    independent_run_s: float = 0.2
    crowded_fraction: float = 0.4  # Of the smaller of a box and an object.
    evidence_kept: float = 0.5  # By a tentative track that a run misses.
    # One weak detection will do for what moves so fast that it may soon be gone.
    min_moving_score: float = 0.2
    min_moving_fill: float = 0.35
    min_moving_cells: float = 10.0  # Across, on the scene's grid. A smaller one's speed is noise.
    min_sizes_per_s: float = 2.0
    max_run_s: float = 0.25  # The most time that one run stands for.
    duplicate_iou: float = 0.5
    duplicate_fraction: float = 0.5  # Of the smaller of a box and the user's object.
    max_sampled_iou: float = 0.15
    overlap_doubt: float = 1.5  # Of a box that overlaps another.
    # An outline fits its detection if it...
    min_inside: float = 0.75  # has this much of its box in the detection,
    min_iou: float = 0.4  # and, unless hidden, overlaps it this much,
    min_span: float = 0.7  # and spans this much of its longer side.
    box_margin: float = 0.08  # In the box's sizes.
    min_foreground: float = 0.25  # Of a box, for the foreground to be its outline.
    min_shown: float = 0.05  # Of a box, for its object to have an outline.


DETECTIONS = DetectionParams()


class DetectorRun:
    def __init__(
        self,
        manager: TrackManager,
        detections: Detections,
        views: dict[str, View],
        outliner: Outliner,
    ) -> None:
        self._manager, self._views, self._outliner = manager, views, outliner
        self._index, self._sightings = detections.index, sightings_of(detections, views)
        # After a silence no next run can be counted on, and a user may list new objects only.
        self._is_lone = manager.silent_s > MANAGER.silent_s + DETECTIONS.max_run_s
        is_complete = bool(manager.options.classes) or not self._is_lone
        self._run_s = min(manager.silent_s, DETECTIONS.max_run_s) if is_complete else 0.0
        manager.silent_s = 0.0

    def apply(self) -> None:
        manager, ids = self._manager, list(self._manager.tracks)
        candidates = [self._candidate(object_id) for object_id in ids]
        candidates += [Candidate(each, each.box, tentative=True) for each in manager.tentative]
        matches = associate(candidates, self._sightings, manager.tick.size)
        found = {n: self._sightings[matches[at]] for at, n in enumerate(ids) if at in matches}
        for object_id in ids:
            if object_id in found:
                self._update(object_id, found[object_id])
            else:
                self._miss(object_id)
        # Nearer objects stand lower in the image, and hide the rest.
        for object_id in sorted(found, key=lambda n: -sum(found[n].box[1::2])):
            self._correct(object_id, found[object_id])
        waiting, manager.tentative = manager.tentative, []
        for at, identity in enumerate(waiting, len(ids)):
            if at in matches:
                sighting = self._sightings[matches[at]]
                self._admit(self._detected(identity, sighting, sighting.box), sighting)
            else:
                missed_s = identity.missed_s + self._run_s
                evidence = DETECTIONS.evidence_kept * identity.evidence
                manager.tentative.append(replace(identity, missed_s=missed_s, evidence=evidence))
        unmatched = set(range(len(self._sightings))) - set(matches.values())
        own = manager.options.classes
        min_score = DETECTIONS.min_detector_score if own else DETECTIONS.min_user_score
        for sighting in (self._sightings[at] for at in sorted(unmatched)):
            if sighting.score >= min_score or self._moving_region(sighting):
                self._admit(
                    self._noted(Identity.first("detector", sighting.box), sighting), sighting
                )

    def _candidate(self, object_id: int) -> Candidate:
        identity, track = self._manager.identities[object_id], self._manager.tracks[object_id]
        then = identity.box_on(self._index)
        if track.status == "lost":
            return Candidate(identity, then)
        return Candidate(identity, then, _carried(track.outline.box, identity.box, then))

    def _update(self, object_id: int, sighting: Sighting) -> None:
        manager, identity = self._manager, self._manager.identities[object_id]
        box = _carried(sighting.box, identity.box_on(self._index), identity.box)
        if manager.tracks[object_id].status == "lost":
            box = current_box(sighting, self._views)
            manager.relocate(object_id, box)
        identity = self._detected(manager.identities[object_id], sighting, box)
        origin = "detector" if identity.origin == "motion" else identity.origin
        manager.identities[object_id] = replace(identity, origin=origin, confirmed=True)

    def _detected(self, identity: Identity, sighting: Sighting, box: Box) -> Identity:
        doubt = DETECTIONS.overlap_doubt if self._is_overlapped(sighting) else 1.0
        updated = identity.filter.with_detection(box, doubt / max(sighting.score, 0.3) ** 0.5)
        return self._noted(replace(identity, filter=updated), sighting)

    def _noted(self, identity: Identity, sighting: Sighting) -> Identity:
        if not self._is_overlapped(sighting):
            identity = identity.with_colours(sighting.colours)
        evidence = identity.evidence + min(sighting.score, 1) ** 3
        identity = replace(identity, evidence=evidence, undetected_s=0.0, missed_s=0.0)
        return identity.with_vote(sighting.label, sighting.score)

    def _is_overlapped(self, sighting: Sighting) -> bool:
        return any(
            other is not sighting
            and other.score >= DETECTIONS.min_detector_score
            and iou(other.box, sighting.box) > DETECTIONS.max_sampled_iou
            for other in self._sightings
        )

    def _miss(self, object_id: int) -> None:
        manager, identity = self._manager, self._manager.identities[object_id]
        # A late run cannot have seen an object that was started since.
        is_newer = bool(identity.trail) and identity.trail[0][0] > self._index
        if identity.origin != "detector" or is_newer:
            return
        manager.change(object_id, missed_s=identity.missed_s + self._run_s)
        if not manager.is_believed(manager.identities[object_id]):
            manager.lose(object_id)

    def _correct(self, object_id: int, sighting: Sighting) -> None:
        manager = self._manager
        identity, track = manager.identities[object_id], manager.tracks[object_id]
        if track.status != "lost":
            box = _carried(sighting.box, identity.box_on(self._index), identity.box)
            is_hidden = bool(manager.overlapping(box, object_id))
            if identity.origin == "user" or _fits(track.outline.box, box, is_hidden):
                return
        if outline := self._outline(sighting, object_id):
            manager.restart(object_id, outline)
            self._take_pixels(object_id)

    def _admit(self, identity: Identity, sighting: Sighting) -> None:
        manager = self._manager
        if self._is_duplicate(sighting) or not manager.may_start(sighting.box):
            return
        # Detectors also box parts of objects, and two objects as one.
        is_crowded = any(
            _shared_fraction(sighting.box, manager.identities[n].box_on(self._index))
            > DETECTIONS.crowded_fraction
            for n in manager.in_view
        )
        needed = DETECTIONS.min_crowded_evidence if is_crowded else DETECTIONS.min_evidence
        if not is_crowded and sighting.score**3 < needed:
            needed /= min(max(self._run_s / DETECTIONS.independent_run_s, 0.5), 1)
        if region := self._moving_region(sighting):
            identity = replace(identity, filter=BoxFilter.first(identity.box, region.velocity))
        elif identity.evidence < needed and not self._is_lone:
            manager.tentative.append(identity)
            return
        if self._index != manager.tick.index:
            moved = _carried(identity.box, sighting.box, current_box(sighting, self._views))
            identity = replace(identity, filter=identity.filter.at(moved))
        if outline := self._outline(sighting):
            self._take_pixels(manager.start(replace(identity, age_s=0.0), outline))

    def _moving_region(self, sighting: Sighting) -> Region | None:
        """The region that confirms a detection at once: it fills the box, and is no other's."""
        manager = self._manager
        if not manager.seen.regions or sighting.score < DETECTIONS.min_moving_score:
            return None
        box = current_box(sighting, self._views)
        if size_of(box) < DETECTIONS.min_moving_cells * manager.seen.window.cell_px:
            return None
        region = max(manager.seen.regions, key=lambda each: common_area(each.box, box))
        if math.hypot(*region.velocity) < DETECTIONS.min_sizes_per_s * size_of(box):
            return None
        taken = [manager.tracks[n].outline for n in manager.overlapping(box)]
        free = without(within(region.outline, box), taken)
        return region if free.area_px2 > DETECTIONS.min_moving_fill * size_of(box) ** 2 else None

    def _is_duplicate(self, sighting: Sighting) -> bool:
        box = sighting.box
        for object_id in self._manager.in_view:
            identity = self._manager.identities[object_id]
            other = identity.box_on(self._index)
            is_marked = identity.origin == "user" and identity.undetected_s > 0
            if is_marked and _shared_fraction(box, other) >= DETECTIONS.duplicate_fraction:
                return True
            if iou(box, other) > DETECTIONS.duplicate_iou:
                return True
        return False

    def _outline(self, sighting: Sighting, object_id: int = 0) -> Outline | None:
        """The object in a detection's box, less what hides it."""
        manager, box = self._manager, current_box(sighting, self._views)
        others = manager.overlapping(box, object_id)
        outline = None if others else self._foreground_in(box)
        if outline is None:
            view = current_view(sighting, self._views)
            outline = self._outliner(
                Start(0, box=_in_frame(box, manager.tick.size), label=sighting.label or ""), view
            )
        in_front = [n for n in others if _is_in_front(manager.identities[n], box)]
        outline = without(outline, [manager.tracks[n].outline for n in in_front])
        if (
            outline.area_px2
            < DETECTIONS.min_shown * size_of(_in_frame(box, manager.tick.size)) ** 2
        ):
            return None
        return outline.trimmed()

    def _foreground_in(self, box: Box) -> Outline | None:
        regions = [each for each in self._manager.seen.regions if common_area(each.box, box)]
        if not regions:
            return None
        outline = within(outline_of_regions(regions), box)
        is_enough = outline.area_px2 > DETECTIONS.min_foreground * size_of(box) ** 2
        return outline if is_enough and _fits(outline.box, box, is_hidden=False) else None

    def _take_pixels(self, object_id: int) -> None:
        """Split a new outline off the outlines that had covered it."""
        manager, outline = self._manager, self._manager.tracks[object_id].outline
        is_exempt = manager.fraction_of(outline, manager.seen.foreground) < 0.5
        manager.change(object_id, start_outline=outline if is_exempt else None)
        for other in manager.overlapping(outline.box, object_id):
            before = manager.tracks[other].outline
            after = without(before, [outline])
            if not after.area_px2:
                manager.lose(other)
            elif after.area_px2 < 0.9 * before.area_px2:
                manager.restart(other, after.trimmed())


def _shared_fraction(one: Box, other: Box) -> float:
    """Of the smaller box."""
    return common_area(one, other) / min(size_of(one), size_of(other)) ** 2


def _carried(box: Box, source: Box, target: Box) -> Box:
    (x, y), (u, v) = centre_of(source), centre_of(target)
    return shifted(box, u - x, v - y)


def _in_frame(box: Box, size: tuple[int, int]) -> Box:
    x, y = (min(max(box[n], 0), size[n] - 2) for n in (0, 1))
    right, bottom = (min(box[n] + box[n + 2], size[n]) for n in (0, 1))
    return x, y, max(right - x, 2), max(bottom - y, 2)


def _is_in_front(identity: Identity, box: Box) -> bool:
    """A user's object keeps its pixels, and so does a detected one that stands lower."""
    if identity.origin == "user":
        return True
    return identity.origin == "detector" and sum(identity.box[1::2]) > sum(box[1::2])


def _fits(outline_box: Box, box: Box, is_hidden: bool) -> bool:
    margin = DETECTIONS.box_margin * size_of(box)
    if covered_fraction(outline_box, padded(box, margin)) < DETECTIONS.min_inside:
        return False
    longer = 2 if box[2] > box[3] else 3
    spans = outline_box[longer] > DETECTIONS.min_span * box[longer]
    return spans and (is_hidden or iou(outline_box, box) > DETECTIONS.min_iou)
