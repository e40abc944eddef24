"""Hand-set corrections of the net's logits, mostly against leaks that add up over many frames."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from contourflow.algorithms.arrays import Array, FloatMap, Mask
from contourflow.algorithms.outline import centroid_of
from contourflow.algorithms.segmentation.base import Observation
from contourflow.algorithms.segmentation.cues.stack import CueStack, ObjectModel
from contourflow.algorithms.segmentation.cues.template import ReferenceTemplate, expected_area_px2


@dataclass(frozen=True, slots=True, kw_only=True)
class PostprocessParams:
    enabled: bool = True
    logit_bias: float = 0.7  # Real objects change more than generated ones, and would shrink.
    max_biased_quality: float = 0.95
    free_growth: float = 1.25
    real_growth: float = 2.5  # Growth that got this far despite the penalty is real.
    penalty_per_doubling: float = 4.0
    max_growth_penalty: float = 3.0
    min_init_uncertainty: float = 0.2
    moving_quantile: float = 0.75  # So that one swinging limb does not count as motion.
    moving_cells: float = 0.6
    static_penalty: float = 3.0
    static_fraction: float = 0.3
    speck_fraction: float = 0.1
    speck_logit: float = 3.0
    max_gap: float = 0.7  # To the main component, in sides of a square of the object's area.
    max_uncertain_gap: float = 0.35  # For one that is new, or static while the object moves.
    gap_per_missing_area: float = 1.7  # Hidden parts may reappear beyond the occluder.
    max_new_mean_mask: float = 0.2
    min_template_probability: float = 0.4
    min_part_fraction: float = 0.02


def postprocess(
    logits: FloatMap,
    quality: float,
    model: ObjectModel,
    observation: Observation,
    stack: CueStack,
    params: PostprocessParams,
) -> FloatMap:
    if not params.enabled:
        return logits
    cell_px = observation.window.cell_px
    logits += params.logit_bias * min(max((params.max_biased_quality - quality) / 0.2, 0), 1.3)
    logits = suppress_static(logits, stack.residual_flow, model.init_uncertainty, params)
    logits = penalise_growth(
        logits, expected_area_px2(stack.template.template) / cell_px**2, params
    )
    return filter_components(logits, observation.in_frame, stack, cell_px, params)


def penalise_growth(logits: FloatMap, expected_cells: float, params: PostprocessParams) -> FloatMap:
    """Lower the log-odds of outlying cells while the object is larger than its scale explains."""
    inside = logits > 0
    excess = np.count_nonzero(inside) / max(params.free_growth * expected_cells, 1)
    if not 1 < excess < params.real_growth:
        return logits
    penalty = min(params.penalty_per_doubling * math.log2(excess), params.max_growth_penalty)
    x, y = centroid_of(inside)
    rows, columns = (np.arange(count, dtype=np.float32) for count in logits.shape)
    down, across = rows - y, columns - x
    # 1 at the rim of a disc of the expected area.
    outlying = (down[:, None] ** 2 + across**2) * (math.pi / max(expected_cells, 1))
    return logits - penalty * np.clip(outlying - 0.5, 0, 1)


def suppress_static(
    logits: FloatMap, flow: FloatMap, init_uncertainty: float, params: PostprocessParams
) -> FloatMap:
    """While a guessed outline is uncertain and part of it moves, cut the part that does not."""
    inside = logits > 0
    if init_uncertainty < params.min_init_uncertainty or not inside.any():
        return logits
    speed = float(np.quantile(flow[inside], params.moving_quantile))
    clarity = min(max(speed / params.moving_cells - 0.3, 0), 1)
    stillness = np.clip(1.5 - flow * np.float32(4 / max(speed, 1e-3)), 0, 1)
    return logits - params.static_penalty * init_uncertainty * clarity * stillness


class _Parts:
    """Figures per component leave out the background, and so are indexed by label less one."""

    def __init__(self, inside: Mask, labels: Array) -> None:
        self.labels, self.cells = labels, np.flatnonzero(inside)
        self.owners = labels.take(self.cells) - 1
        self.areas = np.bincount(self.owners)

    def means(self, values: Array) -> Array:
        return np.bincount(self.owners, values.take(self.cells)) / self.areas

    def gaps_to(self, chosen: Mask) -> Array:
        elsewhere = np.append(True, ~chosen).view(np.uint8).take(self.labels)
        gaps = np.full(len(chosen), np.inf, np.float32)
        distances = cv2.distanceTransform(elsewhere, cv2.DIST_L2, 3)
        np.minimum.at(gaps, self.owners, distances.take(self.cells))
        return gaps


def filter_components(
    logits: FloatMap, in_frame: Mask, stack: CueStack, cell_px: float, params: PostprocessParams
) -> FloatMap:
    """Drop specks whose evidence is not clear, and parts that lie too far from the rest."""
    inside = (logits > 0) & in_frame
    count, labels = cv2.connectedComponents(inside.view(np.uint8))
    if count <= 2:
        return logits
    parts = _Parts(inside, labels)
    dropped = parts.areas < params.speck_fraction * parts.areas.max()
    dropped &= parts.means(logits > params.speck_logit) == 0
    if np.count_nonzero(~dropped) > 1:
        dropped |= _too_far(parts, stack, cell_px, params)
    logits = logits.copy()
    logits.put(parts.cells[dropped[parts.owners]], -1.0)
    return logits


def _too_far(parts: _Parts, stack: CueStack, cell_px: float, params: PostprocessParams) -> Mask:
    template = stack.template.template
    first = template.original or template
    mean_mask, matched = (parts.means(stack.mean_mask), parts.means(stack.template.probability))
    main = ((mean_mask + matched) * parts.areas).argmax()
    # A later template may itself hold the stray.
    sure = (matched > params.min_template_probability) & (template is first)
    sure[main] = True
    first_cells, new = first.area_px2 / cell_px**2, mean_mask < params.max_new_mean_mask
    speed = parts.means(stack.residual_flow)
    still = (speed[main] > params.moving_cells) & (speed < params.static_fraction * speed[main])
    widest = np.where(new | still, params.max_uncertain_gap, params.max_gap)
    widest += params.gap_per_missing_area * max(1 - parts.areas[main] / max(first_cells, 1), 0)
    far = parts.gaps_to(sure) > widest * max(parts.areas[main], first_cells) ** 0.5
    # An object that started in several parts may drift apart.
    return far & new if far.any() and _is_split(first, params) else far


def _is_split(template: ReferenceTemplate, params: PostprocessParams) -> bool:
    inside = cv2.dilate((template.picture[..., 3] > 127).view(np.uint8), np.ones((5, 5), np.uint8))
    areas = cv2.connectedComponentsWithStats(inside)[2][1:, cv2.CC_STAT_AREA]
    return bool(np.count_nonzero(areas > params.min_part_fraction * areas.sum()) > 1)
