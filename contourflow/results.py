"""Tracks as users see them: pixels, contours and the record of a frame."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from contourflow.algorithms.arrays import Array, Box, Mask
from contourflow.algorithms.geometry.affine import transform_box
from contourflow.algorithms.outline import Outline, centroid_of, trace_contours
from contourflow.frames import Frame
from contourflow.limits import MAX_OBJECT_ID
from contourflow.tracking.types import Status, Track


@dataclass(frozen=True, eq=False)
class TrackedObject:
    """One object on one frame. While it is lost, `mask` is empty and the geometry is None.

    Attributes:
        id: From 1. It stays with the object, and is never given to another.
        status: "tracked", "occluded" (partly hidden) or "lost".
        confidence: From 0 to 1; higher means that the outline is more likely right.
        aided_by: "search" and "prior", if the search or the shape prior acted on this frame.
        bbox: x, y, width and height in pixels. Pixel (i, j) covers [i, i + 1) × [j, j + 1).
        centroid: The mean x and y of the mask, in pixels.
        area: The number of pixels in the mask.
        contours: Sub-pixel (n, 2) arrays of x, y. Outlines run clockwise on the screen (a positive
            shoelace area), and holes the other way.
        patch: The part of `mask` within `bbox`.
        frame_size: Width and height in pixels.
        label: Its class, if a detector gave one.
        velocity: Across and down, in pixels a second.
        full_bbox: The estimated x, y, width and height with hidden parts. It may leave the frame.
        identity: From 0 to 1: the probability that it is still the object that its id first named.
        score: From 0 to 1: the probability that it is a real object, and of its label.
        stationary: Whether it has not travelled for some seconds, or ever.
        hidden: Whether it is lost because another object stands in front of it.
        ground: Where it stands, as x and y in metres, if the ground is calibrated.
        ground_velocity: Along those axes, in metres a second.
        ground_speed: The length of `ground_velocity`.
    """

    id: int
    status: Status
    confidence: float
    aided_by: tuple[str, ...] = ()
    bbox: tuple[int, int, int, int] | None = None
    centroid: tuple[float, float] | None = None
    area: int | None = None
    contours: list[Array] | None = field(default=None, repr=False)
    patch: Mask | None = field(default=None, repr=False)
    frame_size: tuple[int, int] = field(default=(0, 0), repr=False)
    label: str | None = None
    velocity: tuple[float, float] | None = None
    full_bbox: Box | None = None
    ground: tuple[float, float] | None = None
    ground_velocity: tuple[float, float] | None = None
    ground_speed: float | None = None
    identity: float = 1.0
    score: float = 1.0
    stationary: bool = False
    hidden: bool = False

    @cached_property
    def mask(self) -> Mask:
        """Boolean, at the frame's size."""
        mask = np.zeros(self.frame_size[::-1], bool)
        if self.bbox is not None:
            x, y, width, height = self.bbox
            mask[y : y + height, x : x + width] = self.patch
        return mask

    def record(self) -> dict[str, Any]:
        """The object as in `tracks.jsonl`."""
        return {
            "id": self.id,
            "status": self.status,
            "confidence": round(self.confidence, 3),
            "bbox": self.bbox and list(self.bbox),
            "centroid": self.centroid and [round(value, 2) for value in self.centroid],
            "area": self.area,
            "contours": self.contours and [contour.round(2).tolist() for contour in self.contours],
            "aided_by": list(self.aided_by),
            "label": self.label,
            "velocity": self.velocity and [round(value, 2) for value in self.velocity],
            "full_bbox": self.full_bbox and [round(value, 2) for value in self.full_bbox],
            "identity": round(self.identity, 3),
            "score": round(self.score, 3),
            "stationary": self.stationary,
            "hidden": self.hidden,
        }


@dataclass(frozen=True, eq=False)
class FrameResult:
    frame: Frame
    objects: list[TrackedObject]

    @cached_property
    def labels(self) -> Array:
        """Object ids per pixel: uint8, or wider when an id needs it."""
        dtype = np.min_scalar_type(max((each.id for each in self.objects), default=0))
        labels = np.zeros(self.frame.size[::-1], dtype)
        for each in self.objects:
            if each.bbox is not None:
                x, y, width, height = each.bbox
                labels[y : y + height, x : x + width][each.patch] = each.id
        return labels

    def record(self) -> dict[str, Any]:
        """The frame's line of `tracks.jsonl`."""
        objects = [each.record() for each in self.objects]
        values = mask_values(each.id for each in self.objects)
        for each in objects:
            if each["id"] > MAX_OBJECT_ID:
                each["mask_value"] = values[each["id"]]
        return {
            "frame": self.frame.index,
            "time": round(self.frame.time, 6),
            "size": list(self.frame.size),
            "objects": objects,
        }


def wrapped_id(object_id: int) -> int:
    """The id, starting over at 1 past what a 16-bit mask holds."""
    return (object_id - 1) % MAX_OBJECT_ID + 1


def mask_values(ids: Iterable[int]) -> dict[int, int]:
    """Each id's value in one frame's mask: its wrapped id, or the highest free value."""
    ordered = sorted(ids)
    owners = {wrapped_id(object_id): object_id for object_id in reversed(ordered)}
    values = {object_id: value for value, object_id in owners.items()}
    free = (value for value in range(MAX_OBJECT_ID, 0, -1) if value not in owners)
    return {object_id: values.get(object_id) or next(free) for object_id in ordered}


def rescaled(point: Sequence[float], old: Sequence[int], new: Sequence[int]) -> tuple[float, float]:
    """A point of a frame of size `old`, in a frame of size `new`."""
    return point[0] * new[0] / old[0], point[1] * new[1] / old[1]


@dataclass(slots=True)
class _Raster:
    """An outline's pixels, in a box of the frame."""

    x: int
    y: int
    depth_px: Array  # How far inside the outline; negative outside.
    pixels: Mask


def render(
    frame: Frame, tracks: Sequence[Track], track_size: tuple[int, int], whole: bool
) -> FrameResult:
    """Draw tracks, whose coordinates refer to a frame of `track_size`, at the size of `frame`."""
    zoom = (frame.size[0] / track_size[0], frame.size[1] / track_size[1])
    present = [track for track in tracks if track.status != "lost"]
    shown = {t.id: t.whole if whole and t.whole is not None else t.outline for t in present}
    rasters = {}
    for track in present:
        if (raster := _rasterise(shown[track.id], track.outline, zoom, frame.size)) is not None:
            rasters[track.id] = raster
    _resolve_overlaps(list(rasters.values()))
    objects = [
        _describe(track, shown.get(track.id), rasters.get(track.id), zoom, frame.size)
        for track in tracks
    ]
    return FrameResult(frame, objects)


def _rasterise(
    shown: Outline, visible: Outline, zoom: tuple[float, float], size: tuple[int, int]
) -> _Raster | None:
    x, y, width, height = shown.box
    margin = shown.window.cell_px
    left, top = max(int((x - margin) * zoom[0]), 0), max(int((y - margin) * zoom[1]), 0)
    right = min(math.ceil((x + width + margin) * zoom[0]), size[0])
    bottom = min(math.ceil((y + height + margin) * zoom[1]), size[1])
    if right <= left or bottom <= top:
        return None
    frame_from_pixel = np.array(
        [
            [1 / zoom[0], 0, (left + 0.5) / zoom[0]],
            [0, 1 / zoom[1], (top + 0.5) / zoom[1]],
            [0, 0, 1],
        ]
    )

    def depth_px(outline: Outline) -> Array:
        return cv2.warpAffine(
            outline.phi * np.float32(-outline.window.cell_px),
            (outline.window.cell_from_frame @ frame_from_pixel)[:2],
            (right - left, bottom - top),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderValue=(-outline.window.cell_px,),
        )

    depth = depth_px(shown)
    # Overlaps are decided by the visible part's depth, so the object in front wins.
    return _Raster(left, top, depth if shown is visible else depth_px(visible), depth > 0)


def _resolve_overlaps(rasters: list[_Raster]) -> None:
    for position, one in enumerate(rasters):
        for other in rasters[position + 1 :]:
            left, top = max(one.x, other.x), max(one.y, other.y)
            right = min(each.x + each.pixels.shape[1] for each in (one, other))
            bottom = min(each.y + each.pixels.shape[0] for each in (one, other))
            if right <= left or bottom <= top:
                continue
            in_one = np.s_[top - one.y : bottom - one.y, left - one.x : right - one.x]
            in_other = np.s_[top - other.y : bottom - other.y, left - other.x : right - other.x]
            overlap = one.pixels[in_one] & other.pixels[in_other]
            deeper = one.depth_px[in_one] >= other.depth_px[in_other]
            one.pixels[in_one] &= ~overlap | deeper
            other.pixels[in_other] &= ~overlap | ~deeper


def _describe(
    track: Track,
    shown: Outline | None,
    raster: _Raster | None,
    zoom: tuple[float, float],
    size: tuple[int, int],
) -> TrackedObject:
    lost = TrackedObject(
        track.id,
        "lost",
        float(track.confidence),
        frame_size=size,
        label=track.label,
        identity=track.identity,
        score=track.score,
        stationary=track.stationary,
        hidden=bool(track.behind),
    )
    if shown is None or raster is None or not raster.pixels.any():
        return lost
    x, y, width, height = cv2.boundingRect(raster.pixels.view(np.uint8))
    patch = raster.pixels[y : y + height, x : x + width]
    left, top = raster.x + x, raster.y + y
    column, row = centroid_of(patch)
    full_bbox: Box = (left, top, width, height)
    if track.full_box is not None:
        full_bbox = transform_box(np.diag([*zoom, 1.0]), track.full_box)
    return replace(
        lost,
        status=track.status,
        hidden=False,
        aided_by=track.aided_by,
        bbox=(left, top, width, height),
        centroid=(left + column + 0.5, top + row + 0.5),
        area=int(np.count_nonzero(patch)),
        contours=[np.clip(contour * zoom, 0, size) for contour in trace_contours(shown)],
        patch=patch,
        velocity=(track.velocity_px_s[0] * zoom[0], track.velocity_px_s[1] * zoom[1]),
        full_bbox=full_bbox,
    )
