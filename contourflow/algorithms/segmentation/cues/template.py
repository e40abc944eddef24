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

GOOD_FIT = 0.75
# Trusted frames of poor fit after which the object's appearance counts as changed.
MAX_MISFITS = 10


@portable
class ReferenceTemplate:
    window: Window
    picture: Image  # L, a, b, and the probability of the object times 255.
    # The object's area at its start, times the change of scale up to this template's frame.
    area_px2: float
    pose: Affine  # From its own frame to the latest.
    is_first: bool
    misfits: int = 0


@dataclass(frozen=True, slots=True, eq=False)
class TemplateMatch:
    template: ReferenceTemplate  # In its new pose.
    probability: FloatMap
    distance: FloatMap  # Of colour, to the matched cell.
    fit: float  # Correlation of lightness over the object.


def make_template(
    window: Window, lab: Image, probability: FloatMap, replaced: ReferenceTemplate | None = None
) -> ReferenceTemplate:
    own_px2 = float(probability.sum()) * window.cell_px**2
    area_px2 = expected_area_px2(replaced) if replaced else own_px2
    return ReferenceTemplate(window, with_mask(lab, probability), area_px2, np.eye(3), not replaced)


def expected_area_px2(template: ReferenceTemplate) -> float:
    """The area at the start, times the change of scale that flow has shown since."""
    return template.area_px2 * scale_of(template.pose) ** 2


def match_template(
    template: ReferenceTemplate,
    window: Window,
    lab: Image,
    motion: Affine,
    centre: tuple[float, float],
) -> TemplateMatch:
    """`motion` is the object's since the latest frame, where it was at `centre`."""
    pose = nearest_similarity(motion, centre) @ template.pose
    placed = warp(template.picture, template.window, window, pose)
    flow = dense_flow(cv2.extractChannel(lab, 0), cv2.extractChannel(placed, 0), fine=False)
    (matched,) = warp_by_flow(flow, placed)
    probability, distance = compare(lab, matched)

    drift = fit_affine(flow, probability * np.exp(-distance))
    drift = nearest_similarity(drift, (window.columns / 2, window.rows / 2))
    pose = window.frame_from_cell @ invert(drift) @ window.cell_from_frame @ pose
    fit = _correlation(lab, matched, probability)
    if not 0.2 < scale_of(pose) < 5:
        pose, fit = template.pose, 0.0
    return TemplateMatch(replace(template, pose=pose), probability, distance, fit)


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
    if match.fit > GOOD_FIT and agrees:
        misfits = max(template.misfits - 2, 0)
    else:
        misfits = MAX_MISFITS if settling else template.misfits + (1 if agrees else 3)
    if misfits >= MAX_MISFITS:
        # A guess that stops fitting at once held background, so its area is forgotten.
        return make_template(window, lab, probability, None if settling else template)
    return replace(template, misfits=misfits)
