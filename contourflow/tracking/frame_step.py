"""One frame of the level-set stage: the scene, then each source, then the life cycle's tracks."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from contourflow.algorithms.arrays import Box, Mask
from contourflow.algorithms.geometry.affine import transform_box
from contourflow.algorithms.outline import Outline
from contourflow.algorithms.portable import portable
from contourflow.algorithms.scene.grid import paint, paint_box, scene_window
from contourflow.algorithms.scene.model import SceneView
from contourflow.algorithms.scene.watch import LIGHT_CELLS, SceneWatch
from contourflow.algorithms.window import View, Window
from contourflow.settings import Settings
from contourflow.tracking.life_cycle.cycle import Beliefs, LifeCycle
from contourflow.tracking.life_cycle.existence import LIFE
from contourflow.tracking.life_cycle.report import track_of
from contourflow.tracking.life_cycle.requests import request_of
from contourflow.tracking.measurement import Source
from contourflow.tracking.outlining.initialise import group_prompts
from contourflow.tracking.outlining.limits import Limits, limits_of
from contourflow.tracking.outlining.pieces import PieceChoice
from contourflow.tracking.outlining.step import ObjectStates, OutlineStep
from contourflow.tracking.sources.counted import Bodies, counted_measurements, with_new_bodies
from contourflow.tracking.sources.detections import detection_cuts, detection_measurements
from contourflow.tracking.sources.foreground import (
    edge_cuts,
    flow_measurements,
    foreground_measurements,
)
from contourflow.tracking.sources.lookalikes import lookalike_measurements
from contourflow.tracking.types import (
    Cut,
    DetectorRequest,
    Ports,
    Remove,
    Start,
    StreamOptions,
    Tick,
    Track,
)

NEIGHBOURS_EVERY_S, STILL_LOOKALIKES_EVERY_S = 0.14, 0.7


@portable
class TrackingState:
    objects: ObjectStates = field(default_factory=dict)
    beliefs: Beliefs = field(default_factory=Beliefs)
    scene: SceneWatch = field(default_factory=SceneWatch)
    bodies: Bodies = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class FrameStep:
    settings: Settings
    outlines: OutlineStep

    def cuts(self, inputs: Ports) -> dict[str, Cut]:
        tracks, prompts = _apply_commands(inputs)
        tick: Tick = inputs["tick"]
        cuts = (
            self.outlines.cuts(tracks, inputs) | detection_cuts(inputs) | edge_cuts(tracks, inputs)
        )
        for starts in prompts.values():
            cuts |= self.outlines.start_cuts(starts, tick)
        if _are_regions_due(inputs, tracks) or "detections" in inputs:
            cuts["scene"] = Cut(scene_window(tick.size, bool(_options(inputs).count)))
        return cuts | {"light": Cut(Window.over((0, 0, *tick.size), LIGHT_CELLS))}

    def run(self, state: TrackingState, inputs: Ports) -> tuple[TrackingState, dict[str, Any]]:
        """The next state, and the stage's outputs."""
        tick: Tick = inputs["tick"]
        tracks, prompts = _apply_commands(inputs)
        started = {
            n: self.outlines.start(starts, inputs)
            for n, starts in prompts.items()
            if starts[0].has_shape
        }
        watch, scene = self._watch(state, tracks, [m.box for m, _ in started.values()], inputs)
        options, starting = _options(inputs), _starting(inputs, tracks)
        life = LifeCycle(state.beliefs, self.settings, tick, options, scene, starting)
        life.keep({track.id for track in tracks} | prompts.keys())
        life.absent = {n for n, each in inputs.get("corrections", {}).items() if each.absent}
        keys, before = life.keys, {track.id: track for track in inputs["tracks"]}

        def limits(object_id: int) -> Limits:
            # The papers' methods stay as published, and keyframes know better than the background.
            is_free = life.targets[keys[object_id]].drawn and not self._is_fused
            return Limits() if is_free else limits_of(life, keys[object_id], bool(starting))

        choices = {
            n: PieceChoice(partial(life.judge, key), target.usual_size_px)
            for n, key in keys.items()
            if not (target := life.targets[key]).is_new
            and (target.has_twin or not target.from_mask)
        }
        known = [track for track in tracks if track.id in keys]
        objects, followed = self.outlines.follow(
            known, state.objects, inputs, limits, choices, scene.changed
        )
        for n in prompts.keys() - started.keys():
            current = followed.pop(n, before[n]).outline
            started[n] = self.outlines.start(prompts[n], inputs, current)
        life.observe_outlines({keys[n]: each for n, each in followed.items()})
        for n, (measurement, learned) in started.items():
            life.observe_prompt(prompts[n][0], measurement)
            objects[n] = learned
        is_due = _are_regions_due(inputs, tracks)
        bodies = self._observe_sources(life, state.bodies, inputs, is_due)
        _observe_lookalikes(life, objects, inputs)
        beliefs = life.finish(has_regions=is_due)

        found, kept = [], {}
        for n, key in sorted(life.keys.items()):
            shown = life.shown.get(key)
            if shown is None and n not in before:
                continue
            track = track_of(life, key, before.get(n), self._is_fused)
            # After an outline from another source, the segmenter learns the object anew.
            if n in objects and (shown is None or shown.source in ("segmenter", "user")):
                track, kept[n] = objects[n].after(track)
            found.append(track)
        outputs = {"tracks": tuple(found), "fixed": scene.fixed, "request": request_of(life)}
        return TrackingState(kept, beliefs, watch, bodies), outputs

    @property
    def _is_fused(self) -> bool:
        return self.settings.levelset.force == "fused"

    def _watch(
        self, state: TrackingState, tracks: Sequence[Track], boxes: list[Box], inputs: Ports
    ) -> tuple[SceneWatch, SceneView]:
        tick, views = inputs["tick"], inputs["views"]
        # A frame with a checkpoint's objects pasted in shows each of them twice.
        if not self.settings.auto.background or tick.restored is not None:
            return state.scene, SceneView.blank(scene_window(tick.size))
        if "scene" not in views:
            return state.scene.assuming(views["light"], tick.elapsed_s, scene_window(tick.size))
        tentative = (t for t in state.beliefs.targets.values() if t.id is None and not t.lost_s)
        boxes = boxes + [each.box for each in tentative if not each.stationary]
        covered = _covered(views["scene"].window, tracks, boxes, inputs)
        known = bool(_options(inputs).count), _options(inputs).empty
        return state.scene.seeing(views["light"], tick.elapsed_s, views["scene"], covered, *known)

    def _observe_sources(
        self, life: LifeCycle, bodies: Bodies, inputs: Ports, is_due: bool
    ) -> Bodies:
        views, tick, options = inputs["views"], life.tick, _options(inputs)

        def outline_of(start: Start, view: View) -> Outline:
            return self.outlines.initialiser.outline([start], {"prompt 0": view}, tick.size).outline

        if detections := inputs.get("detections"):
            life.observe("detector", detection_measurements(inputs, outline_of), detections.index)
        if life.scene.fixed and options.count:
            bodies, found = counted_measurements(life, bodies, options, views)
            life.observe("foreground", found, tick.index)
            return with_new_bodies(life, bodies)
        if life.scene.fixed and life.scene.measured and is_due:
            found = foreground_measurements(life, views, travel=options.empty is not None)
            life.observe("foreground", found, tick.index)
        if inputs.get("regions") is not None:
            as_boxes = self.settings.auto.finder == "rectangles"
            life.observe("flow", flow_measurements(life, inputs, outline_of, as_boxes), tick.index)
        return {}


def _are_regions_due(inputs: Ports, tracks: Sequence[Track]) -> bool:
    """Where they start no objects they are neighbours, and need less care."""
    tick: Tick = inputs["tick"]
    is_turn = tick.time % NEIGHBOURS_EVERY_S < tick.elapsed_s or not tracks
    request = inputs.get("request") or DetectorRequest()
    return is_turn or request.is_racing or "foreground" in _starting(inputs, tracks)


def _observe_lookalikes(life: LifeCycle, objects: ObjectStates, inputs: Ports) -> None:
    """Of one marked object at a time, since each takes a scan of the whole frame."""
    tick, keys = life.tick, life.keys
    searched = (t.id for t in inputs["tracks"] if t.searchable and t.id in objects and t.id in keys)
    marked = [n for n in searched if life.targets[keys[n]].drawn]
    # A fixed camera's foreground shows those that move.
    every_s = STILL_LOOKALIKES_EVERY_S if life.scene.fixed else NEIGHBOURS_EVERY_S
    is_due = tick.time % every_s < max(NEIGHBOURS_EVERY_S, tick.elapsed_s)
    if marked and life.scene.measured and is_due:
        chosen = marked[tick.rng("lookalikes").integers(len(marked))]
        keyframe, scene = objects[chosen].keyframe, inputs["views"]["scene"]
        found = lookalike_measurements(life, keyframe.view, keyframe.outline, scene)
        life.observe("lookalike", found, tick.index, begins=keys[chosen] in life.shown)


def _options(inputs: Ports) -> StreamOptions:
    return inputs.get("options") or StreamOptions()


def _starting(inputs: Ports, tracks: Sequence[Track]) -> tuple[Source, ...]:
    """The sources from which the stream starts objects."""
    options = _options(inputs)
    detects = (
        options.classes or "detections" in inputs or any(t.origin == "detector" for t in tracks)
    )
    sources: tuple[Source, ...] = ("detector",) if detects else ()
    return (*sources, "foreground", "flow") if "regions" in inputs else sources


def _covered(grid: Window, tracks: Sequence[Track], boxes: list[Box], inputs: Ports) -> Mask:
    """Where objects are expected, or about to start. The background is not learned there."""
    cells = np.zeros(grid.shape, np.uint8)
    for track in (each for each in tracks if each.followed):
        motion = inputs["motions"][track.id].matrix
        if track.by_foreground or not track.full_box:
            paint(grid, cells, track.outline, motion)
        else:
            # A part that an outline misses would be learned, and then be vetoed for good.
            boxes.append(transform_box(motion, track.full_box))
    for region in inputs.get("regions") or ():
        paint(grid, cells, region.outline, np.eye(3))
    if detections := inputs.get("detections"):
        boxes += detections.boxes[detections.scores >= LIFE.even_still_score].tolist()
    for box in boxes:
        paint_box(grid, cells, box)
    return cells.view(bool)


def _apply_commands(inputs: Ports) -> tuple[list[Track], dict[int, list[Start]]]:
    """The tracks to follow, and each id's prompts. A last command with a shape replaces a track."""
    commands, tracks = inputs["commands"], {track.id: track for track in inputs["tracks"]}
    for command in commands:
        if isinstance(command, Remove) or command.has_shape:
            tracks.pop(command.id, None)
    prompts = {}
    for n, starts in group_prompts(commands).items():
        first = starts[0]
        if first.has_shape or (n in tracks and tracks[n].followed):
            prompts[n] = starts
        elif n in tracks and first.include:
            # A lost object has no outline to change, so the first click starts it again.
            prompts[n] = [
                replace(first, point=first.include[0], include=first.include[1:]),
                *starts[1:],
            ]
            del tracks[n]
    return list(tracks.values()), prompts
