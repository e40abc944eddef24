"""The keyframe stage: SAM 2.1 outlines an object a few times a second, from its own memory."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from contourflow.algorithms.arrays import Box
from contourflow.algorithms.window import View
from contourflow.models.sam.crop import Crop, MaskLogits, mask_iou, pixel_window, with_context
from contourflow.models.sam.memory import SamMemory
from contourflow.models.sam.network import Candidate, Sam, best_rated, load_sam
from contourflow.nodes.stage import NOTE, Cut, Ports, SlowStage
from contourflow.tracking.keyframes.corrections import KeyframeResult
from contourflow.tracking.keyframes.schedule import (
    KEYFRAME,
    KeyframePlan,
    LastKeyframe,
    Schedule,
    Size,
    after_keyframe,
    expected_box,
    image_size,
    make_plan,
    search_box,
)
from contourflow.tracking.types import Motion, Tick, Track

VIEW_CELLS = 2 * 384**2  # So that a long, thin window is still sharp when it is stretched.


@dataclass(frozen=True, slots=True, kw_only=True)
class PresenceParams:
    min_presence: float = 0.0  # In logits.
    min_return_presence: float = 1.5  # The search offers whatever looks most like the object.
    min_return_iou: float = 0.6
    min_remembered_iou: float = 0.5


PRESENCE = PresenceParams()

Memories = dict[int, SamMemory]


class KeyframeStage(SlowStage[Memories]):
    inputs = ("tracks", "motions", "options")
    outputs = ("keyframes",)

    @property
    def cpu_budget(self) -> float:
        return self.settings.keyframe.cpu_budget

    @property
    def _sam(self) -> Sam:
        return load_sam(self.settings.levelset.backbone)

    def prepare(self) -> None:
        self._sam.encode(np.zeros((*KEYFRAME.quick_sizes[1], 3), np.uint8))

    def is_due(self, note: Schedule | None, inputs: Ports) -> bool:
        plan = self._plan(inputs)
        return bool(plan.new or plan.due)

    def cuts(self, inputs: Ports) -> dict[str, Cut]:
        def cut(box: Box, frame: Any) -> Cut:
            return Cut(pixel_window(box, inputs["tick"].size, VIEW_CELLS), frame)

        plan, known = self._plan(inputs), _schedule(inputs).objects
        cuts = {
            str(track.id): cut(with_context(track.outline.box), "previous") for track in plan.new
        }
        for track in plan.due:
            box = search_box(track, inputs["motions"][track.id], known[track.id])
            cuts[str(track.id)] = cut(box, "current")
        return cuts

    def step(self, state: Memories | None, inputs: Ports) -> tuple[Memories, dict[str, Any]]:
        tick: Tick = inputs["tick"]
        plan, views, known = self._plan(inputs), inputs["views"], _schedule(inputs).objects
        # An object whose memory was dropped leaves the schedule too, and is then learned again.
        ids = {track.id for track in inputs["tracks"]} & known.keys() & (state or {}).keys()
        memories = {n: memory for n, memory in (state or {}).items() if n in ids}
        objects, results = {n: known[n] for n in memories}, {}
        for track in plan.new:
            size = image_size(track, inputs)
            memories[track.id] = self._first_memory(track, views[str(track.id)], size)
            extent, began = track.outline.box[2:], tick.time - tick.elapsed_s
            objects[track.id] = LastKeyframe(
                track.started, began, KEYFRAME.waits_s[1], extent, size
            )
        for track in (each for each in plan.due if each.id in ids):
            view, motion, last = views[str(track.id)], inputs["motions"][track.id], known[track.id]
            results[track.id], memories[track.id] = self._find(
                track, view, memories[track.id], tick, last.size
            )
            mask = results[track.id].mask
            agreement = None if mask is None else _agreement(mask, track, motion)
            box = expected_box(track, motion, last)
            objects[track.id] = after_keyframe(last, tick, box, agreement)
        return memories, {"keyframes": results, NOTE: Schedule(tick.index, plan.credit, objects)}

    def _plan(self, inputs: Ports) -> KeyframePlan:
        return make_plan(_schedule(inputs), inputs, self.settings.keyframe.every)

    def _first_memory(self, track: Track, view: View, size: Size) -> SamMemory:
        crop = Crop(view.window.box, *size)
        inside = crop.sample(track.outline.phi, track.outline.window, 1, fill=1.0) < 0
        return SamMemory(self._sam.remember_mask(self._sam.encode(crop.image(view)), inside))

    def _find(
        self, track: Track, view: View, memory: SamMemory, tick: Tick, size: Size
    ) -> tuple[KeyframeResult, SamMemory]:
        crop = Crop(view.window.box, *size)
        features = self._sam.encode(crop.image(view))
        found = best_rated(self._sam.track(features, memory))
        if not _is_present(found, track):
            return KeyframeResult(tick.index, track.started, None, 0.0), memory
        # A false return must not be remembered, or the next keyframe would confirm it.
        if found.iou >= PRESENCE.min_remembered_iou and track.followed:
            memory = memory.with_entry(self._sam.remember(features, found))
        mask = MaskLogits(crop, found.logits)
        return KeyframeResult(tick.index, track.started, mask, found.iou), memory


def _schedule(inputs: Ports) -> Schedule:
    return inputs[NOTE] or Schedule()


def _is_present(found: Candidate, track: Track) -> bool:
    if not (found.logits > 0).any():
        return False
    if not track.followed:
        return found.presence > PRESENCE.min_return_presence and found.iou > PRESENCE.min_return_iou
    return found.presence > PRESENCE.min_presence


def _agreement(mask: MaskLogits, track: Track, motion: Motion) -> float:
    """Against the last frame's outline, so that it falls with both drift and change of shape."""
    window = mask.window
    return mask_iou(mask.on(window) > 0, track.outline.on(window, motion.matrix) < 0)
