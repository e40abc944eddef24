"""Result folders written as plain JSON, for tests of what reads them."""

import json

BAY = {"name": "bay", "polygon": [[0, 70], [400, 70], [400, 100], [0, 100]]}
GROUND = {"pixels": [0, 0, 9, 0, 9, 9, 0, 9], "metres": [0, 0, 1, 0, 1, 1, 0, 1]}
ENTER, LEAVE = ({"type": kind, "zone": "bay", "id": 1} for kind in ("enter", "leave"))


def square(object_id, x, y, label=None):
    corners = [[x, y], [x + 4, y], [x + 4, y + 4], [x, y + 4]]
    geometry = {"bbox": [x, y, 4, 4], "centroid": [x + 2, y + 2], "area": 16, "contours": [corners]}
    return {"id": object_id, "status": "tracked", "confidence": 1, "label": label} | geometry


def stored_run(folder, records, places, ground=None):
    """Each record is a time, its objects and its events."""
    about = {"format": 1, "source": "", "size": [400, 100], "places": places, "ground": ground}
    (folder / "source.json").write_text(json.dumps(about))
    lines = (
        json.dumps({"frame": frame, "time": time, "objects": objects, "events": events}) + "\n"
        for frame, (time, objects, events) in enumerate(records)
    )
    (folder / "tracks.jsonl").write_text("".join(lines))
    return folder
