"""What a camera's view says about objects: whether it is fixed, and what lies in front of it."""

import math
from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from contourflow.algorithms.arrays import Affine, Array, Image, Mask
from contourflow.algorithms.detection.background_model import (
    FAINT,
    SAME,
    SHADED,
    UNKNOWN,
    BackgroundModel,
)
from contourflow.algorithms.detection.foreground import find_foreground
from contourflow.algorithms.detection.lighting import (
    brightness_and_saturation,
    exposure_gain,
    light_has_switched,
)
from contourflow.algorithms.detection.regions import Region
from contourflow.algorithms.detection.registration import (
    STILL,
    Registration,
    aligns_better,
    register,
    thumbnail,
)
from contourflow.algorithms.detection.travel import Blobs, follow_blobs
from contourflow.algorithms.portable import portable
from contourflow.algorithms.window import View, Window

CELLS = 40_000
MIN_CELLS_A_SIDE = 32  # Optical flow needs this many.


@dataclass(frozen=True, slots=True)
class SceneParams:
    settle_s: float = 0.35  # A camera that is still for this long is fixed.
    shake_memory_s: float = 1.5
    max_shake_progress: float = 0.25  # The camera's displacement, of the length of its path.
    max_shake: float = 0.1  # Of the image's size.
    max_moving_s: float = 1.0  # The background outlasts this much camera motion.
    refresh_s: float = 1.0  # The longest time for which a frame without change is passed over.
    learn_every_s: float = 0.1
    min_difference: int = 10  # In grey levels, for a cell to differ from an earlier frame.
    max_idle_cells: int = 4
    max_quiet_fraction: float = 0.04  # If fewer cells differ, the camera has not moved.
    max_unexplained: float = 0.25  # Of the image, for a camera in doubt to count as still.
    max_new_foreground: float = 0.5  # Of the image. More is a light, or another scene.
    margin_cells: int = 3  # Around objects, in which nothing is learned.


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

    light: tuple[float, float]
    last: Image  # A thumbnail.
    anchor: Image  # The frame with which the background will start, if the camera stays.
    anchor_covered: Mask
    anchor_age_s: float = 0.0
    path: CameraPath = CameraPath()


@portable
class FixedScene:
    """The masks are on the frame's cells, and the background is where the camera rests."""

    light: tuple[float, float]
    background: BackgroundModel
    reference: Image  # The background's thumbnail.
    grey: Image  # The last frame that was compared with the background.
    foreground: Mask
    matching: Mask
    known: Mask
    offset: Affine  # From the background's cells to the frame's.
    path: CameraPath
    regions: tuple[Region, ...] = ()
    blobs: Blobs | None = None
    moving_s: float = 0.0
    # The times since each of these steps.
    compared_s: float = 0.0
    learned_s: float = 0.0
    registered_s: float = 0.0
    referenced_s: float = 0.0


SceneModel = MovingScene | FixedScene


@dataclass(frozen=True, slots=True, eq=False)
class Observation:
    """One frame's evidence. Unless the camera is `fixed`, only `differs` has any cell."""

    window: Window
    foreground: Mask
    background: Mask  # Surely no object. A cell may be neither this nor foreground.
    known: Mask  # Where the background has been seen.
    differs: Mask  # From the last frame that was not `idle`.
    fixed: bool = False
    changed: bool = False  # The whole image changed on this frame.
    idle: bool = False  # Nothing differs.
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
    light = brightness_and_saturation(view.pixels)
    grey = cv2.cvtColor(view.pixels, cv2.COLOR_BGR2GRAY)
    switched = model is not None and light_has_switched(model.light, light)
    frame = _Frame(view, grey, covered, max(elapsed_s, 1e-3), light, switched)
    if isinstance(model, FixedScene):
        return _observe_fixed(model, frame)
    if model is None or switched:
        return _start_over(frame), _without_background(frame)
    return _observe_moving(model, frame)


@dataclass(frozen=True, slots=True, eq=False)
class _Frame:
    view: View
    grey: Image
    covered: Mask
    elapsed_s: float
    light: tuple[float, float]
    switched: bool


def _start_over(frame: _Frame) -> MovingScene:
    return MovingScene(frame.light, thumbnail(frame.grey), frame.view.pixels, frame.covered.copy())


def _without_background(frame: _Frame, step: Affine = STILL.matrix) -> Observation:
    window, nothing = frame.view.window, np.zeros_like(frame.covered)
    motion = _in_pixels(step, window)
    return Observation(
        window, nothing, nothing, nothing, ~nothing, changed=frame.switched, camera_motion=motion
    )


def _observe_moving(model: MovingScene, frame: _Frame) -> tuple[SceneModel, Observation]:
    small = thumbnail(frame.grey)
    step = register(model.last, small, frame.covered).matrix
    path = model.path.extended(_centre_shift(step, frame), frame.elapsed_s)
    age_s = model.anchor_age_s + frame.elapsed_s
    if age_s < PARAMS.settle_s:
        after = replace(model, light=frame.light, last=small, anchor_age_s=age_s, path=path)
        return after, _without_background(frame, step)
    reference = thumbnail(cv2.cvtColor(model.anchor, cv2.COLOR_BGR2GRAY))
    offset = register(reference, small, frame.covered | model.anchor_covered)
    if not (offset.still or (path.shakes and _is_usable(offset, frame))):
        return replace(_start_over(frame), path=path), _without_background(frame, step)
    later = _moved(frame.view.pixels, offset, back=True)
    background = BackgroundModel.first(
        model.anchor, _with_margin(model.anchor_covered), later, age_s
    )
    nothing = np.zeros_like(frame.covered)
    fixed = FixedScene(
        frame.light,
        background,
        reference,
        frame.grey,
        nothing,
        nothing,
        nothing,
        offset.matrix,
        path,
    )
    fixed = _compared(replace(fixed, compared_s=frame.elapsed_s), frame, offset)[0]
    return fixed, _with_background(fixed, frame, ~nothing, step)


def _observe_fixed(model: FixedScene, frame: _Frame) -> tuple[SceneModel, Observation]:
    elapsed_s = frame.elapsed_s
    model = replace(
        model,
        light=frame.light,
        compared_s=model.compared_s + elapsed_s,
        learned_s=model.learned_s + elapsed_s,
        registered_s=model.registered_s + elapsed_s,
        referenced_s=model.referenced_s + elapsed_s,
    )
    # Blurred, so that the noise of single cells does not count.
    differs = cv2.blur(cv2.absdiff(model.grey, frame.grey), (3, 3)) > PARAMS.min_difference
    count = np.count_nonzero(differs)
    settled = not (model.moving_s or frame.switched)
    idle = settled and count <= PARAMS.max_idle_cells
    if idle and model.compared_s < PARAMS.refresh_s:
        return model, replace(_with_background(model, frame, differs), idle=True)

    offset = STILL
    at_rest = settled and (model.offset == STILL.matrix).all()
    quiet = count < PARAMS.max_quiet_fraction * differs.size
    if not (at_rest and quiet and model.registered_s < PARAMS.settle_s):
        if model.referenced_s > PARAMS.refresh_s:
            model = replace(model, reference=thumbnail(model.background.grey), referenced_s=0.0)
        offset = _offset(model, frame, at_rest)
        model = replace(model, registered_s=0.0)
    usable = _is_usable(offset, frame)
    step = offset.matrix @ np.linalg.inv(model.offset)
    path = model.path.extended(_centre_shift(step, frame), elapsed_s)
    steady = offset.still or (usable and path.shakes)
    moving_s = 0.0 if steady else model.moving_s + elapsed_s
    model = replace(model, offset=offset.matrix, path=path, moving_s=moving_s)
    if moving_s > PARAMS.max_moving_s or (frame.switched and not usable):
        return replace(_start_over(frame), path=path), _without_background(frame, step)
    if not usable:
        return model, _without_background(frame, step)
    model, changed = _compared(model, frame, offset)
    seen = _with_background(model, frame, differs, step)
    return model, replace(seen, changed=changed, idle=idle and not changed)


def _offset(model: FixedScene, frame: _Frame, at_rest: bool) -> Registration:
    small, objects = thumbnail(frame.grey), frame.covered | model.foreground
    offset = register(model.reference, small, objects, shear=True)
    if offset.still:
        return offset
    if (offset.fits or model.path.shakes) and aligns_better(model.reference, small, offset.matrix):
        return replace(offset, fits=True)
    if not at_rest:
        return offset
    # Traffic can hide the little texture that a road has, while the background still matches.
    differs = model.background.compare(frame.view.pixels) >= SHADED
    return STILL if np.mean(differs & ~objects) < PARAMS.max_unexplained else offset


def _compared(model: FixedScene, frame: _Frame, offset: Registration) -> tuple[FixedScene, bool]:
    """The model with this frame's foreground, and whether the whole image changed."""
    pixels = _moved(frame.view.pixels, offset, back=True)
    covered = _moved(frame.covered, offset, back=True)
    objects = covered | _moved(model.foreground, offset, back=True)
    background = model.background
    background = background.exposed(
        exposure_gain(background.colours, pixels, ~objects & (background.seen_s > 0))
    )
    kinds = background.compare(pixels)
    new = np.count_nonzero((kinds >= SHADED) & ~objects)
    if changed := frame.switched or new > PARAMS.max_new_foreground * kinds.size:
        background = model.background.relit(pixels, _with_margin(objects))
        kinds = background.compare(pixels)
        model = replace(model, reference=thumbnail(background.grey))
    in_view = _moved(np.ones_like(covered), offset, back=True)
    kinds *= in_view

    empty = cv2.convertScaleAbs(background.colours)
    foreground, ghosts = find_foreground(kinds, pixels, empty)
    blobs, masks = follow_blobs(model.blobs, foreground, model.compared_s)
    travelling, regions = np.zeros_like(covered), []
    shift = np.rint(_centre_shift(offset.matrix, frame)).astype(int).tolist()
    for edges, inside, travels in zip(blobs.edges, masks, blobs.travels.tolist(), strict=True):
        left, top, right, bottom = edges.astype(int).tolist()
        if travels:
            travelling[top:bottom, left:right] |= inside
        window = frame.view.window.part(left + shift[0], top + shift[1], *inside.shape[::-1])
        regions.append(Region(window, inside, travels))

    known = kinds != UNKNOWN
    # What looks like a shadow may be a dark part of the object that lies there.
    doubtful = _with_margin(foreground, 1) | (covered & (kinds > FAINT))
    matching = known & ~foreground & ((kinds == SAME) | ~doubtful)
    if model.learned_s >= PARAMS.learn_every_s or ghosts.any():
        kept = _with_margin(covered | travelling) | ~in_view
        ghosts = _with_margin(ghosts, 1) & ~foreground
        kinds[ghosts] = UNKNOWN
        background = background.learned(pixels, kinds, kept & ~ghosts, max(model.learned_s, 1e-3))
        model = replace(model, learned_s=0.0)
    return replace(
        model,
        background=background,
        grey=frame.grey,
        foreground=_moved(foreground, offset),
        matching=_moved(matching, offset),
        known=_moved(known, offset),
        regions=tuple(regions),
        blobs=blobs,
        compared_s=0.0,
    ), changed


def _with_background(
    model: FixedScene, frame: _Frame, differs: Mask, step: Affine = STILL.matrix
) -> Observation:
    window = frame.view.window
    masks = model.foreground, model.matching, model.known, differs
    motion = _in_pixels(step, window)
    return Observation(window, *masks, fixed=True, camera_motion=motion, regions=model.regions)


def _is_usable(offset: Registration, frame: _Frame) -> bool:
    limit = PARAMS.max_shake * math.sqrt(frame.grey.size)
    return offset.fits and math.hypot(*_centre_shift(offset.matrix, frame)) < limit


def _centre_shift(matrix: Affine, frame: _Frame) -> Array:
    rows, columns = frame.grey.shape
    return (matrix - STILL.matrix)[:2] @ (columns / 2, rows / 2, 1)


def _in_pixels(step: Affine, window: Window) -> Affine:
    if (step == STILL.matrix).all():
        return np.eye(3)
    return window.frame_from_cell @ step @ window.cell_from_frame


def _moved(values: Array, offset: Registration, back: bool = False) -> Array:
    """From the background's cells to the frame's, or `back`. Beyond its edge a mask is empty."""
    if offset.still:
        return values
    size, flags = values.shape[1::-1], cv2.WARP_INVERSE_MAP * back
    if values.dtype == bool:
        return cv2.warpAffine(values.view(np.uint8), offset.matrix[:2], size, flags=flags).view(
            bool
        )
    flags |= cv2.INTER_LINEAR
    return cv2.warpAffine(
        values, offset.matrix[:2], size, flags=flags, borderMode=cv2.BORDER_REPLICATE
    )


def _with_margin(mask: Mask, cells: int = PARAMS.margin_cells) -> Mask:
    return cv2.dilate(mask.view(np.uint8), np.ones((2 * cells + 1,) * 2, np.uint8)).view(bool)
