"""Chooses the objects that get a keyframe, and where SAM looks for them."""

import math
from dataclasses import dataclass, field

import numpy as np

from contourflow.algorithms.arrays import Box
from contourflow.algorithms.geometry.affine import transform_box
from contourflow.algorithms.portable import portable
from contourflow.models.sam.crop import with_context
from contourflow.tracking.types import Motion, Ports, Tick, Track

Size = tuple[int, int]  # Width and height.


@dataclass(frozen=True, slots=True, kw_only=True)
class KeyframeParams:
    # The wait for the next keyframe follows how well the tracker agreed with the last one.
    agreements: tuple[float, ...] = (0.76, 0.86, 0.92, 0.95)
    waits_s: tuple[float, ...] = (0.06, 0.13, 0.26, 0.45)
    still_agreement: float = 0.96  # Above it, the wait doubles each time.
    max_wait_s: float = 1.35
    max_absent_wait_s: float = 0.5
    min_confidence: float = 0.6  # Below it the tracker is in doubt, and the wait is the shortest.
    # What SAM sees, in pixels: a square, or for a narrow object the second shape. A larger image
    # gains more than more keyframes do, unless they come late or many objects share them.
    fine_sizes: tuple[Size, Size] = ((384, 384), (224, 448))
    quick_sizes: tuple[Size, Size] = ((320, 320), (160, 320))
    min_narrow_aspect: float = 2.0
    # On files, each frame earns this much of a fine square keyframe for each of the first objects.
    keyframes_per_frame: float = 0.26
    funded_objects: int = 2
    max_saved_keyframes: float = 2.0
    max_new_objects: int = 4  # In one call.
    slowest_shrink: float = 0.85  # Parts that the tracker has dropped must stay in view.
    lost_padding_fraction: float = 0.4
    wide_padding_fraction: float = 1.5


KEYFRAME = KeyframeParams()


@portable
class LastKeyframe:
    started: int  # The track's, when SAM learned it.
    time: float
    wait_s: float
    extent: tuple[float, float]  # Of the box in which SAM looked, without the padding.
    size: Size  # It stays, since SAM's memory is on that grid.
    misses: int = 0  # Keyframes in a row that did not show it.


@portable
class Schedule:
    """The keyframe stage's note."""

    index: int = 0  # Of the latest call.
    credit: float = 1.0  # Keyframes that were left after it.
    objects: dict[int, LastKeyframe] = field(default_factory=dict)


@dataclass(frozen=True, slots=True, eq=False)
class KeyframePlan:
    new: list[Track]  # SAM learns these from the previous frame.
    due: list[Track]
    credit: float  # What is left after them.


def make_plan(schedule: Schedule, inputs: Ports, every: int) -> KeyframePlan:
    """The objects that are most overdue go first, so each one gets its turn."""
    tick: Tick = inputs["tick"]
    tracks = [each for each in inputs["tracks"] if each.followed or each.searchable]
    unknown = {track.id for track in tracks if not _is_known(track, schedule)}
    # What the user marked is learned at once, while its outline is exact.
    new = [t for t in tracks if t.id in unknown and t.origin == "user" and t.followed]
    waiting = [t for t in tracks if t.id not in unknown or (t.followed and t not in new)]
    new = new[: KEYFRAME.max_new_objects]
    if not waiting:
        return KeyframePlan(new, [], schedule.credit)
    track = max(waiting, key=lambda each: _urgency(each, schedule, inputs))
    is_due, credit = _urgency(track, schedule, inputs) >= 1, schedule.credit
    if inputs["options"].live:  # The engine keeps to the CPU budget.
        is_due &= not new
    else:
        frames = abs(tick.index - schedule.index)
        rate = KEYFRAME.keyframes_per_frame * min(len(waiting), KEYFRAME.funded_objects)
        credit = min(credit + rate * frames / max(tick.elapsed, 1), KEYFRAME.max_saved_keyframes)
        is_due = frames >= every or (is_due and credit >= 1)
        size = image_size(track, inputs) if track.id in unknown else schedule.objects[track.id].size
        credit = max(credit - is_due * math.prod(size) / math.prod(KEYFRAME.fine_sizes[0]), 0.0)
    if is_due and track.id in unknown:
        return KeyframePlan([*new, track], [], credit)
    return KeyframePlan(new, [track] if is_due else [], credit)


def image_size(track: Track, inputs: Ports) -> Size:
    """For an object that SAM is to learn."""
    is_shared = inputs["options"].live or len(inputs["tracks"]) > KEYFRAME.funded_objects
    square, narrow = KEYFRAME.quick_sizes if is_shared else KEYFRAME.fine_sizes
    _, _, width, height = box = track.outline.box
    is_long = max(width, height) >= KEYFRAME.min_narrow_aspect * min(width, height)
    if is_long and min(with_context(box)[2:]) <= narrow[0]:
        return narrow if height > width else narrow[::-1]
    return square


def _is_known(track: Track, schedule: Schedule) -> bool:
    return track.id in schedule.objects and schedule.objects[track.id].started == track.started


def _urgency(track: Track, schedule: Schedule, inputs: Ports) -> float:
    """The time since the last keyframe, over the time that the object may wait."""
    tick: Tick = inputs["tick"]
    if not _is_known(track, schedule):
        age_s = abs(tick.index - track.started) * tick.elapsed_s / max(tick.elapsed, 1)
        return age_s / KEYFRAME.waits_s[-1]
    last = schedule.objects[track.id]
    wait_s = KEYFRAME.waits_s[0] if _in_doubt(track, last, inputs) else last.wait_s
    return abs(tick.time - last.time) / wait_s


def _in_doubt(track: Track, last: LastKeyframe, inputs: Ports) -> bool:
    jumped = inputs["motions"][track.id].searched
    if not track.followed:
        return jumped or not last.misses
    return last.misses > 0 or jumped or track.confidence < KEYFRAME.min_confidence


def expected_box(track: Track, motion: Motion, last: LastKeyframe) -> Box:
    x, y, width, height = transform_box(motion.matrix, track.outline.box)
    wide, high = np.maximum((width, height), np.multiply(last.extent, KEYFRAME.slowest_shrink))
    return x + (width - wide) / 2, y + (height - high) / 2, float(wide), float(high)


def search_box(track: Track, motion: Motion, last: LastKeyframe) -> Box:
    box = expected_box(track, motion, last)
    if track.followed:
        return with_context(box)
    # In turn: where the search points, and all around the place where the object was last seen.
    if last.misses % 2 == 0:
        return with_context(box, KEYFRAME.lost_padding_fraction)
    return with_context(track.outline.box, KEYFRAME.wide_padding_fraction)


def after_keyframe(
    last: LastKeyframe, tick: Tick, box: Box, agreement: float | None
) -> LastKeyframe:
    """`agreement` is the IoU of SAM's mask and the tracker's; None if the object is absent."""
    if agreement is None:
        wait_s = min(KEYFRAME.waits_s[0] * (1 + last.misses / 8), KEYFRAME.max_absent_wait_s)
    else:
        wait_s = float(np.interp(agreement, KEYFRAME.agreements, KEYFRAME.waits_s))
        if agreement > KEYFRAME.still_agreement:
            wait_s = min(max(2 * last.wait_s, wait_s), KEYFRAME.max_wait_s)
    misses = last.misses + 1 if agreement is None else 0
    return LastKeyframe(last.started, tick.time, wait_s, box[2:], last.size, misses)
