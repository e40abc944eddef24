"""What moving regions do to the objects: they correct them and, with `--auto`, start them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from contourflow.algorithms.detection.regions import Region
from contourflow.algorithms.geometry.boxes import covered_fraction, iou, size_of
from contourflow.algorithms.outline import Outline
from contourflow.algorithms.window import View
from contourflow.settings import AutoSettings
from contourflow.tracking.association import Candidate, Sighting, associate, colours_in
from contourflow.tracking.foreground import Share, overlap_px2, share_regions
from contourflow.tracking.from_detections import Outliner
from contourflow.tracking.identity import Identity
from contourflow.tracking.manager import TrackManager
from contourflow.tracking.outlines import outline_of_regions, within, without
from contourflow.tracking.types import Start


@dataclass(frozen=True, slots=True, kw_only=True)
class MotionParams:
    min_overlap: float = 0.75  # Of an outline with its regions. Under it, they replace it.
    min_detected_iou: float = 0.5  # With a detected object's full box, for regions to do that.
    piece_age_s: float = 0.4  # An object this young that joins a larger one was a piece of it.
    unseen_s: float = 0.3  # For which an outline may lie on known background.
    hidden_s: float = 3.0  # For which a lost object may be in another's region.
    min_shown: float = 0.4  # Of its usual area, for it to come back there.
    max_covered: float = 0.6  # Of a new object's box, by another's full box.
    flow_overlap: float = 0.2  # Of the smaller of a region of flow and an outline.


MOTION = MotionParams()


class MotionEvidence:
    def __init__(self, manager: TrackManager, view: View, auto: AutoSettings | None) -> None:
        """`view` shows the whole frame. Without `auto`, motion starts nothing."""
        self._manager, self._view = manager, view
        self._starts = auto is not None and not (auto.mode == "once" and manager.motion_started)
        self._as_boxes = auto is not None and auto.finder == "rectangles"

    def use_foreground(self) -> None:
        """On a fixed camera."""
        manager = self._manager
        if not self._starts and all(each.origin == "user" for each in manager.identities.values()):
            return
        outlines = {n: track.outline for n, track in manager.in_view.items()}
        boxes = {n: manager.identities[n].box for n in outlines}
        shares = share_regions(manager.seen.regions, outlines, boxes)
        for object_id in outlines:
            if manager.identities[object_id].origin == "user":
                continue
            if share := shares.by_id.get(object_id):
                self._correct(object_id, share)
            else:
                self._miss(object_id)
        for region in self._revive(shares.strays):
            if self._may_start(region):
                outline = outline_of_regions([region])
                self._start(Identity.first("motion", region.box), outline)

    def use_flow(
        self, regions: Sequence[Region], views: dict[str, View], outliner: Outliner
    ) -> None:
        manager, strays = self._manager, []
        for region in regions:
            explaining = [
                n
                for n, track in manager.in_view.items()
                if overlap_px2(region, track.outline)
                > MOTION.flow_overlap * min(region.area_px2, track.outline.area_px2)
            ]
            for object_id in explaining:
                manager.change(object_id, confirmed=True)
            if not explaining:
                strays.append(region)
        for region in self._revive(strays):
            if self._may_start(region):
                start = (
                    Start(0, box=region.box) if self._as_boxes else Start(0, rough=region.outline)
                )
                outline = outliner(start, views[f"region {regions.index(region)}"])
                first = Identity.first("motion", outline.box)
                self._start(replace(first, confirmed=False, start_outline=outline), outline)

    def _correct(self, object_id: int, share: Share) -> None:
        manager = self._manager
        identity, outline = manager.identities[object_id], manager.tracks[object_id].outline
        if identity.origin == "motion":
            confirmed = identity.confirmed or share.regions[0].travels
            manager.change(object_id, missed_s=0.0, confirmed=confirmed)
        others = [n for n in share.companions if n in manager.tracks]
        if (
            identity.origin == "motion"
            and identity.age_s < MOTION.piece_age_s
            and any(
                n < object_id and manager.tracks[n].outline.area_px2 > outline.area_px2
                for n in others
            )
        ):
            manager.remove(object_id)
            return
        if self._reveal(share, [object_id, *others]) or others:
            return
        if identity.origin == "motion":
            identity = manager.identities[object_id]
            identity = replace(identity, filter=identity.filter.with_detection(share.box))
            if identity.wants_colours:
                identity = identity.with_colours(colours_in(self._view, share.box))
            manager.identities[object_id] = identity
        elif iou(share.box, identity.box) < MOTION.min_detected_iou:
            return
        common = sum(overlap_px2(region, outline) for region in share.regions)
        union = outline.area_px2 + sum(region.area_px2 for region in share.regions) - common
        # A speck left on the background hardly changes the overlap, but stretches the box.
        if (
            min(common / union, (size_of(share.box) / size_of(outline.box)) ** 2)
            < MOTION.min_overlap
        ):
            manager.restart(object_id, outline_of_regions(share.regions))

    def _reveal(self, share: Share, owners: list[int]) -> bool:
        """Whether a lost object is expected in a region. It gets what the owners leave of it."""
        manager, region, expected = self._manager, share.regions[0], False
        for object_id in self._lost():
            identity = manager.identities[object_id]
            if (
                identity.lost_s > MOTION.hidden_s
                or covered_fraction(identity.box, region.box) < 0.5
            ):
                continue
            expected, taken = True, [manager.tracks[n].outline for n in owners]
            rest = within(without(outline_of_regions([region]), taken), identity.box)
            if rest.area_px2 > MOTION.min_shown * identity.usual_area_px2:
                manager.restart(object_id, rest.trimmed())
                owners = [*owners, object_id]
        return expected

    def _miss(self, object_id: int) -> None:
        manager, identity = self._manager, self._manager.identities[object_id]
        outline = manager.tracks[object_id].outline
        if identity.origin == "motion" and manager.fraction_of(outline, manager.seen.known) > 0.5:
            manager.change(object_id, missed_s=identity.missed_s + manager.step_s)
            if identity.missed_s > MOTION.unseen_s:
                manager.lose(object_id)

    def _lost(self) -> list[int]:
        """The lost objects that motion may bring back: not those that a detector denies."""
        manager = self._manager
        return [
            n
            for n, each in manager.identities.items()
            if manager.tracks[n].status == "lost"
            and (
                each.origin == "motion" or (each.origin == "detector" and manager.is_believed(each))
            )
        ]

    def _revive(self, regions: Sequence[Region]) -> list[Region]:
        """Give regions to the lost objects that they match, and return the rest."""
        manager, lost = self._manager, self._lost()
        if not lost:
            return list(regions)
        candidates = [Candidate(manager.identities[n], manager.identities[n].box) for n in lost]
        sightings = [Sighting(each.box, colours_in(self._view, each.box)) for each in regions]
        matches = associate(candidates, sightings, manager.tick.size)
        for at, matched in matches.items():
            object_id, region = lost[at], regions[matched]
            manager.relocate(object_id, region.box)
            identity = manager.identities[object_id]
            manager.change(object_id, filter=identity.filter.with_detection(region.box))
            if identity.origin == "motion":
                manager.change(object_id, missed_s=0.0)
            manager.restart(object_id, outline_of_regions([region]))
        return [region for at, region in enumerate(regions) if at not in matches.values()]

    def _may_start(self, region: Region) -> bool:
        manager = self._manager
        if not (self._starts and region.travels and manager.may_start(region.box)):
            return False
        boxes = (manager.identities[n].box for n in manager.in_view)
        return all(covered_fraction(region.box, box) < MOTION.max_covered for box in boxes)

    def _start(self, identity: Identity, outline: Outline) -> None:
        self._manager.start(identity.with_colours(colours_in(self._view, outline.box)), outline)
        self._manager.motion_started = True
