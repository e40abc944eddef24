"""The scale or the ground, as the page sets it, and the grid of metres that results.

A calibration is a `kind`, "scale" or "ground", and its `table` as in the launch file. Here its
pixels are those of the present frame, whereas the tracker keeps those of the first.
"""

import math
from collections.abc import Sequence

import cv2
import numpy as np
from pydantic import ValidationError

from contourflow.algorithms.arrays import Array
from contourflow.client import Client, Record
from contourflow.errors import InputError
from contourflow.zones.ground import Ground, Scale

_CELLS_ACROSS = 14  # At most, across the frame, at the distance of the calibrated points.
_REACH_CELLS = 40
_MAX_DEPTH = 3  # Times that of the calibrated points. Farther lines would run together.
_WORDS = {
    "`pixels` and `metres` do not list the points": "the points and their positions are not",
    "`pixels`": "the image",
    "points in `metres`": "the positions in metres",
    "`metres` repeats a point": "two points have the same position",
}


def calibration_of(client: Client, size: Sequence[int]) -> Record | None:
    """In the scene's pixels, also if it was set while the camera was turned away."""
    stored, scene = client.ground(), (client.status().get("view") or {}).get("scene") or {}
    for kind in stored.keys() & {"scale", "ground"}:
        table = scene.get(kind) or stored[kind]
        return {"kind": kind, "table": _resized(table, stored["size"] or size, size)}
    return None


def calibrate(client: Client, calibration: Record | None, size: Sequence[int]) -> None:
    if calibration is None:
        return client.set_ground()
    _checked(**calibration)
    table = _resized(calibration["table"], size, client.ground()["size"] or size)
    return client.set_ground(**{calibration["kind"]: table})


def grid_of(calibration: Record, size: Sequence[int]) -> Record:
    """The ends of `lines` in pixels, which lie at whole multiples of `step` metres."""
    ground = _checked(**calibration)
    x, y = np.mean(ground.pixels, axis=0)
    centre, beside = (np.array(ground.locate((x + dx, y))) for dx in (0, 1))
    step = _round_step(math.dist(centre, beside) * size[0] / _CELLS_ACROSS)
    # In cells, from the crossing of two lines that is nearest to the calibrated points.
    located = np.array([ground.locate(each) for each in ground.pixels]) / step
    to_pixels, _ = cv2.findHomography(located - np.round(centre / step), np.array(ground.pixels))
    cells = range(-_REACH_CELLS, _REACH_CELLS + 1)
    rows = np.array([[(cells[0], each, 1), (cells[-1], each, 1)] for each in cells])
    ends = np.vstack([rows, rows[..., [1, 0, 2]]]) @ to_pixels.T / to_pixels[2, 2]
    lines = (_clipped(each, size) for each in ends)
    return {"step": step, "lines": [each.round(1).tolist() for each in lines if each is not None]}


def _round_step(least: float) -> float:
    power = math.floor(math.log10(least))
    return next(step for n in (1, 2, 5, 10) if (step := float(f"{n}e{power}")) >= least)


def _clipped(ends: Array, size: Sequence[int]) -> Array | None:
    """A line's homogeneous ends, as pixels at most a frame outside this one, which may pan."""
    (x, y, depth), (width, height) = ends.T, size
    low, high = 0.0, 1.0
    for start, end in (
        *(width * depth + x, 2 * width * depth - x, height * depth + y, 2 * height * depth - y),
        _MAX_DEPTH - depth,
    ):
        if start < 0 and end < 0:
            return None
        if start < 0:
            low = max(low, start / (start - end))
        elif end < 0:
            high = min(high, start / (start - end))
    kept = ends[0] + np.outer([low, high], ends[1] - ends[0])
    return kept[:, :2] / kept[:, 2:] if low < high else None


def _checked(kind: str, table: Record) -> Ground:
    try:
        if kind == "scale":
            return Scale.model_validate(table).as_ground()
        return Ground.model_validate(table)
    except ValidationError as error:
        problem = error.errors()[0]
        if kind == "scale":
            is_line = problem["loc"] == ("pixels",)
            raise InputError(
                "The line needs two different ends." if is_line else "Give a length above zero."
            ) from None
        reason = problem["msg"].removeprefix("Value error, ")
        for key, words in _WORDS.items():
            reason = reason.replace(key, words)
        raise InputError(reason) from None


def _resized(table: Record, drawn_on: Sequence[int], size: Sequence[int]) -> Record:
    return table | {"pixels": np.multiply(table["pixels"], np.divide(size, drawn_on)).tolist()}
