"""Which of a fixed camera's moving regions belong to which objects."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from contourflow.algorithms.arrays import Box
from contourflow.algorithms.geometry.boxes import covered_fraction, enclosing, padded, size_of
from contourflow.algorithms.outline import Outline
from contourflow.algorithms.scene.regions import Region
from contourflow.tracking.identity import Identity


@dataclass(frozen=True, slots=True, kw_only=True)
class SharingParams:
    min_overlap: float = 0.15  # Of the smaller of a region and an outline, for the two to belong.
    min_straddling: float = 0.15  # Of an outline.
    # Another region is a piece of an object, such as a foot, if most of it lies in its box.
    piece_in_box: float = 0.6
    box_margin: float = 0.15  # In the object's sizes.
    min_apart: float = 0.4  # In the piece's sizes.
    fast_sizes_s: float = 2.0
    vehicle_heights: tuple[float, float] = (0.6, 1.5)  # In widths.
    max_gap: float = 0.3  # In the sizes of the other pieces.
    # Of the main region's area. A speck is left out, and a large piece may be another object.
    speck_fraction: float = 0.08
    large_fraction: float = 0.35
    max_cut_area: float = 0.85  # Of the usual area: what a sign or a post leaves of an object.


SHARING = SharingParams()


@dataclass(frozen=True, slots=True, eq=False)
class Share:
    """A region with its pieces, and the objects that lie on it."""

    regions: list[Region]  # The main one first.
    ids: list[int]

    @property
    def box(self) -> Box:
        return enclosing(region.box for region in self.regions)

    @property
    def area_px2(self) -> float:
        return sum(region.area_px2 for region in self.regions)


def share_regions(
    regions: Sequence[Region], outlines: Mapping[int, Outline], identities: Mapping[int, Identity]
) -> tuple[list[Share], list[Region]]:
    """The regions that `outlines` lie on, and the rest."""
    shares: dict[Region, Share] = {}
    for object_id, outline in outlines.items():
        overlaps = [overlap_px2(region, outline) for region in regions]
        if most := max(overlaps, default=0):
            region = regions[overlaps.index(most)]
            if most > SHARING.min_overlap * min(region.area_px2, outline.area_px2):
                shares.setdefault(region, Share([region], [])).ids.append(object_id)
    strays, joined = [], _joined(list(shares.values()), outlines)
    for region in (each for each in regions if each not in shares):
        owner = next((s for s in joined if _is_piece(region, s, identities)), None)
        if owner is None:
            strays.append(region)
        elif region.area_px2 > SHARING.speck_fraction * owner.regions[0].area_px2:
            owner.regions.append(region)
    return joined, strays


def _joined(shares: list[Share], outlines: Mapping[int, Outline]) -> list[Share]:
    """Where an object lies on a neighbour's region too, the cut between the two is in doubt."""

    def reaches(one: Share, other: Share) -> bool:
        return any(
            overlap_px2(region, outlines[n]) > SHARING.min_straddling * outlines[n].area_px2
            for n in one.ids
            for region in other.regions
        )

    joined: list[Share] = []
    for share in shares:
        if home := next((s for s in joined if reaches(s, share) or reaches(share, s)), None):
            home.regions.extend(share.regions)
            home.ids.extend(share.ids)
        else:
            joined.append(share)
    return joined


def is_fast(region: Region) -> bool:
    speed = math.hypot(*region.velocity)
    return region.travels and speed > SHARING.fast_sizes_s * size_of(region.box)


def overlap_px2(region: Region, outline: Outline) -> float:
    if not region.window.overlaps(outline.window):
        return 0.0
    common = np.count_nonzero(region.inside & (outline.on(region.window) < 0))
    return int(common) * region.window.cell_px**2


def _is_piece(region: Region, share: Share, identities: Mapping[int, Identity]) -> bool:
    owners = [identities[n] for n in share.ids]
    boxes = (padded(each.box, SHARING.box_margin * size_of(each.box)) for each in owners)
    if all(covered_fraction(region.box, box) < SHARING.piece_in_box for box in boxes):
        return False
    if not covered_fraction(region.box, padded(share.box, SHARING.max_gap * size_of(share.box))):
        return False
    usual_px2 = sum(each.usual_area_px2 for each in owners)
    is_sizeable = region.area_px2 > SHARING.large_fraction * usual_px2 / 2
    if is_sizeable and _is_fast_vehicle(region):
        return False
    if region.area_px2 < SHARING.large_fraction * usual_px2 / len(owners):
        return True
    # Two parts are two objects once each has gone some way by itself.
    apart_px = min(region.travelled_px, share.regions[0].travelled_px) * region.travels
    if len(owners) == 1 and apart_px < SHARING.min_apart * size_of(region.box):
        return True
    # Two objects that were one region keep their area when they part.
    return len(owners) == 1 and share.area_px2 + region.area_px2 < SHARING.max_cut_area * usual_px2


def _is_fast_vehicle(region: Region) -> bool:
    """It is gone before it can prove to be no piece. A vehicle's own pieces are flat or thin."""
    (low, high), (_, _, width, height) = SHARING.vehicle_heights, region.box
    return is_fast(region) and low < height / width < high
