"""Motion regions as patches of flow that stand out from their surroundings."""

import cv2
import numpy as np

from contourflow.algorithms.arrays import FloatMap, Image, Mask
from contourflow.algorithms.scene.motion_finder import MIN_CELLS, MotionFinder, MotionRegion

MIN_FLOW_CELLS = 0.12
LEVEL_RATIO = 1.5
LEVELS = 10
MIN_CONTRAST = 0.4
DISTINCT_CONTRAST = 0.85
EDGE_COST = 2.5
MAX_FRACTION = 0.5  # Of the frame.
_RING = cv2.getStructuringElement(cv2.MORPH_RECT, (9, 9))
_SEAM = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))


class ResidualFlowFinder(MotionFinder):
    """Parallax leaves flow too, but it fades gradually or runs on to the frame's edge."""

    def flow(self, first: Image, second: Image) -> FloatMap:
        dis = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
        dis.setFinestScale(0)
        dis.setGradientDescentIterations(8)
        dis.setVariationalRefinementIterations(0)
        return dis.calc(first, second, None)  # type: ignore[call-overload]

    def regions(self, flow: FloatMap) -> list[MotionRegion]:
        speed = cv2.magnitude(*cv2.split(flow))
        threshold = max(MIN_FLOW_CELLS, 2 * float(np.median(speed[::4, ::4])))
        candidates = []
        for level in threshold * LEVEL_RATIO ** np.arange(LEVELS):
            fast = cv2.morphologyEx((speed > level).view(np.uint8), cv2.MORPH_CLOSE, _SEAM)
            _, labels, stats, _ = cv2.connectedComponentsWithStats(fast)
            for label in 1 + np.argsort(-stats[1:, cv2.CC_STAT_AREA], kind="stable")[:8]:
                x, y, width, height, area = stats[label].tolist()
                if MIN_CELLS <= area <= MAX_FRACTION * speed.size:
                    part = np.s_[max(y - 4, 0) : y + height + 4, max(x - 4, 0) : x + width + 4]
                    inside = labels[part] == label
                    if contrast := _contrast(inside, speed[part], level, threshold):
                        candidates.append((contrast * area**0.5, contrast, part, inside))
        regions, taken = [], np.zeros(speed.shape, bool)
        for weight, contrast, part, inside in sorted(candidates, key=lambda each: -each[0]):
            if not taken[part][inside].any():
                whole = np.zeros_like(taken)
                whole[part] = inside
                taken |= whole
                regions.append(MotionRegion(whole, weight, contrast > DISTINCT_CONTRAST))
        return regions


def _contrast(inside: Mask, speed: FloatMap, level: float, threshold: float) -> float:
    """High where the speed falls steeply on both sides of the region's edge."""
    cells = inside.view(np.uint8)
    ring = cv2.dilate(cells, _RING) - cells
    rim = cells - cv2.erode(cells, _RING)
    steps = np.log(np.minimum(speed, 3 * level) + np.float32(threshold + 0.3 * level))
    contrast = cv2.mean(steps, rim)[0] - cv2.mean(steps, ring)[0]
    # The crop has a margin except at the frame's edge.
    on_edge = np.count_nonzero(inside) - np.count_nonzero(inside[1:-1, 1:-1])
    area = np.count_nonzero(inside)
    if contrast < MIN_CONTRAST:
        return 0.0
    return contrast / (1 + EDGE_COST * (on_edge / area**0.5) ** 2)
