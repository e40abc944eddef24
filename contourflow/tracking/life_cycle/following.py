"""Which measurement gives a target its outline on this frame, and how well that fits it."""

import math

from contourflow.algorithms.arrays import Box
from contourflow.algorithms.geometry.boxes import (
    covered_fraction,
    iou,
    moved_over,
    padded,
    size_of,
)
from contourflow.tracking.life_cycle.existence import (
    LIFE,
    is_believed,
)
from contourflow.tracking.life_cycle.memory import DOUBT, SURE, TRUSTED
from contourflow.tracking.life_cycle.population import MIN_VISIBLE_AREA, SILENT_S, Population
from contourflow.tracking.life_cycle.starts import start_if_real
from contourflow.tracking.life_cycle.target import is_cut
from contourflow.tracking.measurement import Measurement

HOPELESS = -1.8  # The least log-odds of its identity for an outline to be followed.
IDENTITY_S = 0.25  # Over which the matches of its outlines are averaged.


def follow_outline(
    frame: Population, key: int, measurement: Measurement, log_odds: float | None
) -> None:
    """`log_odds` is None if the segmenter did not run, since nothing had changed much."""
    target, outline = frame.targets[key], measurement.outline
    assert outline is not None
    visible = outline.area_px2 / target.usual_area_px2
    if visible < MIN_VISIBLE_AREA or not is_believed(frame, target):
        return
    if target.is_outgrown_by(outline, frame.step_s):
        return
    if log_odds is not None and not target.lost_s:
        # A detection has bounded the outline, so a poor one is still on its object.
        is_watched = target.undetected_s < SILENT_S and not target.missed_s
        log_odds = max(log_odds, SURE if is_watched else TRUSTED if target.is_new else log_odds)
        _rate_identity(frame, key, log_odds, measurement.earlier_s)
    elif log_odds is not None and not _comes_back(frame, key, log_odds, -DOUBT):
        return
    if frame.targets[key].followed < HOPELESS:
        return
    frame.shown[key], contact = measurement, frame.contact(key)
    if measurement.searched or target.lost_s:
        frame.move_to(key, moved_over(target.box, measurement.box))
    if measurement.whole:
        frame.change(
            key, filter=frame.targets[key].filter.with_part(measurement.box), visible=visible
        )
        return
    size = frame.tick.size
    frame.targets[key] = frame.targets[key].with_outline(outline, size, frame.step_s, contact > 0)


def use_match(frame: Population, key: int, measurement: Measurement, log_odds: float) -> None:
    """Let a match give the target its outline, unless it has one that fits."""
    target, own, source = frame.targets[key], frame.shown.get(key), measurement.source
    if target.id is None:
        _place(frame, key, measurement)
        start_if_real(frame, key, measurement)
        return
    if source == "lookalike" or not is_believed(frame, target):
        return
    box, takes_it = target.box_now(measurement), takes_foreground(frame, key, measurement)
    if own is None and (target.lost_s or not takes_it):
        if target.showed_since(measurement.index) or not _comes_back(frame, key, log_odds, DOUBT):
            return
    elif own is not None and not takes_it:
        if measurement.is_part and measurement.outline and target.undetected_s > SILENT_S:
            frame.change(key, filter=target.filter.with_place(box))
        if own.source == "user" or source != "detector":
            return
        if log_odds > target.followed:
            _rate_identity(frame, key, log_odds, LIFE.run_s)
        is_fresh = measurement.has_mask and measurement.index == frame.tick.index
        if not is_fresh and _fits(frame, key, box):
            return
    if source != "detector":
        frame.move_to(key, box)
    if takes_it:
        _rate_identity(frame, key, max(log_odds, TRUSTED))
        _place(frame, key, measurement)
        return
    if source != "detector":
        frame.change(key, filter=frame.targets[key].filter.with_detection(box))
    frame.outline_anew(key, measurement, frame.contact(key) > 0)


def takes_foreground(frame: Population, key: int, measurement: Measurement) -> bool:
    """The foreground is outline enough for what it alone sees, and spares the segmenter."""
    target, own = frame.targets[key], frame.shown.get(key)
    if measurement.source != "foreground" or "foreground" not in frame.starting:
        return False
    if target.drawn or "detector" in target.sources or measurement.outline is None:
        return False
    return own is None or _is_on_known(frame, own)


def _is_on_known(frame: Population, own: Measurement) -> bool:
    """Where an object has stood since the start, the foreground shows nothing of it."""
    return frame.scene.share_on(frame.scene.known, own.outline or own.box) > 0.95


def _rate_identity(frame: Population, key: int, log_odds: float, earlier_s: float = 0.0) -> None:
    followed = min(frame.targets[key].followed, LIFE.sure / 2)
    rate = 1 - math.exp(-(frame.step_s + earlier_s) / IDENTITY_S)
    frame.change(key, followed=followed + rate * (log_odds - followed))


def _comes_back(frame: Population, key: int, log_odds: float, least: float) -> bool:
    target = frame.targets[key]
    is_followed = target.lost_s < SILENT_S / 2 and not (
        target.doubted or target.left or target.has_twin
    )
    log_odds += frame.prior(key, is_followed)
    if is_back := log_odds >= least:
        frame.change(
            key, followed=max(log_odds, DOUBT), recognised=log_odds, doubted=not is_followed
        )
    return is_back


def _place(frame: Population, key: int, measurement: Measurement) -> None:
    """Put a target that has no outline of its own where it was measured."""
    frame.targets[key] = frame.targets[key].with_region(measurement, frame.tick.size, frame.step_s)
    if not measurement.is_part or frame.targets[key].visible > 2 * MIN_VISIBLE_AREA:
        frame.shown[key] = measurement
    else:
        frame.shown.pop(key, None)


def _fits(frame: Population, key: int, box: Box) -> bool:
    """Whether its outline lies in a measured box, spans its length and, unless hidden, fills it."""
    outline_box, is_hidden = frame.shown[key].box, bool(frame.overlapping(box, key))
    at_side = is_cut(box, frame.tick.size)
    is_inside = covered_fraction(outline_box, padded(box, size_of(box) / 12)) >= 0.75
    longer = 2 if box[2] > box[3] else 3
    # An outline is slow to take in what comes over the frame's edge.
    spans = outline_box[longer] > (0.92 if at_side and not is_hidden else 0.7) * box[longer]
    return is_inside and spans and (is_hidden or iou(outline_box, box) > 0.4)
