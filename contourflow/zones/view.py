"""A record's `view`: where the scene that zones were drawn on lies in its frame.

It is a homography from the scene's pixels to the frame's, as nine numbers. A record without it
shows the scene as it was drawn, and one with None does not show it.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from contourflow.algorithms.arrays import Array, Box
from contourflow.algorithms.scene.landmarks import project
from contourflow.zones.model import Region, points_of, with_points

Record = dict[str, Any]


def in_pixels(view: Array, size: Sequence[int]) -> Array:
    """Of a view in fractions of the frame."""
    pixels = np.array([*size, 1.0])
    return view * pixels[:, None] / pixels


def view_field(view: Array | None, size: Sequence[int]) -> Record:
    """What a record says of a view, which is in fractions of the frame."""
    if view is None:
        return {"view": None}
    if (view == np.eye(3)).all():
        return {}
    return {"view": [float(f"{each:.6g}") for each in in_pixels(view, size).flat]}


def kept_view(record: Record) -> Record:
    """For a record that replaces this one."""
    return {"view": record["view"]} if "view" in record else {}


def is_paused(record: Record) -> bool:
    return record.get("view", ()) is None


def from_scene(record: Record) -> Array | None:
    """None if nothing is to be moved."""
    return np.reshape(record["view"], (3, 3)) if record.get("view") else None


def to_scene(record: Record) -> Array | None:
    matrix = from_scene(record)
    return None if matrix is None else np.linalg.inv(matrix)


def moved_point(matrix: Array | None, point: Sequence[float]) -> tuple[float, float]:
    x, y = point if matrix is None else project(matrix, np.array(point, float)).tolist()
    return x, y


def moved_box(matrix: Array | None, box: Sequence[float]) -> Box:
    """The box through the middles of its sides, which a turn does not enlarge."""
    x, y, width, height = box
    if matrix is not None:
        middles = np.array([[0, 0.5], [1, 0.5], [0.5, 0], [0.5, 1]]) * (width, height) + (x, y)
        points = project(matrix, middles)
        (x, y), (width, height) = points.min(axis=0).tolist(), np.ptp(points, axis=0).tolist()
    return x, y, width, height


def moved(matrix: Array | None, region: Region) -> Region:
    if matrix is None:
        return region
    return with_points(region, project(matrix, np.array(points_of(region))).tolist())


def shown(regions: Sequence[Region], record: Record) -> list[Region]:
    """Where they act on that record's frame."""
    matrix = from_scene(record)
    return [] if is_paused(record) else [moved(matrix, each) for each in regions]
