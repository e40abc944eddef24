"""Starts objects on whatever moves, and removes them when they have gone."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from contourflow.algorithms.arrays import Box, Image
from contourflow.algorithms.detection.background import Background
from contourflow.algorithms.detection.base import MotionDetector
from contourflow.algorithms.detection.camera_motion import camera_is_still
from contourflow.algorithms.detection.regions import Region, boxes_are_near
from contourflow.algorithms.detection.residual_flow import ResidualFlowDetector
from contourflow.algorithms.detection.scene import scene_window
from contourflow.algorithms.papers.hu2013.motion_regions import RectangleDetector
from contourflow.algorithms.portable import portable
from contourflow.algorithms.window import View, Window
from contourflow.nodes.stage import NOTE, Cut, Ports, Stage
from contourflow.tracking.lifecycle import MERGE_BEFORE_AGE, Candidate, ManagedTrack, TrackManager

DETECTORS: dict[str, type[MotionDetector]] = {
    "residual": ResidualFlowDetector,
    "rectangles": RectangleDetector,
}
CELLS = 40_000
MIN_CELLS_A_SIDE = 32  # Optical flow needs this many.
# In processed frames.
FLOW_EVERY = 4
STILL_TO_BE_FIXED = 10
MAX_MOVED_FRAMES = 10  # Brief camera shake must not discard the model.
REFERENCE_EVERY = 100
MAX_FOREGROUND = 0.6  # Of the frame; more is a light switched on, or another scene.


@portable
class StaticScene:
    """The view of a camera that has not moved for `frames` frames."""

    reference: Image  # Grey. Drift would go unnoticed between one frame and the next.
    background: Background
    frames: int = 0
    moved_frames: int = 0  # Frames in a row on which it seemed to have moved.


@portable
class DetectorState:
    frames: int = 0
    grey: Image | None = None
    scene: StaticScene | None = None
    managed_tracks: dict[int, ManagedTrack] = field(default_factory=dict)
    candidates: tuple[Candidate, ...] = ()
    started_any: bool = False


class DetectStage(Stage[DetectorState]):
    inputs = ("tracks",)
    outputs = ("commands",)

    @cached_property
    def detector(self) -> MotionDetector:
        return DETECTORS[self.settings.auto.finder]()

    def prepare(self) -> None:
        blank = np.zeros((MIN_CELLS_A_SIDE, MIN_CELLS_A_SIDE, 3), np.uint8)
        self.detector.flow(_grey(blank), _grey(blank))
        if self.settings.auto.background:
            Background.unseen(blank.shape[:2]).observe(blank, _grey(blank) > 0)

    def cuts(self, inputs: Ports) -> dict[str, Cut]:
        width, height = inputs["tick"].size
        window = Window.over((0, 0, width, height), CELLS, finest_px=1.0)
        columns, rows = (max(cells, MIN_CELLS_A_SIDE) for cells in (window.columns, window.rows))
        window = replace(window, columns=columns, rows=rows)
        return {"now": Cut(window), "next": Cut(window, "following")}

    def step(
        self, state: DetectorState | None, inputs: Ports
    ) -> tuple[DetectorState, dict[str, Any]]:
        if (restored := inputs["tick"].restored) is not None:
            # One that is not where it was must be seen moving, or it is removed.
            managed_tracks = {
                each.id: ManagedTrack(each.box, age=MERGE_BEFORE_AGE, confirmed=each.unmoved)
                for each in restored
            }
            return DetectorState(
                managed_tracks=managed_tracks, started_any=inputs["tick"].next_id > 1
            ), {"commands": ()}
        current = state or DetectorState()
        continuous = self.settings.auto.mode == "continuous"
        if current.started_any and not continuous:
            return DetectorState(started_any=True), {"commands": ()}
        now: View = inputs["views"]["now"]
        grey = _grey(now.pixels)
        manager = TrackManager(
            now.window, inputs["tracks"], current.managed_tracks, current.candidates, inputs["tick"]
        )

        following: View | None = inputs["views"].get("next")
        other = current.grey if following is None else _grey(following.pixels)
        first_pair = current.frames <= 1 and not current.started_any
        fixed = _is_fixed(current.scene)
        if other is not None and not fixed and (first_pair or current.frames % FLOW_EVERY == 0):
            manager.admit_regions(
                self.detector.find(grey, other), self.detector.gives_boxes, first_pair
            )

        scene = None
        # The background waits for the first objects, so as not to learn them.
        if (
            self.settings.auto.background
            and other is not None
            and not (first_pair and manager.managed_tracks)
        ):
            scene = _update_scene(current.scene, now, grey, manager)
        manager.count_misses(only_lost_are_missing=not _is_fixed(scene))
        manager.remove_stale()
        started_any = current.started_any or bool(manager.managed_tracks)
        current = DetectorState(
            current.frames + 1, grey, scene, manager.managed_tracks, manager.candidates, started_any
        )
        return current, {"commands": tuple(manager.commands)}


@dataclass(frozen=True, slots=True)
class FlowParams:
    every_s: float = 0.15
    min_sightings: int = 3  # In a row, for a region to start an object after the first frame.


PARAMS = FlowParams()


@portable
class FlowState:
    grey: Image | None = None  # The last frame.
    waited_s: float | None = None  # Since flow last ran; None if it never has.
    sightings: tuple[tuple[Box, int], ...] = ()


class FlowRegionsStage(Stage[FlowState]):
    """Regions that move against the background. It rests while the camera is `fixed`."""

    optional_inputs = ("fixed",)
    outputs = ("regions",)

    @cached_property
    def detector(self) -> MotionDetector:
        return DETECTORS[self.settings.auto.finder]()

    def prepare(self) -> None:
        blank = np.zeros(scene_window((1, 1)).shape, np.uint8)
        self.detector.flow(blank, blank)

    def shortcut(self, note: Any, inputs: Ports) -> dict[str, Any] | None:
        return {"regions": ()} if self._rests(inputs) else None

    def cuts(self, inputs: Ports) -> dict[str, Cut]:
        window = scene_window(inputs["tick"].size)
        return {"now": Cut(window), "next": Cut(window, "following")}

    def step(self, state: FlowState | None, inputs: Ports) -> tuple[FlowState, dict[str, Any]]:
        tick, views = inputs["tick"], inputs["views"]
        if tick.restored is not None or self._rests(inputs):
            return FlowState(waited_s=0.0), {"regions": (), NOTE: True}
        state = state or FlowState()
        grey = _grey(views["now"].pixels)
        other = _grey(views["next"].pixels) if "next" in views else state.grey
        waited_s = None if state.waited_s is None else state.waited_s + tick.elapsed_s
        if other is None or (waited_s is not None and waited_s < PARAMS.every_s):
            return FlowState(grey, waited_s, state.sightings), {"regions": ()}
        regions, sightings = [], []
        for found in self.detector.find(grey, other):
            region = Region.of_mask(views["now"].window, found.inside, travels=waited_s is None)
            earlier = [count for box, count in state.sightings if boxes_are_near(box, region.box)]
            count = 1 + max(earlier, default=0)
            sightings.append((region.box, count))
            regions.append(replace(region, travels=region.travels or count >= PARAMS.min_sightings))
        return FlowState(grey, 0.0, tuple(sightings)), {"regions": tuple(regions)}

    def _rests(self, inputs: Ports) -> bool:
        return self.settings.auto.background and bool(inputs.get("fixed"))


def _grey(pixels: Image) -> Image:
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)


def _is_fixed(scene: StaticScene | None) -> bool:
    return scene is not None and scene.frames > STILL_TO_BE_FIXED and not scene.moved_frames


def _update_scene(
    scene: StaticScene | None, now: View, grey: Image, manager: TrackManager
) -> StaticScene | None:
    """Learn the background and, once the camera has proved fixed, correct the objects by it."""
    if scene is None:
        return StaticScene(grey, Background.unseen(grey.shape))
    if not camera_is_still(scene.reference, grey):
        moved = replace(scene, moved_frames=scene.moved_frames + 1)
        return moved if moved.moved_frames <= min(scene.frames, MAX_MOVED_FRAMES) else None
    background, foreground = scene.background.observe(now.pixels, manager.covered)
    if foreground.mean() > MAX_FOREGROUND:
        return None
    frames = scene.frames + 1
    after = StaticScene(scene.reference if frames % REFERENCE_EVERY else grey, background, frames)
    if _is_fixed(after):
        manager.follow_foreground(foreground, background.known)
    return after
