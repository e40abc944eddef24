"""Decides whether an object is tracked, occluded or lost, and writes its next track."""

from dataclasses import dataclass, replace

import numpy as np

from contourflow.algorithms.outline import Outline
from contourflow.algorithms.window import Window
from contourflow.tracking.types import Motion, Status, Tick, Track

LOST_BELOW = 0.15
TRUSTED_FROM = 0.35
TRACKED_FROM = 0.5
FOUND_FROM = 0.55
KEYFRAME_FROM = 0.6
SURE_MATCH = 0.75
# Shares of the object's usual area.
LOST_BELOW_AREA = 0.03
OCCLUDED_BELOW_AREA = 0.5
LEAVING_BELOW_AREA = 0.75  # At the frame's edge.
KEYFRAME_AREAS = (0.85, 1.3)
AREA_RATE = 0.08
VELOCITY_RATE = 0.5


@dataclass(frozen=True, slots=True)
class StatusUpdate:
    status: Status
    confidence: float
    trusted: bool = False  # Models may learn from this frame.
    is_keyframe: bool = False  # The object may be sought by its look on this frame.


def update_status(
    track: Track, motion: Motion, confidence: float, area_share: float, at_edge: bool
) -> StatusUpdate:
    """`area_share` is the new outline's area over the object's usual area."""
    confidence = min(max(float(confidence), 0.0), 1.0)
    if area_share < LOST_BELOW_AREA:
        return StatusUpdate("lost", 0.0)
    if track.status == "lost":
        if not _found_again(motion, confidence, area_share):
            return StatusUpdate("lost", min(confidence, LOST_BELOW))
    elif confidence < LOST_BELOW:
        return StatusUpdate("lost", confidence)
    trusted = confidence >= TRUSTED_FROM
    if confidence < TRACKED_FROM or area_share < (
        LEAVING_BELOW_AREA if at_edge else OCCLUDED_BELOW_AREA
    ):
        return StatusUpdate("occluded", confidence, trusted)
    usual_size = KEYFRAME_AREAS[0] <= area_share <= KEYFRAME_AREAS[1]
    is_keyframe = usual_size and min(confidence, motion.match) >= KEYFRAME_FROM
    return StatusUpdate("tracked", confidence, trusted, is_keyframe)


def _found_again(motion: Motion, confidence: float, area_share: float) -> bool:
    """The outline must convince by itself, or be fair where the search is sure."""
    if motion.searched and motion.match >= SURE_MATCH and area_share >= OCCLUDED_BELOW_AREA:
        return confidence >= TRUSTED_FROM
    return confidence >= FOUND_FROM


def next_usual_area(usual_px2: float, area_px2: float, update: StatusUpdate, elapsed: int) -> float:
    if not update.trusted:
        return usual_px2
    return usual_px2 + min(AREA_RATE * elapsed, 0.5) * (area_px2 - usual_px2)


def lost_track(track: Track, update: StatusUpdate, outline: Outline, seen: int) -> Track:
    return Track(track.id, "lost", update.confidence, outline, track.started, seen, keyframe=seen)


def followed_track(
    track: Track, update: StatusUpdate, outline: Outline, region: Window, motion: Motion, tick: Tick
) -> Track:
    velocity = np.array(track.velocity)
    # A jolt says nothing of the next frame's motion.
    if track.status != "lost" and not (motion.searched and tick.elapsed == 1):
        step = np.subtract(outline.centroid, track.outline.centroid) / tick.elapsed
        fastest = 0.04 * float(np.hypot(*tick.size))
        step *= min(1.0, fastest / max(float(np.hypot(*step)), 1e-9))
        velocity += VELOCITY_RATE * (step - velocity)
    return replace(
        track,
        status=update.status,
        confidence=update.confidence,
        outline=outline,
        seen=tick.index,
        velocity=(float(velocity[0]), float(velocity[1])),
        whole=None,
        keyframe=tick.index if update.is_keyframe else track.keyframe,
        aided_by=("search",) if motion.searched else (),
        region=region,
    )
