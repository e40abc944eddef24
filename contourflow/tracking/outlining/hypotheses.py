"""The positions at which an object is tried, and what is observed there."""

import math
from dataclasses import dataclass
from functools import partial

from contourflow.algorithms.geometry.affine import transform_box, translation
from contourflow.algorithms.geometry.boxes import size_of
from contourflow.algorithms.geometry.search_window import search_window
from contourflow.algorithms.segmentation.base import Observation, Segmenter
from contourflow.algorithms.window import View, Window, warp
from contourflow.tracking.life_cycle.target import touches_border
from contourflow.tracking.types import Cut, Motion, Ports, Tick, Track

# Automatic objects are many and mostly small, and cells finer than this add little to them.
AUTOMATIC_FINEST_PX = 1.5
# More objects than this share their cells, down to a minimum each.
OBJECTS_AT_FULL_DETAIL = 12
MIN_DETAIL_FRACTION = 0.25
# For this long a lost object is also tried where the search is unsure: it may be behind something.
BRIEF_LOSS_FRAMES = 40
# Walkers are outlined better at ten frames a second than at thirty.
# So an outline is carried for some seconds, over some sizes, while its place matches so well.
CARRIED = (0.095, 0.15, 0.7), (0.3, 0.1, 0.9)
CARRIED_IN_HASTE = 0.3, 0.5, 0.6


@dataclass(frozen=True, slots=True, eq=False)
class Hypothesis:
    track: Track
    motion: Motion
    window: Window

    def _key(self, frame: str) -> str:
        return f"{frame} {self.track.id} {'searched' if self.motion.searched else 'predicted'}"

    @property
    def _uses_kept_view(self) -> bool:
        return not self.track.followed or self.track.carried_s > 0

    def cuts(self, detail: float) -> dict[str, Cut]:
        window = self.window.refined(detail)
        cuts = {self._key("now"): Cut(window)}
        if not self._uses_kept_view:
            cuts[self._key("before")] = Cut(window, "previous", self.motion.matrix)
        return cuts

    def view(self, inputs: Ports) -> View:
        return inputs["views"][self._key("now")]

    def observation(self, inputs: Ports, kept: View | None) -> Observation:
        """`kept` shows the object on the frame on which its model last saw it."""
        tick: Tick = inputs["tick"]
        track, window, matrix, now = self.track, self.window, self.motion.matrix, self.view(inputs)
        since = matrix @ translation(*track.carried_px)
        if self._uses_kept_view:
            assert kept is not None
            before = warp(kept.pixels, kept.window, now.window, since)
        else:
            before = inputs["views"][self._key("before")].pixels
        return Observation(
            window=window,
            pixels=now.pixels,
            before=before,
            motion=since,
            predicted=track.outline.on(window, matrix),
            restored=track.whole.on(window, matrix) if track.whole else None,
            in_frame=window.within(tick.size),
            rng=partial(tick.rng, "levelset", track.id),
            keyframe=inputs.get("corrections", {}).get(track.id),
        )


def _keeps_outline(track: Track, motion: Motion, inputs: Ports) -> bool:
    """Whether it stands still, or has moved and changed so little that its outline is carried."""
    if track.id in inputs.get("keyframes", {}):
        return False
    if motion.still or motion.searched or not track.region:
        return motion.still
    tick, options = inputs["tick"], inputs.get("options")
    # Only a detector corrects the drift. An outline that the frame cuts off would leave the edge.
    is_carried = track.detected and not touches_border(track.outline, tick.size)
    limits = [*CARRIED] * is_carried
    if options and (tick.index + track.id) % options.outline_every:
        limits.append(CARRIED_IN_HASTE)
    way = math.hypot(*(motion.matrix[:2, 2] + track.carried_px)) / size_of(track.outline.box)
    carried_s = track.carried_s + tick.elapsed_s
    return any(carried_s < s and way < sizes and motion.match > match for s, sizes, match in limits)


def hypotheses_of(track: Track, inputs: Ports, method: Segmenter) -> list[Hypothesis]:
    """The motion stages' choice first. Where that is a jump, the place that it overruled next."""
    tick: Tick = inputs["tick"]
    motions: list[Motion] = [inputs["motions"][track.id]]
    if track.by_foreground or _keeps_outline(track, motions[0], inputs):
        return []
    if not track.followed:
        is_brief = track.searchable and tick.index - track.seen <= BRIEF_LOSS_FRAMES
        if not (motions[0].searched or is_brief):
            return []
    elif motions[0].searched and method.ranks_hypotheses and "predictions" in inputs:
        motions.append(inputs["predictions"][track.id])
    share = min(max(OBJECTS_AT_FULL_DETAIL / len(inputs["tracks"]), MIN_DETAIL_FRACTION), 1)
    cells, box = round(method.cells * share), (track.whole or track.outline).box
    finest_px = method.finest_px if track.origin == "user" else AUTOMATIC_FINEST_PX

    def window(motion: Motion) -> Window:
        moved = transform_box(motion.matrix, box)
        return search_window(moved, tick.size, track.region, cells, finest_px, method.padding)

    return [Hypothesis(track, motion, window(motion)) for motion in motions]
