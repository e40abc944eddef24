"""What a camera's view says about objects: whether it is fixed, and what lies in front of it."""

from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from contourflow.algorithms.arrays import Affine, Image, Mask
from contourflow.algorithms.detection.background import Background
from contourflow.algorithms.detection.camera_motion import camera_is_still
from contourflow.algorithms.detection.regions import Region, boxes_are_near
from contourflow.algorithms.portable import portable
from contourflow.algorithms.window import View, Window

CELLS = 40_000
MIN_CELLS_A_SIDE = 32  # Optical flow needs this many.


@portable
class SceneModel:
    reference: Image
    background: Background
    frames: int = 0
    moved_frames: int = 0
    regions: tuple[tuple[Region, int], ...] = ()


@dataclass(frozen=True, slots=True, eq=False)
class Observation:
    """One frame's evidence. Unless the camera is `fixed`, the masks are empty."""

    window: Window
    foreground: Mask
    background: Mask  # Surely no object. A cell may be neither this nor foreground.
    known: Mask  # Where the background has been seen.
    fixed: bool = False
    changed: bool = False  # The whole image changed on this frame.
    idle: bool = False  # No cell changed since the last frame.
    camera_motion: Affine = field(default_factory=lambda: np.eye(3))  # From the last frame.
    regions: tuple[Region, ...] = ()


def scene_window(frame_size: tuple[int, int]) -> Window:
    """The one grid over the whole frame on which motion is found."""
    window = Window.over((0, 0, *frame_size), CELLS, finest_px=1.0)
    columns, rows = (max(cells, MIN_CELLS_A_SIDE) for cells in (window.columns, window.rows))
    return replace(window, columns=columns, rows=rows)


def observe(
    model: SceneModel | None, view: View, covered: Mask, elapsed_s: float
) -> tuple[SceneModel, Observation]:
    """The model after a frame, and what the frame shows. Objects lie on `covered`."""
    grey = cv2.cvtColor(view.pixels, cv2.COLOR_BGR2GRAY)
    nothing = np.zeros(grey.shape, bool)
    unsure = Observation(view.window, nothing, nothing, nothing)
    if model is None:
        return SceneModel(grey, Background.unseen(grey.shape)), unsure
    if not camera_is_still(model.reference, grey):
        if model.moved_frames < min(model.frames, 10):
            return replace(model, moved_frames=model.moved_frames + 1), unsure
        return SceneModel(grey, Background.unseen(grey.shape)), unsure
    background, foreground = model.background.observe(view.pixels, covered)
    if foreground.mean() > 0.6:
        return SceneModel(grey, Background.unseen(grey.shape)), replace(unsure, changed=True)
    frames = model.frames + 1
    reference = model.reference if frames % 100 else grey
    if frames <= 10:
        return SceneModel(reference, background, frames), unsure
    count, labels, stats, _ = cv2.connectedComponentsWithStats(foreground.view(np.uint8))
    regions = []
    for label in range(1, count):
        if stats[label, cv2.CC_STAT_AREA] >= 30:
            region = Region.of_mask(view.window, labels == label, False)
            earlier = [hits for each, hits in model.regions if boxes_are_near(each.box, region.box)]
            hits = 1 + max(earlier, default=0)
            regions.append((replace(region, travels=hits >= 3), hits))
    known = background.known
    found = tuple(region for region, _ in regions)
    seen = Observation(view.window, foreground, known & ~foreground, known, True, regions=found)
    return SceneModel(reference, background, frames, 0, tuple(regions)), seen
