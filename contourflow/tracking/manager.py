"""The track manager: the one owner of births, identities and removals.

Outlines, detections (`from_detections.py`) and motion (`from_motion.py`) are its evidence. It gives
back limits for the outlines, and new outlines for the objects whose own have left them.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import cv2
import numpy as np

from contourflow.algorithms.arrays import Box, Mask
from contourflow.algorithms.geometry.boxes import (
    centre_of,
    covered_fraction,
    enclosing,
    gap_to_border,
    iou,
    moved_over,
    padded,
    size_of,
)
from contourflow.algorithms.outline import Outline
from contourflow.algorithms.portable import portable
from contourflow.algorithms.scene.model import SceneView
from contourflow.algorithms.window import warp
from contourflow.frames import DEFAULT_FPS
from contourflow.limits import MAX_OBJECTS
from contourflow.settings import TrackSettings
from contourflow.tracking.box_filter import BoxFilter
from contourflow.tracking.contact import boxes_overlap, shows_more
from contourflow.tracking.identity import IDENTITY, NEVER_S, Identity, lifetime_step, touches_border
from contourflow.tracking.limits import Limits, sure_background
from contourflow.tracking.outlines import placed
from contourflow.tracking.status import STATUS
from contourflow.tracking.types import REIDENTIFIED, StreamOptions, Tick, Track


@dataclass(frozen=True, slots=True, kw_only=True)
class ManagerParams:
    # Under these fractions of its usual area, an object is occluded.
    occluded_area: float = 0.5
    occluded_area_at_border: float = 0.75
    min_area_leaving: float = 0.3  # With its centre out of the frame and less in view, it has left.
    silent_s: float = 1.0  # After this long without a run, the detector is down or at rest.
    # How long a detected object may be missed before it is lost, and before it ends.
    missed_s_per_evidence: float = 0.15
    lost_s_per_evidence: float = 1.0
    bounds_margin: float = 0.05  # In the object's sizes.
    same_iou: float = 0.5  # A user's start takes the place of an automatic object.
    unknown_speed_s: float = 0.15  # For this long after its birth, an object may be anywhere near.
    camera_s: float = 0.2  # Over which the camera's part of a velocity is averaged.
    restart_confidence: float = 0.7  # Of an outline that no segmenter has rated.
    hidden_s: float = 1.0
    confirming_sizes: float = 0.2  # An outline that has gone this far is on something that moves.
    still_sizes_per_s: float = 0.1
    trail_frames: int = 60


MANAGER = ManagerParams()


@portable
class ManagerState:
    identities: dict[int, Identity] = field(default_factory=dict)
    tentative: tuple[Identity, ...] = ()
    silent_s: float = NEVER_S  # Since the detector's last run.
    motion_started: bool = False
    camera_rate: np.ndarray = field(default_factory=lambda: np.zeros((2, 3)))  # Of its motion.


class TrackManager:
    """One frame's decisions. It changes copies, and `state` gives them for the next frame."""

    def __init__(
        self,
        state: ManagerState,
        settings: TrackSettings,
        tick: Tick,
        options: StreamOptions,
        seen: SceneView,
    ) -> None:
        self.settings, self.tick, self.options, self.seen = settings, tick, options, seen
        self.step_s = lifetime_step(tick.elapsed_s)
        self.identities = {n: self._predicted(each) for n, each in state.identities.items()}
        self.tentative = [self._predicted(each) for each in state.tentative]
        self.silent_s, self.motion_started = state.silent_s + self.step_s, state.motion_started
        self.motion_started |= tick.restored is not None and tick.next_id > 1
        self.tracks: dict[int, Track] = {}
        self.restarted: set[int] = set()  # Their outlines are new, so their models are void.
        self.by_foreground: set[int] = set()  # The foreground will give their next outlines.
        self._next_id = tick.next_id
        has_veto = seen.fixed and state.identities
        self._background = sure_background(seen.background) if has_veto else None
        self._camera_rate = state.camera_rate
        if tick.elapsed_s:
            rate = (seen.camera_motion - np.eye(3))[:2] / tick.elapsed_s
            weight = min(tick.elapsed_s / MANAGER.camera_s, 1)
            self._camera_rate = state.camera_rate + weight * (rate - state.camera_rate)

    @property
    def state(self) -> ManagerState:
        tentative = tuple(self.tentative)
        return ManagerState(
            self.identities, tentative, self.silent_s, self.motion_started, self._camera_rate
        )

    @property
    def in_view(self) -> dict[int, Track]:
        return {n: track for n, track in self.tracks.items() if track.status != "lost"}

    def limits(self, object_id: int) -> Limits:
        identity = self.identities[object_id]
        limits = Limits(self.seen.window, self._background, exempt=identity.start_outline)
        if identity.lost_s:
            return limits
        if identity.undetected_s < MANAGER.silent_s:
            margin = MANAGER.bounds_margin * size_of(identity.box) + identity.filter.spread[0]
            limits = replace(limits, bounds=padded(identity.box, margin))
            is_alone = not self._is_in_contact(object_id)
            if self.seen.fixed and identity.origin == "detector" and is_alone:
                limits = replace(limits, foreground=self.seen.foreground.astype(np.float32))
        elif identity.shape is not None and len(self.identities) > 1:
            limits = replace(limits, shape=placed(identity.shape, identity.box))
        return limits

    def observe_outlines(self, followed: Sequence[Track], started: Sequence[Track]) -> None:
        """Take the tracks that were followed to this frame, and those that the user started."""
        self.tracks = {track.id: track for track in (*followed, *started)}
        self.identities = {n: each for n, each in self.identities.items() if n in self.tracks}
        for track in started:
            self._adopt(track)
        for track in followed:
            if track.id in self.tracks and not track.by_foreground:
                self._observe(track)

    def change(self, object_id: int, **changes: Any) -> None:
        self.identities[object_id] = replace(self.identities[object_id], **changes)

    def overlapping(self, box: Box, besides: int = 0) -> list[int]:
        """The other objects in view whose full boxes overlap `box`."""
        others = (n for n in self.in_view if n != besides)
        return [n for n in others if boxes_overlap(box, self.identities[n].box)]

    def fraction_of(self, outline: Outline, cells: Mask) -> float:
        """How much of an outline lies on some of the scene's cells."""
        marked = warp(cells.view(np.uint8), self.seen.window, outline.window)[outline.phi < 0]
        return int(np.count_nonzero(marked)) / max(marked.size, 1)

    def is_believed(self, identity: Identity) -> bool:
        """Whether a detected object has been missed for less time than its detections earn."""
        earned_s = MANAGER.missed_s_per_evidence * (1 + identity.evidence)
        return identity.missed_s <= min(self.settings.missed_seconds, earned_s)

    def may_start(self, box: Box) -> bool:
        centre = centre_of(box)
        polygons = (polygon.astype(np.float32) for polygon in self.options.ignore)
        ignored = any(cv2.pointPolygonTest(each, centre, False) >= 0 for each in polygons)
        return not ignored and len(self.tracks) < MAX_OBJECTS

    def start(self, identity: Identity, outline: Outline) -> int:
        """Give a tentative track an outline and an id."""
        object_id, index = self._next_id, self.tick.index
        self._next_id += 1
        self.identities[object_id] = identity.with_new_outline(outline, in_contact=False)
        self.tracks[object_id] = Track(
            object_id, "tracked", 1.0, outline, index, index, keyframe=index
        )
        self.restarted.add(object_id)
        return object_id

    def restart(self, object_id: int, outline: Outline) -> None:
        """Replace an object's outline, or bring a lost object back."""
        identity = self.identities[object_id]
        in_contact = self._is_in_contact(object_id)
        self.identities[object_id] = identity.with_new_outline(outline, in_contact)
        self._replace_outline(object_id, outline)

    def _replace_outline(self, object_id: int, outline: Outline) -> None:
        index = self.tick.index
        self.tracks[object_id] = replace(
            self.tracks[object_id],
            status="tracked",
            confidence=MANAGER.restart_confidence,
            outline=outline,
            whole=None,
            settled=False,
            lookalikes=(),
            started=index,
            seen=index,
            keyframe=index,
            region=None,
        )
        self.restarted.add(object_id)

    def follow_to(self, object_id: int, outline: Outline, is_part: bool = False) -> None:
        """Give an object its outline in the foreground. A part says nothing of its place."""
        identity = self.identities[object_id]
        if is_part:
            identity = replace(identity, visible=outline.area_px2 / identity.usual_area_px2)
        else:
            identity = identity.with_outline(outline, self.tick.size, self.step_s)
        self.identities[object_id] = replace(identity, lost_s=0.0, start_outline=None)
        self._replace_outline(object_id, outline)

    def relocate(self, object_id: int, box: Box) -> bool:
        """Move the full box to `box`, if the object's motion cannot have led there."""
        identity, track = self.identities[object_id], self.tracks[object_id]
        if not identity.is_off_path(box):
            return False
        self.change(object_id, filter=BoxFilter.first(box))
        if identity.lost_s:
            self.tracks[object_id] = replace(track, aided_by=(*track.aided_by, REIDENTIFIED))
        return True

    def lose(self, object_id: int) -> None:
        """Take an object's outline away, since nothing supports it."""
        track = self.tracks[object_id]
        self.tracks[object_id] = replace(track, status="lost", confidence=0.0, settled=False)

    def remove(self, object_id: int) -> None:
        del self.tracks[object_id], self.identities[object_id]

    def finish(self) -> tuple[Track, ...]:
        """Remove the objects that have ended, and give the rest."""
        for object_id in [n for n in self.tracks if self._has_ended(n)]:
            self.remove(object_id)
        limit_s = self.settings.tentative_seconds
        self.tentative = [
            each
            for each in self.tentative
            if each.missed_s < limit_s and each.undetected_s < MANAGER.silent_s + limit_s
        ]
        return tuple(self._described(self.tracks[n]) for n in sorted(self.tracks))

    def _predicted(self, identity: Identity) -> Identity:
        predicted = identity.predicted(self.tick.elapsed_s, self.seen.camera_motion)
        return (
            replace(predicted, colours=(), unsampled_s=NEVER_S) if self.seen.changed else predicted
        )

    def _is_in_contact(self, object_id: int) -> bool:
        """Whether its full box overlaps that of an object in view, or of one that it just hid."""
        box = self.identities[object_id].box
        return any(
            n != object_id and each.lost_s < MANAGER.hidden_s and boxes_overlap(box, each.box)
            for n, each in self.identities.items()
        )

    def _in_front_of(self, track: Track) -> tuple[int, ...]:
        box = self.identities[track.id].box
        return tuple(
            n
            for n in self.overlapping(box, track.id)
            if shows_more(self.tracks[n].outline, track.outline, self.identities[n].box, box)
        )

    def _adopt(self, track: Track) -> None:
        """A correction keeps what is known of the object, but for where it is."""
        box, known = track.outline.box, self.identities.get(track.id)
        identity = Identity.first("user", box)
        if known is not None:
            self.relocate(track.id, box)
            velocity = self.identities[track.id].filter.velocity
            identity = replace(known, filter=BoxFilter.first(box, velocity), missed_s=0.0)
        else:
            for n, other in list(self.identities.items()):
                is_older = self.tracks[n].started < track.started
                if other.origin != "user" and is_older and iou(other.box, box) > MANAGER.same_iou:
                    self.remove(n)
        for restored in self.tick.restored or ():
            if restored.id == track.id:
                confirmed = restored.unmoved or restored.origin == "detector"
                identity = replace(identity, origin=restored.origin, confirmed=confirmed)
                identity = replace(identity, evidence=math.inf if restored.unmoved else 1.0)
        identity = identity.with_new_outline(track.outline, in_contact=False)
        identity = replace(identity, start_outline=track.outline.trimmed())
        self.identities[track.id] = identity.with_vote(track.label, 1.0)

    def _observe(self, track: Track) -> None:
        if track.status == "lost":
            return
        box = moved_over(self.identities[track.id].box, track.outline.box)
        if track.aided_by or self.identities[track.id].lost_s:
            self.relocate(track.id, box)
        in_contact = self._is_in_contact(track.id)
        identity = self.identities[track.id].with_outline(
            track.outline,
            self.tick.size,
            self.step_s,
            in_contact,
            is_part="prior" in track.aided_by,
        )
        if not identity.confirmed and identity.start_outline and self._is_camera_still(box):
            way = math.dist(identity.start_outline.centroid, track.outline.centroid)
            identity = replace(identity, confirmed=way > MANAGER.confirming_sizes * size_of(box))
        if identity.start_outline and not covered_fraction(identity.start_outline.box, box):
            identity = replace(identity, start_outline=None)
        self.identities[track.id] = identity

    def _is_camera_still(self, box: Box) -> bool:
        speed = math.hypot(*(self._camera_rate @ (*centre_of(box), 1)))
        return speed < MANAGER.still_sizes_per_s * size_of(box)

    def _has_ended(self, object_id: int) -> bool:
        identity, size = self.identities[object_id], self.tick.size
        if identity.origin == "user":
            return False
        if not identity.confirmed and identity.age_s > self.settings.tentative_seconds:
            return True
        x, y = centre_of(identity.box)
        outside = not (0 <= x < size[0] and 0 <= y < size[1])
        if self.tracks[object_id].status != "lost":
            return outside and identity.visible < MANAGER.min_area_leaving
        is_over = identity.lost_s + self.step_s > self.settings.lost_seconds
        # One that was seldom detected was probably none, and would take another's detections.
        is_over |= identity.missed_s > MANAGER.lost_s_per_evidence * identity.evidence > 0
        # One that motion started has no other reason to vanish there.
        at_border = gap_to_border(identity.last_box, size) < self.seen.window.cell_px
        if identity.origin == "motion" and at_border and not self.overlapping(identity.box):
            return True
        return is_over or outside or self._is_leaving(identity)

    def _is_leaving(self, identity: Identity) -> bool:
        """Whether it reaches over a side of the frame, and moves that way."""
        (x, y, width, height), (right, bottom) = identity.box, self.tick.size
        across, down = self._velocity(identity)
        margin = 0.05 * size_of(identity.box)
        gaps = x, right - x - width, y, bottom - y - height
        speeds = -across, across, -down, down
        fastest = max(*speeds, margin)
        return any(g < margin and v > fastest / 2 for g, v in zip(gaps, speeds, strict=True))

    def _velocity(self, identity: Identity) -> tuple[float, float]:
        """In the image."""
        x, y = (self._camera_rate @ (*centre_of(identity.box), 1)).tolist()
        across, down = identity.filter.velocity
        return x + across, y + down

    def _described(self, track: Track) -> Track:
        identity, tick = self.identities[track.id], self.tick
        across, down = velocity = self._velocity(identity)
        track = replace(
            track,
            label=identity.label,
            origin=identity.origin,
            velocity_px_s=velocity,
            full_box=identity.box,
            searchable=self._is_searchable(track, identity),
            by_foreground=track.id in self.by_foreground and track.status != "lost",
        )
        trail = (*identity.trail[-MANAGER.trail_frames :], (tick.index, identity.box))
        trail = trail if self.options.live else ()
        if track.status == "lost":
            self.change(track.id, trail=trail, lost_s=identity.lost_s + max(self.step_s, 1e-6))
            return track
        self.change(track.id, trail=trail, last_box=identity.box)
        is_partial = identity.origin != "user" and identity.visible < IDENTITY.clear_area[0]
        if track.id in self.restarted or is_partial or "prior" in track.aided_by:
            # The step of such an outline says little about the next.
            period_s = self.step_s / tick.elapsed if tick.elapsed else 1 / DEFAULT_FPS
            track = replace(track, velocity=(across * period_s, down * period_s))
        behind = self._in_front_of(track) if identity.visible < IDENTITY.clear_area[0] else ()
        box = track.outline.box
        at_border = touches_border(track.outline, tick.size)
        least = MANAGER.occluded_area_at_border if at_border else MANAGER.occluded_area
        hidden = bool(behind) or identity.visible < least
        # With no other evidence, an outline that cannot be trusted is mostly on what hides it.
        hidden |= (
            identity.origin == "user"
            and track.confidence < STATUS.min_trusted
            and track.seen > track.started
        )
        if identity.undetected_s > MANAGER.silent_s and not track.by_foreground:
            # Nothing but the outline has measured it.
            full_box = enclosing([moved_over(identity.box, box), box]) if hidden else box
            track = replace(track, full_box=full_box)
        return replace(track, status="occluded" if hidden else "tracked", behind=behind)

    def _is_searchable(self, track: Track, identity: Identity) -> bool:
        if identity.origin == "user":
            return True
        if track.status == "lost":
            is_watched = self.seen.fixed or self.silent_s < MANAGER.silent_s
            return not is_watched and self.is_believed(identity)
        if self._is_leaving(identity):
            return False
        return not self.seen.fixed or identity.age_s < MANAGER.unknown_speed_s
