"""What moving regions do to the objects: they correct them and, with `--auto`, start them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from contourflow.algorithms.detection.regions import Region
from contourflow.algorithms.detection.scene import scene_window
from contourflow.algorithms.geometry.affine import transform_box
from contourflow.algorithms.geometry.boxes import covered_fraction, iou, padded, size_of
from contourflow.algorithms.outline import Outline, signed_distance
from contourflow.algorithms.window import Window
from contourflow.settings import Settings
from contourflow.tracking.association import Candidate, Sighting, associate, colours_in
from contourflow.tracking.foreground import Share, overlap_px2, share_regions
from contourflow.tracking.from_detections import Outliner
from contourflow.tracking.identity import IDENTITY, Identity
from contourflow.tracking.manager import TrackManager
from contourflow.tracking.outlines import outline_of_regions, snapped_to_edges, within, without
from contourflow.tracking.types import Cut, Ports, Start, Track


@dataclass(frozen=True, slots=True, kw_only=True)
class MotionParams:
    min_overlap: float = 0.75  # Of an outline with its regions. Under it, they replace it.
    min_detected_iou: float = 0.5  # With a detected object's full box, for regions to do that.
    piece_age_s: float = 0.4  # An object this young that joins a larger one was a piece of it.
    unseen_s: float = 0.3  # For which an outline may lie on known background.
    hidden_s: float = 3.0  # For which a lost object may be in another's region.
    min_shown: float = 0.4  # Of its usual area, for it to come back there.
    max_covered: float = 0.6  # Of a new object's box, by another's full box.
    # Regions are outline enough if the scene's cells are this fine, or the object this many across.
    fine_cell_px: float = 2.0
    min_cells: float = 10.0
    reach_cells: float = 1.5  # Beyond an outline's expected place in a shared region.
    edge_margin: float = 0.15  # In sizes.
    edge_cells: int = 112 * 112
    flow_overlap: float = 0.2  # Of the smaller of a region of flow and an outline.


MOTION = MotionParams()


class MotionEvidence:
    def __init__(self, manager: TrackManager, settings: Settings, inputs: Ports) -> None:
        self._manager, self._views, self._view = manager, inputs["views"], inputs["views"]["scene"]
        is_over = settings.auto.mode == "once" and manager.motion_started
        self._starts = "regions" in inputs and not is_over
        self._as_boxes = settings.auto.finder == "rectangles"
        self._isolates = settings.levelset.force == "fused"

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
                self._isolate(self._start(Identity.first("motion", region.box), outline))

    def use_flow(self, regions: Sequence[Region], outliner: Outliner) -> None:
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
                outline = outliner(start, self._views[f"region {regions.index(region)}"])
                first = Identity.first("motion", outline.box)
                self._start(replace(first, confirmed=False, start_outline=outline), outline)

    def _correct(self, object_id: int, share: Share) -> None:
        manager = self._manager
        identity, track = manager.identities[object_id], manager.tracks[object_id]
        others = [n for n in share.companions if n in manager.tracks]
        if identity.origin == "motion":
            manager.change(object_id, missed_s=0.0)
            if share.regions[0].travels:
                manager.change(object_id, confirmed=True)
            if self._is_piece(object_id, others):
                manager.remove(object_id)
                return
        hides = self._reveal(share, [object_id, *others])
        if hides or others:
            if track.isolated:
                manager.follow_to(object_id, self._nearest_part(object_id, share, others))
            return
        if track.isolated:
            manager.follow_to(object_id, self._outline(share.regions, object_id))
        elif identity.origin == "motion" or iou(share.box, identity.box) > MOTION.min_detected_iou:
            if _overlap(track.outline, share) < MOTION.min_overlap:
                manager.restart(object_id, outline_of_regions(share.regions))
        if identity.origin == "motion":
            self._measure(object_id, share)

    def _is_piece(self, object_id: int, others: list[int]) -> bool:
        areas = {n: self._manager.tracks[n].outline.area_px2 for n in (object_id, *others)}
        is_young = self._manager.identities[object_id].age_s < MOTION.piece_age_s
        return is_young and any(n < object_id and areas[n] > areas[object_id] for n in others)

    def _measure(self, object_id: int, share: Share) -> None:
        """For an object that has its regions to itself."""
        manager, identity = self._manager, self._manager.identities[object_id]
        if identity.visible >= IDENTITY.clear_area[0]:
            identity = replace(identity, filter=identity.filter.with_detection(share.box))
            if identity.wants_colours:
                identity = identity.with_colours(colours_in(self._view, share.box))
            manager.identities[object_id] = identity
        self._isolate(object_id)

    def _isolate(self, object_id: int) -> None:
        """Spare an object the segmenter, if the scene's cells are fine enough for it."""
        size_px, cell_px = (
            size_of(self._manager.identities[object_id].box),
            self._view.window.cell_px,
        )
        if self._isolates and (
            cell_px < MOTION.fine_cell_px or size_px > MOTION.min_cells * cell_px
        ):
            self._manager.isolated.add(object_id)

    def _outline(self, regions: Sequence[Region], object_id: int) -> Outline:
        outline, view = outline_of_regions(regions), self._views.get(f"edge {object_id}")
        if view is None or covered_fraction(outline.box, view.window.box) < 1 - 1e-6:
            return outline
        snapped = snapped_to_edges(outline, view)
        return snapped if snapped.area_px2 else outline

    def _nearest_part(self, object_id: int, share: Share, others: list[int]) -> Outline:
        """What is an object's of a shared region, by where each was expected."""
        manager, whole = self._manager, outline_of_regions(share.regions)
        own, *rest = (
            signed_distance(manager.tracks[n].outline.on(whole.window) < 0)
            for n in (object_id, *others)
        )
        phi = np.max(
            [whole.phi, own - MOTION.reach_cells, *((own - each) / 2 for each in rest)], axis=0
        )
        part = Outline(whole.window, phi)
        return part.trimmed() if part.area_px2 else manager.tracks[object_id].outline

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
            if identity.missed_s > MOTION.unseen_s or manager.tracks[object_id].isolated:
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

    def _start(self, identity: Identity, outline: Outline) -> int:
        self._manager.motion_started = True
        colours = colours_in(self._view, outline.box)
        return self._manager.start(identity.with_colours(colours), outline)


def edge_cuts(tracks: Sequence[Track], inputs: Ports) -> dict[str, Cut]:
    """Finer views of the isolated objects, where the scene's cells are too coarse for an edge."""
    cell_px = scene_window(inputs["tick"].size).cell_px
    cuts = {}
    for track in tracks:
        if track.isolated and cell_px >= MOTION.fine_cell_px:
            box = transform_box(inputs["motions"][track.id].matrix, track.outline.box)
            around = padded(box, MOTION.edge_margin * size_of(box) + 2 * cell_px)
            window = Window.over(around, MOTION.edge_cells, finest_px=max(cell_px / 2.5, 1.0))
            cuts[f"edge {track.id}"] = Cut(window)
    return cuts


def _overlap(outline: Outline, share: Share) -> float:
    common = sum(overlap_px2(region, outline) for region in share.regions)
    union = outline.area_px2 + sum(region.area_px2 for region in share.regions) - common
    # A speck left on the background hardly changes the overlap, but stretches the box.
    return min(common / union, (size_of(share.box) / size_of(outline.box)) ** 2)
