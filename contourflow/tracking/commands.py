"""Checks users' starts against a frame, and turns them into commands."""

import cv2
import numpy as np
from numpy.typing import ArrayLike

from contourflow.algorithms.arrays import Array
from contourflow.algorithms.geometry.affine import transform_box
from contourflow.algorithms.outline import Outline
from contourflow.algorithms.window import Window
from contourflow.errors import InputError
from contourflow.tracking.types import Command, Remove, Start

MIN_BOX_SIDE_PX = 2
MIN_POLYGON_AREA_PX2 = 1


def make_start(
    object_id: int,
    size: tuple[int, int],
    *,
    mask: ArrayLike | None = None,
    box: ArrayLike | None = None,
    polygon: ArrayLike | None = None,
    point: ArrayLike | None = None,
) -> Start:
    """Start or correct an object on a frame of `size` (width, height), from exactly one shape."""
    if sum(shape is not None for shape in (mask, box, polygon, point)) != 1:
        raise InputError("give exactly one of mask, box, polygon and point")
    if mask is not None:
        return Start(object_id, outline=_mask_outline(np.asarray(mask), size))
    if box is not None:
        return Start(object_id, box=_box_in_frame(_numbers("box", box), size))
    if polygon is not None:
        return Start(object_id, polygon=_corners_in_frame(_numbers("polygon", polygon), size))
    assert point is not None
    return Start(object_id, point=_point_in_frame(_numbers("point", point), size))


def rescale(command: Command, zoom: tuple[float, float]) -> Command:
    """The same command for a frame that was resized by `zoom` across and down."""
    if isinstance(command, Remove):
        return command
    matrix = np.diag([*zoom, 1.0])

    def outline(given: Outline) -> Outline:
        window = Window.over(transform_box(matrix, given.window.box), given.phi.size)
        return Outline(window, given.on(window, matrix))

    return Start(
        command.id,
        outline=command.outline and outline(command.outline),
        rough=command.rough and outline(command.rough),
        box=command.box and transform_box(matrix, command.box),
        polygon=None if command.polygon is None else command.polygon * zoom,
        point=command.point and (command.point[0] * zoom[0], command.point[1] * zoom[1]),
    )


def _numbers(name: str, given: ArrayLike) -> Array:
    try:
        numbers = np.asarray(given, np.float64).ravel()
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a list of numbers, not {given!r}") from None
    if not np.isfinite(numbers).all():
        raise InputError(f"{name} {_spell(numbers)} holds a number that is not finite")
    return numbers


def _spell(numbers: Array) -> str:
    return ",".join(f"{n:g}" for n in numbers[:8]) + (",…" if len(numbers) > 8 else "")


def _mask_outline(mask: Array, size: tuple[int, int]) -> Outline:
    if mask.ndim != 2:
        raise InputError(f"a mask must be an array of rows and columns, not of shape {mask.shape}")
    if mask.shape[::-1] != size:
        found = f"{mask.shape[1]}x{mask.shape[0]}"
        raise InputError(f"the mask's size is {found}, but the frame's is {size[0]}x{size[1]}")
    # Floats are probabilities; anything else is zero or not.
    inside = mask > 0.5 if mask.dtype.kind == "f" else mask != 0
    if not inside.any():
        raise InputError("the mask is empty: it marks no pixel as object")
    return Outline.of_mask(inside)


def _box_in_frame(box: Array, size: tuple[int, int]) -> tuple[float, float, float, float]:
    if len(box) != 4:
        raise InputError(f"box {_spell(box)} must be four numbers: X,Y,W,H")
    if box[2:].min() < MIN_BOX_SIDE_PX:
        raise InputError(f"box {_spell(box)} must be at least {MIN_BOX_SIDE_PX} px wide and high")
    low, high = np.maximum(box[:2], 0), np.minimum(box[:2] + box[2:], size)
    if (high - low).min() < MIN_BOX_SIDE_PX:
        raise InputError(f"box {_spell(box)} lies outside the {size[0]}x{size[1]} frame")
    return float(low[0]), float(low[1]), float(high[0] - low[0]), float(high[1] - low[1])


def _corners_in_frame(numbers: Array, size: tuple[int, int]) -> Array:
    if len(numbers) < 6 or len(numbers) % 2:
        raise InputError(f"polygon {_spell(numbers)} must be three or more X,Y pairs")
    corners = numbers.reshape(-1, 2)
    if cv2.contourArea(cv2.convexHull(corners.astype(np.float32))) < MIN_POLYGON_AREA_PX2:
        raise InputError(f"polygon {_spell(numbers)} encloses no area")
    import shapely  # Late: it is slow to load, and few runs start from polygons.

    frame = shapely.box(0, 0, *size)
    if shapely.make_valid(shapely.Polygon(corners)).intersection(frame).area < MIN_POLYGON_AREA_PX2:
        raise InputError(f"polygon {_spell(numbers)} lies outside the {size[0]}x{size[1]} frame")
    return corners


def _point_in_frame(point: Array, size: tuple[int, int]) -> tuple[float, float]:
    if len(point) != 2:
        raise InputError(f"point {_spell(point)} must be two numbers: X,Y")
    if (point < 0).any() or (point >= size).any():
        raise InputError(f"point {_spell(point)} lies outside the {size[0]}x{size[1]} frame")
    return float(point[0]), float(point[1])
