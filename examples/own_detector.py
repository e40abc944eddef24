"""Start objects from your own detector: python own_detector.py VIDEO

The detector runs now and then. The tracker gives exact outlines on every frame in between.
"""

import sys

import cv2
import numpy as np

from contourflow import TrackedObject, Tracker
from contourflow.io.sources import open_source

DETECT_EVERY = 10
Box = tuple[int, int, int, int]


def detect(image: np.ndarray) -> list[Box]:
    """Put your model here. This one finds red things. Boxes are x, y, width and height."""
    red = cv2.inRange(image, (0, 0, 170), (90, 90, 255))
    _, _, blobs, _ = cv2.connectedComponentsWithStats(red)
    return [(x, y, w, h) for x, y, w, h, area in blobs[1:].tolist() if area > 100]


def covers(box: Box, tracked: TrackedObject) -> bool:
    """Whether most of the object's pixels lie in the box."""
    x, y, width, height = box
    return (
        tracked.area is not None
        and tracked.mask[y : y + height, x : x + width].sum() > tracked.area / 2
    )


tracker = Tracker()
with open_source(sys.argv[1]) as source:
    for frame in source.frames():
        objects = tracker.update(frame.image)
        if frame.index % DETECT_EVERY == 0:
            for each in objects:
                if each.status == "lost":
                    tracker.remove(each.id)  # The detector will start it again if it comes back.
            for box in detect(frame.image):
                if not any(covers(box, each) for each in objects):
                    tracker.add(frame.image, box=box)
        for each in tracker.objects:
            print(frame.index, each.id, each.status, each.area)
