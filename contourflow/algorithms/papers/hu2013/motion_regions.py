"""Motion regions as Hu et al. (2013) find them: section III-A, eqs. (3) and (4)."""

import cv2
import numpy as np

from contourflow.algorithms.arrays import Array, FloatMap, Image
from contourflow.algorithms.papers.hu2013.flow import combined_flow
from contourflow.algorithms.scene.motion_finder import MIN_CELLS, MotionFinder, MotionRegion

BETA = 0.6
NOISE_MARGIN = 1.5
MIN_FLOW_CELLS = 0.15
STILL_FRACTION = 0.12  # Of the fast cells' flow: anything slower is background.
AREA_COST = 0.25
MODEL_SIDES = (8, 16, 32, 64)
MAX_REGIONS = 6
PART_FRACTION = 0.15  # Of the strongest region's weight: the search ends under it.


class RectangleFinder(MotionFinder):
    def flow(self, first: Image, second: Image) -> FloatMap:
        # Horn and Schunck's method fills plain ground with its neighbours' flow, and fits noise.
        change = cv2.blur(first.astype(np.float32) - second, (3, 3))
        change = cv2.blur(np.abs(change), (9, 9))
        changed = change > NOISE_MARGIN * np.median(change[::4, ::4])
        return combined_flow(first, second) * changed[..., None]

    def regions(self, flow: FloatMap) -> list[MotionRegion]:
        speed = cv2.magnitude(*cv2.split(flow))
        typical, fast = np.percentile(speed[::2, ::2], (50, 99.5))
        threshold = max(MIN_FLOW_CELLS, 3 * typical, STILL_FRACTION * fast)
        # Speeds are capped, or one swinging limb would outweigh the body.
        capped = np.minimum(speed / (1.5 * threshold), 1) * (speed > threshold)
        terms = np.dstack([capped, flow * (capped / np.maximum(speed, threshold))[..., None]])
        regions: list[MotionRegion] = []
        for _ in range(MAX_REGIONS):
            sums = cv2.integral(terms.astype(np.float32), sdepth=cv2.CV_64F)
            fits = [_best_size(sums, _best_place(sums, side)) for side in MODEL_SIDES]
            weight, (left, top, right, bottom) = max((float(_weight(sums, *f)), f) for f in fits)
            if weight < max(MIN_CELLS / 2, PART_FRACTION * regions[0].weight if regions else 0):
                break
            inside = np.zeros(speed.shape, bool)
            inside[top:bottom, left:right] = True
            terms[inside] = 0
            # One rectangle seldom fits a long or bent object, so those that touch are joined.
            around = np.s_[max(top - 1, 0) : bottom + 1, max(left - 1, 0) : right + 1]
            for touched in [region for region in regions if region.inside[around].any()]:
                regions.remove(touched)
                inside, weight = inside | touched.inside, weight + touched.weight
            regions = sorted(
                [*regions, MotionRegion(inside, weight)], key=lambda region: -region.weight
            )
        return regions


def _weight(sums: Array, left: Array, top: Array, right: Array, bottom: Array) -> Array:
    """Eq. (3), summed over the region and with a cost for area.

    The printed mean is best for the smallest window. Directions wrap around, so their variance is
    the circular one, 1 − ‖Σ flow‖ / Σ ‖flow‖.
    """
    total = sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left]
    coherent = np.hypot(total[..., 1], total[..., 2])
    return (
        BETA * total[..., 0] + (1 - BETA) * coherent - AREA_COST * (right - left) * (bottom - top)
    )


def _best_place(sums: Array, side: int) -> list[Array]:
    """Step 1: move a square over the frame. Gives its left, top, right and bottom."""
    rows, columns = sums.shape[0] - 1, sums.shape[1] - 1
    side = min(side, rows, columns)
    top, left = np.mgrid[0 : rows - side + 1 : side // 2, 0 : columns - side + 1 : side // 2]
    best = _weight(sums, left, top, left + side, top + side).argmax()
    return [left.flat[best], top.flat[best], left.flat[best] + side, top.flat[best] + side]


def _best_size(sums: Array, sides: list[Array]) -> list[Array]:
    """Step 3, eq. (4). Each side moves by itself, as the first centre is seldom the object's."""
    for which in (0, 1, 2, 3) * 3:
        opposite, end = int(sides[which - 2]), sums.shape[1 - which % 2]
        choices = np.arange(opposite) if which < 2 else np.arange(opposite + 1, end)
        sides[which] = choices
        sides[which] = choices[_weight(sums, *sides).argmax()]
    return sides
