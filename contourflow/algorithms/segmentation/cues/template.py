"""An earlier image of the object, matched directly to each frame.

Flow from frame to frame drifts. A match against a fixed image does not, so it holds the outline
for as long as the object keeps its appearance, and brings back parts that were hidden.
"""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from contourflow.algorithms.arrays import Affine, FloatMap, Image
from contourflow.algorithms.geometry.affine import invert, scale_of
from contourflow.algorithms.jit import jit
from contourflow.algorithms.portable import portable
from contourflow.algorithms.segmentation.cues.colour import compare, with_mask
from contourflow.algorithms.segmentation.cues.flow import (
    dense_flow,
    fit_affine,
    nearest_similarity,
    warp_by_flow,
)
from contourflow.algorithms.window import Window, warp

REACH_CELLS = 8
MIN_FLOW_CELLS = 40
GOOD_FIT = 0.75
# Trusted frames of poor fit after which the object's appearance counts as changed.
MAX_MISFITS = 10
# How often the original is tried again, and how well it must fit to come back.
RETRY_FRAMES = 6
RETURN_FIT = 0.82


@portable
class ReferenceTemplate:
    window: Window
    picture: Image  # L, a, b, and the probability of the object times 255.
    area_px2: float
    pose: Affine  # From its own frame to the latest.
    misfits: int = 0
    # The template from the start, once replaced. Its pose leads to this template's frame.
    original: "ReferenceTemplate | None" = None
    age: int = 0


@dataclass(frozen=True, slots=True, eq=False)
class TemplateMatch:
    template: ReferenceTemplate  # In its new pose.
    probability: FloatMap
    distance: FloatMap  # Of colour, to the matched cell.
    fit: float  # Correlation of lightness over the object.


def make_template(
    window: Window, lab: Image, probability: FloatMap, replaced: ReferenceTemplate | None = None
) -> ReferenceTemplate:
    picture = with_mask(lab, probability)
    area_px2 = float(probability.sum()) * window.cell_px**2
    return ReferenceTemplate(
        window, picture, area_px2, np.eye(3), original=replaced and _original_now(replaced)
    )


def _original_now(template: ReferenceTemplate) -> ReferenceTemplate:
    if template.original is None:
        return replace(template, misfits=0)
    return replace(template.original, pose=template.pose @ template.original.pose)


def expected_area_px2(template: ReferenceTemplate) -> float:
    """The area at the start, times the change of scale that flow has shown since."""
    original = template.original or template
    growth = (
        scale_of(template.pose) * (1 if original is template else scale_of(original.pose))
    ) ** 2
    return original.area_px2 * growth


def match_template(
    template: ReferenceTemplate,
    window: Window,
    lab: Image,
    motion: Affine,
    centre: tuple[float, float],
) -> TemplateMatch:
    """`motion` is the object's since the latest frame, where it was at `centre`."""
    step = nearest_similarity(motion, centre)
    if template.original is not None and template.age % RETRY_FRAMES == RETRY_FRAMES - 1:
        trial = _match(_original_now(template), window, lab, step)
        if trial.fit > RETURN_FIT:
            return trial
    return _match(template, window, lab, step)


def _match(template: ReferenceTemplate, window: Window, lab: Image, step: Affine) -> TemplateMatch:
    pose = step @ template.pose
    placed = warp(template.picture, template.window, window, pose)
    near = _surroundings(cv2.extractChannel(placed, 3))
    flow = np.zeros((*window.shape, 2), np.float32)
    now, then = (cv2.extractChannel(each[near], 0) for each in (lab, placed))
    flow[near] = dense_flow(now, then, fine=False)
    (matched,) = warp_by_flow(flow, placed)
    probability, distance = compare(lab, matched)

    drift = fit_affine(flow, probability * np.exp(-distance))
    drift = nearest_similarity(drift, (window.columns / 2, window.rows / 2))
    pose = window.frame_from_cell @ invert(drift) @ window.cell_from_frame @ pose
    fit = _correlation(lab, matched, probability)
    if not 0.2 < scale_of(pose) < 5:
        pose, fit = template.pose, 0.0
    return TemplateMatch(
        replace(template, pose=pose, age=template.age + 1), probability, distance, fit
    )


def _surroundings(probability: Image) -> tuple[slice, slice]:
    x, y, width, height = cv2.boundingRect((probability > 127).view(np.uint8))

    def span(first: int, count: int, side: int) -> slice:
        length = min(max(count + 2 * REACH_CELLS, MIN_FLOW_CELLS), side)
        begin = min(max(first + (count - length) // 2, 0), side - length)
        return slice(begin, begin + length)

    return span(y, height, probability.shape[0]), span(x, width, probability.shape[1])


@jit
def _correlation(one: Image, other: Image, probability: FloatMap) -> float:
    """Of the first channels, over the object."""
    count = a = b = aa = ab = bb = 0.0
    for y in range(0, probability.shape[0], 2):
        for x in range(0, probability.shape[1], 2):
            if probability[y, x] > 0.5:
                p, q = float(one[y, x, 0]), float(other[y, x, 0])
                count, a, b = count + 1, a + p, b + q
                aa, ab, bb = aa + p * p, ab + p * q, bb + q * q
    if count < 4:
        return 0.0
    # The floor makes two flat patches alike, rather than undefined.
    floor = 9.0 * count
    spreads = (aa - a * a / count + floor) * (bb - b * b / count + floor)
    return (ab - a * b / count + floor) / np.sqrt(spreads)


def soft_overlap(one: FloatMap, other: FloatMap) -> float:
    other = other.astype(np.float32, copy=False)
    return cv2.sumElems(cv2.min(one, other))[0] / max(cv2.sumElems(cv2.max(one, other))[0], 1.0)


def update_template(
    match: TemplateMatch, window: Window, lab: Image, probability: FloatMap, settling: bool
) -> ReferenceTemplate:
    """Replace the template once it has long stopped fitting, or at once while a guess settles."""
    template, agrees = match.template, soft_overlap(match.probability, probability) > 0.5
    if match.fit > (RETURN_FIT if settling else GOOD_FIT) and agrees:
        misfits = max(template.misfits - 2, 0)
    else:
        misfits = MAX_MISFITS if settling else template.misfits + (1 if agrees else 3)
    if misfits >= MAX_MISFITS:
        # A guess that stops fitting at once held background, and must not come back.
        return make_template(window, lab, probability, None if settling else template)
    return replace(template, misfits=misfits)
