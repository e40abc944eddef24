"""Predicts where each object is, and asks for a search when it is not there."""

from dataclasses import replace
from typing import Any

import numpy as np

from contourflow.algorithms.arrays import Array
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
from contourflow.algorithms.motion.search import SearchRequest
from contourflow.algorithms.portable import portable
from contourflow.algorithms.window import View, Window
from contourflow.nodes.pso import SEARCHES
from contourflow.nodes.stage import Cut, Ports, Stage
from contourflow.tracking.types import Motion, Tick, Track

TRUSTED_CONFIDENCE = 0.6
FRAMES_PER_UPDATE = 2  # Neighbouring frames teach much the same.
ABRUPT_FRACTION = 0.78  # Of the usual match.
ABRUPT_SHIFT_CELLS = REACH_CELLS - 1.5
FIRST_USUAL_MATCH = 0.9
MIN_USUAL_MATCH = 0.72  # Or a run of jolts would come to seem usual.
USUAL_RATE = 0.15


@portable
class MotionMemory:
    started: int
    appearance: Appearance
    key_template: Template  # On the track's keyframe, whose outline it will hold if it is lost.
    learned: int  # The frame of the latest lesson.
    usual_match: float = FIRST_USUAL_MATCH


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

    def cuts(self, inputs: Ports) -> dict[str, Cut]:
        cuts = {}
        for track in inputs["tracks"]:
            if track.status != "lost":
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
            if track.status == "lost":
                motions[track.id] = Motion(np.eye(3), 0.0)
                if memory is not None:
                    memories[track.id] = memory
                    searches.append(
                        _search(tracks, tick, track, memory, memory.key_template, np.zeros(2))
                    )
                continue

            memory, template = _remember(memory, track, views[f"{track.id}/before"], tick)
            shift = _predicted(track, tick)
            nudge, match, unmoved_match = local_search(template, views[f"{track.id}/now"].pixels)
            if search_method is None or not search_method.refines_predictions:
                match = unmoved_match
            elif match > 0.5 * memory.usual_match:
                shift = shift + nudge * template.window.cell_px
            motions[track.id] = Motion(translation(*shift), match)
            in_view.append((track, memory, template, shift))
            unlike = match < ABRUPT_FRACTION * memory.usual_match
            if unlike or np.abs(nudge).max() > ABRUPT_SHIFT_CELLS:
                abrupt.append(in_view[-1])
            usual = memory.usual_match + USUAL_RATE * (match - memory.usual_match)
            memories[track.id] = replace(memory, usual_match=max(usual, MIN_USUAL_MATCH))
        # When half of them jump it is the camera, and the rest may have landed on look-alikes.
        sought = in_view if 2 * len(abrupt) >= len(in_view) else abrupt
        searches += [_search(tracks, tick, *each) for each in sought]
        return memories, {"motions": motions, "searches": tuple(searches) if search_method else ()}


def _predicted(track: Track, tick: Tick) -> Array:
    return np.multiply(track.velocity, tick.elapsed, dtype=np.float64)


def _widened(window: Window, shift: Array) -> Window:
    """Where `local_search` looks for the object that was seen on `window`."""
    more = REACH_CELLS - SURROUND_CELLS + int(np.ceil(RIM_CELLS))
    x, y = (np.add(window.box[:2], shift) - more * window.cell_px).tolist()
    return Window(x, y, window.cell_px, window.columns + 2 * more, window.rows + 2 * more)


def _remember(
    memory: MotionMemory | None, track: Track, before: View, tick: Tick
) -> tuple[MotionMemory, Template]:
    """The memory after the previous frame, and the object's look on that frame."""
    window = before.window
    observation = window, before.pixels, track.outline.on(window), window.within(tick.size)
    if memory is None:
        appearance = Appearance.first(*observation)
        return MotionMemory(
            track.started, appearance, appearance.template, track.seen
        ), appearance.template
    trusted = track.status == "tracked" and track.confidence >= TRUSTED_CONFIDENCE
    if trusted and track.seen - memory.learned >= FRAMES_PER_UPDATE:
        memory = replace(
            memory, appearance=memory.appearance.learn(*observation), learned=track.seen
        )
        template = memory.appearance.template
    else:
        template = extract_template(*observation, memory.appearance.template.posterior)
    return replace(
        memory, key_template=template
    ) if track.keyframe == track.seen else memory, template


def _search(
    tracks: tuple[Track, ...],
    tick: Tick,
    track: Track,
    memory: MotionMemory,
    template: Template,
    expected: Array,
) -> SearchRequest:
    boxes = np.reshape(
        [t.outline.box for t in tracks if t is not track and t.status != "lost"], (-1, 4)
    )
    return SearchRequest(
        id=track.id,
        template=template,
        subspace=memory.appearance.subspace,
        expected=expected,
        frame_size=tick.size,
        lost=track.status == "lost",
        others=boxes,
        elapsed=tick.elapsed,
        whole=track.status != "occluded",
    )
