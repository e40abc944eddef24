"""Turns the life cycle's beliefs into the tracks of a frame."""

import math
from dataclasses import dataclass

import numpy as np

from contourflow.algorithms.geometry.boxes import (
    common_area,
    enclosing,
    moved_over,
    padded,
    size_of,
)
from contourflow.algorithms.portable import replace
from contourflow.frames import DEFAULT_FPS
from contourflow.tracking.confidence import MIN_SURE, MIN_TRUSTED
from contourflow.tracking.life_cycle.following import takes_foreground
from contourflow.tracking.life_cycle.memory import DOUBT, TRUSTED
from contourflow.tracking.life_cycle.population import SILENT_S, Population
from contourflow.tracking.life_cycle.target import (
    TARGET,
    Target,
    probability,
    touches_border,
)
from contourflow.tracking.measurement import Measurement
from contourflow.tracking.outlining.contact import shows_more
from contourflow.tracking.types import REIDENTIFIED, Tick, Track


@dataclass(frozen=True, slots=True, kw_only=True)
class ReportParams:
    occluded_area: float = 0.5  # Of the usual area.
    unrated_confidence: float = 0.7  # Of an outline that no segmenter has rated.
    clear_again: float = 0.8
    merging_gap: float = 0.15  # In sizes.
    velocity_rate: float = 0.5
    max_step: float = 0.04  # Of the frame's diagonal, from one frame to the next.


REPORT = ReportParams()


def track_of(life: Population, key: int, before: Track | None, spares_segmenter: bool) -> Track:
    """`before` is its track on the last frame. Only an object that is new has none."""
    target, shown, index = life.targets[key], life.shown.get(key), life.tick.index
    assert target.id is not None
    if before is None:
        assert shown is not None and shown.outline is not None
        before = Track(target.id, "tracked", 1.0, shown.outline, index, index)
    neighbours = (
        [each.box for each in life.neighbours_of(key) if not each.lost_s] if shown is None else []
    )
    track = replace(
        before,
        label=target.label,
        identity=probability(target.identity),
        score=target.score,
        stationary=target.stationary,
        origin=target.origin,
        velocity_px_s=life.velocity(target),
        full_box=target.box,
        searchable=_is_searchable(life, target, shown is None),
        neighbours=tuple(neighbours),
        aided_by=(),
        whole=None,
        settled=False,
        by_foreground=False,
        doubted=False,
        carried_px=(0.0, 0.0),
        carried_s=0.0,
        detected=target.undetected_s < SILENT_S,
    )
    if shown is None:
        hiding = [n for n, fraction in life.hiding(key).items() if fraction > REPORT.occluded_area]
        return replace(
            track,
            status="lost",
            confidence=0.0,
            identity=min(track.identity, 0.5),
            velocity=(0.0, 0.0),
            region=None,
            behind=tuple(n for each in hiding if (n := life.targets[each].id) is not None),
        )
    track = _with_outline(life, key, track, shown)
    if (
        shown.source == "segmenter"
        and shown.colours is None
        and (before.carried_s or not shown.settled)
    ):
        x, y = np.add(before.carried_px, np.subtract(shown.box, before.outline.box)[:2]).tolist()
        track = replace(track, carried_px=(x, y), carried_s=before.carried_s + life.tick.elapsed_s)
    by_foreground = (
        spares_segmenter and takes_foreground(life, key, shown) and not _may_merge(life, key, shown)
    )
    return _with_status(life, key, replace(track, by_foreground=by_foreground))


def _may_merge(life: Population, key: int, shown: Measurement) -> bool:
    """With another's region, from which only the segmenter can tell it. Specks are too small."""
    if shown.is_sure or shown.exact:
        return False
    box = life.targets[key].box
    near = padded(box, REPORT.merging_gap * size_of(box))
    others = (t for n, t in life.targets.items() if n != key and t.is_known and not t.lost_s)
    return any(common_area(near, each.box) for each in others)


def _with_outline(life: Population, key: int, track: Track, shown: Measurement) -> Track:
    target, tick, outline = life.targets[key], life.tick, shown.exact or shown.outline
    assert outline is not None
    aided_by = ("search",) * shown.searched + ("prior",) * (shown.whole is not None)
    aided_by += (REIDENTIFIED,) * (key in life.jumped)
    period_s = life.step_s / tick.elapsed if tick.elapsed else 1 / DEFAULT_FPS
    steady = track.velocity_px_s[0] * period_s, track.velocity_px_s[1] * period_s
    found = replace(track, outline=outline, seen=tick.index, aided_by=aided_by, velocity=steady)
    if shown.source != "segmenter":
        confidence = shown.score if shown.source == "user" else REPORT.unrated_confidence
        return replace(
            found, confidence=confidence, started=tick.index, keyframe=tick.index, region=None
        )
    least, most = TARGET.clear_area
    # The step of a part says little about the next.
    if shown.whole is None and (target.visible >= least or target.undetected_s > SILENT_S):
        found = replace(found, velocity=_next_velocity(track, shown, tick))
    is_clear = least < target.visible < most and min(shown.score, shown.place_match) >= MIN_SURE
    is_sure = target.identity > TRUSTED and shown.score >= _least_confidence(target)
    is_keyframe = is_clear and is_sure and shown.colours is not None
    return replace(
        found,
        confidence=shown.score,
        keyframe=tick.index if is_keyframe else track.keyframe,
        whole=shown.whole,
        region=shown.region,
        settled=shown.settled,
    )


def _least_confidence(target: Target) -> float:
    """For its outline to show all of it. What was hidden a moment ago may still be so in part."""
    return MIN_TRUSTED + target.risk * (REPORT.clear_again - MIN_TRUSTED)


def _next_velocity(track: Track, shown: Measurement, tick: Tick) -> tuple[float, float]:
    """By frames, so that outlines do not depend on the rate. Abrupt motion does not count."""
    if not track.followed or (shown.searched and tick.elapsed == 1) or shown.outline is None:
        return track.velocity
    step = np.subtract(shown.outline.centroid, track.outline.centroid) / tick.elapsed
    step *= min(1.0, REPORT.max_step * math.hypot(*tick.size) / max(math.hypot(*step), 1e-9))
    across, down = (track.velocity + REPORT.velocity_rate * (step - track.velocity)).tolist()
    return across, down


def _with_status(life: Population, key: int, track: Track) -> Track:
    target, box = life.targets[key], track.outline.box
    is_partial = not target.is_clear
    behind = tuple(
        other.id
        for n in (life.overlapping(target.box, key) if is_partial else ())
        if (other := life.targets[n]).id is not None
        and (outline := life.shown[n].outline)
        and shows_more(outline, track.outline, other.box, target.box)
    )
    hidden = bool(behind) or target.visible < REPORT.occluded_area
    if touches_border(track.outline, life.tick.size):
        # `visible` gets used to an object that leaves slowly.
        hidden |= is_partial or track.outline.area_px2 < TARGET.clear_area[0] * target.past_area_px2
    if target.undetected_s > SILENT_S and not track.by_foreground:
        # Nothing but the outline has measured it. One that cannot be trusted is on what hides it.
        hidden |= track.confidence < _least_confidence(target) and track.seen > track.started
        track = replace(
            track, full_box=enclosing([moved_over(target.box, box), box]) if hidden else box
        )
    if target.identity < DOUBT:
        return replace(track, status="lost", doubted=True, behind=behind)
    return replace(track, status="occluded" if hidden else "tracked", behind=behind)


def _is_searchable(life: Population, target: Target, is_lost: bool) -> bool:
    """The search is slow, so an object is left to the sources that watch it."""
    if target.drawn and target.undetected_s > SILENT_S:
        return True
    if is_lost:
        return not life.scene.fixed and not life.has_detector
    return not life.is_leaving(target) and (not life.scene.fixed or target.age_s < 0.15)
