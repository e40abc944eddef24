"""Checks a user's edit of identity against the results, and finds the frames at which it cuts."""

import numpy as np

from contourflow.algorithms.arrays import Array
from contourflow.algorithms.geometry.boxes import common_area, padded, size_of
from contourflow.errors import InputError
from contourflow.io.edits.merge import Results
from contourflow.io.prompts.stored import IdentityEdit

MAX_APART_S = 1.0  # An outline may slip to something else for a while before it is lost.


def merge(results: Results, frames: range, object_id: int, other: int, fps: float) -> IdentityEdit:
    """Where both are in view, `object_id` keeps its outline."""
    _check_distinct(object_id, other)
    own, theirs = (_seen(results, frames, each) for each in (object_id, other))
    apart = []
    for frame in np.intersect1d(own, theirs).tolist():
        boxes = {e["id"]: e["bbox"] for e in (results.record(frame) or {})["objects"]}
        box = boxes[object_id]
        apart += [frame] * (not common_area(padded(box, size_of(box) / 4), boxes[other]))
        if len(apart) * frames.step > MAX_APART_S * fps:
            raise InputError(
                f"{object_id} and {other} are both in view, apart, from frame {apart[0]}: "
                "swap them, or first split or remove one of them there"
            )
    seen = np.union1d(own, theirs)
    changes = np.diff(~np.isin(seen, own), prepend=False)
    cuts = [0 if frame == seen[0] else frame for frame in seen[changes].tolist()]
    frame = next((each for each in cuts if each), None)
    return IdentityEdit(kind="merge", id=object_id, other=other, cuts=tuple(cuts), frame=frame)


def split(results: Results, frames: range, object_id: int, frame: int) -> IdentityEdit:
    """The new id starts where the object is next in view."""
    seen = _seen(results, frames, object_id)
    if not (len(seen) and seen[0] < frame <= seen[-1]):
        side = "from" if not len(seen) or frame > seen[-1] else "before"
        raise InputError(f"{object_id} is not in view {side} frame {frame}, so there is no split")
    return IdentityEdit(kind="split", id=object_id, cuts=(_next(seen, frame),), frame=frame)


def swap(results: Results, frames: range, object_id: int, other: int, frame: int) -> IdentityEdit:
    _check_distinct(object_id, other)
    if not any((_seen(results, frames, each) >= frame).any() for each in (object_id, other)):
        raise InputError(f"neither {object_id} nor {other} is in view from frame {frame} on")
    return IdentityEdit(kind="swap", id=object_id, other=other, cuts=(frame,), frame=frame)


def trim(
    results: Results, frames: range, object_id: int, frame: int, is_tracked: bool
) -> IdentityEdit:
    """Remove it from that frame and all before. It starts where it is next in view."""
    seen = _seen(results, frames, object_id)
    if (seen > frame).any():
        cuts: tuple[int, ...] = 0, _next(seen, frame + 1)
    else:
        cuts = (0,) if is_tracked else (0, frame + 1)
    return IdentityEdit(kind="trim", id=object_id, cuts=cuts, frame=frame)


def _seen(results: Results, frames: range, object_id: int) -> Array:
    rows = results.confidences(object_id, frames, bridges=False)
    return rows[~np.isnan(rows[:, 1]), 0].astype(int)


def _next(seen: Array, frame: int) -> int:
    return int(seen[np.searchsorted(seen, frame)])


def _check_distinct(object_id: int, other: int) -> None:
    if object_id == other:
        raise InputError(f"give two different ids, not {other} twice")
