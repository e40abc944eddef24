"""Brings the keyframe stage's results into the level-set step."""

from dataclasses import dataclass, replace

import numpy as np

from contourflow.algorithms.geometry.affine import translation
from contourflow.algorithms.portable import portable
from contourflow.models.sam.crop import MaskLogits
from contourflow.tracking.types import Motion, Ports, Tick, Track

# An absent object stays lost until SAM finds it, or until SAM has been silent for this long.
ABSENT_FOR_S = 1.0


@portable
class KeyframeResult:
    """What SAM saw of one object."""

    index: int  # On a live source, an earlier frame than the one on which it enters.
    started: int  # The track's `started`. The user may have corrected the object since.
    mask: MaskLogits | None  # None if the object is absent.
    confidence: float


@dataclass(frozen=True, slots=True, eq=False)
class Correction:
    """What the segmenter is told about one object on this frame."""

    index: int
    live: bool
    absent: bool
    found: KeyframeResult | None


def with_corrections(inputs: Ports) -> Ports:
    """Add each object's `Correction`, and place a lost object where SAM has found it."""
    tick: Tick = inputs["tick"]
    live = "options" in inputs and inputs["options"].live
    corrections, motions = {}, dict(inputs["motions"])
    for track in inputs["tracks"]:
        result = _result_for(track, inputs)
        found = result if result and result.mask else None
        absent = _absent_for_s(track, inputs) > 0
        corrections[track.id] = Correction(tick.index, live, absent, found)
        if not track.followed and found and found.mask:
            shift = np.subtract(found.mask.outline().centroid, track.outline.centroid)
            motions[track.id] = Motion(translation(*shift), 1.0, searched=True)
    return {**inputs, "corrections": corrections, "motions": motions}


def mark_absent(tracks: tuple[Track, ...], inputs: Ports) -> tuple[Track, ...]:
    """Carry SAM's word that an object is absent to the next frame."""
    left_s = {track.id: _absent_for_s(track, inputs) for track in inputs["tracks"]}
    return tuple(
        replace(track, absent_for_s=left_s.get(track.id, 0.0) if not track.followed else 0.0)
        for track in tracks
    )


def _result_for(track: Track, inputs: Ports) -> KeyframeResult | None:
    result = inputs.get("keyframes", {}).get(track.id)
    return result if result and result.started == track.started else None


def _absent_for_s(track: Track, inputs: Ports) -> float:
    if (result := _result_for(track, inputs)) is not None:
        return 0.0 if result.mask else ABSENT_FOR_S
    return max(track.absent_for_s - inputs["tick"].elapsed_s, 0.0)
