"""What a target keeps of a frame, once all of that frame's measurements are in."""

import math
from functools import partial

from contourflow.algorithms.geometry.boxes import covered_fraction
from contourflow.algorithms.portable import replace
from contourflow.tracking.colours import FIRST_S, LATELY_S, USUAL_S, Colours, unlikeness
from contourflow.tracking.life_cycle.population import SILENT_S, Population
from contourflow.tracking.life_cycle.target import (
    TWIN_UNLIKENESS,
    LastSure,
    Target,
    is_cut,
    probability,
    proportions_of,
)
from contourflow.tracking.measurement import Measurement

SHORT_S, LONG_S = 3.0, 10.0  # Over which risk and proportions, and twins and scores, are forgotten.
# The log-odds of its identity: to be reported, to be learned from, and to be sure.
DOUBT, TRUSTED, SURE = 0.7, 1.5, 2.5
MAX_HIDDEN = 0.5  # Of its box, for its colours to be taken.
FIRST_VIEW_S = 0.1  # For which one view counts.
EARLIER_S = 0.7  # The least by which a target goes back when its views stop fitting.
TRAVEL_CELLS = 3.0  # On the scene's grid, the least that counts.
TRAIL_FRAMES = 60


def with_sample(frame: Population, key: int) -> Target:
    """After its colours on this frame were taken, as far as nothing hides it."""
    target, shown = frame.targets[key], frame.shown.get(key)
    if shown is None or shown.colours is None:
        is_stale = target.lost_s > LATELY_S / 2
        return replace(target, lately=None) if is_stale and target.lately else target
    sample = Colours(shown.colours)
    if target.usual is None:
        first = Colours(shown.colours, FIRST_VIEW_S)
        return replace(target, first=first, usual=first, lately=None, unsampled_s=0.0)
    clearness = min(1 - frame.contact(key, behind=0.4) / MAX_HIDDEN, 2 * target.visible - 0.8, 1)
    if clearness <= 0:
        return replace(target, lately=None)
    seconds = clearness * min(target.unsampled_s, LATELY_S / 2)
    lately = (target.lately or sample).with_sample(shown.colours, seconds, LATELY_S)
    return replace(target, lately=lately, unsampled_s=0.0)


def _with_usual_colours(target: Target, seconds: float) -> Target:
    assert target.first and target.usual and target.lately
    seconds *= (target.identity > TRUSTED) * probability(target.identity - TRUSTED)
    usual = target.usual.with_sample(target.lately.mean, seconds, USUAL_S)
    return replace(
        target, usual=usual, first=usual if target.first.seconds < FIRST_S else target.first
    )


def after_frame(frame: Population, key: int, has_regions: bool) -> Target:
    """Without `has_regions`, nothing has looked for the targets that are not reported."""
    target, shown = frame.targets[key], frame.shown.get(key)
    if target.id is not None and (own := target.usual):
        # While it is in doubt, a neighbour may be the object itself.
        others = (
            t for t in frame.neighbours_of(key) if not target.doubted or t.is_apart_from(target)
        )
        theirs = (each.usual for each in others if each.usual)
        nearest = min((unlikeness(own.mean, each.mean) for each in theirs), default=1)
        twin = max(target.twin * (1 - frame.step_s / LONG_S), 1 - nearest / TWIN_UNLIKENESS)
        target = replace(target, twin=twin)
    if shown is not None:
        trail = (*target.trail[-TRAIL_FRAMES:], (frame.tick.index, target.box))
        return _in_view(frame, key, replace(target, trail=trail * frame.options.live), shown)
    if target.id is None and not has_regions:
        return target
    if not target.lost_s:
        at_border = is_cut(target.last_box, frame.tick.size)
        left = at_border and (frame.is_leaving(target) or target.visible < 0.5)
        left &= max(frame.hiding(key).values(), default=0) < MAX_HIDDEN
        held = target.filter.at(target.anchor).stopped() if target.stationary else target.filter
        target = replace(target, left=target.left or left, filter=held, risk=1.0)
        if target.id is not None:
            target = replace(
                target, last_sure=target.last_sure or LastSure(frame.tick.index - 1, held)
            )
    return replace(target, lost_s=target.lost_s + max(frame.exposed(key) * frame.step_s, 1e-6))


def _with_last_sure(target: Target, contact: float, index: int) -> Target:
    now, earlier = partial(LastSure, index, target.filter, target.usual), target.earlier
    if contact > MAX_HIDDEN / 2 or target.identity < SURE:
        if earlier and target.recognised < SURE:
            return replace(target, last_sure=earlier[0], usual=earlier[0].usual, earlier=())
        return replace(target, last_sure=target.last_sure or now(), earlier=())
    if target.last_sure and not (target.lately and target.lately.seconds > LATELY_S / 2):
        return target
    # Without a detector, a change of colours is more often the object's own.
    may_go_back = target.id and target.usual and "detector" in target.sources
    if may_go_back and not (earlier and earlier[-1].age_s <= EARLIER_S):
        return replace(target, last_sure=None, earlier=(*earlier[-1:], now()))
    return replace(target, last_sure=None) if target.last_sure else target


def _in_view(frame: Population, key: int, target: Target, shown: Measurement) -> Target:
    contact = frame.contact(key)
    if target.lately and not target.unsampled_s:
        seconds = min(
            target.lately.seconds, max(frame.step_s + shown.earlier_s, 0.2 * (not target.id))
        )
        target = _with_usual_colours(target, seconds)
    target = _with_last_sure(target, contact, frame.tick.index)
    sure = target.last_sure
    clear, proportions, outline = target.clear, target.proportions, shown.outline
    if outline and not contact:
        now = proportions_of(outline)
        proportions = now if proportions is None else proportions
        proportions = proportions + frame.step_s / min(
            target.age_s + frame.step_s + 1e-6, SHORT_S
        ) * (now - proportions)
    if outline and target.is_clear and not (contact or shown.is_part or shown.whole):
        clear = outline
    least_score = target.least_score + (1 - target.least_score) * frame.step_s / LONG_S
    if shown.source == "segmenter" and not target.is_new:
        least_score = min(least_score, shown.score)
    start = target.start_outline
    # A detection is matched by place and colours, and so has vouched for it.
    is_unwatched = target.undetected_s > SILENT_S or target.left
    is_doubted = is_unwatched and target.followed < DOUBT
    target = replace(
        target,
        lost_s=0.0,
        left=target.left and sure is not None,
        doubted=sure is not None and is_unwatched and (target.doubted or is_doubted),
        risk=max(target.risk * math.exp(-frame.step_s / SHORT_S), contact, 1 - target.visible),
        least_score=least_score,
        # Only clear views end a doubt. An outline is as good on the wrong object.
        recognised=target.identity if is_doubted else target.recognised,
        clear=clear,
        proportions=proportions,
        last_box=target.box,
        start_outline=start if start and covered_fraction(start.box, target.box) else None,
    )
    # What is left of a parked object shifts as another covers it, which is no travel.
    if target.stationary and contact and target.visible < 0.5:
        return target
    return target.with_travel(
        frame.tick.size, TRAVEL_CELLS * frame.scene.window.cell_px, frame.step_s
    )
