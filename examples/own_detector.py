"""Start and correct objects with your own detector: python own_detector.py VIDEO

The detector runs now and then. The tracker gives exact outlines on every frame in between.
"""

import sys

import cv2
import numpy as np

from contourflow import Tracker
from contourflow.io.sources import open_source

DETECT_EVERY = 5


def detect(image: np.ndarray) -> list[tuple[int, int, int, int, float, str]]:
    """Put your model here. This one finds red things. Rows are x1, y1, x2, y2, score and class."""
    red = cv2.inRange(image, (0, 0, 170), (90, 90, 255))
    blobs = cv2.connectedComponentsWithStats(red)[2][1:].tolist()
    return [(x, y, x + w, y + h, 1.0, "red") for x, y, w, h, area in blobs if area > 100]


tracker = Tracker()
with open_source(sys.argv[1]) as source:
    for frame in source.frames():
        found = detect(frame.image) if frame.index % DETECT_EVERY == 0 else None
        for each in tracker.update(frame.image, time=frame.time, detections=found):
            print(frame.index, each.id, each.status, each.area, each.label)
