"""Predicts where each object is, and asks for a search when it is not there."""

from dataclasses import replace
from typing import Any

import numpy as np

from contourflow.algorithms.affine import translation
from contourflow.algorithms.arrays import Array
from contourflow.algorithms.motion.look import (
    RIM_CELLS,
    SURROUND_CELLS,
    Appearance,
    Look,
    look_window,
    see,
)
from contourflow.algorithms.motion.nearby import REACH_CELLS, match_nearby
from contourflow.algorithms.motion.seeker import Search
from contourflow.algorithms.portable import portable
from contourflow.algorithms.window import View, Window
from contourflow.nodes.ports import Motion, Tick, Track
from contourflow.nodes.pso import SEEKERS
from contourflow.nodes.stage import Cut, Ports, Stage

TRUSTED_CONFIDENCE = 0.6
FRAMES_PER_LESSON = 2  # Neighbouring frames teach much the same.
ABRUPT_SHARE = 0.78  # Of the usual match.
ABRUPT_SHIFT_CELLS = REACH_CELLS - 1.5
FIRST_USUAL_MATCH = 0.9
LEAST_USUAL_MATCH = 0.72  # Or a run of jolts would come to seem usual.
USUAL_RATE = 0.15


@portable
class MotionMemory:
    started: int
    appearance: Appearance
    key_look: Look  # On the track's keyframe, whose outline it will hold if it is lost.
    learned: int  # The frame of the latest lesson.
    usual_match: float = FIRST_USUAL_MATCH


Memories = dict[int, MotionMemory]


class AbruptStage(Stage[Memories]):
    """Each object is learned from the previous frame, where its outline is final."""

    inputs = ("tracks",)
    outputs = ("motions", "searches")

    def prepare(self) -> None:
        look = Appearance.blank().look
        match_nearby(look, np.zeros((*np.add(look.window.shape, 2 * REACH_CELLS), 3), np.uint8))

    def cuts(self, inputs: Ports) -> dict[str, Cut]:
        cuts = {}
        for track in inputs["tracks"]:
            if track.status != "lost":
                window = look_window(track.outline.box)
                cuts[f"{track.id}/before"] = Cut(window, "previous")
                cuts[f"{track.id}/now"] = Cut(_widened(window, _predicted(track, inputs["tick"])))
        return cuts

    def step(self, state: Memories | None, inputs: Ports) -> tuple[Memories, dict[str, Any]]:
        tracks, views, tick = inputs["tracks"], inputs["views"], inputs["tick"]
        seeker = SEEKERS.get(self.settings.motion.search)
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
                        _search(tracks, tick, track, memory, memory.key_look, np.zeros(2))
                    )
                continue

            memory, look = _remember(memory, track, views[f"{track.id}/before"], tick)
            shift = _predicted(track, tick)
            nudge, match, unmoved_match = match_nearby(look, views[f"{track.id}/now"].pixels)
            if seeker is None or not seeker.refines_predictions:
                match = unmoved_match
            elif match > 0.5 * memory.usual_match:
                shift = shift + nudge * look.window.cell_px
            motions[track.id] = Motion(translation(*shift), match)
            in_view.append((track, memory, look, shift))
            unlike = match < ABRUPT_SHARE * memory.usual_match
            if unlike or np.abs(nudge).max() > ABRUPT_SHIFT_CELLS:
                abrupt.append(in_view[-1])
            usual = memory.usual_match + USUAL_RATE * (match - memory.usual_match)
            memories[track.id] = replace(memory, usual_match=max(usual, LEAST_USUAL_MATCH))
        # When half of them jump it is the camera, and the rest may have landed on look-alikes.
        sought = in_view if 2 * len(abrupt) >= len(in_view) else abrupt
        searches += [_search(tracks, tick, *each) for each in sought]
        return memories, {"motions": motions, "searches": tuple(searches) if seeker else ()}


def _predicted(track: Track, tick: Tick) -> Array:
    return np.multiply(track.velocity, tick.elapsed, dtype=np.float64)


def _widened(window: Window, shift: Array) -> Window:
    """Where `match_nearby` looks for the object that was seen on `window`."""
    more = REACH_CELLS - SURROUND_CELLS + int(np.ceil(RIM_CELLS))
    x, y = (np.add(window.box[:2], shift) - more * window.cell_px).tolist()
    return Window(x, y, window.cell_px, window.columns + 2 * more, window.rows + 2 * more)


def _remember(
    memory: MotionMemory | None, track: Track, before: View, tick: Tick
) -> tuple[MotionMemory, Look]:
    """The memory after the previous frame, and the object's look on that frame."""
    window = before.window
    sight = window, before.pixels, track.outline.on(window), window.within(tick.size)
    if memory is None:
        appearance = Appearance.first(*sight)
        return MotionMemory(track.started, appearance, appearance.look, track.seen), appearance.look
    trusted = track.status == "tracked" and track.confidence >= TRUSTED_CONFIDENCE
    if trusted and track.seen - memory.learned >= FRAMES_PER_LESSON:
        memory = replace(memory, appearance=memory.appearance.learn(*sight), learned=track.seen)
        look = memory.appearance.look
    else:
        look = see(*sight, memory.appearance.look.posterior)
    return replace(memory, key_look=look) if track.keyframe == track.seen else memory, look


def _search(
    tracks: tuple[Track, ...],
    tick: Tick,
    track: Track,
    memory: MotionMemory,
    look: Look,
    expected: Array,
) -> Search:
    boxes = np.reshape(
        [t.outline.box for t in tracks if t is not track and t.status != "lost"], (-1, 4)
    )
    return Search(
        id=track.id,
        look=look,
        subspace=memory.appearance.subspace,
        expected=expected,
        frame_size=tick.size,
        lost=track.status == "lost",
        others=boxes,
        elapsed=tick.elapsed,
        whole=track.status != "occluded",
    )
