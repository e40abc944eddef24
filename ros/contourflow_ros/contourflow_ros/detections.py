"""A record as `vision_msgs/Detection2DArray`. The bridge runs without this if that is missing."""

import math
from typing import Any

from std_msgs.msg import Header
from vision_msgs.msg import Detection2D, Detection2DArray, ObjectHypothesisWithPose

MESSAGE = Detection2DArray


def detections(record: dict[str, Any], header: Header) -> Detection2DArray:
    found = [_detection(each, header) for each in record["objects"] if each["bbox"]]
    return Detection2DArray(header=header, detections=found)


def _detection(tracked: dict[str, Any], header: Header) -> Detection2D:
    result = ObjectHypothesisWithPose()
    result.hypothesis.class_id = tracked.get("label") or ""
    result.hypothesis.score = float(tracked["confidence"])
    # Zeros would put an object of unknown depth at the camera.
    point = result.pose.pose.position
    point.x, point.y, point.z = tracked.get("position") or (math.nan,) * 3
    detection = Detection2D(header=header, id=str(tracked["id"]), results=[result])
    x, y, width, height = map(float, tracked["bbox"])
    box = detection.bbox
    box.center.position.x, box.center.position.y = x + width / 2, y + height / 2
    box.size_x, box.size_y = width, height
    return detection
