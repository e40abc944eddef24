"""Checks users' prompts and detections against a frame, and converts them for the graph."""

from dataclasses import replace
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike

from contourflow.algorithms.arrays import Array
from contourflow.algorithms.box_masks import mask_in_box
from contourflow.algorithms.geometry.affine import transform_box
from contourflow.algorithms.outline import Outline
from contourflow.algorithms.window import Window
from contourflow.errors import InputError
from contourflow.frames import Frame
from contourflow.tracking.types import Command, Detections, Remove, Start

MIN_BOX_SIDE_PX = 2
MIN_POLYGON_AREA_PX2 = 1
MAX_POINTS = 64
MAX_DETECTIONS = 1000  # On one frame.
Points = tuple[tuple[float, float], ...]


def make_start(
    object_id: int,
    size: tuple[int, int],
    *,
    mask: ArrayLike | None = None,
    box: ArrayLike | None = None,
    polygon: ArrayLike | None = None,
    point: ArrayLike | None = None,
    include: ArrayLike | None = None,
    exclude: ArrayLike | None = None,
) -> Start:
    """Start or correct an object on a frame of `size` (width, height), from one shape.

    Points to `include` and `exclude` may go with it. Without a shape, the first to include is one.
    """
    added, removed = _points("include", include, size), _points("exclude", exclude, size)
    shapes = sum(shape is not None for shape in (mask, box, polygon, point))
    if not shapes and added:
        point, added = added[0], added[1:]
    elif shapes != 1:
        raise InputError("give exactly one of mask, box, polygon and point")
    start = _from_shape(object_id, size, mask, box, polygon, point)
    return replace(start, include=added, exclude=removed)


def make_refinement(
    object_id: int, size: tuple[int, int], include: ArrayLike | None, exclude: ArrayLike | None
) -> Start:
    """Add and remove the parts of an object that lie under some points."""
    added, removed = _points("include", include, size), _points("exclude", exclude, size)
    if not (added or removed):
        raise InputError("give a point to include or to exclude")
    return Start(object_id, include=added, exclude=removed)


def make_detections(frame: Frame, given: Any) -> Detections:
    """From a `supervision.Detections`, or rows of x1, y1, x2, y2 and perhaps score and class."""
    masks = getattr(given, "mask", None) if hasattr(given, "xyxy") else None
    try:
        if hasattr(given, "xyxy"):
            blank = [None] * len(given.xyxy)
            names = given.data.get("class_name", given.class_id)
            columns = [blank if each is None else each for each in (given.confidence, names)]
            given = [(*box, *rest) for box, *rest in zip(given.xyxy, *columns, strict=True)]
        rows = [list(row) for row in given]
        if any(not 4 <= len(row) <= 6 for row in rows):
            raise ValueError
        rows = [[*row, None, None] for row in rows]
        corners = np.array([row[:4] for row in rows], np.float64).reshape(-1, 2, 2)
        scores = np.array([1 if row[4] is None else row[4] for row in rows], np.float64)
        labels = [_label(row[5]) for row in rows]
    except (TypeError, ValueError, OverflowError):
        raise InputError(
            "detections must be a supervision.Detections, or rows of x1, y1, x2, y2, score, class"
        ) from None
    if not (np.isfinite(corners).all() and np.isfinite(scores).all()):
        raise InputError("detections hold a number that is not finite")
    if (corners[:, 1] < corners[:, 0]).any():
        raise InputError("a detection ends before it begins: give corners, not width and height")
    if len(corners) and corners.max() <= 1:
        raise InputError("the detections are fractions of the frame; give them in pixels")
    boxes = np.hstack([corners[:, 0], corners[:, 1] - corners[:, 0]])
    found = Detections(frame.index, frame.time, boxes, scores, tuple(labels))
    if masks is not None and len(boxes):
        found = _with_masks(found, masks, frame.size)
    return detections_in(frame.size, found)


def _with_masks(found: Detections, masks: Any, size: tuple[int, int]) -> Detections:
    """A mask tells nothing beyond the frame, so its box is cut there."""
    if tuple(masks.shape) != (len(found.boxes), size[1], size[0]):
        raise InputError(
            f"the detections' masks are of shape {tuple(masks.shape)}, but must be one for each "
            f"box, at the frame's size of {size[0]}x{size[1]}"
        )
    low = found.boxes[:, :2].clip(0, np.subtract(size, 1))
    boxes = np.hstack([low, (found.boxes[:, :2] + found.boxes[:, 2:]).clip(low + 1, size) - low])
    cut = tuple(mask_in_box(masks[at], box) for at, box in enumerate(boxes.tolist()))
    return replace(found, boxes=boxes, masks=cut)


def detections_in(size: tuple[int, int], found: Detections) -> Detections:
    """Those that show in a frame of `size`, highest score first. Boxes may reach beyond it."""
    low, high = found.boxes[:, :2], found.boxes[:, :2] + found.boxes[:, 2:]
    shown = (np.minimum(high, size) - np.maximum(low, 0) > MIN_BOX_SIDE_PX).all(axis=1)
    # Ties go by position, so that the order in which boxes were given does not decide the ids.
    order = np.lexsort((low[:, 1], low[:, 0], -found.scores))
    kept = order[shown[order]][:MAX_DETECTIONS]
    labels = tuple(found.labels[each] for each in kept)
    masks = found.masks and tuple(found.masks[each] for each in kept)
    return Detections(found.index, found.time, found.boxes[kept], found.scores[kept], labels, masks)


def _label(given: Any) -> str | None:
    return given if given is None else str(given if isinstance(given, str) else int(given))


def _points(name: str, given: ArrayLike | None, size: tuple[int, int]) -> Points:
    numbers = _numbers(name, () if given is None else given)
    if len(numbers) % 2 or len(numbers) > 2 * MAX_POINTS:
        raise InputError(f"{name} {_spell(numbers)} must be X,Y pairs, {MAX_POINTS} at most")
    return tuple(_point_in_frame(point, size) for point in numbers.reshape(-1, 2))


def _from_shape(
    object_id: int,
    size: tuple[int, int],
    mask: ArrayLike | None,
    box: ArrayLike | None,
    polygon: ArrayLike | None,
    point: ArrayLike | None,
) -> Start:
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

    return replace(
        command,
        include=tuple((x * zoom[0], y * zoom[1]) for x, y in command.include),
        exclude=tuple((x * zoom[0], y * zoom[1]) for x, y in command.exclude),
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
