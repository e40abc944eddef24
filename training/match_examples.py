"""Records the pairs that the matcher scores during a run, and labels them from ground truth."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple
from unittest.mock import patch

from contourflow.algorithms.arrays import Box
from contourflow.algorithms.geometry.boxes import covered_fraction, iou
from contourflow.tracking.life_cycle import LIFE, LifeCycle
from contourflow.tracking.matching import Matcher, kind_of

Truth = Mapping[int, Mapping[int, Box]]  # By frame of the run, and then by object.
MIN_IOU = 0.4
RENAMED_S = 1.0
_NAMES = {
    "outline": "least_score score weak_among_twins outside grown emptied "
    "risky_first_colours colours_among_twins",
    "return": "distance height reshaped shrinkage cut contact twin first_colours best_colours",
    "detection": "overlap overlap_in_view is_lost distance spread width height score "
    "distinct_colours",
    "region": "overlap distance height shrinkage contact tentative best_colours recent_colours",
}
FEATURES = {kind: ["bias", *names.split()] for kind, names in _NAMES.items()}


class Pair(NamedTuple):
    key: int
    kind: str
    index: int
    features: dict[str, float]
    measured: Box
    expected: Box
    is_marked: bool


class Example(NamedTuple):
    kind: str
    features: dict[str, float]
    is_same: bool
    choice: object  # The same for all the targets among which one measurement chooses.


@contextmanager
def recording() -> Iterator[list[Pair]]:
    pairs, log_odds_of, follow = [], Matcher.log_odds, LifeCycle.observe_outlines
    is_final = False  # Pieces of an outline are tried too, but are no steps of its object.

    def log_odds(matcher, key, measurement):
        target, found = matcher.targets[key], log_odds_of(matcher, key, measurement)
        is_used = is_final if measurement.source == "segmenter" else not measurement.is_part
        if is_used and found > -math.inf and measurement.source != "lookalike":
            kind, features = kind_of(target, measurement), matcher.features(key, measurement)
            values = {name: getattr(features, name) for name in FEATURES[kind]}
            boxes = measurement.box, target.box
            pairs.append(Pair(key, kind, measurement.index, values, *boxes, target.drawn))
        return found

    def observe_outlines(life, measurements):
        nonlocal is_final
        is_final = True
        follow(life, measurements)
        is_final = False

    with (
        patch.object(Matcher, "log_odds", log_odds),
        patch.object(LifeCycle, "observe_outlines", observe_outlines),
    ):
        yield pairs


def examples(pairs: list[Pair], truth: Truth, fps: float, run: int = 0) -> Iterator[Example]:
    """A target is named after the first true object that it lies on.

    An automatic one that has stayed on another is named again, or its later matches would all
    count as wrong. An outline's features are averaged over time, as its log-odds are.
    """
    names, last_on, averages = {}, {}, {}
    for key, kind, index, features, measured, expected, is_marked in pairs:
        boxes = truth.get(index, {})
        on = 0 if is_marked else _best(expected, boxes)
        is_stale = index - last_on.get(key, -math.inf) > RENAMED_S * fps
        if on is not None and (is_stale or names[key] == on):
            names[key], last_on[key] = on, index
        if key not in names:
            continue
        if kind in ("outline", "return"):
            is_same = names[key] in boxes and covered_fraction(measured, boxes[names[key]]) > 0.5
        else:
            is_same = _best(measured, boxes) == names[key]
        if kind == "outline":
            then, before = averages.get(key, (index, features))
            rate = 1 - math.exp((then - index) / fps / LIFE.identity_s)
            features = {name: old + rate * (features[name] - old) for name, old in before.items()}
            averages[key] = index, features
        elif kind == "return":
            averages.pop(key, None)
        yield Example(
            kind, features, is_same, (run, index, measured, kind in ("outline", "return") and key)
        )


def _best(box: Box, boxes: Mapping[int, Box]) -> int | None:
    best = max(boxes, key=lambda name: iou(box, boxes[name]), default=None)
    return best if best is not None and iou(box, boxes[best]) > MIN_IOU else None
