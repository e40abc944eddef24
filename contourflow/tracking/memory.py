"""What a target keeps of a frame, once all of that frame's measurements are in."""

import math
from dataclasses import replace

from contourflow.algorithms.geometry.boxes import covered_fraction, gap_to_border, size_of
from contourflow.algorithms.window import View, Window, recrop
from contourflow.tracking.colours import Colours, unlikeness
from contourflow.tracking.measurement import Measurement
from contourflow.tracking.population import Population
from contourflow.tracking.target import TARGET, TWIN_UNLIKENESS, ClearView, Target, proportions_of

SHORT_S, LONG_S = 3.0, 10.0  # Over which risk and proportions, and twins and scores, are forgotten.
SURE_IDENTITY = 2.5  # As a log-odds.
TRAVEL_CELLS = 3.0  # On the scene's grid, the least that counts.
TRAIL_FRAMES = 60


def with_colours(frame: Population, key: int, measurement: Measurement, trust: float) -> Target:
    """`trust` is the probability that the measurement is of it."""
    target, sample = frame.targets[key], measurement.colours
    if sample is None:
        return target
    known = target.colours
    is_entering = gap_to_border(measurement.box, frame.tick.size) < 2 and not target.drawn
    if known is None or (is_entering and not known.seconds):
        return replace(target, colours=Colours(sample, sample))
    if not target.is_clear or frame.contact(key):
        return target
    seconds = (frame.step_s + measurement.earlier_s) * (trust if known.is_settled else 1)
    return replace(target, colours=known.with_sample(sample, seconds))


def after_frame(frame: Population, key: int, view: View | None, keeps_trail: bool) -> Target:
    """`view` shows the scene, if it was looked at."""
    target, shown = frame.targets[key], frame.shown.get(key)
    if target.id is not None and (own := target.colours):
        theirs = (each.colours for each in frame.neighbours_of(key) if each.colours)
        nearest = min((unlikeness(own.recent, each.recent)[1] for each in theirs), default=1)
        twin = max(target.twin * (1 - frame.step_s / LONG_S), 1 - nearest / TWIN_UNLIKENESS)
        target = replace(target, twin=twin)
    if shown is not None:
        trail = (*target.trail[-TRAIL_FRAMES:], (frame.tick.index, target.box))
        return _in_view(frame, key, replace(target, trail=trail * keeps_trail), shown, view)
    if target.id is None and view is None:
        return target
    if not target.lost_s:
        at_border = gap_to_border(target.last_box, frame.tick.size) < size_of(target.box) / 20
        left = at_border and (frame.is_leaving(target) or target.visible < 0.5)
        held = target.filter.at(target.anchor).stopped() if target.stationary else target.filter
        target = replace(target, left=left and not frame.hiding(key), filter=held, risk=1.0)
    return replace(target, lost_s=target.lost_s + max(frame.exposed(key) * frame.step_s, 1e-6))


def _in_view(
    frame: Population, key: int, target: Target, shown: Measurement, view: View | None
) -> Target:
    others = (frame.targets[n] for n in frame.shown if n != key)
    known = (each.box for each in others if each.id is not None or each.has_travelled)
    contact = max((covered_fraction(target.box, box) for box in known), default=0)
    clear, proportions, outline = target.clear, target.proportions, shown.outline
    if outline and not contact:
        now = proportions_of(outline)
        proportions = now if proportions is None else proportions
        proportions = proportions + frame.step_s / min(
            target.age_s + frame.step_s + 1e-6, SHORT_S
        ) * (now - proportions)
    if outline and target.is_clear and not (contact or shown.is_part or shown.whole):
        if not frame.scene.fixed:
            clear = ClearView(outline, size_of(target.box))
        elif view is not None:
            window = Window.over(outline.window.box, TARGET.image_cells, 1, view.window.cell_px)
            clear = ClearView(outline, size_of(target.box), recrop(view, window))
    least_score = target.least_score + (1 - target.least_score) * frame.step_s / LONG_S
    if shown.source == "segmenter" and not target.is_new:
        least_score = min(least_score, shown.score)
    start = target.start_outline
    target = replace(
        target,
        lost_s=0.0,
        left=False,
        risk=max(target.risk * math.exp(-frame.step_s / SHORT_S), contact, 1 - target.visible),
        least_score=least_score,
        unsure_s=target.unsure_s * (bool(contact) or target.identity < SURE_IDENTITY),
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
