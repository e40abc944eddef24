"""What a camera's view says about objects: whether it is fixed, and what lies in front of it."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import cv2
import numpy as np

from contourflow.algorithms.arrays import Affine, Array, Box, Image, Mask
from contourflow.algorithms.geometry.affine import invert
from contourflow.algorithms.outline import Outline
from contourflow.algorithms.portable import portable
from contourflow.algorithms.scene.background_model import (
    SHADED,
)
from contourflow.algorithms.scene.grid import cells_under
from contourflow.algorithms.scene.regions import Region
from contourflow.algorithms.scene.registration import (
    STILL,
    Registration,
    aligns_better,
    register,
    thumbnail,
)
from contourflow.algorithms.scene.subtraction import Subtraction, subtract
from contourflow.algorithms.window import View, Window

CELLS = 40_000
MIN_CELLS_A_SIDE = 32  # Optical flow needs this many.


@dataclass(frozen=True, slots=True)
class SceneParams:
    settle_s: float = 0.19  # A camera that is still for this long is fixed.
    shake_memory_s: float = 1.5
    max_shake_progress: float = 0.25  # The camera's displacement, of the length of its path.
    min_shake_cells: float = 2.0  # The length of that path.
    max_shake: float = 0.1  # Of the image's size.
    max_moving_s: float = 1.0  # The background outlasts this much camera motion.
    refresh_s: float = 1.0  # The longest time for which a frame without change is passed over.
    min_difference: int = 10  # In grey levels, for a cell to differ from an earlier frame.
    max_idle_cells: int = 4
    max_quiet_fraction: float = 0.04  # If fewer cells differ, the camera has not moved.
    max_unexplained: float = 0.25  # Of the image, for a camera in doubt to count as still.


PARAMS = SceneParams()


@portable
class CameraPath:
    """The recent motion of the image's centre, in cells. Older motion counts less."""

    x: float = 0.0
    y: float = 0.0
    length: float = 0.0

    @property
    def shakes(self) -> bool:
        return math.hypot(self.x, self.y) < PARAMS.max_shake_progress * self.length

    def extended(self, shift: Array, elapsed_s: float) -> "CameraPath":
        kept, (x, y) = math.exp(-elapsed_s / PARAMS.shake_memory_s), shift.tolist()
        return CameraPath(
            kept * self.x + x, kept * self.y + y, kept * self.length + math.hypot(x, y)
        )


@portable
class MovingScene:
    """The state while the camera is not known to be fixed."""

    last: Image  # A thumbnail.
    anchor: Image  # The frame with which the background will start, if the camera stays.
    anchor_covered: Mask
    anchor_age_s: float = 0.0
    path: CameraPath = CameraPath()


@portable
class FixedScene:
    found: Subtraction
    grey: Image  # The frame of `found`.
    reference: Image  # The background's thumbnail.
    offset: Registration  # From the background to the last frame.
    path: CameraPath
    moving_s: float = 0.0  # For how long the camera has neither rested nor merely shaken.
    # The times since `found`, `offset` and `reference` were made.
    subtracted_s: float = 0.0
    registered_s: float = 0.0
    referenced_s: float = 0.0


SceneModel = MovingScene | FixedScene


@dataclass(frozen=True, slots=True, eq=False)
class SceneView:
    """One frame's evidence. Unless the camera is `fixed`, no mask has any cell."""

    window: Window
    foreground: Mask
    background: Mask  # Surely no object. A cell may be neither this nor foreground.
    known: Mask  # Where the background has been seen.
    fixed: bool = False
    measured: bool = False  # Whether the scene was looked at on this frame.
    changed: bool = False  # The whole image changed on this frame.
    camera_motion: Affine = field(default_factory=lambda: np.eye(3))  # From the last frame.
    camera_rate: Array = field(default_factory=lambda: np.zeros((2, 3)))  # Smoothed, in a second.
    regions: tuple[Region, ...] = ()

    @staticmethod
    def blank(window: Window, changed: bool = False) -> "SceneView":
        """Of a frame without a background."""
        nothing = np.zeros(window.shape, bool)
        return SceneView(window, nothing, nothing, nothing, changed=changed)

    def share_on(self, cells: Mask, shape: Box | Outline, exempt: Outline | None = None) -> float:
        """How much of a shape lies on one of the masks, and not in `exempt`."""
        box = shape.box if isinstance(shape, Outline) else shape
        if not (self.fixed and (under := cells_under(self.window, box))):
            return 0.0
        window, marked = under[0], cells[under[1]]
        if exempt is not None:
            marked = marked & (exempt.on(window) > 1)
        if isinstance(shape, Outline):
            marked = marked[shape.on(window) < 0]
        return int(np.count_nonzero(marked)) / max(marked.size, 1)


def scene_window(frame_size: tuple[int, int]) -> Window:
    """The one grid over the whole frame on which motion is found."""
    window = Window.over((0, 0, *frame_size), CELLS, finest_px=1.0)
    columns, rows = (max(cells, MIN_CELLS_A_SIDE) for cells in (window.columns, window.rows))
    return replace(window, columns=columns, rows=rows)


def prepare_scene() -> None:
    """Compile or load the kernels, so that no frame waits."""
    window, model = scene_window((1, 1)), None
    blank = View(window, np.zeros((*window.shape, 3), np.uint8))
    for _ in range(2):
        model, _ = observe(model, blank, np.zeros(window.shape, bool), PARAMS.refresh_s)


def observe(
    model: SceneModel | None, view: View, covered: Mask, elapsed_s: float, switched: bool = False
) -> tuple[SceneModel, SceneView]:
    """The model after a frame, and what the frame shows.

    Objects lie on `covered`. `switched` says that the light has changed at once.
    """
    frame = _Frame(view, covered, max(elapsed_s, 1e-3), switched)
    if isinstance(model, FixedScene):
        return _observe_fixed(model, frame)
    if model is None or switched:
        return _start_over(frame), _without_background(frame)
    return _observe_moving(model, frame)


@dataclass(frozen=True, eq=False)
class _Frame:
    view: View
    covered: Mask
    elapsed_s: float
    switched: bool  # Whether the light did.

    @cached_property
    def grey(self) -> Image:
        return cv2.cvtColor(self.view.pixels, cv2.COLOR_BGR2GRAY)

    @cached_property
    def thumbnail(self) -> Image:
        return thumbnail(self.grey)

    @property
    def centre(self) -> Array:
        return np.divide(self.grey.shape[::-1], 2)


def _start_over(frame: _Frame) -> MovingScene:
    return MovingScene(frame.thumbnail, frame.view.pixels, frame.covered.copy())


def _observe_moving(scene: MovingScene, frame: _Frame) -> tuple[SceneModel, SceneView]:
    step = register(scene.last, frame.thumbnail, frame.covered)
    path = scene.path.extended(step.fits * step.shift_at(frame.centre), frame.elapsed_s)
    if (age_s := scene.anchor_age_s + frame.elapsed_s) < PARAMS.settle_s:
        after = replace(scene, last=frame.thumbnail, anchor_age_s=age_s, path=path)
        return after, _without_background(frame, step)
    reference = thumbnail(cv2.cvtColor(scene.anchor, cv2.COLOR_BGR2GRAY))
    covered = frame.covered | scene.anchor_covered
    offset = register(reference, frame.thumbnail, covered, shear=True, measures=path.shakes)
    if not (offset.still or (path.shakes and _is_usable(offset, frame))):
        return replace(_start_over(frame), path=path), _without_background(frame, step)
    later = offset.undo(frame.view.pixels)
    found = Subtraction.first(scene.anchor, scene.anchor_covered, later, age_s)
    found = subtract(
        found, frame.view, frame.covered, offset, frame.elapsed_s, shaking=not offset.still
    )
    fixed = FixedScene(found, frame.grey, reference, offset, path)
    return fixed, _with_background(found, frame, step)


def _observe_fixed(scene: FixedScene, frame: _Frame) -> tuple[SceneModel, SceneView]:
    scene = replace(
        scene,
        subtracted_s=scene.subtracted_s + frame.elapsed_s,
        registered_s=scene.registered_s + frame.elapsed_s,
        referenced_s=scene.referenced_s + frame.elapsed_s,
    )
    # Blurred, so that the noise of single cells does not count.
    differs = cv2.blur(cv2.absdiff(scene.grey, frame.grey), (3, 3)) > PARAMS.min_difference
    count = int(np.count_nonzero(differs))
    at_rest = scene.offset.still and not frame.switched
    idle = at_rest and count <= PARAMS.max_idle_cells
    if idle and scene.subtracted_s < PARAMS.refresh_s:
        return scene, _with_background(scene.found, frame, STILL)

    step = STILL
    quiet = at_rest and count < PARAMS.max_quiet_fraction * differs.size
    if not quiet or scene.registered_s > PARAMS.settle_s:
        scene, step = _follow_camera(scene, frame)
    usable = _is_usable(scene.offset, frame)
    has_turned = scene.offset.fits and not scene.path.shakes
    if scene.moving_s > PARAMS.max_moving_s or (not usable and (has_turned or frame.switched)):
        return replace(_start_over(frame), path=scene.path), _without_background(frame, step)
    if not usable:
        return scene, _without_background(frame, step)

    found = subtract(
        scene.found,
        frame.view,
        frame.covered,
        scene.offset,
        scene.subtracted_s,
        shaking=scene.path.length > PARAMS.min_shake_cells,
        light_switched=frame.switched,
    )
    scene = replace(scene, found=found, grey=frame.grey, subtracted_s=0.0)
    if found.relit or scene.referenced_s > PARAMS.refresh_s:
        reference = thumbnail(cv2.cvtColor(found.model.image, cv2.COLOR_BGR2GRAY))
        scene = replace(scene, reference=reference, referenced_s=0.0)
    return scene, replace(_with_background(found, frame, step), changed=found.relit)


def _follow_camera(scene: FixedScene, frame: _Frame) -> tuple[FixedScene, Registration]:
    """The scene with the camera's new offset, and the camera's step since the last frame."""
    small, objects = frame.thumbnail, frame.covered | scene.found.foreground
    offset = register(scene.reference, small, objects, shear=True)
    if not offset.still:
        plausible = offset.fits or scene.path.shakes
        if plausible and aligns_better(scene.reference, small, offset.matrix):
            offset = replace(offset, fits=True)
        elif scene.offset.still:
            # Traffic can hide the little texture of a road, while the background still matches.
            differs = scene.found.model.compare(frame.view.pixels) >= SHADED
            offset = STILL if np.mean(differs & ~objects) < PARAMS.max_unexplained else offset
    step = offset
    if not offset.fits:
        offset, step = Registration(scene.offset.matrix), STILL
    elif not scene.offset.still:
        step = Registration(offset.matrix @ invert(scene.offset.matrix))
    path = scene.path.extended(step.shift_at(frame.centre), scene.registered_s)
    steady = offset.still or (path.shakes and _is_usable(offset, frame))
    moving_s = 0.0 if steady else scene.moving_s + frame.elapsed_s
    return replace(scene, offset=offset, path=path, moving_s=moving_s, registered_s=0.0), step


def _is_usable(offset: Registration, frame: _Frame) -> bool:
    limit = PARAMS.max_shake * math.sqrt(frame.grey.size)
    return offset.fits and math.hypot(*offset.shift_at(frame.centre)) < limit


def _with_background(found: Subtraction, frame: _Frame, step: Registration) -> SceneView:
    window = frame.view.window
    masks = found.foreground, found.background, found.known
    motion = _in_pixels(step, window)
    return SceneView(window, *masks, fixed=True, camera_motion=motion, regions=found.regions)


def _without_background(frame: _Frame, step: Registration = STILL) -> SceneView:
    window = frame.view.window
    return replace(SceneView.blank(window, frame.switched), camera_motion=_in_pixels(step, window))


def _in_pixels(step: Registration, window: Window) -> Affine:
    return (
        np.eye(3) if step.still else window.frame_from_cell @ step.matrix @ window.cell_from_frame
    )
