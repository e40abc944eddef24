"""Where an object of a record is, relative to a zone or a line."""

import math
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import shapely

from contourflow.algorithms.arrays import Array
from contourflow.algorithms.scene.landmarks import project
from contourflow.zones.model import DEFAULT_OVERLAP, Line, Zone
from contourflow.zones.params import PARAMS
from contourflow.zones.timer import Past
from contourflow.zones.view import moved_box, moved_point

Point = tuple[float, float]


def feet_of(tracked: dict[str, Any]) -> Point | None:
    """The pixel on which an object of a record stands, or None while it is lost.

    It is level with the outline's lowest point, and in the middle of its lowest part, so that it
    does not jump from foot to foot. If that part is hidden, it is the full box's bottom centre.
    """
    if not tracked.get("bbox"):
        return None
    x, y, width, height = tracked["bbox"]
    left, top, full_width, full_height = tracked.get("full_bbox") or tracked["bbox"]
    if top + full_height - (y + height) > PARAMS.hidden_fraction * full_height:
        return left + full_width / 2, top + full_height
    if not tracked.get("contours"):
        return x + width / 2, y + height
    rings = [np.array(contour) for contour in tracked["contours"]]
    lowest = max(float(ring[:, 1].max()) for ring in rings)
    band_top = lowest - PARAMS.feet_fraction * height
    area = moment = 0.0
    for ring in rings:  # Green's theorem, on the outline with all above the band flattened.
        across, down = np.vstack([ring, ring[:1]]).T
        middles, drops = (across[1:] + across[:-1]) / 2, np.diff(np.maximum(down, band_top))
        area, moment = area + middles @ drops, moment + middles**2 @ drops / 2
    return float(moment / area) if area > 0 else x + width / 2, lowest


def is_reidentified(tracked: dict[str, Any]) -> bool:
    """Whether it was found again in a place that it did not travel to."""
    return "reidentification" in tracked.get("aided_by", ())


class VisibleObject:
    """An object of a record that is not lost. Its geometry is computed when it is first needed.

    Its points and its shape are in the scene's pixels, to which `to_scene` maps the frame's.
    """

    def __init__(
        self, tracked: dict[str, Any], frame_size: Sequence[int], to_scene: Array | None = None
    ) -> None:
        self._tracked, self._frame_size, self._to_scene = tracked, frame_size, to_scene
        self.box = moved_box(to_scene, tracked["bbox"])
        self.width, self.height = (tracked.get("full_bbox") or tracked["bbox"])[2:]
        self.label: str | None = tracked.get("label")
        self.is_reidentified = is_reidentified(tracked)

    def has_feet(self, is_new: bool) -> bool:
        """One that comes into view from below may show only its head, so it is taken to have."""
        _, top, _, height = self._tracked["bbox"]
        from_below = is_new and top + height >= self._frame_size[1] - PARAMS.margin_px
        upright = self.height >= PARAMS.upright_ratio * self.width
        return bool(self.label is not None or upright or from_below)

    @property
    def corners(self) -> list[float]:
        """Of its box, as fractions of the frame."""
        (x, y, width, height), (across, down) = self.box, self._frame_size
        return [x / across, y / down, (x + width) / across, (y + height) / down]

    @property
    def is_at_edge(self) -> bool:
        x, y, width, height = self._tracked["bbox"]
        room = min(x, y, self._frame_size[0] - x - width, self._frame_size[1] - y - height)
        return bool(room < PARAMS.margin_px)

    @property
    def is_sliver(self) -> bool:
        width, height = self._tracked["bbox"][2:]
        is_cut = self.is_at_edge or 2 * width * height < self.width * self.height
        thickness = (self._tracked.get("area") or width * height) / max(width, height)
        return bool(thickness < (PARAMS.cut_sliver_px if is_cut else PARAMS.sliver_px))

    @property
    def shows_feet(self) -> bool:
        """Whether its bottom and both its sides are in view, without which the feet are a guess."""
        x, y, width, height = self._tracked["bbox"]
        left, top, full_width, full_height = self._tracked.get("full_bbox") or self._tracked["bbox"]
        room = min(x, self._frame_size[0] - x - width, self._frame_size[1] - y - height)
        below_px = top + full_height - y - height
        is_cut = room < PARAMS.margin_px or below_px > PARAMS.hidden_fraction * full_height
        return not (is_cut or self._is_covered(x - left, left + full_width - x - width))

    @property
    def is_whole(self) -> bool:
        """Whether all of it is in view, without which the centroid is not its own."""
        width, height = self._tracked["bbox"][2:]
        return not (self.is_at_edge or self._is_covered(self.width - width, self.height - height))

    def _is_covered(self, *missing_px: float) -> bool:
        # The full box is smoothed, so it is also wider than a walker between two strides.
        return self._tracked["status"] == "occluded" and max(missing_px) > PARAMS.margin_px

    def point(self, anchor: str) -> Point:
        """The feet, or for any other anchor the centroid."""
        return self.feet if anchor == "feet" else self.shape.centroid.coords[0]

    @cached_property
    def feet(self) -> Point:
        """Within the frame, where zones and lines are drawn."""
        (x, y), (width, height) = feet_of(self._tracked) or (0, 0), self._frame_size
        return moved_point(self._to_scene, (min(max(x, 0), width), min(max(y, 0), height)))

    @cached_property
    def shape(self) -> shapely.Geometry:
        x, y, width, height = self._tracked["bbox"]
        shape = _shape_of(self._tracked.get("contours") or [])
        shape = shape if shape.area > 0 else shapely.box(x, y, x + width, y + height)
        if self._to_scene is None:
            return shape
        return _valid(shapely.transform(shape, partial(project, self._to_scene)))

    @property
    def margin_px(self) -> float:
        """How far the feet's position jitters."""
        return max(PARAMS.margin_px, PARAMS.margin_fraction * self.height)

    @property
    def far_px(self) -> float:
        return max(PARAMS.margin_px, PARAMS.far_fraction * self.height)

    def past_by(self, distance_px: float) -> Past:
        return Past(sum(distance_px > limit for limit in (0, self.margin_px, self.far_px)))


def _shape_of(given: Sequence[Any]) -> shapely.Geometry:
    contours = [contour for contour in given if len(contour) >= 3]
    rings = np.array([shapely.LinearRing(contour) for contour in contours], object)
    # With y running down, Shapely's counter-clockwise is an outline, and clockwise a hole.
    outlines, holes = rings[shapely.is_ccw(rings)], rings[~shapely.is_ccw(rings)]
    parts = shapely.polygons(outlines)
    owners = [
        min(
            np.flatnonzero(shapely.contains_xy(parts, *hole.coords[0])),
            default=None,
            key=lambda at: parts[at].area,
        )
        for hole in holes
    ]
    shape = shapely.MultiPolygon(
        [
            (outline, [hole for hole, owner in zip(holes, owners, strict=True) if owner == at])
            for at, outline in enumerate(outlines)
        ]
    )
    return _valid(shape)


def _valid(shape: shapely.Geometry) -> shapely.Geometry:
    return shape if shape.is_valid else shape.buffer(0)


def depth_in(zone: Zone, point: Point) -> float:
    """The distance in pixels from the zone's edge: positive inside."""
    distance = float(zone.region.exterior.distance(shapely.Point(point)))
    return distance if shapely.contains_xy(zone.region, *point) else -distance


def outline_overlaps(zone: Zone, shape: shapely.Geometry, was_inside: bool) -> bool:
    """To stay inside takes half as much overlap, with a zone that is a little wider."""
    overlap, region = zone.overlap or DEFAULT_OVERLAP, zone.region
    needed = (overlap / 2 if was_inside else overlap - 1e-9) * min(shape.area, region.area)
    if region.intersection(shape).area >= needed:
        return True
    # A fraction of a small object is less than its jitter.
    return was_inside and region.buffer(PARAMS.margin_px).intersection(shape).area >= needed


def distance_right_of(line: Line, point: Sequence[float]) -> float:
    ((x1, y1), (x2, y2)), (x, y) = line.points, point
    return ((x2 - x1) * (y - y1) - (y2 - y1) * (x - x1)) / math.dist((x1, y1), (x2, y2))


def side_of_outline(line: Line, shape: shapely.Geometry) -> int:
    """1 if the object is clearly to the right, -1 to the left, and 0 if it is on the line."""
    origin, end = np.array(line.points)
    along = (end - origin) / np.linalg.norm(end - origin)
    right = np.array([-along[1], along[0]])
    aligned = shapely.transform(shape, lambda points: (points - origin) @ np.c_[along, right])
    first, top, last, bottom = aligned.bounds
    if top >= PARAMS.margin_px or bottom <= -PARAMS.margin_px:
        return 1 if top > 0 else -1
    for side, low, high in ((1, PARAMS.margin_px, bottom), (-1, top, -PARAMS.margin_px)):
        beyond = shapely.box(first, low, last, high)
        if low < high and aligned.intersection(beyond).area >= PARAMS.clear_fraction * aligned.area:
            return side
    return 0
