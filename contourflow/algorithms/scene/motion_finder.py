"""The interface of the methods that find what moves between two frames."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import cv2
import numpy as np

from contourflow.algorithms.arrays import FloatMap, Image, Mask
from contourflow.algorithms.papers.hu2013.flow import warp_back
from contourflow.algorithms.scene.camera_motion import (
    camera_homography,
    exposed_like,
    without_camera_motion,
)
from contourflow.algorithms.scene.registration import register, thumbnail

MIN_CELLS = 24


@dataclass(frozen=True, slots=True)
class FinderParams:
    # Of the strongest region's: the paper keeps those "far larger".
    min_weight_fraction: float = 0.5
    min_change: float = 1.5  # In grey levels, above the frame's noise.
    # The smaller a region, the more change noise alone can give it.
    small_region_margin: float = 5.0
    min_explained: float = 0.2  # Of a region's change, by its flow.
    strict_explained: float = 0.5  # More than a clock's next digit gets by chance.
    min_gain_fraction: float = 0.1  # Of the best cells' explained change, for a cell to stay.


PARAMS = FinderParams()


@dataclass(frozen=True, slots=True, eq=False)
class MotionRegion:
    inside: Mask  # On the first of the two frames.
    weight: float
    distinct: bool = False  # Kept, however much stronger another region is.


class MotionFinder(ABC):
    """Stateless."""

    @abstractmethod
    def flow(self, first: Image, second: Image) -> FloatMap:
        """Between two grey frames of a steady camera."""

    @abstractmethod
    def regions(self, flow: FloatMap) -> list[MotionRegion]:
        """The places that stand out in `flow`. They do not overlap."""

    def find(self, first: Image, second: Image, has_background: bool = False) -> list[MotionRegion]:
        """What moves against the background between two grey frames, the strongest first.

        If a still camera `has_background`, that finds what is missed here, so more is asked.
        """
        nothing = np.zeros(first.shape, bool)
        strict = has_background and register(thumbnail(first), thumbnail(second), nothing).still
        max_unexplained = 1 - (PARAMS.strict_explained if strict else PARAMS.min_explained)
        # A camera that counts as still may yet drift by as much as a slow object moves.
        stabilised, known = without_camera_motion(second, camera_homography(first, second))
        stabilised = np.where(known, exposed_like(first, stabilised), first)
        flow = self.flow(first, stabilised)
        # Noise gives flow too, but that flow does not explain the change.
        first, stabilised = (
            cv2.GaussianBlur(f.astype(np.float32), (3, 3), 0) for f in (first, stabilised)
        )
        change, unexplained = (
            np.abs(first - stabilised),
            np.abs(first - warp_back(stabilised, flow)),
        )
        threshold = 2 * np.median(change[::4, ::4]) + PARAMS.min_change
        regions = []
        for region in self.regions(flow):
            before, after = change[region.inside].mean(), unexplained[region.inside].mean()
            chance = 1 + PARAMS.small_region_margin / np.sqrt(np.count_nonzero(region.inside))
            if before > chance * threshold and after < max_unexplained * before:
                regions.append(
                    replace(region, inside=_trimmed(region.inside, change - 2 * unexplained))
                )
        regions.sort(key=lambda region: -region.weight)
        return [
            m
            for m in regions
            if m.distinct or m.weight >= PARAMS.min_weight_fraction * regions[0].weight
        ]


def _trimmed(inside: Mask, gain: FloatMap) -> Mask:
    """Flow spills over plain ground. Keep the hull of the cells whose change it really explains."""
    gain = cv2.blur(np.maximum(gain, 0), (3, 3))
    sure = (inside & (gain >= PARAMS.min_gain_fraction * np.percentile(gain[inside], 90))).view(
        np.uint8
    )
    solid = cv2.morphologyEx(sure, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    hull = np.zeros_like(sure)
    cv2.fillConvexPoly(hull, cv2.convexHull(cv2.findNonZero(solid if solid.any() else sure)), (1,))
    return inside & hull.view(bool)
