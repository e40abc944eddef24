"""A record as ROS messages."""

import array
import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from geometry_msgs.msg import Point32, Polygon, PolygonStamped
from sensor_msgs.msg import Image
from std_msgs.msg import Header, String

from contourflow_ros.masks import patch_of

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
            pixels[y : y + high, x : x + wide][patch_of(each)] = each.get("mask_value", each["id"])
    # Given anything but an array, rclpy would check each byte in Python.
    data = array.array("B", pixels.tobytes())
    return Image(
        header=header, width=width, height=height, encoding="mono16", step=2 * width, data=data
    )
