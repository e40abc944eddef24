"""Records of upright figures, made without a tracker."""

import json

from contourflow.zones import update_zones
from contourflow.zones.events import stamped_events

SIZE = (640, 600)


def person(object_id, feet, label=None, height=100):
    """A rectangle 40 px wide. Without `feet` it is lost."""
    known = {"id": object_id, "label": label, "confidence": 0.9, "aided_by": []}
    if feet is None:
        return known | {"status": "lost", "bbox": None, "contours": None}
    x, y = feet
    corners = [[x - 20, y - height], [x + 20, y - height], [x + 20, y], [x - 20, y]]
    bbox = [round(x) - 20, round(y) - height, 40, height]
    known |= {"centroid": [x, y - height / 2], "area": 40 * height}
    return known | {"status": "tracked", "bbox": bbox, "contours": [corners]}


def record(index, objects):
    return {"frame": index, "time": index / 25, "size": list(SIZE), "objects": objects}


def walking(path, label=None):
    return [record(index, [person(1, feet, label)]) for index, feet in enumerate(path)]


def events_of(records, zones=(), lines=()):
    state, found = None, []
    for each in records:
        state, events = update_zones(zones, lines, state, each)
        state = json.loads(json.dumps(state))  # As a checkpoint would.
        found += stamped_events(each | {"events": events})
    return found
