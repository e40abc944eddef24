"""Objects from records and from masks, and the pixels that they share."""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

import cv2
import numpy as np

from contourflow.algorithms.arrays import Array, Box, Mask
from contourflow.algorithms.geometry.boxes import size_of
from contourflow.algorithms.outline import Outline, centroid_of, signed_distance, trace_contours
from contourflow.algorithms.window import Window
from contourflow.io.output.description import Size
from contourflow.results import TrackedObject

BRIDGED_CONFIDENCE = 0.2
_FIELDS = [each.name for each in fields(TrackedObject)]


def object_of(object_id: int, mask: Mask) -> TrackedObject:
    """An object with exactly these pixels."""
    size = mask.shape[1], mask.shape[0]
    found = _with_pixels(TrackedObject(object_id, "tracked", 1.0, frame_size=size), 0, 0, mask)
    if found.bbox is None:
        return found
    contours = [np.clip(each, 0, size) for each in trace_contours(Outline.of_mask(mask))]
    return replace(found, contours=contours, velocity=(0.0, 0.0), full_bbox=found.bbox)


def stored_object(stored: dict[str, Any], size: Size, labels: Array | None = None) -> TrackedObject:
    """An object of a record. Its pixels are from the frame's mask, or else from its contours."""
    values = {name: stored[name] for name in _FIELDS if name in stored}
    values = {name: tuple(v) if isinstance(v, list) else v for name, v in values.items()}
    if stored["bbox"]:
        values["contours"] = [np.array(each, np.float64) for each in stored["contours"] or ()]
        x, y, width, height = stored["bbox"]
        if labels is None:
            values["patch"] = _filled(values["contours"], x, y, width, height)
        else:
            value = stored.get("mask_value", stored["id"])
            values["patch"] = labels[y : y + height, x : x + width] == value
    return TrackedObject(**values, frame_size=size)


def outline_of(tracked: TrackedObject) -> Outline:
    assert tracked.bbox is not None and tracked.patch is not None
    phi, (x, y, _, _) = signed_distance(np.pad(tracked.patch, 1)), tracked.bbox
    return Outline(Window(x - 1.0, y - 1.0, 1.0, phi.shape[1], phi.shape[0]), phi)


def smoothed(boxes: Mapping[int, Box], radius: int) -> Box:
    """From boxes by how many frames they lie ahead, which is at most `radius`."""
    ahead, values = np.array(list(boxes)) / radius, np.array(list(boxes.values()))
    # A straight line through the nearer ones, so that the end of a path does not lag.
    weights = np.exp(-2.5 * ahead**2)
    weights /= weights.sum()
    offsets = ahead - (mean := weights @ ahead)
    weights *= 1 - mean * offsets / (weights @ offsets**2 + 0.005)
    x, y, width, height = (weights @ values).tolist()
    return x, y, max(width, 1), max(height, 1)


def bridged(ends: Mapping[int, dict[str, Any]], frame: int, size: Size) -> TrackedObject:
    """On the straight way between one or two entries of records, which are given by frame.

    It has the outline of the one that shows more of it.
    """
    boxes = [each.get("full_bbox") or each["bbox"] for each in ends.values()]
    box = np.array([np.interp(frame, list(ends), values) for values in zip(*boxes, strict=True)])
    stored, own = max(
        zip(ends.values(), boxes, strict=True), key=lambda e: e[0]["area"] / size_of(e[1]) ** 2
    )
    model = stored_object(stored, size)
    moved = [(each - own[:2]) * box[2:] / own[2:] + box[:2] for each in model.contours or ()]
    contours = [np.clip(each, 0, size) for each in moved]
    corners = np.vstack([np.clip(box[:2], 0, size), *contours])
    (left, top), (right, bottom) = np.floor(corners.min(0)).astype(int), np.ceil(corners.max(0))
    velocities = np.array([each.get("velocity") or (0, 0) for each in ends.values()])
    model = replace(
        model,
        status="occluded",
        confidence=BRIDGED_CONFIDENCE,
        aided_by=("hindsight",),
        contours=contours,
        velocity=tuple((velocities.mean(0) * (len(ends) - 1)).tolist()),
        full_bbox=tuple(box.tolist()),
    )
    width, height = (max(int(side), 1) for side in (right - left, bottom - top))
    pixels = _filled(contours, left, top, width, height)[: size[1] - top, : size[0] - left]
    return _with_pixels(model, int(left), int(top), pixels)


def _filled(contours: list[Array], x: int, y: int, width: int, height: int) -> Mask:
    # OpenCV puts whole numbers at pixels' centres, and takes 4 bits of a fraction here.
    rings: Any = [np.int32(np.round((each - (x + 0.5, y + 0.5)) * 16)) for each in contours]
    return cv2.fillPoly(np.zeros((height, width), np.uint8), rings, (1,), shift=4) > 0


def _with_pixels(tracked: TrackedObject, left: int, top: int, pixels: Mask) -> TrackedObject:
    x, y, width, height = cv2.boundingRect(np.ascontiguousarray(pixels).view(np.uint8))
    if not width:
        kept = {name: getattr(tracked, name) for name in ("frame_size", "label", "stationary")}
        return TrackedObject(tracked.id, "lost", 0.0, identity=0.5, hidden=True, **kept)
    patch = np.ascontiguousarray(pixels[y : y + height, x : x + width])
    column, row = centroid_of(patch)
    return replace(
        tracked,
        bbox=(left + x, top + y, width, height),
        centroid=(left + x + column + 0.5, top + y + row + 0.5),
        area=int(np.count_nonzero(patch)),
        patch=patch,
    )


def without_overlaps(
    objects: list[TrackedObject], marked: list[int], size: Size
) -> list[TrackedObject]:
    """A pixel goes to the object that was marked last on this frame, or else the most confident."""
    rank = {object_id: number for number, object_id in enumerate(marked)}
    taken, kept = np.zeros(size[::-1], bool), []
    for each in sorted(objects, key=lambda each: (-rank.get(each.id, -1), -each.confidence)):
        if each.bbox is not None and each.patch is not None:
            x, y, width, height = each.bbox
            region, patch = taken[y : y + height, x : x + width], each.patch
            if (region & patch).any():
                each = _with_pixels(each, x, y, patch & ~region)
                if each.bbox is not None:
                    each = replace(each, contours=trace_contours(outline_of(each)))
            region |= patch
        kept.append(each)
    return kept


def overlap(one: TrackedObject, other: TrackedObject) -> float:
    if one.bbox is None or other.bbox is None:
        return 0.0
    size = tuple(
        max(box[axis] + box[axis + 2] for box in (one.bbox, other.bbox)) for axis in (0, 1)
    )
    first, second = (replace(each, frame_size=(size[0], size[1])).mask for each in (one, other))
    return int((first & second).sum()) / max(int((first | second).sum()), 1)
