"""Starts objects on whatever moves, and retires them when they have gone."""

from dataclasses import field, replace
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from contourflow.algorithms.arrays import Image
from contourflow.algorithms.detection.background import Background
from contourflow.algorithms.detection.camera import camera_is_still
from contourflow.algorithms.detection.movers import MotionFinder
from contourflow.algorithms.detection.rectangles import RectangleFinder
from contourflow.algorithms.detection.residual import ResidualFinder
from contourflow.algorithms.portable import portable
from contourflow.algorithms.window import View, Window
from contourflow.nodes.census import INFANCY, Candidate, Census, Ward
from contourflow.nodes.stage import Cut, Ports, Stage

FINDERS: dict[str, type[MotionFinder]] = {"residual": ResidualFinder, "rectangles": RectangleFinder}
CELLS = 40_000
FEWEST_CELLS_A_SIDE = 32  # Optical flow needs this many.
# In processed frames.
FLOW_EVERY = 4
STILL_TO_BE_FIXED = 10
MOST_DOUBTS = 10  # A gust or a passing lorry should not cost the model.
ANCHOR_EVERY = 100
MOST_FOREGROUND = 0.6  # Of the frame; more is a light switched on, or another scene.


@portable
class Scenery:
    """The view of a camera that has not moved for `frames` frames."""

    anchor: Image  # Grey. Drift would go unnoticed between one frame and the next.
    background: Background
    frames: int = 0
    doubts: int = 0  # Frames in a row on which it seemed to have moved.


@portable
class Watch:
    frames: int = 0
    grey: Image | None = None
    scenery: Scenery | None = None
    wards: dict[int, Ward] = field(default_factory=dict)
    candidates: tuple[Candidate, ...] = ()
    started_any: bool = False


class DetectStage(Stage[Watch]):
    inputs = ("tracks",)
    outputs = ("commands",)

    @cached_property
    def finder(self) -> MotionFinder:
        return FINDERS[self.settings.auto.finder]()

    def prepare(self) -> None:
        blank = np.zeros((FEWEST_CELLS_A_SIDE, FEWEST_CELLS_A_SIDE, 3), np.uint8)
        self.finder.flow(_grey(blank), _grey(blank))
        if self.settings.auto.background:
            Background.unseen(blank.shape[:2]).observe(blank, _grey(blank) > 0)

    def cuts(self, inputs: Ports) -> dict[str, Cut]:
        width, height = inputs["tick"].size
        window = Window.over((0, 0, width, height), CELLS, finest_px=1.0)
        columns, rows = (max(cells, FEWEST_CELLS_A_SIDE) for cells in (window.columns, window.rows))
        window = replace(window, columns=columns, rows=rows)
        return {"now": Cut(window), "next": Cut(window, "following")}

    def step(self, state: Watch | None, inputs: Ports) -> tuple[Watch, dict[str, Any]]:
        if (restored := inputs["tick"].restored) is not None:
            # One that is not where it was must be seen moving, or it is retired.
            wards = {each.id: Ward(each.box, age=INFANCY, proven=each.unmoved) for each in restored}
            return Watch(wards=wards, started_any=inputs["tick"].next_id > 1), {"commands": ()}
        watch = state or Watch()
        continuous = self.settings.auto.mode == "continuous"
        if watch.started_any and not continuous:
            return Watch(started_any=True), {"commands": ()}
        now: View = inputs["views"]["now"]
        grey = _grey(now.pixels)
        census = Census(now.window, inputs["tracks"], watch.wards, watch.candidates, inputs["tick"])

        following: View | None = inputs["views"].get("next")
        other = watch.grey if following is None else _grey(following.pixels)
        first_pair = watch.frames <= 1 and not watch.started_any
        fixed = _is_fixed(watch.scenery)
        if other is not None and not fixed and (first_pair or watch.frames % FLOW_EVERY == 0):
            census.admit_movers(self.finder.find(grey, other), self.finder.gives_boxes, first_pair)

        scenery = None
        # The background waits for the first objects, so as not to learn them.
        if (
            self.settings.auto.background
            and other is not None
            and not (first_pair and census.wards)
        ):
            scenery = _watch_scenery(watch.scenery, now, grey, census)
        census.count_the_lost(only_lost_are_missing=not _is_fixed(scenery))
        census.retire_the_gone()
        started_any = watch.started_any or bool(census.wards)
        watch = Watch(watch.frames + 1, grey, scenery, census.wards, census.candidates, started_any)
        return watch, {"commands": tuple(census.commands)}


def _grey(pixels: Image) -> Image:
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)


def _is_fixed(scenery: Scenery | None) -> bool:
    return scenery is not None and scenery.frames > STILL_TO_BE_FIXED and not scenery.doubts


def _watch_scenery(
    scenery: Scenery | None, now: View, grey: Image, census: Census
) -> Scenery | None:
    """Learn the background and, once the camera has proved fixed, hold the objects to it."""
    if scenery is None:
        return Scenery(grey, Background.unseen(grey.shape))
    if not camera_is_still(scenery.anchor, grey):
        doubtful = replace(scenery, doubts=scenery.doubts + 1)
        return doubtful if doubtful.doubts <= min(scenery.frames, MOST_DOUBTS) else None
    background, foreground = scenery.background.observe(now.pixels, census.covered)
    if foreground.mean() > MOST_FOREGROUND:
        return None
    frames = scenery.frames + 1
    after = Scenery(scenery.anchor if frames % ANCHOR_EVERY else grey, background, frames)
    if _is_fixed(after):
        census.follow_foreground(foreground, background.known)
    return after
