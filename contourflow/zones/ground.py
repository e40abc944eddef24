"""Positions and speeds in metres, from points that match the image to flat ground."""

import math
import zlib
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from pydantic import Field, model_validator

from contourflow.algorithms.arrays import Array
from contourflow.errors import InputError
from contourflow.results import rescaled
from contourflow.settings.base import ConfigModel, check_table
from contourflow.zones.geometry import Point, VisibleObject, feet_of, is_reidentified
from contourflow.zones.model import Points, Segment
from contourflow.zones.params import PARAMS
from contourflow.zones.view import is_paused, moved_box, moved_point, to_scene

MAX_POINTS = 100
# Both as fractions of the points' spread.
_MIN_OFF_LINE, _MAX_MISFIT = 0.01, 0.1
OBJECT_KEYS = ("ground", "ground_velocity", "ground_speed")
# By object id as text: `fit` holds the times of its first and last position and the weighted
# moments, and `rest` the time and the box at which it last moved. Release 0.2 stored only the fit.
State = dict[str, Any]


class Ground(ConfigModel):
    """Four or more points on flat ground.

    Attributes:
        pixels: Their x and y in the stream's first frame.
        metres: The same points in the same order, on any two axes at a right angle.
        from_above: The camera looks straight down, so centroids count, and not feet.
    """

    pixels: Points = Field(max_length=MAX_POINTS)
    metres: Points = Field(max_length=MAX_POINTS)
    from_above: bool = False

    @model_validator(mode="after")
    def _is_a_view_of_a_plane(self) -> "Ground":
        if len(self.pixels) != len(self.metres):
            raise ValueError(
                f"has {len(self.pixels)} points in `pixels` and {len(self.metres)} in `metres`"
            )
        if len(self.pixels) < 4:
            raise ValueError(f"needs four or more points, not {len(self.pixels)}")
        _check_spread("pixels", np.array(self.pixels))
        _check_spread("metres", np.array(self.metres))
        projected = np.c_[self.pixels, np.ones(len(self.pixels))] @ self.matrix.T
        if not (projected[:, 2] > 0).all():
            raise ValueError("`pixels` and `metres` do not list the points in the same order")
        # In the image, where a misplaced click is as large near the horizon as anywhere.
        back = cv2.perspectiveTransform(np.array([self._offsets]), np.linalg.inv(self.matrix))[0]
        misfit_px = np.linalg.norm(back - self.pixels, axis=1).max()
        if misfit_px > _MAX_MISFIT * _spread(np.array(self.pixels)):
            raise ValueError(
                f"the points fit no view of flat ground (one is {misfit_px:.0f} px off): "
                "check their order and their values"
            )
        return self

    @cached_property
    def _offsets(self) -> Array:
        """From the first point: OpenCV fits in float32, which is too coarse for map coordinates."""
        return np.subtract(self.metres, self.metres[0])

    @cached_property
    def matrix(self) -> Array:
        """From pixels to metres, as counted from the first point."""
        unit = _spread(self._offsets)  # OpenCV takes very small coordinates for one point.
        matrix, _ = cv2.findHomography(np.array(self.pixels), self._offsets / unit)
        if matrix is None:
            raise ValueError("the points fit no view of flat ground")
        return np.diag([unit, unit, 1]) @ matrix * np.sign(matrix[2] @ (*self.pixels[0], 1))

    @cached_property
    def decimals(self) -> int:
        """Millimetres, or less where a pixel is smaller than that, as under a microscope."""
        pixel_m = _spread(self._offsets) / _spread(np.array(self.pixels))
        return max(3, math.ceil(1 - math.log10(pixel_m)))

    @cached_property
    def checksum(self) -> int:
        return zlib.crc32(np.array([self.pixels, self.metres]).tobytes())

    def with_pixels(self, pixels: Sequence[Sequence[float]]) -> "Ground":
        """As another view shows the same points."""
        points = tuple((x, y) for x, y in pixels)
        return Ground.model_construct(pixels=points, metres=self.metres, from_above=self.from_above)

    def locate(self, pixel: Point) -> Point | None:
        """In metres, or None above the horizon."""
        x, y, scale = (self.matrix @ (*pixel, 1)).tolist()
        east, north = self.metres[0]
        return (east + x / scale, north + y / scale) if scale > 0 else None


class Scale(ConfigModel):
    """For a camera that looks straight down: two points of the first frame, and their distance."""

    pixels: Segment
    metres: float = Field(ge=1e-9, le=1e9)

    def as_ground(self) -> Ground:
        """With the image's origin and axes."""
        corners = np.array([[0, 0], [1000, 0], [1000, 1000], [0, 1000]])
        metres = corners * self.metres / math.dist(*self.pixels)
        return Ground(pixels=corners.tolist(), metres=metres.tolist(), from_above=True)


def _spread(points: Array) -> float:
    return float(np.linalg.norm(points - points.mean(axis=0), axis=1).mean())


def _check_spread(key: str, points: Array) -> None:
    """A view is determined unless all of the points but one lie on a line."""
    points = np.unique(points, axis=0)
    if len(points) < 4:
        raise ValueError(f"`{key}` repeats a point: four different ones are needed")
    for left_out in range(len(points)):
        rest = np.delete(points, left_out, axis=0)
        along, across = np.linalg.svd(rest - rest.mean(axis=0), compute_uv=False)
        if across < _MIN_OFF_LINE * along:
            raise ValueError(
                f"points in `{key}` lie on one line: four are needed of which no three do"
            )


def check_ground(ground: Any, key: str = "", scale: Any = None) -> Ground | None:
    """The calibration that either table gives. `key` is that of the table which holds them."""
    if scale is None:
        return None if ground is None else check_table(Ground, ground, Path(), f"{key}.ground")
    if ground is not None:
        raise InputError(f"{key}{key and ': '}give either `ground` or `scale`")
    return check_table(Scale, scale, Path(), f"{key}.scale").as_ground()


def default_anchor(ground: Ground | None) -> str | None:
    return "centre" if ground and ground.from_above else None


def update_ground(
    ground: Ground, calibrated_size: tuple[int, int], state: State | None, record: dict[str, Any]
) -> tuple[State, list[dict[str, Any]]]:
    """The next state, and the record's objects with their position and speed on the ground."""
    after: State = {}
    objects, matrix, size = [], to_scene(record), record["size"]
    for each in record["objects"]:
        fields: dict[str, Any] = dict.fromkeys(OBJECT_KEYS)
        pixel = None if is_paused(record) else _seen_point(ground, each, size)
        if position := pixel and ground.locate(
            rescaled(moved_point(matrix, pixel), size, calibrated_size)
        ):
            at = str(each["id"])
            known = {} if is_reidentified(each) else (state or {}).get(at, {})
            known = {"fit": known} if isinstance(known, list) else known
            fit, velocity = _update_velocity(known.get("fit"), record["time"], position)
            rest = _update_rest(
                known.get("rest"), record["time"], list(moved_box(matrix, each["bbox"]))
            )
            after[at] = {"fit": fit, "rest": rest}
            if each.get("stationary"):  # It is also so while it is new, or just setting off.
                velocity = (0.0, 0.0) if record["time"] - rest[0] >= PARAMS.rest_s else None
            fields["ground"] = [round(value, ground.decimals) for value in position]
            if velocity is not None:
                fields["ground_velocity"] = [round(value, ground.decimals) for value in velocity]
                fields["ground_speed"] = round(math.hypot(*velocity), ground.decimals)
        objects.append(each | fields)
    return after, objects


def _seen_point(ground: Ground, tracked: dict[str, Any], size: list[int]) -> Point | None:
    if not tracked.get("bbox"):
        return None
    seen = VisibleObject(tracked, size)
    if ground.from_above:
        return tracked["centroid"] if seen.is_whole else None
    return feet_of(tracked) if seen.shows_feet else None


def _update_rest(rest: list[Any] | None, time: float, box: list[float]) -> list[Any]:
    """An outline that jitters moves one edge of its box. One that travels moves opposite ones."""
    if rest is None or time < rest[0]:
        return [time, box]
    near = np.subtract(box[:2], rest[1][:2])
    far = near + np.subtract(box[2:], rest[1][2:])
    shift_px = np.where(near * far > 0, np.minimum(abs(near), abs(far)), 0)
    jitter_px = max(PARAMS.margin_px, PARAMS.margin_fraction * min(box[2:]))
    return [time, box] if math.hypot(*shift_px) > jitter_px else rest


def _update_velocity(
    known: list[float] | None, time: float, position: Point
) -> tuple[list[float], Point | None]:
    """The slope of a line through the recent positions, by exponentially weighted least squares."""
    if known is None or time < known[1]:
        return [time, time, 1.0, time, *position, 0.0, 0.0, 0.0], None
    first, last = known[:2]
    decay = math.exp((last - time) / PARAMS.speed_memory_s)
    weight = decay * known[2] + 1
    change = np.subtract((time, *position), known[3:6])
    means = known[3:6] + change / weight
    # Of time with itself, with x and with y.
    products = decay * np.array(known[6:]) + (1 - 1 / weight) * change[0] * change
    state = [first, time, weight, *means.tolist(), *products.tolist()]
    if time - first < PARAMS.speed_after_s or products[0] <= 0:
        return state, None
    x, y = (products[1:] / products[0]).tolist()
    return state, (x, y)
