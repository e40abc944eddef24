"""What a camera's view says about objects: whether it is fixed, and what lies in front of it."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import cv2
import numpy as np

from contourflow.algorithms.arrays import Affine, Array, Box, FloatMap, Image, Mask
from contourflow.algorithms.geometry.affine import invert
from contourflow.algorithms.outline import Outline
from contourflow.algorithms.portable import portable
from contourflow.algorithms.scene.background_model import ABSORB_S, SHADED, BackgroundModel
from contourflow.algorithms.scene.grid import cells_under, grown, scene_window
from contourflow.algorithms.scene.regions import EmptyScene, Region
from contourflow.algorithms.scene.registration import (
    STILL,
    Registration,
    aligns_better,
    register,
    thumbnail,
)
from contourflow.algorithms.scene.subtraction import MARGIN_CELLS, SceneInput, Subtraction, subtract
from contourflow.algorithms.window import View, Window


@dataclass(frozen=True, slots=True)
class SceneParams:
    settle_s: float = 0.19  # A camera that is still for this long is fixed.
    shake_memory_s: float = 1.5
    max_shake: float = 0.1  # Of the image's size.
    max_zoom: float = 0.012  # A camera that is carried forward shakes too, but its image grows.
    # The background outlasts this much camera motion, and is checked this often while idle.
    patience_s: float = 1.0
    min_difference: int = 8  # In grey levels over the noise, for a frame not to be idle.


PARAMS = SceneParams()


@portable
class CameraPath:
    """The recent motion of the image's centre, in cells. Older motion counts less."""

    x: float = 0.0
    y: float = 0.0
    length: float = 0.0
    zoom: float = 0.0

    @property
    def shakes(self) -> bool:
        return math.hypot(self.x, self.y) < self.length / 4 and abs(self.zoom) < PARAMS.max_zoom

    def extended(self, step: Registration, frame: SceneInput) -> "CameraPath":
        kept, (x, y) = math.exp(-frame.elapsed_s / PARAMS.shake_memory_s), _shift(step, frame)
        length = kept * self.length + math.hypot(x, y)
        return CameraPath(
            kept * self.x + x, kept * self.y + y, length, kept * self.zoom + step.zoom
        )


@portable
class MovingScene:
    """The state while the camera is not known to be fixed."""

    last: Image  # A thumbnail.
    anchor: SceneInput  # The frame with which the background will start, if the camera stays.
    path: CameraPath = CameraPath()
    age_s: float = 0.0


@portable
class FixedScene:
    found: Subtraction
    last: Image  # The frame of `found`.
    path: CameraPath = CameraPath()
    offset: Registration = STILL  # From the background to the last frame.
    moving_s: float = 0.0  # Since the camera was last seen to rest, or merely to shake.
    idle_s: float = 0.0  # Since `found` was made.


SceneModel = MovingScene | FixedScene


@dataclass(frozen=True, eq=False)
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
    def blank(window: Window) -> "SceneView":
        """Of a frame without a background."""
        nothing = np.zeros(window.shape, bool)
        return SceneView(window, nothing, nothing, nothing)

    @cached_property
    def sure_background(self) -> FloatMap:
        """The grid is coarse, so the cells beside an object may hold some of it."""
        inner = cv2.erode(self.background.view(np.uint8), np.ones((3, 3), np.uint8))
        return inner.astype(np.float32)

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


def prepare_scene() -> None:
    """Compile or load the kernels, so that no frame waits."""
    window = scene_window((1, 1))
    pixels = np.zeros((*window.shape, 3), np.uint8)
    frame = SceneInput(View(window, pixels), np.zeros(window.shape, bool), PARAMS.patience_s)
    observe(observe(None, frame)[0], frame)


def observe(scene: SceneModel | None, frame: SceneInput) -> tuple[SceneModel, Registration | None]:
    """The model after a frame, and the camera's step. None: it is fixed, but was not found."""
    if isinstance(scene, FixedScene):
        return _observe_fixed(scene, frame)
    small = small_of(frame.view.pixels)
    if scene is None or frame.switched:
        return MovingScene(small, frame), STILL
    step, anchor = register(scene.last, small, frame.covered), scene.anchor
    path, age_s = scene.path.extended(step, frame), scene.age_s + frame.elapsed_s
    if not scene.age_s:  # A feed's first objects are found on its second frame.
        anchor = replace(anchor, covered=anchor.covered | frame.covered)
    if age_s < PARAMS.settle_s:
        return MovingScene(small, anchor, path, age_s), step
    first, covered = anchor.view.pixels, frame.covered | anchor.covered
    offset = register(small_of(first), small, covered, shear=True, measures=path.shakes)
    if not (offset.still or (path.shakes and is_usable(offset, frame))):
        return MovingScene(small, frame, path), step
    seen_s = age_s * ~grown(anchor.covered, MARGIN_CELLS)
    model = BackgroundModel.first(first, offset.undo(frame.view.pixels), seen_s)
    return replace(_first_fixed(model, frame, offset), path=path), step


def scene_behind(empty: EmptyScene, frame: SceneInput) -> FixedScene:
    """What lies under an object that was not taken out is unknown."""
    _, labels = cv2.connectedComponents(grown(frame.covered, MARGIN_CELLS).view(np.uint8))
    is_known = np.isin(labels, [0, *np.unique(labels[empty.revealed])])
    seen_s = PARAMS.settle_s * is_known + ABSORB_S * empty.revealed
    model = BackgroundModel.first(empty.pixels, empty.usual, seen_s)
    return _first_fixed(model, replace(frame, switched=False), STILL)


def _first_fixed(model: BackgroundModel, frame: SceneInput, offset: Registration) -> FixedScene:
    nothing = np.zeros_like(frame.covered)
    found = subtract(Subtraction(model, nothing, nothing, nothing), frame, offset, not offset.still)
    return FixedScene(found, frame.view.pixels, offset=offset)


def small_of(pixels: Image) -> Image:
    return thumbnail(cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY))


def is_usable(offset: Registration, frame: SceneInput) -> bool:
    limit = PARAMS.max_shake * math.sqrt(frame.covered.size)
    return offset.fits and math.hypot(*_shift(offset, frame)) < limit


def _observe_fixed(scene: FixedScene, frame: SceneInput) -> tuple[SceneModel, Registration | None]:
    pixels, idle_s = frame.view.pixels, scene.idle_s + frame.elapsed_s
    if scene.offset.still and not frame.switched and idle_s < PARAMS.patience_s:
        change = cv2.cvtColor(cv2.absdiff(scene.last, pixels), cv2.COLOR_BGR2GRAY)
        if change.max() < PARAMS.min_difference + 5 * min(cv2.mean(change)[0], 3):
            return replace(scene, idle_s=idle_s, found=replace(scene.found, relit=False)), STILL

    small = small_of(pixels)
    measured = _offset(scene, frame, small)
    offset = step = measured or STILL
    if not offset.fits:
        offset, step = Registration(scene.offset.matrix), STILL
    elif not scene.offset.still:
        step = Registration(offset.matrix @ invert(scene.offset.matrix), fits=True)
    frame = replace(frame, elapsed_s=idle_s)
    path, usable = scene.path.extended(step, frame), is_usable(offset, frame)
    stays = measured and (offset.still or (path.shakes and usable))
    # A rest that is only assumed is given twice the time.
    moving_s = 0.0 if stays else scene.moving_s + idle_s / (1 if measured else 2)
    has_turned = offset.fits and not path.shakes
    if moving_s > PARAMS.patience_s or (not usable and (has_turned or frame.switched)):
        return MovingScene(small, frame, path), step
    if not usable:
        return FixedScene(scene.found, scene.last, path, offset, moving_s), None
    found = subtract(scene.found, frame, offset, shaking=path.length > 2)
    return FixedScene(found, pixels, path, offset, moving_s), step


def _offset(scene: FixedScene, frame: SceneInput, small: Image) -> Registration | None:
    """None if it cannot be measured, but the camera seems to have stayed."""
    model, objects = scene.found.model, frame.covered | scene.found.foreground
    reference = small_of(model.image)
    offset = register(reference, small, objects, shear=True)
    if offset.still:
        return offset
    if (offset.fits or scene.path.shakes) and aligns_better(reference, small, offset.matrix):
        return replace(offset, fits=True)
    # Traffic can hide the little texture of a road, while most of the background still matches.
    differs = (model.compare(frame.view.pixels) >= SHADED) & ~objects
    return None if scene.offset.still and differs.mean() < 1 / 4 else offset


def _shift(offset: Registration, frame: SceneInput) -> list[float]:
    centre = np.divide(frame.covered.shape[::-1], 2)
    return (offset.fits * offset.shift_at(centre)).tolist()
