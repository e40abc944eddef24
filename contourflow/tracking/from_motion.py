"""What moving regions do to the objects: they correct them and, with `--auto`, start them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from contourflow.algorithms.geometry.affine import transform_box
from contourflow.algorithms.geometry.boxes import centre_of, covered_fraction, padded, size_of
from contourflow.algorithms.outline import Outline
from contourflow.algorithms.scene.model import scene_window
from contourflow.algorithms.scene.regions import Region
from contourflow.algorithms.window import Window, recrop
from contourflow.settings import Settings
from contourflow.tracking.association import Candidate, Sighting, associate, colours_in
from contourflow.tracking.box_filter import BoxFilter
from contourflow.tracking.foreground import (
    SHARING,
    Share,
    is_fast,
    overlap_px2,
    share_regions,
)
from contourflow.tracking.from_detections import Outliner
from contourflow.tracking.groups import split_region
from contourflow.tracking.identity import IDENTITY, Identity
from contourflow.tracking.manager import TrackManager
from contourflow.tracking.outlines import (
    outline_of_regions,
    placed,
    snapped_to_edges,
    without,
)
from contourflow.tracking.types import Cut, Ports, Start, Track


@dataclass(frozen=True, slots=True, kw_only=True)
class MotionParams:
    min_known: float = 0.95  # Of an outline's background, for regions to replace it.
    min_parted: float = 0.3  # Of a stray region, on the outline from which it parts.
    step_back: float = 0.1  # In sizes.
    step_back_cells: float = 4.0
    leaving_sizes_s: float = 0.5
    min_overlap: float = 0.75  # Of an outline with its regions. Under it, they replace it.
    piece_age_s: float = 0.4  # An object this young that joins a far larger one was a piece of it.
    piece_fraction: float = 0.4
    unseen_s: float = 0.3  # For which an outline may lie on known background.
    hidden_s: float = 1.5  # For this long after it lay on a region, a lost object may be in one.
    # Of its usual area, for an object in a group to stay in view, and to come back.
    min_shown: tuple[float, float] = (0.1, 0.3)
    min_group_area: float = 1.15  # Of its most visible object's usual area.
    fit_doubt: float = 1.0  # Of its place in a group.
    max_covered: float = 0.6  # Of a new object's box, by another's full box.
    # Regions are outline enough if the scene's cells are this fine, or the object this many across.
    fine_cell_px: float = 2.0
    min_cells: float = 8.0
    edge_margin: float = 0.15  # In sizes.
    edge_cells: int = 112 * 112
    flow_overlap: float = 0.2  # Of the smaller of a region of flow and an outline.


MOTION = MotionParams()


class MotionEvidence:
    def __init__(self, manager: TrackManager, settings: Settings, inputs: Ports) -> None:
        self._manager, self._views, self._view = manager, inputs["views"], inputs["views"]["scene"]
        is_over = settings.auto.mode == "once" and manager.motion_started
        self._starts = "regions" in inputs and not is_over
        self._before: dict[int, Track] = {track.id: track for track in inputs["tracks"]}
        self._as_boxes = settings.auto.finder == "rectangles"
        self._spares_segmenter = settings.levelset.force == "fused"

    def use_foreground(self) -> None:
        """On a fixed camera."""
        manager = self._manager
        if not self._starts and all(each.origin == "user" for each in manager.identities.values()):
            return
        in_view, expected = manager.in_view, self._expected()
        shares, strays = share_regions(manager.seen.regions, expected, manager.identities)
        # A lost object is only taken to be behind another. Alone, it must look like itself.
        strays += [each.regions[0] for each in shares if not in_view.keys() & each.ids]
        shares = [each for each in shares if in_view.keys() & each.ids]
        strays = self._claim(strays, shares)
        strays = [self._part_from(region, shares, expected) for region in strays]
        for share in shares:
            self._use(share)
        for object_id in manager.tracks.keys() - {n for share in shares for n in share.ids}:
            self._miss(object_id)
        for object_id in [n for n in manager.in_view if self._has_stepped_back(n)]:
            manager.remove(object_id)
        for region in strays:
            if self._may_start(region) and not _is_leaving(region, manager.tick.size):
                identity = Identity.first("motion", region.box, region.velocity)
                self._keep(self._start(identity, outline_of_regions([region])))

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
        shares: list[Share] = []
        for region in self._claim(strays, shares):
            if self._may_start(region):
                start = (
                    Start(0, box=region.box) if self._as_boxes else Start(0, rough=region.outline)
                )
                outline = outliner(start, self._views[f"region {regions.index(region)}"])
                first = Identity.first("motion", outline.box)
                self._start(replace(first, confirmed=False, start_outline=outline), outline)
        for share in shares:
            manager.restart(share.ids[0], outline_of_regions(share.regions))

    def _expected(self) -> dict[int, Outline]:
        """Where each object lies, hidden parts and all."""
        outlines = {}
        for n, track in self._manager.tracks.items():
            identity, is_lost = self._manager.identities[n], track.status == "lost"
            is_hidden = is_lost and identity.missed_s < MOTION.hidden_s
            if identity.image is not None and identity.shape and (track.by_foreground or is_hidden):
                outlines[n] = placed(identity.shape, identity.box)
            elif not is_lost:
                outlines[n] = track.outline
        return outlines

    def _claim(self, strays: list[Region], shares: list[Share]) -> list[Region]:
        """Give strays to the objects that have no region of their own, and return the rest."""
        manager = self._manager
        homes = {n: share for share in shares for n in share.ids}
        seeking = [n for n in manager.tracks if self._seeks(n, homes.get(n))]
        if not (seeking and strays):
            return strays
        candidates = [Candidate(manager.identities[n], manager.identities[n].box) for n in seeking]
        sightings = [Sighting(each.box, colours_in(self._view, each.box)) for each in strays]
        claimed, matches = [], associate(candidates, sightings, manager.tick.size)
        for at, matched in product(range(len(seeking)), range(len(strays))):
            is_free = at not in matches and matched not in matches.values()
            if is_free and self._shows_part_of(strays[matched], seeking[at]):
                matches[at] = matched
        for at, matched in matches.items():
            object_id, region = seeking[at], strays[matched]
            if object_id in homes:
                if len(homes[object_id].ids) == 1:
                    continue
                homes[object_id].ids.remove(object_id)
            manager.relocate(object_id, region.box)
            shares.append(Share([region], [object_id]))
            claimed.append(region)
        return [region for region in strays if region not in claimed]

    def _shows_part_of(self, region: Region, object_id: int) -> bool:
        """Whether a stray lies where an object without a region of its own is expected."""
        identity = self._manager.identities[object_id]
        inside = covered_fraction(region.box, identity.box) * (identity.origin == "motion")
        if identity.lost_s:
            return region.travels and inside >= MOTION.max_covered
        is_large = region.area_px2 > MOTION.piece_fraction * identity.usual_area_px2
        return is_large and inside >= MOTION.min_parted

    def _seeks(self, object_id: int, home: Share | None) -> bool:
        identity, track = self._manager.identities[object_id], self._manager.tracks[object_id]
        if track.status == "lost":
            is_believed = identity.origin == "detector" and self._manager.is_believed(identity)
            return identity.origin == "motion" or is_believed
        return track.by_foreground and (home is None or len(home.ids) > 1)

    def _part_from(
        self, region: Region, shares: list[Share], expected: dict[int, Outline]
    ) -> Region:
        """A stray on an object's outline was a second object in it. Gives the second one's region.

        The id goes on with the one that leads, so that it never steps back over a line.
        """
        for share in shares:
            identity = self._manager.identities[share.ids[0]]
            outline = expected.get(share.ids[0])
            if outline is None or len(share.ids) > 1 or identity.origin != "motion":
                continue
            is_on = overlap_px2(region, outline) >= MOTION.min_parted * region.area_px2
            if is_on and self._is_on_known(outline):
                ahead = np.subtract(centre_of(region.box), centre_of(share.box))
                is_large = region.area_px2 > MOTION.piece_fraction * share.area_px2
                if is_large and ahead @ identity.filter.velocity > 0:
                    region, share.regions[:] = share.regions[0], [region]
                fill = share.area_px2 / size_of(share.box) ** 2
                self._manager.change(share.ids[0], filter=identity.filter.at(share.box), fill=fill)
        return region

    def _use(self, share: Share) -> None:
        manager = self._manager
        for object_id in [n for n in share.ids if manager.identities[n].origin == "motion"]:
            if len(share.ids) == 1:
                manager.change(object_id, missed_s=0.0)
            if share.regions[0].travels:
                manager.change(object_id, confirmed=True)
            if self._is_piece(object_id, share):
                manager.remove(object_id)
                share.ids.remove(object_id)
        if len(share.ids) == 1:
            self._use_alone(share.ids[0], share)
        else:
            self._use_together(share)

    def _is_piece(self, object_id: int, share: Share) -> bool:
        identities = self._manager.identities
        largest = max(identities[n].usual_area_px2 for n in share.ids)
        is_small = identities[object_id].usual_area_px2 < MOTION.piece_fraction * largest
        return is_small and identities[object_id].age_s < MOTION.piece_age_s

    def _use_alone(self, object_id: int, share: Share) -> None:
        manager = self._manager
        identity, track = manager.identities[object_id], manager.tracks[object_id]
        if identity.origin == "user":
            return
        if not (track.by_foreground or track.status == "lost" or self._is_on_known(track.outline)):
            return
        if track.by_foreground or track.status == "lost":
            outline = self._snapped(outline_of_regions(share.regions), object_id)
            if is_fast(share.regions[0]):
                # Near the camera, a vehicle grows and speeds up faster than the filter follows.
                measured = BoxFilter.first(share.box, share.regions[0].velocity)
                fill = share.area_px2 / size_of(share.box) ** 2
                manager.change(object_id, filter=measured, fill=fill)
            manager.follow_to(object_id, outline)
        elif identity.origin == "motion" and _overlap(track.outline, share) < MOTION.min_overlap:
            manager.restart(object_id, outline_of_regions(share.regions))
        if identity.origin == "motion":
            self._keep(object_id)

    def _is_on_known(self, outline: Outline) -> bool:
        """Where an object has stood since the start, the foreground shows nothing of it."""
        return self._manager.fraction_of(outline, self._manager.seen.known) > MOTION.min_known

    def _use_together(self, share: Share) -> None:
        manager = self._manager
        tracks = {n: manager.tracks[n] for n in share.ids}
        members = {
            n: manager.identities[n]
            for n, track in tracks.items()
            if track.by_foreground or track.status == "lost"
        }
        if not members:
            return
        others = [track.outline for n, track in tracks.items() if n not in members]
        region = without(outline_of_regions(share.regions), others)
        parts = split_region(region, members, self._view)
        areas = {n: part.outline.area_px2 if part.outline else 0.0 for n, part in parts.items()}
        largest = max(parts, key=lambda n: areas[n] * (1 + (tracks[n].status != "lost")))
        # With no room for a second object, the rest are hidden, or were never here.
        is_single = region.area_px2 < MOTION.min_group_area * members[largest].usual_area_px2
        for object_id, part in parts.items():
            identity, is_lost = members[object_id], tracks[object_id].status == "lost"
            manager.change(object_id, filter=identity.filter.with_place(part.box, MOTION.fit_doubt))
            least_px2 = MOTION.min_shown[is_lost] * identity.usual_area_px2
            if (
                part.outline is None
                or areas[object_id] < least_px2
                or (is_single and object_id != largest)
            ):
                manager.change(object_id, missed_s=identity.missed_s + manager.step_s)
                manager.lose(object_id)
            else:
                manager.change(object_id, missed_s=0.0)
                manager.follow_to(object_id, self._snapped(part.outline, object_id), is_part=True)
                manager.by_foreground.add(object_id)

    def _keep(self, object_id: int) -> None:
        """For an object that has its regions to itself: learn it, and spare it the segmenter."""
        manager, identity = self._manager, self._manager.identities[object_id]
        outline, cell_px = manager.tracks[object_id].outline, self._view.window.cell_px
        size_px = size_of(identity.box)
        if identity.visible >= IDENTITY.clear_area[0]:
            identity = replace(identity, filter=identity.filter.with_detection(outline.box))
            if identity.wants_colours:
                identity = identity.with_colours(colours_in(self._view, outline.box))
            is_fine = cell_px < MOTION.fine_cell_px or size_px > MOTION.min_cells * cell_px
            if self._spares_segmenter and is_fine:
                window = Window.over(outline.window.box, MOTION.edge_cells, finest_px=cell_px)
                identity = identity.with_image(outline, recrop(self._view, window))
            manager.identities[object_id] = identity
        if identity.image is not None:
            manager.by_foreground.add(object_id)

    def _snapped(self, outline: Outline, object_id: int) -> Outline:
        view = self._views.get(f"edge {object_id}")
        if view is None or covered_fraction(outline.box, view.window.box) < 1 - 1e-6:
            return outline
        snapped = snapped_to_edges(outline, view)
        return snapped if snapped.area_px2 else outline

    def _miss(self, object_id: int) -> None:
        manager, identity = self._manager, self._manager.identities[object_id]
        track = manager.tracks[object_id]
        if identity.origin != "motion":
            return
        if track.status == "lost" or manager.fraction_of(track.outline, manager.seen.known) > 0.5:
            manager.change(object_id, missed_s=identity.missed_s + manager.step_s)
            if identity.missed_s > MOTION.unseen_s or track.by_foreground:
                manager.lose(object_id)

    def _has_stepped_back(self, object_id: int) -> bool:
        """A fast object cannot turn back at once. Its outline has passed to what follows it."""
        manager, before = self._manager, self._before.get(object_id)
        if before is None or not before.by_foreground or not self._starts:
            return False
        size_px, speed = size_of(before.outline.box), math.hypot(*before.velocity_px_s)
        if speed < SHARING.fast_sizes_s * size_px:
            return False
        step = np.subtract(manager.tracks[object_id].outline.centroid, before.outline.centroid)
        least_px = max(
            MOTION.step_back * size_px, MOTION.step_back_cells * self._view.window.cell_px
        )
        return bool(step @ before.velocity_px_s / speed < -least_px)

    def _may_start(self, region: Region) -> bool:
        manager = self._manager
        if not (self._starts and region.travels and manager.may_start(region.box)):
            return False
        boxes = [manager.identities[n].box for n in manager.in_view]
        boxes += [track.outline.box for track in manager.in_view.values()]
        return all(covered_fraction(region.box, box) < MOTION.max_covered for box in boxes)

    def _start(self, identity: Identity, outline: Outline) -> int:
        self._manager.motion_started = True
        colours = colours_in(self._view, outline.box)
        return self._manager.start(identity.with_colours(colours), outline)


def edge_cuts(tracks: Sequence[Track], inputs: Ports) -> dict[str, Cut]:
    """Finer views of the foreground's objects, if the scene's cells are too coarse for an edge."""
    cell_px = scene_window(inputs["tick"].size).cell_px
    cuts = {}
    for track in tracks:
        if track.by_foreground and cell_px >= MOTION.fine_cell_px:
            box = transform_box(inputs["motions"][track.id].matrix, track.outline.box)
            around = padded(box, MOTION.edge_margin * size_of(box) + 2 * cell_px)
            window = Window.over(around, MOTION.edge_cells, finest_px=max(cell_px / 2.5, 1.0))
            cuts[f"edge {track.id}"] = Cut(window)
    return cuts


def _is_leaving(region: Region, frame_size: tuple[int, int]) -> bool:
    """What is first seen on its way out is mostly the last piece or the shadow of an object."""
    (x, y, width, height), (across, down) = region.box, region.velocity
    gaps = x, frame_size[0] - x - width, y, frame_size[1] - y - height
    least = MOTION.leaving_sizes_s * size_of(region.box)
    sides = zip(gaps, (-across, across, -down, down), strict=True)
    return any(gap < 2 * region.window.cell_px and speed > least for gap, speed in sides)


def _overlap(outline: Outline, share: Share) -> float:
    common = sum(overlap_px2(region, outline) for region in share.regions)
    union = outline.area_px2 + share.area_px2 - common
    # A speck left on the background hardly changes the overlap, but stretches the box.
    return min(common / union, (size_of(share.box) / size_of(outline.box)) ** 2)
