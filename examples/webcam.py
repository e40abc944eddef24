"""Follow what is in the middle of the camera's image: python webcam.py [VIDEO]"""

import sys

import cv2

from contourflow import Tracker

camera, tracker = cv2.VideoCapture(sys.argv[1] if sys.argv[1:] else 0), Tracker()
_, frame = camera.read()
tracker.add(frame, point=(frame.shape[1] / 2, frame.shape[0] / 2))
while (frame := camera.read()[1]) is not None:
    for found in tracker.update(frame):
        print(found.id, found.status, f"{found.confidence:.2f}", found.bbox)
