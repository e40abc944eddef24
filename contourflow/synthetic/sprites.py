"""Draws a body, posed and placed, as a sprite. Its own coordinates are about one unit across."""

from dataclasses import dataclass

import cv2
import numpy as np

from contourflow.algorithms.arrays import Affine, Array, FloatMap, Image
from contourflow.algorithms.geometry.affine import transform_points, translation

SUBPIXEL_BITS = 4
TEXTURE_SIDE_PX = 160
TEXTURE_FROM_PART = translation(TEXTURE_SIDE_PX / 2, TEXTURE_SIDE_PX / 2) @ np.diag([130, 130, 1.0])


def turn(angle: float, scale: float = 1.0) -> Affine:
    cosine, sine = scale * np.cos(angle), scale * np.sin(angle)
    return np.array([[cosine, -sine, 0], [sine, cosine, 0], [0, 0, 1]])


@dataclass(frozen=True, slots=True, eq=False)
class Part:
    """A rigid or wobbling piece, hinged at `joint` of its parent."""

    polygon: Array
    texture: Image
    joint: tuple[float, float] = (0.0, 0.0)
    parent: int | None = None
    angle: float = 0.0
    swing: float = 0.0  # Radians, to each side.
    phase: float = 0.0
    spin: float = 0.0  # Radians per radian of the gait.
    wobble: float = 0.0
    depth: float = 0.0  # Towards the camera; shifts the part sideways as the body turns.
    hole: Array | None = None
    # A cut-out: `polygon` is a rectangle that `texture` and this coverage fill.
    mask: Image | None = None
    bends: FloatMap | None = None  # (modes, rows, columns, 2): smooth offsets in texture pixels.


@dataclass(frozen=True, slots=True, eq=False)
class Actor:
    """A body and, per frame, where and how it stands."""

    parts: list[Part]
    places: Array  # (frames, 3, 3): from the body's coordinates to pixel indices.
    gait: Array  # Radians.
    yaw: Array  # Radians about the vertical axis: texture slides and new surface comes into view.
    label: int = 0  # Its id in the ground truth; 0 for a distractor.
    opacity: float = 1.0
    shadowed: bool = True
    gain: Array | None = None  # Per frame: the light on this body alone.


@dataclass(frozen=True, slots=True, eq=False)
class Sprite:
    x: int
    y: int
    colour: Image  # Already multiplied by the coverage.
    coverage: Image

    @property
    def region(self) -> tuple[slice, slice]:
        rows, columns = self.coverage.shape
        return np.s_[self.y : self.y + rows, self.x : self.x + columns]


def _posed(actor: Actor, index: int) -> list[tuple[Part, Affine, Array]]:
    gait, yaw = actor.gait[index], actor.yaw[index]
    squeeze = np.diag([0.55 + 0.45 * np.cos(yaw) ** 2, 1, 1])
    posed: list[tuple[Part, Affine, Array]] = []
    for part in actor.parts:
        angle = part.angle + part.swing * np.sin(gait + part.phase) + part.spin * gait
        base = actor.places[index] @ squeeze if part.parent is None else posed[part.parent][1]
        x, y = part.joint
        matrix = base @ translation(x + 2 * part.depth * np.sin(yaw), y) @ turn(angle)
        around = np.arctan2(part.polygon[:, 1:], part.polygon[:, :1])
        polygon = part.polygon * (1 + part.wobble * np.sin(3 * around + gait))
        posed.append((part, matrix, transform_points(matrix, polygon)))
    return posed


def _bounds(points: Array, margin: int, size: tuple[int, int]) -> tuple[int, int, int, int]:
    left, top = np.maximum(points.min(axis=0).astype(int) - margin, 0).tolist()
    right, bottom = np.minimum(points.max(axis=0).astype(int) + margin + 1, size).tolist()
    return left, top, right - left, bottom - top


def _polygon(
    part: Part, rings: list[Array], place: Affine, yaw: float, size: tuple[int, int]
) -> tuple[Image, Image]:
    coverage = np.zeros(size[::-1], np.uint8)
    fixed_point = [np.round(ring * 2**SUBPIXEL_BITS).astype(np.int32) for ring in rings]
    cv2.fillPoly(coverage, fixed_point, (255,), cv2.LINE_AA, SUBPIXEL_BITS)
    back = (TEXTURE_FROM_PART @ translation(0.25 * yaw, 0) @ np.linalg.inv(place))[:2]
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(part.texture, back, size, None, flags, cv2.BORDER_REFLECT), coverage


def _cutout(
    part: Part, place: Affine, gait: float, yaw: float, size: tuple[int, int]
) -> tuple[Image, Image]:
    assert part.mask is not None and part.bends is not None
    low, extent = part.polygon.min(axis=0), np.ptp(part.polygon, axis=0)

    def back(shape: tuple[int, ...]) -> Array:
        fill = np.diag([shape[1] / extent[0], shape[0] / extent[1], 1])
        return (translation(-0.5, -0.5) @ fill @ translation(*-low) @ np.linalg.inv(place))[:2]

    phases = np.array([gait, gait + np.pi / 2, 0.37 * gait + part.phase, 2 * yaw], np.float32)
    offsets = np.tensordot(np.sin(phases), part.bends, 1)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    at: Array = cv2.warpAffine(
        offsets, back(offsets.shape), size, None, flags, cv2.BORDER_REPLICATE
    )
    xs, ys = (np.arange(side, dtype=np.float32) for side in size)
    for axis, (across, down, origin) in enumerate(back(part.mask.shape).tolist()):
        at[..., axis] += across * xs + (down * ys + origin)[:, None]
    coverage = cv2.remap(part.mask, at, None, cv2.INTER_LINEAR)
    # As it turns, its surface slides within its silhouette.
    at[..., 0] += np.float32(0.12 * part.mask.shape[1] * np.sin(yaw))
    paint = cv2.remap(part.texture, at, None, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT)
    return paint, coverage


def draw(actor: Actor, index: int, size: tuple[int, int], margin: int) -> Sprite | None:
    """None when the actor is out of view. `margin` leaves room for blur."""
    posed = _posed(actor, index)
    left, top, width, height = _bounds(np.vstack([p[2] for p in posed]), margin + 2, size)
    if min(width, height) < 2:
        return None
    layer = np.zeros((height, width, 4), np.uint8)
    for part, matrix, polygon in posed:
        x, y, columns, rows = _bounds(polygon - (left, top), 2, (width, height))
        if min(columns, rows) < 1:
            continue
        local = translation(-left - x, -top - y) @ matrix
        if part.mask is None:
            rings = [polygon - (left + x, top + y)]
            rings += [] if part.hole is None else [transform_points(local, part.hole)]
            paint, coverage = _polygon(part, rings, local, actor.yaw[index], (columns, rows))
        else:
            paint, coverage = _cutout(
                part, local, actor.gait[index], actor.yaw[index], (columns, rows)
            )
        weight = coverage * np.float32(1 / 255)
        under = layer[y : y + rows, x : x + columns]
        opaque = cv2.cvtColor(paint, cv2.COLOR_BGR2BGRA)
        under[:] = cv2.blendLinear(opaque, under, weight, 1 - weight)
    colour = cv2.cvtColor(layer, cv2.COLOR_BGRA2BGR)
    if actor.gain is not None:
        colour = cv2.convertScaleAbs(colour, alpha=actor.gain[index])
    return Sprite(left, top, colour, cv2.extractChannel(layer, 3))


def smear(sprite: Sprite, step: Array) -> Sprite:
    """Motion blur along `step`, in pixels."""
    reach = int(np.abs(step).max() / 2 + 0.4)
    if reach < 1:
        return sprite
    line = np.zeros((2 * reach + 1, 2 * reach + 1), np.uint8)
    ends = [tuple(np.round(reach + side * step / 2).astype(int).tolist()) for side in (-1, 1)]
    cv2.line(line, ends[0], ends[1], (1,))
    weights = line / np.float32(line.sum())
    colour, coverage = (
        cv2.filter2D(each, -1, weights) for each in (sprite.colour, sprite.coverage)
    )
    return Sprite(sprite.x, sprite.y, colour, coverage)
