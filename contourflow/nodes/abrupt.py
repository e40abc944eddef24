"""Predicts where each object is, and asks for a search when it is not there."""

from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

from contourflow.algorithms.arrays import Array, Image, Mask
from contourflow.algorithms.geometry.affine import translation
from contourflow.algorithms.motion.appearance import (
    RIM_CELLS,
    SURROUND_CELLS,
    Appearance,
    Template,
    extract_template,
    template_window,
)
from contourflow.algorithms.motion.matching import REACH_CELLS, local_search
from contourflow.algorithms.motion.methods import SEARCHES
from contourflow.algorithms.motion.search import SearchRequest
from contourflow.algorithms.portable import portable
from contourflow.algorithms.window import View, Window
from contourflow.nodes.stage import NOTE, Cut, Ports, Stage
from contourflow.tracking.confidence import MIN_SURE
from contourflow.tracking.types import Motion, Tick, Track

ABRUPT_SHIFT_CELLS = REACH_CELLS - 1.5


@dataclass(frozen=True, slots=True)
class AbruptParams:
    min_template_confidence: float = 0.6  # For the appearance model to learn a frame.
    frames_per_update: int = 2  # Neighbouring frames hold much the same.
    abrupt_match_fraction: float = 0.78  # Of the usual match.
    first_usual_match: float = 0.9
    min_usual_match: float = 0.72  # Or constant camera shake would become the usual.
    usual_match_rate: float = 0.15
    # A cell has changed by this many levels more than some multiples of the noise, or by the most.
    min_change: float = 4.0
    noise_multiple: float = 4.0
    max_change: float = 14.0
    max_changed_fraction: float = 0.005  # Of the cells on and near an object that is still.
    max_rest_s: float = 1.0


PARAMS = AbruptParams()


@portable
class Rest:
    """How a still object looked when its outline last moved."""

    pixels: Image
    near: Mask
    seconds: float = 0.0


@portable
class MotionMemory:
    started: int
    appearance: Appearance
    key_template: Template  # On the track's keyframe, whose outline it will hold if it is lost.
    template: Template  # On the latest frame on which its outline was made, and not just carried.
    learned: int  # The frame of the latest model update.
    usual_match: float = PARAMS.first_usual_match
    rest: Rest | None = None


Memories = dict[int, MotionMemory]


class AbruptStage(Stage[Memories]):
    """Each object is learned from the previous frame, where its outline is final."""

    inputs = ("tracks",)
    outputs = ("motions", "searches")

    def prepare(self) -> None:
        template = Appearance.blank().template
        local_search(
            template, np.zeros((*np.add(template.window.shape, 2 * REACH_CELLS), 3), np.uint8)
        )

    def shortcut(self, note: bool, inputs: Ports) -> dict[str, Any] | None:
        """With nothing remembered and nothing to look at, a step costs less than a call."""
        return None if note or self.cuts(inputs) else self.step(None, {**inputs, "views": {}})[1]

    def cuts(self, inputs: Ports) -> dict[str, Cut]:
        cuts = {}
        for track in inputs["tracks"]:
            if track.followed and not track.by_foreground:
                window = template_window(track.outline.box)
                cuts[f"{track.id}/before"] = Cut(window, "previous")
                cuts[f"{track.id}/now"] = Cut(_widened(window, _predicted(track, inputs["tick"])))
        return cuts

    def step(self, state: Memories | None, inputs: Ports) -> tuple[Memories, dict[str, Any]]:
        tracks, views, tick = inputs["tracks"], inputs["views"], inputs["tick"]
        search_method = SEARCHES.get(self.settings.motion.search)
        memories, motions, searches, in_view, abrupt = {}, {}, [], [], []
        for track in tracks:
            memory = (state or {}).get(track.id)
            if memory is not None and memory.started != track.started:
                memory = None
            if not track.followed:
                motions[track.id] = Motion(np.eye(3), 0.0)
                if memory is not None:
                    memories[track.id] = memory
                if memory is not None and track.searchable:
                    searches.append(
                        _request(tracks, tick, track, memory, memory.key_template, np.zeros(2))
                    )
                continue

            if track.by_foreground:
                motions[track.id] = Motion(translation(*_predicted(track, tick)), 1.0)
                continue

            before, now = views[f"{track.id}/before"], views[f"{track.id}/now"]
            if memory is not None and (rest := _rest(memory.rest, track, before, now, tick)):
                memories[track.id] = replace(memory, rest=rest)
                motions[track.id] = Motion(np.eye(3), 1.0, still=True)
                continue

            memory, template = _update_memory(memory, track, before, tick)
            shift = _predicted(track, tick)
            offset, match, unmoved_match = local_search(template, now.pixels)
            if search_method is None or not search_method.refines_predictions:
                match = unmoved_match
            elif match > 0.5 * memory.usual_match:
                shift = shift + offset * template.window.cell_px
            motions[track.id] = Motion(translation(*shift), match)
            in_view.append((track, memory, template, shift))
            mismatch = match < PARAMS.abrupt_match_fraction * memory.usual_match
            if mismatch or np.abs(offset).max() > ABRUPT_SHIFT_CELLS:
                abrupt.append(in_view[-1])
            usual = memory.usual_match + PARAMS.usual_match_rate * (match - memory.usual_match)
            usual = max(usual, PARAMS.min_usual_match)
            memories[track.id] = replace(memory, usual_match=usual, rest=None)
        # When half of them jump it is the camera, and the rest may have matched distractors.
        to_search = in_view if 2 * len(abrupt) >= len(in_view) else abrupt
        searches += [_request(tracks, tick, *each) for each in to_search if each[0].searchable]
        outputs = {"motions": motions, "searches": tuple(searches) if search_method else ()}
        return memories, outputs | {NOTE: bool(memories)}


def _predicted(track: Track, tick: Tick) -> Array:
    return np.multiply(track.velocity, 0 if track.settled else tick.elapsed, dtype=np.float64)


def _rest(rest: Rest | None, track: Track, before: View, now: View, tick: Tick) -> Rest | None:
    """The object's rest after this frame, if the image still shows it as it was."""
    if not track.settled:
        return None
    rest = rest or Rest(before.pixels, track.outline.on(before.window) < 0)
    if not rest.seconds:
        near = cv2.dilate(rest.near.view(np.uint8), np.ones((5, 5), np.uint8))
        rest = replace(rest, near=near.view(bool))
    more = (now.window.rows - before.window.rows) // 2
    if rest.seconds > PARAMS.max_rest_s or rest.pixels.shape != before.pixels.shape:
        return None
    change = cv2.absdiff(rest.pixels, now.pixels[more:-more, more:-more])
    change = np.maximum(np.maximum(change[..., 0], change[..., 1]), change[..., 2])[rest.near]
    if not change.size:
        return None
    limit = min(PARAMS.min_change + PARAMS.noise_multiple * change.mean(), PARAMS.max_change)
    if np.count_nonzero(change > limit) > PARAMS.max_changed_fraction * change.size:
        return None
    return replace(rest, seconds=rest.seconds + tick.elapsed_s)


def _widened(window: Window, shift: Array) -> Window:
    """Where `local_search` looks for the object that was seen on `window`."""
    more = REACH_CELLS - SURROUND_CELLS + int(np.ceil(RIM_CELLS))
    x, y = (np.add(window.box[:2], shift) - more * window.cell_px).tolist()
    return Window(x, y, window.cell_px, window.columns + 2 * more, window.rows + 2 * more)


def _update_memory(
    memory: MotionMemory | None, track: Track, before: View, tick: Tick
) -> tuple[MotionMemory, Template]:
    """The memory after the previous frame, and the object's template on that frame."""
    window = before.window
    if memory and track.carried_s and (moved := memory.template.moved_to(window)):
        return memory, moved
    sample = window, before.pixels, track.outline.on(window), window.within(tick.size)
    if memory is None:
        appearance = Appearance.first(*sample)
        template = appearance.template
        return MotionMemory(track.started, appearance, template, template, track.seen), template
    updates = track.status == "tracked" and track.confidence >= PARAMS.min_template_confidence
    if updates and track.seen - memory.learned >= PARAMS.frames_per_update:
        memory = replace(memory, appearance=memory.appearance.update(*sample), learned=track.seen)
        template = memory.appearance.template
    else:
        template = extract_template(*sample, memory.appearance.template.posterior)
    if track.keyframe == track.seen:
        memory = replace(memory, key_template=template)
    return replace(memory, template=template), template


def _request(
    tracks: tuple[Track, ...],
    tick: Tick,
    track: Track,
    memory: MotionMemory,
    template: Template,
    expected: Array,
) -> SearchRequest:
    others = [t.outline.box for t in tracks if t is not track and t.followed]
    boxes = np.reshape([*others, *track.neighbours], (-1, 4))
    return SearchRequest(
        id=track.id,
        template=template,
        subspace=memory.appearance.subspace,
        expected=expected,
        frame_size=tick.size,
        lost=not track.followed,
        others=boxes,
        elapsed=tick.elapsed,
        whole=track.status != "occluded" and track.confidence >= MIN_SURE,
    )
