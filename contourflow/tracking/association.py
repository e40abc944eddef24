"""Matches detections and moving regions to objects, in one assignment."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from contourflow.algorithms.arrays import Array, Box
from contourflow.algorithms.geometry.boxes import (
    centre_of,
    covered_fraction,
    gap_to_border,
    iou,
    size_of,
)
from contourflow.algorithms.window import View
from contourflow.tracking.identity import Identity


@dataclass(frozen=True, slots=True, kw_only=True)
class AssociationParams:
    # Of a detection's centre about the true one, in the object's sizes.
    min_spread: float = 0.22
    max_spread: float = 1.5
    max_distance: float = 3.0  # In spreads.
    max_log_height: float = 0.55
    height_spread: float = 0.2  # Sizes count for less once the filter's is this uncertain.
    max_size_doubt: float = 2.0
    distance_cost: float = 0.25  # Of a squared spread.
    spread_cost: float = 0.5  # Of the spread's log: a sure prediction beats a vague one.
    height_cost: float = 2.0  # Of the log ratio.
    width_cost: float = 0.5
    colour_cost: float = 6.0
    unknown_similarity: float = 0.8
    min_samples: int = 3
    label_cost: float = 0.3  # Detectors confuse similar classes.
    score_cost: float = 1.2
    tentative_cost: float = 1.0
    outline_gain: float = 0.4  # For a box that holds the whole outline.
    # The outline's box may stand in for the full box, which lags behind a sudden change.
    outline_cost: float = 0.3
    min_outline_iou: float = 0.4
    max_cost: float = 3.4


ASSOCIATION = AssociationParams()
# As fractions of a box: where it most likely shows the object.
_STRIPES, _MIDDLE = ((0.15, 0.35), (0.35, 0.55), (0.55, 0.9)), (0.28, 0.72)
_BINS, _RANGES = [8, 8, 8], [0, 256, 96, 160, 96, 160]


@dataclass(frozen=True, slots=True, eq=False)
class Sighting:
    """A detection, or a moving region that no object explains."""

    box: Box
    colours: Array
    score: float = 1.0
    label: str | None = None
    number: int = 0  # Its position among the frame's detections.


def colours_in(view: View, box: Box) -> Array:
    """Lab histograms of three stripes. The dot product of two such vectors is their similarity."""
    window = view.window
    x, y = (box[0] - window.x) / window.cell_px, (box[1] - window.y) / window.cell_px
    width, height = box[2] / window.cell_px, box[3] / window.cell_px

    def span(low: float, extent: float, part: tuple[float, float], cells: int) -> slice:
        first = min(max(int(low + part[0] * extent), 0), cells - 1)
        return slice(first, max(int(low + part[1] * extent), first) + 1)

    columns, counts = span(x, width, _MIDDLE, window.columns), []
    for stripe in _STRIPES:
        patch = view.pixels[span(y, height, stripe, window.rows), columns]
        lab = np.clip(cv2.cvtColor(patch, cv2.COLOR_BGR2Lab), (0, 96, 96), (255, 159, 159))
        found = cv2.calcHist([lab.astype(np.uint8)], [0, 1, 2], None, _BINS, _RANGES).ravel()
        counts.append(found / found.sum())
    return np.sqrt(np.concatenate(counts) / len(_STRIPES))


@dataclass(frozen=True, slots=True, eq=False)
class Candidate:
    """An object as it was on the frame of the sightings."""

    identity: Identity
    box: Box
    outline_box: Box | None = None  # None while it is lost or tentative.
    tentative: bool = False


def load_solver() -> Callable[[Array], tuple[Array, Array]]:
    """SciPy is slow to load, and most runs have nothing to associate."""
    from scipy.optimize import linear_sum_assignment

    return linear_sum_assignment


def associate(
    candidates: Sequence[Candidate], sightings: Sequence[Sighting], size: tuple[int, int]
) -> dict[int, int]:
    """For each candidate that has a match, by position, the position of its sighting."""
    if not (candidates and sightings):
        return {}
    costs = np.array([_costs(candidate, sightings, size) for candidate in candidates])
    rows, columns = load_solver()(np.minimum(costs, ASSOCIATION.max_cost))
    pairs = zip(rows.tolist(), columns.tolist(), strict=True)
    return {row: column for row, column in pairs if costs[row, column] < ASSOCIATION.max_cost}


def _costs(
    candidate: Candidate, sightings: Sequence[Sighting], size: tuple[int, int]
) -> list[float]:
    params, identity, outline_box = ASSOCIATION, candidate.identity, candidate.outline_box
    spread, label = identity.filter.spread, identity.label
    spreads = np.hypot(spread[:2] / size_of(candidate.box), params.min_spread)
    across, down = np.minimum(spreads, params.max_spread).tolist()
    size_doubt = min(math.hypot(1, spread[3] / params.height_spread), params.max_size_doubt)
    base = params.spread_cost * math.log(math.sqrt(across * down) / params.min_spread)
    base += params.tentative_cost * candidate.tentative

    def box_cost(box: Box, seen: Box) -> float:
        (x, y), (u, v), size_px = centre_of(box), centre_of(seen), size_of(box)
        distance = math.hypot((u - x) / across, (v - y) / down) / size_px
        if distance > params.max_distance:
            return math.inf
        wider, higher = (abs(math.log(seen[n] / box[n])) / size_doubt for n in (2, 3))
        # The frame's edge cuts boxes short.
        if min(gap_to_border(each, size) for each in (box, seen)) < 0.05 * size_px:
            wider, higher = wider / 2, higher / 2
        if higher > params.max_log_height:
            return math.inf
        total = params.distance_cost * distance**2
        return total + params.width_cost * wider + params.height_cost * higher

    def cost(sighting: Sighting) -> float:
        total = box_cost(candidate.box, sighting.box)
        if outline_box is not None:
            if iou(outline_box, sighting.box) > params.min_outline_iou:
                total = min(total, params.outline_cost + box_cost(outline_box, sighting.box))
            total -= params.outline_gain * covered_fraction(outline_box, sighting.box)
        if total == math.inf:
            return total
        similarities = (float(sighting.colours @ each) for each in identity.colours)
        unlike = 1 - max(similarities, default=params.unknown_similarity)
        # One or two samples say little, and the first is often of a part at the frame's edge.
        is_known = len(identity.colours) >= params.min_samples or outline_box is None
        total += params.colour_cost * (
            unlike if is_known else min(unlike, 1 - params.unknown_similarity)
        )
        total += params.score_cost * (1 - min(sighting.score, 1))
        is_other_class = bool(label and sighting.label and label != sighting.label)
        return base + total + params.label_cost * is_other_class

    return [cost(sighting) for sighting in sightings]
