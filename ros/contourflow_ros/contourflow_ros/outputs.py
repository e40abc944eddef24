"""A record as ROS messages."""

import array
import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from geometry_msgs.msg import Point32, Polygon, PolygonStamped
from sensor_msgs.msg import Image
from std_msgs.msg import Header, String

Record = dict[str, Any]


def outlines(record: Record, header: Header) -> Iterator[PolygonStamped]:
    """One polygon for each contour, in pixels. Its points' `z` is the object's id."""
    for each in record["objects"]:
        for contour in each["contours"] or ():
            points = [Point32(x=float(x), y=float(y), z=float(each["id"])) for x, y in contour]
            yield PolygonStamped(header=header, polygon=Polygon(points=points))


def tracks(record: Record, header: Header) -> String:
    stamp = {"sec": header.stamp.sec, "nanosec": header.stamp.nanosec}
    return String(
        data=json.dumps(record | {"header": {"stamp": stamp, "frame_id": header.frame_id}})
    )


def labels(record: Record, header: Header, size: Sequence[int]) -> Image:
    width, height = size
    pixels = np.zeros((height, width), "<u2")
    for each in record["objects"]:
        if each["contours"]:
            x, y, wide, high = each["bbox"]
            patch = pixels[y : y + high, x : x + wide]
            inside = _fill([np.subtract(c, (x, y)) for c in each["contours"]], patch.shape)
            patch[inside] = each.get("mask_value", each["id"])
    # Given anything but an array, rclpy would check each byte in Python.
    data = array.array("B", pixels.tobytes())
    return Image(
        header=header, width=width, height=height, encoding="mono16", step=2 * width, data=data
    )


def _fill(contours: list[np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    """The pixels whose centres have an odd number of edges to their left."""
    height, width = shape
    starts = np.concatenate(contours) - 0.5
    ends = np.concatenate([np.roll(contour, -1, axis=0) for contour in contours]) - 0.5
    first, beyond = np.ceil(np.sort([starts[:, 1], ends[:, 1]], axis=0)).clip(0, height).astype(int)
    spans = beyond - first
    edges = np.repeat(np.arange(len(spans)), spans)
    rows = np.arange(len(edges)) - np.repeat(np.cumsum(spans) - spans - first, spans)
    (x0, y0), (x1, y1) = starts[edges].T, ends[edges].T
    columns = np.ceil(x0 + (rows - y0) * (x1 - x0) / (y1 - y0)).clip(0, width).astype(int)
    crossings = np.zeros((height, width + 1), np.uint8)
    np.add.at(crossings, (rows, columns), 1)
    return crossings.cumsum(axis=1, dtype=np.uint8)[:, :width] % 2 == 1
