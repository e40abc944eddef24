"""One frame of the level-set stage: the scene, then the outlines, then the track manager."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from contourflow.algorithms.arrays import Mask
from contourflow.algorithms.geometry.affine import transform_box
from contourflow.algorithms.outline import Outline
from contourflow.algorithms.portable import portable
from contourflow.algorithms.scene.grid import paint
from contourflow.algorithms.scene.lighting import (
    Light,
    brightness_and_saturation,
    light_has_switched,
)
from contourflow.algorithms.scene.model import SceneModel, SceneView, observe, scene_window
from contourflow.algorithms.window import View, Window
from contourflow.settings import Settings
from contourflow.tracking.detections import detection_cuts, region_cuts
from contourflow.tracking.from_detections import DETECTIONS, DetectorRun
from contourflow.tracking.from_motion import MotionEvidence, edge_cuts
from contourflow.tracking.initialise import group_prompts
from contourflow.tracking.limits import Limits
from contourflow.tracking.lookalikes import Lookalikes
from contourflow.tracking.manager import ManagerState, TrackManager
from contourflow.tracking.step import Objects, OutlineStep
from contourflow.tracking.types import Cut, Ports, Remove, Start, StreamOptions, Tick, Track

LIGHT_CELLS = 600
SCENE_FRAMES = 6


@portable
class TrackingState:
    objects: Objects = field(default_factory=dict)
    manager: ManagerState = field(default_factory=ManagerState)
    scene: SceneModel | None = None
    light: Light | None = None  # Of the latest frame.


@dataclass(frozen=True, slots=True)
class FrameStep:
    settings: Settings
    outlines: OutlineStep

    def cuts(self, inputs: Ports) -> dict[str, Cut]:
        tracks, prompts = _apply_commands(inputs)
        cuts = self.outlines.cuts(tracks, inputs) | detection_cuts(inputs) | region_cuts(inputs)
        cuts |= edge_cuts(tracks, inputs)
        for starts in prompts.values():
            cuts |= self.outlines.start_cuts(starts, inputs["tick"])
        return cuts | _scene_cuts(tracks, inputs)

    def run(
        self, state: TrackingState, inputs: Ports
    ) -> tuple[TrackingState, tuple[Track, ...], SceneView]:
        tick: Tick = inputs["tick"]
        tracks, prompts = _apply_commands(inputs)
        started = {
            n: self.outlines.start(starts, inputs)
            for n, starts in prompts.items()
            if starts[0].has_shape
        }
        scene, light, seen = self._observe(state, tracks, [t for t, _ in started.values()], inputs)
        options = inputs.get("options") or StreamOptions()
        manager = TrackManager(state.manager, self.settings.tracks, tick, options, seen)

        def limits(object_id: int) -> Limits:
            # The papers' methods stay as published, unless the manager started the object.
            is_free = manager.identities[object_id].origin == "user"
            # Keyframes know better than the background model what the user's object is.
            is_free &= (
                not self.outlines.method.ranks_hypotheses or self.settings.levelset.force == "deep"
            )
            return Limits() if is_free else manager.limits(object_id)

        objects, followed = self.outlines.follow(
            tracks, state.objects, inputs, limits, seen.changed
        )
        for n in prompts.keys() - started.keys():
            started[n] = self.outlines.start(prompts[n], inputs, followed.pop(n).outline)
        objects |= {n: each for n, (_, each) in started.items()}
        manager.observe_outlines(list(followed.values()), [t for t, _ in started.values()])
        self._use_evidence(manager, inputs)
        result = manager.finish()
        kept = manager.tracks.keys() - manager.restarted
        objects = {n: each for n, each in objects.items() if n in kept}
        result = tuple(_with_lookalikes(track, objects, inputs, seen) for track in result)
        return TrackingState(objects, manager.state, scene, light), result, seen

    def _use_evidence(self, manager: TrackManager, inputs: Ports) -> None:
        views, size = inputs["views"], inputs["tick"].size

        def outliner(start: Start, view: View) -> Outline:
            return self.outlines.initialiser.outline([start], {"prompt 0": view}, size).outline

        if detections := inputs.get("detections"):
            DetectorRun(manager, detections, views, outliner).apply()
        if "light" in views:
            return
        motion = MotionEvidence(manager, self.settings, inputs)
        if manager.seen.fixed:
            motion.use_foreground()
        if regions := inputs.get("regions"):
            motion.use_flow(regions, outliner)

    def _observe(
        self,
        state: TrackingState,
        tracks: Sequence[Track],
        started: Sequence[Track],
        inputs: Ports,
    ) -> tuple[SceneModel | None, Light | None, SceneView]:
        tick, views = inputs["tick"], inputs["views"]
        # A frame with a checkpoint's objects pasted in shows each of them twice.
        if not self.settings.auto.background or tick.restored is not None:
            return None, None, SceneView.blank(scene_window(tick.size))
        if "light" in views:
            light = brightness_and_saturation(views["light"].pixels)
            switched = state.light is not None and light_has_switched(state.light, light)
            return None, light, SceneView.blank(scene_window(tick.size), switched)
        covered = _covered(views["scene"].window, tracks, started, inputs)
        follows_camera = "regions" in inputs or any(each.origin != "user" for each in tracks)
        scene, seen = observe(state.scene, views["scene"], covered, tick.elapsed_s, follows_camera)
        return scene, scene.light, seen


def _scene_cuts(tracks: Sequence[Track], inputs: Ports) -> dict[str, Cut]:
    """A user's objects gain nothing from a background model, so alone they do without the scene.

    They need its light, and now and then a view of it in which to find their look-alikes.
    """
    tick: Tick = inputs["tick"]
    options = inputs.get("options") or StreamOptions()
    scene = {"scene": Cut(scene_window(tick.size))}
    is_automatic = options.classes or "regions" in inputs or "detections" in inputs
    if is_automatic or not tracks or any(track.origin != "user" for track in tracks):
        return scene
    light = {"light": Cut(Window.over((0, 0, *tick.size), LIGHT_CELLS))}
    is_due = tick.index % SCENE_FRAMES < tick.elapsed or any(
        track.status == "lost" or track.started == track.seen for track in tracks
    )
    return light | scene if is_due else light


def _with_lookalikes(track: Track, objects: Objects, inputs: Ports, seen: SceneView) -> Track:
    """For the search of a lost object. It updates `objects`."""
    state, tick = objects.get(track.id), inputs["tick"]
    if track.status != "lost" or not track.searchable or state is None or not state.overview:
        return track
    key = state.overview
    age_s = (tick.index - key.index - 1) * tick.elapsed_s / max(tick.elapsed, 1)
    known = state.lookalikes or Lookalikes.find(key.view, key.outline, key.scene, age_s)
    if (scene := inputs["views"].get("scene")) is None:
        # It has just been lost. Its search waits a frame, until its look-alikes have been followed.
        return replace(track, searchable=not known.boxes)
    known = known.followed(key.outline.box, scene, seen.camera_motion, tick.elapsed_s)
    objects[track.id] = replace(state, lookalikes=known)
    return replace(track, lookalikes=known.boxes)


def _covered(
    grid: Window, tracks: Sequence[Track], started: Sequence[Track], inputs: Ports
) -> Mask:
    """Where objects are expected, or about to start. The background is not learned there."""
    cells = np.zeros(grid.shape, np.uint8)
    for track in tracks:
        if track.status != "lost" and (track.origin == "motion" or not track.full_box):
            paint(grid, cells, track.outline, inputs["motions"][track.id].matrix, 1)
    for region in inputs.get("regions", ()):
        paint(grid, cells, region.outline, np.eye(3), 1)
    # A part that an outline misses would be learned, and then be vetoed for good.
    boxes = [
        transform_box(inputs["motions"][track.id].matrix, track.full_box)
        for track in tracks
        if track.full_box and track.origin != "motion" and track.status != "lost"
    ]
    boxes += [track.outline.box for track in started]
    if detections := inputs.get("detections"):
        boxes += detections.boxes[detections.scores >= DETECTIONS.min_detector_score].tolist()
    for box in boxes:
        x, y, width, height = transform_box(grid.cell_from_frame, box)
        rows, columns = (
            slice(max(round(low), 0), max(round(low + extent) + 1, 0))
            for low, extent in ((y, height), (x, width))
        )
        cells[rows, columns] = 1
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
        if first.has_shape or (n in tracks and tracks[n].status != "lost"):
            prompts[n] = starts
        elif n in tracks and first.include:
            # A lost object has no outline to change, so the first click starts it again.
            prompts[n] = [
                replace(first, point=first.include[0], include=first.include[1:]),
                *starts[1:],
            ]
            del tracks[n]
    return list(tracks.values()), prompts
