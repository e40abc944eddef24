"""New targets, and their ids."""

import cv2
import numpy as np

from contourflow.algorithms.arrays import Box
from contourflow.algorithms.geometry.boxes import (
    centre_of,
    covered_fraction,
    iou,
    size_of,
)
from contourflow.limits import MAX_OBJECTS
from contourflow.tracking.life_cycle.box_filter import BoxFilter
from contourflow.tracking.life_cycle.existence import LIFE, even_score, hit
from contourflow.tracking.life_cycle.population import SILENT_S, Population, shared
from contourflow.tracking.life_cycle.target import CERTAIN, TARGET, Target
from contourflow.tracking.measurement import Measurement

FIRST_IDENTITY = 4.0  # As a log-odds.


def add_target(frame: Population, box: Box, existence: float) -> int:
    first = BoxFilter.first(box)
    return frame.add(Target(first, box, box, existence, FIRST_IDENTITY, frame.tick.index))


def begin(frame: Population, measurement: Measurement, run_s: float, is_lone: bool) -> None:
    """A tentative target, from a measurement that no target has taken."""
    box, index = measurement.box, measurement.index
    in_view = [frame.targets[n] for n in frame.in_view]
    least_score = even_score(frame, box) if frame.options.classes else LIFE.min_user_score
    if measurement.score < least_score or len(frame.targets) > 2 * MAX_OBJECTS:
        return
    if any(iou(box, each.box_on(index)) > LIFE.same_iou for each in in_view):
        return
    # A neighbour is what was seen apart from the object, or it might be a part of that.
    is_neighbour = measurement.source not in frame.starting
    if is_neighbour and any(shared(box, t.box) > LIFE.same_iou / 2 for t in in_view if t.drawn):
        return
    if (now := measurement.locate() if measurement.locate else box) is None:
        return
    key = add_target(frame, now, LIFE.prior)
    frame.change(key, trail=((index, box),) * (index < frame.tick.index))
    if measurement.is_sure:
        frame.change(key, existence=LIFE.sure, still_s=2 * TARGET.stationary_s)
    hit(frame, key, measurement, run_s)
    frame.shown[key] = measurement
    if outline := measurement.outline:
        frame.change(key, fill=max(outline.area_px2, 1) / size_of(box) ** 2)
        for other in in_view:
            # What parts from a fast object has travelled with it.
            is_large = 2 * size_of(box) > size_of(other.box)
            if other.is_fast and is_large and covered_fraction(box, other.last_box) > 0.5:
                moving = BoxFilter.first(box, other.filter.velocity)
                frame.change(key, filter=moving, still_s=0.0, existence=LIFE.start)
    if is_lone and measurement.source in frame.starting:
        least = 0.0 if measurement.source == "detector" else LIFE.start
        frame.change(key, existence=max(frame.targets[key].existence, least))
    start_if_real(frame, key, measurement, is_lone)


def start_if_real(
    frame: Population, key: int, measurement: Measurement, is_lone: bool = False
) -> None:
    target, source = frame.targets[key], measurement.source
    if source not in frame.starting or measurement.is_part:
        return
    known = (t.box for t in frame.targets.values() if t.id and t.lost_s < SILENT_S / 2)
    is_crowded = not is_lone and any(shared(target.box, box) > 0.4 for box in known)
    # The scores of the user's boxes are on no known scale, and often near 1.
    crowded = LIFE.crowded * is_crowded * (1 if frame.options.classes else 2)
    if target.existence < LIFE.start + crowded:
        return
    is_over = frame.once and frame.had_started and source != "detector"
    # What is first seen on its way out is mostly the last piece or the shadow of an object.
    if is_over or (target.has_travelled and frame.is_leaving(target)):
        return
    centre, ignored = centre_of(target.box), frame.options.ignore
    if any(cv2.pointPolygonTest(each.astype(np.float32), centre, False) >= 0 for each in ignored):
        return
    if len(frame.keys) >= MAX_OBJECTS:
        frame.is_overfull = True
    elif frame.outline_anew(key, measurement, in_contact=False):
        frame.change(key, id=frame.next_id, age_s=0.0, lost_s=0.0)
        frame.next_id += 1
        if frame.once and source != "detector":
            frame.change(key, existence=CERTAIN, drawn=True)
            frame.has_started = True
