"""Shares the moving regions of a fixed camera among the objects."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from contourflow.algorithms.arrays import Box
from contourflow.algorithms.detection.regions import Region
from contourflow.algorithms.geometry.boxes import covered_fraction, enclosing, padded, size_of
from contourflow.algorithms.outline import Outline


@dataclass(frozen=True, slots=True, kw_only=True)
class SharingParams:
    min_overlap: float = 0.15  # Of the smaller of a region and an outline, for the two to belong.
    # A smaller region is a piece of an object, such as a foot, if most of it lies in its box.
    piece_in_box: float = 0.6
    box_margin: float = 0.15  # In the object's sizes.
    min_piece_fraction: float = 0.1
    max_piece_gap: float = 0.15  # Sideways, for a piece as large as the main one.


SHARING = SharingParams()


@dataclass(frozen=True, slots=True, eq=False)
class Share:
    """The regions that one object lies on."""

    regions: list[Region]  # The main one first.
    companions: list[int]  # The other objects in the main one.

    @property
    def box(self) -> Box:
        return enclosing(region.box for region in self.regions)


@dataclass(frozen=True, slots=True, eq=False)
class Shares:
    by_id: dict[int, Share] = field(default_factory=dict)
    strays: list[Region] = field(default_factory=list)  # They belong to no object.


def share_regions(
    regions: Sequence[Region], outlines: Mapping[int, Outline], boxes: Mapping[int, Box]
) -> Shares:
    """`outlines` and their full `boxes` are on this frame, by id."""
    main: dict[int, Region] = {}
    for object_id, outline in outlines.items():
        overlaps = [overlap_px2(region, outline) for region in regions]
        if overlaps and (most := max(overlaps)):
            region = regions[overlaps.index(most)]
            if most > SHARING.min_overlap * min(region.area_px2, outline.area_px2):
                main[object_id] = region
    shares = Shares()
    for object_id, region in main.items():
        companions = [other for other in main if other != object_id and main[other] is region]
        shares.by_id[object_id] = Share([region], companions)
    for region in regions:
        if any(region is each for each in main.values()):
            continue
        owner = next((n for n in main if _is_piece(region, main[n], boxes[n])), None)
        if owner is None:
            shares.strays.append(region)
        elif region.area_px2 > SHARING.min_piece_fraction * main[owner].area_px2:
            shares.by_id[owner].regions.append(region)
    return shares


def overlap_px2(region: Region, outline: Outline) -> float:
    if not region.window.overlaps(outline.window):
        return 0.0
    common = np.count_nonzero(region.inside & (outline.on(region.window) < 0))
    return int(common) * region.window.cell_px**2


def _is_piece(region: Region, main: Region, box: Box) -> bool:
    margin = SHARING.box_margin * size_of(box)
    if covered_fraction(region.box, padded(box, margin)) < SHARING.piece_in_box:
        return False
    # Two objects that were one region part sideways. What a sign or a rail cuts in two does not.
    (x, _, width, _), (u, _, wide, _) = region.box, main.box
    apart = max(x - u - wide, u - x - width) > SHARING.max_piece_gap * size_of(box)
    return not (apart and region.area_px2 > 0.4 * main.area_px2)
