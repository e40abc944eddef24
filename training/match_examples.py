"""Records the pairs that the matcher scores during a run, and labels them from ground truth."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from itertools import product
from typing import NamedTuple
from unittest.mock import patch

from contourflow.algorithms.arrays import Box
from contourflow.algorithms.geometry.boxes import covered_fraction, iou
from contourflow.tracking.life_cycle import cycle, recognition
from contourflow.tracking.life_cycle.cycle import LifeCycle
from contourflow.tracking.life_cycle.following import IDENTITY_S
from contourflow.tracking.life_cycle.matching import Matcher, kind_of
from contourflow.tracking.life_cycle.target import LastSure, Target
from contourflow.tracking.measurement import Measurement
from contourflow.tracking.types import Tick

Truth = Mapping[int, Mapping[int, Box]]  # By frame of the run, and then by object.
MIN_IOU = 0.4
RENAMED_S, MAX_LOSS_S = 1.0, 4.5
_NAMES = {
    "outline": "least_score own_motion outside first_colours change_among_twins more_like_another",
    "candidate": "usual_colours others_colours height overlap twin",
    "detection": "overlap overlap_in_view distance spread width height score usual_colours",
    "region": "overlap distance shrinkage tentative usual_colours more_like_another seen_well",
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
    sure_at: int | None = None  # The frame on which the target was at `expected`, if made up.


class Example(NamedTuple):
    kind: str
    features: dict[str, float]
    is_same: bool
    choice: object  # The same for all the targets among which one measurement chooses.


@contextmanager
def recording() -> Iterator[list[Pair]]:
    pairs, log_odds_of, follow = [], Matcher.log_odds, LifeCycle.observe_outlines
    is_final = False  # Pieces of an outline are tried too, but are no steps of its object.
    losses = _MadeUpLosses()

    def log_odds(matcher, key, measurement):
        target, found = matcher.targets[key], log_odds_of(matcher, key, measurement)
        # An outline that was followed onto another object takes its colours along.
        is_fresh = target.id is not None and (target.doubted or measurement.owner != key)
        is_used = {"segmenter": is_final, "lookalike": False, "views": is_fresh}
        if is_used.get(measurement.source, not measurement.is_part) and found > -math.inf:
            pairs.append(_pair(matcher, key, measurement))
        return found

    def observe_outlines(life, measurements):
        nonlocal is_final
        is_final = True
        follow(life, measurements)
        is_final = False

    def recognise(life, existence):
        pairs.extend(losses.pairs(life))
        recognition.recognise(life, existence)

    with (
        patch.object(Matcher, "log_odds", log_odds),
        patch.object(LifeCycle, "observe_outlines", observe_outlines),
        patch.object(cycle, "recognise", recognise),
    ):
        yield pairs


def _pair(matcher: Matcher, key: int, measurement: Measurement) -> Pair:
    target = matcher.targets[key]
    features = matcher.features(key, measurement)
    kind = kind_of(target, measurement)
    values = {name: getattr(features, name) for name in FEATURES[kind]}
    return Pair(key, kind, measurement.index, values, measurement.box, target.box, target.drawn)


class _MadeUpLosses:
    """Real mix-ups are few. So each second, all objects are copied as if lost from then on."""

    def __init__(self) -> None:
        self._copies: list[tuple[Tick, dict[int, Target]]] = []

    def pairs(self, life: LifeCycle) -> Iterator[Pair]:
        tick, views = life.tick, recognition.views_of(life)
        self._copies = [
            (
                then,
                {
                    n: t.predicted(tick.elapsed_s, 0, life.scene.camera_motion)
                    for n, t in each.items()
                },
            )
            for then, each in self._copies
            if 0 < tick.time - then.time < MAX_LOSS_S
        ]
        if not views or (self._copies and tick.time - self._copies[-1][0].time < 1):
            return
        for then, targets in self._copies:
            matcher = Matcher(targets, tick.size)
            for key, seen in product(targets, views.values()):
                seen = replace(seen, owner=None)
                if matcher.features(key, seen).is_near:
                    box = targets[key].trail[0][1]
                    yield _pair(matcher, key, seen)._replace(expected=box, sure_at=then.index)
        copies = {
            key: replace(t, last_sure=LastSure(tick.index, t.filter), trail=((tick.index, t.box),))
            for key, t in life.targets.items()
            if t.id is not None and t.usual and not t.lost_s
        }
        self._copies.append((tick, copies))


def examples(pairs: list[Pair], truth: Truth, fps: float, run: int = 0) -> Iterator[Example]:
    """A target is named after the first true object that it lies on.

    An automatic one that has stayed on another is named again, or its later matches would all
    count as wrong. An outline's features are averaged over time, as its log-odds are.
    """
    names, last_on, averages = {}, {}, {}
    for key, kind, index, features, measured, expected, is_marked, sure_at in pairs:
        boxes, choice = truth.get(index, {}), (run, index, measured)
        if sure_at is not None:
            known, seen = _best(expected, truth.get(sure_at, {})), _best(measured, boxes)
            if known is not None and seen is not None:
                yield Example(kind, features, seen == known, (*choice, key, sure_at))
            continue
        on = 0 if is_marked else _best(expected, boxes)
        is_stale = index - last_on.get(key, -math.inf) > RENAMED_S * fps
        if on is not None and (is_stale or names[key] == on):
            names[key], last_on[key] = on, index
        if key not in names:
            continue
        if kind in ("detection", "region"):
            yield Example(kind, features, _best(measured, boxes) == names[key], choice)
            continue
        if kind == "outline":
            then, before = averages.get(key, (index, features))
            rate = 1 - math.exp((then - index) / fps / IDENTITY_S)
            features = {name: old + rate * (features[name] - old) for name, old in before.items()}
            averages[key] = index, features
        seen = _best(measured, boxes)
        is_in_it = names[key] in boxes and covered_fraction(measured, boxes[names[key]]) > 0.5
        # The truth omits some people, and a detected one may be any of those.
        if is_marked or (kind == "candidate" and seen is not None):
            yield Example(
                kind,
                features,
                is_in_it or (kind != "outline" and seen == names[key]),
                (*choice, key),
            )


def _best(box: Box, boxes: Mapping[int, Box]) -> int | None:
    best = max(boxes, key=lambda name: iou(box, boxes[name]), default=None)
    return best if best is not None and iou(box, boxes[best]) > MIN_IOU else None
