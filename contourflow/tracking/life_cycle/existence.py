"""The log-odds that a target exists: what hits and misses do to it, and when the target ends."""

from dataclasses import dataclass

from contourflow.algorithms.arrays import Box
from contourflow.algorithms.geometry.boxes import (
    centre_of,
    contains,
)
from contourflow.algorithms.portable import replace
from contourflow.tracking.life_cycle.population import SILENT_S, Population
from contourflow.tracking.life_cycle.target import CERTAIN, Target
from contourflow.tracking.measurement import Measurement, Source

# What a source does to the log-odds that an object exists: a sure hit, and a second of misses.
RATES: dict[Source, tuple[float, float]] = {
    "detector": (4.5, 3.3),
    "foreground": (1.15, 12.0),
    "flow": (1.3, 0.0),
    "lookalike": (1.0, 0.0),
}


@dataclass(frozen=True, slots=True, kw_only=True)
class LifeParams:
    # The log-odds that it exists...
    prior: float = -3.9  # before its first measurement;
    unconfirmed: float = -1.2  # to stay in view, and at most from sources that start nothing;
    start: float = -0.5  # to get an id;
    crowded: float = 3.0  # more, where it overlaps another, as boxes of parts and pairs do;
    sure: float = 12.0  # at most.
    even_score: float = 0.42  # A detection with this score is no evidence either way.
    even_still_score: float = 0.58  # Likewise, on a fixed camera's background,
    min_user_score: float = 0.3  # The user's boxes have passed the user's own threshold.
    run_s: float = 0.2  # Quicker runs of a source repeat each other, and count for less.
    same_iou: float = 0.5


LIFE = LifeParams()


def is_believed(frame: Population, target: Target) -> bool:
    is_seen = target.existence >= LIFE.unconfirmed
    return target.existence == CERTAIN or (
        is_seen and target.missed_s <= frame.times.missed_seconds
    )


def even_score(frame: Population, box: Box) -> float:
    """A detector repeats its mistakes on what does not move."""
    scene = frame.scene
    is_still = scene.fixed and scene.share_on(scene.foreground, box) < 0.15
    return LIFE.even_still_score if is_still else LIFE.even_score


def hit(
    frame: Population, key: int, measurement: Measurement, run_s: float, fit: float = 1
) -> None:
    """`fit` is the probability that the measurement is of this target."""
    target, source = frame.targets[key], measurement.source
    even = even_score(frame, measurement.box) if target.stationary else LIFE.even_score
    gain = RATES[source][0] * (min(max(measurement.score, 0), 1) - even) / (1 - even)
    if source == "detector":
        if not frame.options.classes:
            gain = max(gain, 0.2)
        if measurement.score < 0.85:
            gain *= max(run_s / LIFE.run_s, 0.5)
        if key not in frame.shown and target.id is not None:
            frame.move_to(key, target.box_now(measurement))
        is_alone = not frame.contact(key)
        target = frame.targets[key].with_detection(measurement, frame.tick.size, is_alone, gain > 0)
    elif source == "foreground" and target.existence < 0:
        gain *= fit  # Snow and ripples are paired by chance.
    if measurement.is_sure and target.has_travelled and frame.options.count:
        target = replace(target, existence=CERTAIN)  # Its place is kept, however long.
    starts = source in frame.starting and (source != "foreground" or target.has_travelled)
    most = max(LIFE.sure if starts else LIFE.unconfirmed, target.existence)
    sources = tuple(dict.fromkeys((*target.sources, source)))
    target = replace(target, existence=min(target.existence + gain, most), sources=sources)
    if starts or target.id is None:
        missed_s = 0.0 if gain > 0 else target.missed_s + run_s * frame.exposed(key) / 2
        target = replace(target, unseen_s=0.0, missed_s=missed_s)
    frame.targets[key] = target


def miss(frame: Population, key: int, source: Source, index: int, run_s: float) -> None:
    """It counts only where the source could have seen the object."""
    target, rate = frame.targets[key], RATES[source][1]
    is_newer = bool(target.trail) and target.trail[0][0] > index
    if is_newer or not rate or source not in target.sources:
        return
    if target.id is not None and source not in frame.starting:
        return
    exposed = frame.exposed(key)
    if source == "foreground" and (target.id or target.existence >= LIFE.unconfirmed):
        # A post that hides it is background too, so only an outline can be refuted.
        outline, scene = key in frame.shown and frame.shown[key].outline, frame.scene
        exposed = scene.share_on(scene.background, outline, target.start_outline) if outline else 0
    missed_s = run_s * exposed
    frame.change(
        key, existence=target.existence - rate * missed_s, missed_s=target.missed_s + missed_s
    )
    if not is_believed(frame, frame.targets[key]):
        frame.shown.pop(key, None)


def has_ended(frame: Population, key: int) -> bool:
    target = frame.targets[key]
    if target.existence == CERTAIN:
        return False
    is_neighbour = target.id is None and target.has_travelled
    wait_s = frame.times.tentative_seconds * (1 + is_neighbour)
    if target.existence < (0 if target.unseen_s > wait_s else LIFE.prior):
        return True
    outside = not contains((0, 0, *frame.tick.size), centre_of(target.box))
    if not target.lost_s:
        # While a detector still finds the rest of it, that would start another object.
        is_detected = target.undetected_s < SILENT_S / 2 and not target.missed_s
        return outside and target.visible < 0.45 and not is_detected
    # A detector often misses what the frame cuts off, and finds it again.
    has_left = (
        outside or frame.is_leaving(target) or (target.left and "detector" not in target.sources)
    )
    return has_left or target.lost_s > frame.times.lost_seconds


def went_unnamed(frame: Population, target: Target) -> bool:
    is_unnamed = target.id is None and "foreground" in target.sources and frame.has_detector
    return is_unnamed and target.has_travelled and target.left and target.age_s > SILENT_S / 2
