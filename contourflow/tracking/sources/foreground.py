"""Measurements from moving regions: an object's pieces are joined, and groups are found."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from contourflow.algorithms.arrays import Box
from contourflow.algorithms.geometry.affine import transform_box
from contourflow.algorithms.geometry.boxes import (
    centre_of,
    common_area,
    covered_fraction,
    enclosing,
    moved_over,
    padded,
    size_of,
)
from contourflow.algorithms.outline import Outline
from contourflow.algorithms.scene.grid import scene_window
from contourflow.algorithms.scene.regions import Region
from contourflow.algorithms.window import View, Window, recrop
from contourflow.tracking.colours import colours_in
from contourflow.tracking.life_cycle.population import SILENT_S, Population
from contourflow.tracking.measurement import Measurement
from contourflow.tracking.outlines import (
    outline_of_regions,
    placed,
    shared_area,
    snapped_to_edges,
)
from contourflow.tracking.sources.specks import is_speck, speck_on, widened
from contourflow.tracking.types import Cut, Ports, Start, Track


@dataclass(frozen=True, slots=True, kw_only=True)
class RegionParams:
    min_overlap: float = 0.15  # Of the smaller of a region and an object, for the two to belong.
    piece_in_box: float = 0.6
    max_gap: float = 0.2  # Between two pieces, in their sizes.
    max_fast_piece: float = 0.25  # Of the main piece's area.
    parting_s: float = 0.7
    max_dark_gap: float = 5.0  # Where it is too dark to see what joins them.
    dark: int = 50  # In grey levels.
    same_velocity: float = 0.25  # As a fraction of the speed.
    min_group_area: float = 1.15  # Of its largest object's usual area.
    edge_cells: int = 112 * 112


REGIONS = RegionParams()


@dataclass(frozen=True, slots=True, eq=False)
class _Cluster:
    regions: list[Region]
    keys: list[int]  # Of the known objects that lie on it.

    @property
    def box(self) -> Box:
        return enclosing(region.box for region in self.regions)


def foreground_measurements(
    life: Population, views: Mapping[str, View], travel: bool
) -> list[Measurement]:
    """`travel` says that all regions are of things that travel at some time in the video."""
    found = []
    for cluster in _joined(life, _clusters(life, life.scene.regions), views["scene"]):
        outline = outline_of_regions(cluster.regions)
        if outline.area_px2 and len(cluster.keys) > 1 and is_speck(outline):
            # It is too small to split, or to tell by its colours.
            key = min(cluster.keys, key=lambda key: life.targets[key].lost_s)
            found.append(replace(region_measurement(life, outline, key, views), is_sure=True))
        elif outline.area_px2 and len(cluster.keys) > 1:
            # The segmenter outlines a group's members. The region only says that they are in it.
            for key in _members(life, cluster.keys, outline):
                box = moved_over(life.targets[key].box, outline.box)
                found.append(region_measurement(life, None, key, views, box))
        elif outline.area_px2:
            found.append(region_measurement(life, outline, next(iter(cluster.keys), None), views))
    return [replace(each, is_sure=each.owner is None) for each in found] if travel else found


def region_measurement(
    life: Population,
    outline: Outline | None,
    owner: int | None,
    views: Mapping[str, View],
    full_box: Box | None = None,
) -> Measurement:
    """A `full_box` says that the outline, if there is one, was cut from a group for its owner."""
    view = None if owner is None else views.get(f"edge {life.targets[owner].id}")
    if not (outline and view and covered_fraction(outline.box, view.window.box) > 1 - 1e-6):
        view = None
    exact = None
    if outline and not full_box and is_speck(outline):
        exact, outline = speck_on(view, outline) if view else outline, widened(outline)
    elif outline and view and (snapped := snapped_to_edges(outline, view)).area_px2:
        outline = snapped
    box = full_box or (outline.box if outline else None)
    assert box is not None
    return Measurement(
        source="foreground",
        index=life.tick.index,
        box=box,
        colours=colours_in(views["scene"], outline.box, outline) if outline else None,
        outline=outline,
        exact=exact,
        owner=owner,
        is_part=full_box is not None,
    )


def _members(life: Population, keys: list[int], group: Outline) -> list[int]:
    """With no room for a second object, those without an outline are hidden, or were never here."""
    largest_px2 = max(life.targets[key].usual_area_px2 for key in keys)
    has_room = group.area_px2 > REGIONS.min_group_area * largest_px2
    return [key for key in keys if has_room or key in life.shown] or keys


def flow_measurements(
    life: Population, inputs: Ports, outline_of: Callable[[Start, View], Outline], as_boxes: bool
) -> list[Measurement]:
    """Flow gives no more than a rough place, so a region on a known object only supports it."""
    views, found, options = inputs["views"], [], inputs.get("options")
    places = options.count - len(life.keys) if options and options.count else math.inf
    for number, region in enumerate(inputs["regions"]):
        start = Start(0, box=region.box) if as_boxes else Start(0, rough=region.outline)
        view = views[f"region {number}"]
        measurement = Measurement(
            source="flow",
            index=life.tick.index,
            box=region.box,
            colours=colours_in(view, region.box, region.outline),
            outliner=lambda _, start=start, view=view: outline_of(start, view),  # type: ignore[misc]
        )
        owners = [
            key
            for key in life.in_view
            if (outline := life.shown[key].outline)
            and _share(region, outline) > REGIONS.min_overlap
        ]
        found += [replace(measurement, owner=key, is_part=True) for key in owners]
        if not owners and places > 0:
            found, places = [*found, measurement], places - 1
    return found


def edge_cuts(tracks: Sequence[Track], inputs: Ports) -> dict[str, Cut]:
    """Finer views of the foreground's objects, if the scene's cells are too coarse for an edge."""
    cell_px = scene_window(inputs["tick"].size).cell_px
    cuts = {}
    for track in tracks:
        if track.by_foreground and cell_px >= 2:
            box = transform_box(inputs["motions"][track.id].matrix, track.outline.box)
            around = padded(box, size_of(box) / 6 + 3 * cell_px)
            finest_px = max(min(cell_px / 2.5, size_of(around) / 40), 1.0)
            cuts[f"edge {track.id}"] = Cut(Window.over(around, REGIONS.edge_cells, 1, finest_px))
    return cuts


def _share(region: Region, outline: Outline) -> float:
    """How much of the smaller of the two they have in common."""
    common_px2 = shared_area(region, outline)
    return common_px2 and common_px2 / max(min(region.area_px2, outline.area_px2), 1)


def _clusters(life: Population, regions: Sequence[Region]) -> list[_Cluster]:
    """Each known object lies on the region that holds most of it."""
    clusters = [_Cluster([region], []) for region in regions]
    centres, darted = np.array([centre_of(each.box) for each in regions]), []
    for key, target in life.targets.items() if regions else ():
        own, is_known = life.shown.get(key), target.id is not None or target.has_travelled
        if not is_known or target.missed_s > SILENT_S:
            continue
        if own is not None and own.outline is not None:
            expected = own.outline
        elif target.clear is not None:
            expected = placed(target.clear, target.box)
        else:
            continue
        shares = [_share(region, expected) for region in regions]
        areas = np.minimum([each.area_px2 for each in regions], expected.area_px2) * shares
        homes = np.flatnonzero((areas > areas.max() / 3) & np.greater(shares, REGIONS.min_overlap))
        if len(homes):
            # If it parts in two, the id goes with the one that leads, and steps back over no line.
            ranks = centres @ target.filter.velocity if target.is_fast else areas
            clusters[homes[ranks[homes].argmax()]].keys.append(key)
        elif not target.lost_s and size_of(target.box) < 5 * life.scene.window.cell_px:
            darted.append(key)
    for key in darted:  # A speck easily goes several times its size in one frame.
        box = life.targets[key].box
        gaps = np.hypot(*(centres - centre_of(box)).T) / size_of(box)
        nearest = clusters[gaps.argmin()]
        if gaps.min() < 3 and not nearest.keys and is_speck(nearest.regions[0].outline):
            nearest.keys.append(key)
    for cluster in clusters:
        # A lost object is only taken to be behind an outline. Otherwise it must look like itself.
        if not any(key in life.shown for key in cluster.keys):
            cluster.keys[:] = [key for key in cluster.keys if not life.targets[key].lost_s]
    return clusters


def _joined(life: Population, clusters: list[_Cluster], view: View) -> list[_Cluster]:
    """A region on which no known object lies may be a piece of another."""
    joined: list[_Cluster] = []
    for cluster in sorted(clusters, key=lambda each: (not each.keys, -each.regions[0].area_px2)):
        homes = (each for each in joined if _belongs(life, cluster.regions[0], each, view))
        if not cluster.keys and (home := next(homes, None)):
            home.regions.extend(cluster.regions)
        else:
            joined.append(cluster)
    return joined


def _belongs(life: Population, piece: Region, cluster: _Cluster, view: View) -> bool:
    box, size_px = cluster.box, max(size_of(cluster.box), size_of(piece.box))
    if common_area(padded(box, REGIONS.max_dark_gap * size_px), piece.box) == 0:
        return False
    holders = [
        each
        for each in life.targets.values()
        if not each.lost_s
        and common_area(each.box, piece.box)
        and min(
            covered_fraction(b, padded(each.box, size_of(each.box) / 8)) for b in (box, piece.box)
        )
        > REGIONS.piece_in_box
    ]
    is_upright = piece.box[3] > 1.5 * piece.box[2]
    if not is_upright and (holders or _move_together(life, piece.box, box)):
        both = recrop(view, Window.over(enclosing([box, piece.box]), 16 * 16)).pixels
        if np.median(cv2.cvtColor(both, cv2.COLOR_BGR2GRAY)) < REGIONS.dark:
            return True
    if not holders or not common_area(padded(box, REGIONS.max_gap * size_px), piece.box):
        return False
    # People side by side are each upright, and about as tall as both.
    if all(
        each[3] > max(1.7 * each[2], 0.7 * enclosing([box, piece.box])[3])
        for each in (box, piece.box)
    ) and not any(each.is_fast for each in holders):
        return False
    # Two that entered as one are gone before they would part, if they are fast.
    is_small = piece.area_px2 < REGIONS.max_fast_piece * cluster.regions[0].area_px2
    is_flat = not all(0.6 < each[3] / each[2] < 1.5 for each in (box, piece.box))
    return (
        is_small
        or is_flat
        or not any(each.is_fast and each.age_s < REGIONS.parting_s for each in holders)
    )


def _move_together(life: Population, one: Box, other: Box) -> bool:
    def velocity_at(box: Box) -> tuple[float, float]:
        on_it = [t for t in life.targets.values() if not t.lost_s and common_area(t.box, box)]
        return (
            max(on_it, key=lambda t: common_area(t.box, box)).filter.velocity if on_it else (0, 0)
        )

    first, second = velocity_at(one), velocity_at(other)
    return math.dist(first, second) < REGIONS.same_velocity * math.hypot(*first)
