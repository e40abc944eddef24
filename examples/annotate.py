"""Draw what moves with supervision's annotators, and count it: python annotate.py VIDEO FOLDER"""

import sys
from pathlib import Path

import cv2
import supervision as sv

from contourflow import Tracker, to_supervision
from contourflow.io.sources import open_source

folder = Path(sys.argv[2])
folder.mkdir()
by_id = {"color_lookup": sv.ColorLookup.TRACK}
masks, traces = sv.MaskAnnotator(**by_id), sv.TraceAnnotator(**by_id)
captions = sv.LabelAnnotator(**by_id)

with open_source(sys.argv[1]) as source:
    width, height = source.size
    middle = {"name": "middle", "points": [(width / 2, height), (width / 2, 0)]}
    tracker = Tracker(auto=True, lines=[middle])  # Or detect=["person"], which gives labels.
    for frame in source.frames():
        detections = to_supervision(tracker.update(frame.image, time=frame.time))
        named = zip(detections["class_name"], detections.tracker_id, strict=True)
        image = traces.annotate(masks.annotate(frame.image.copy(), detections), detections)
        image = captions.annotate(image, detections, [f"{name} #{at}" for name, at in named])
        cv2.imwrite(str(folder / f"{frame.index:05}.png"), image)
        for event in tracker.events:
            print(event["frame"], event["id"], "crossed to the", event["to"])
