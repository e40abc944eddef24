"""Decides whether an outline is lost or can be learned from, and writes its next track."""

import math
from dataclasses import dataclass, replace

import numpy as np

from contourflow.algorithms.arrays import Mask
from contourflow.algorithms.outline import Outline
from contourflow.algorithms.segmentation.base import Observation
from contourflow.algorithms.window import Window
from contourflow.tracking.types import Motion, Tick, Track


@dataclass(frozen=True, slots=True, kw_only=True)
class StatusParams:
    # The lowest confidence at which an outline is...
    min_visible: float = 0.15  # not lost;
    min_trusted: float = 0.35  # learned from, which is the one meaning of "trusted";
    min_sure: float = 0.55  # accepted after a loss, and kept as the view to search for.
    # As fractions of the object's usual area.
    min_visible_area: float = 0.03
    keyframe_areas: tuple[float, float] = (0.85, 1.3)
    area_rate: float = 0.08
    velocity_rate: float = 0.5
    # An outline has settled if it moved by less than this many cells, and changed this little.
    settled_cells: float = 0.25
    settled_fraction: float = 0.02


STATUS = StatusParams()


@dataclass(frozen=True, slots=True)
class StatusUpdate:
    is_lost: bool
    confidence: float
    trusted: bool = False  # Models may learn from this frame.
    is_keyframe: bool = False  # The object may be searched for as it appears on this frame.


def update_status(
    track: Track, motion: Motion, confidence: float, area_ratio: float
) -> StatusUpdate:
    """`area_ratio` is the new outline's area over the object's usual area."""
    confidence = min(max(float(confidence), 0.0), 1.0)
    if area_ratio < STATUS.min_visible_area:
        return StatusUpdate(True, 0.0)
    if confidence < (STATUS.min_sure if track.status == "lost" else STATUS.min_visible):
        return StatusUpdate(True, confidence)
    trusted = confidence >= STATUS.min_trusted
    usual_size = STATUS.keyframe_areas[0] <= area_ratio <= STATUS.keyframe_areas[1]
    is_keyframe = usual_size and min(confidence, motion.match) >= STATUS.min_sure
    return StatusUpdate(False, confidence, trusted, is_keyframe)


def next_usual_area(usual_px2: float, area_px2: float, update: StatusUpdate, elapsed: int) -> float:
    if not update.trusted:
        return usual_px2
    return usual_px2 + min(STATUS.area_rate * elapsed, 0.5) * (area_px2 - usual_px2)


def is_settled(track: Track, observation: Observation, inside: Mask) -> bool:
    """`track` is the object after this frame, on which it covers the cells `inside`."""
    step_px = max(math.hypot(*track.velocity), math.hypot(*observation.motion[:2, 2]))
    if step_px > STATUS.settled_cells * max(observation.window.cell_px, 1):
        return False
    changed = np.count_nonzero(inside ^ (observation.predicted < 0) & observation.in_frame)
    return bool(changed <= STATUS.settled_fraction * np.count_nonzero(inside))


def lost_track(track: Track, update: StatusUpdate, outline: Outline, seen: int) -> Track:
    confidence = min(update.confidence, STATUS.min_visible)
    return Track(track.id, "lost", confidence, outline, track.started, seen, keyframe=seen)


def updated_track(
    track: Track, update: StatusUpdate, outline: Outline, region: Window, motion: Motion, tick: Tick
) -> Track:
    velocity = np.array(track.velocity)
    # Abrupt motion says nothing of the next frame's motion.
    if track.status != "lost" and not (motion.searched and tick.elapsed == 1):
        step = np.subtract(outline.centroid, track.outline.centroid) / tick.elapsed
        fastest = 0.04 * float(np.hypot(*tick.size))
        step *= min(1.0, fastest / max(float(np.hypot(*step)), 1e-9))
        velocity += STATUS.velocity_rate * (step - velocity)
    return replace(
        track,
        status="tracked",
        confidence=update.confidence,
        outline=outline,
        seen=tick.index,
        velocity=(float(velocity[0]), float(velocity[1])),
        whole=None,
        settled=False,
        lookalikes=(),
        keyframe=tick.index if update.is_keyframe else track.keyframe,
        aided_by=("search",) if motion.searched else (),
        region=region,
    )
