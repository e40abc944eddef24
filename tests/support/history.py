"""Result folders of cameras that have run for long, written without tracking."""

import random
from itertools import pairwise
from typing import NamedTuple

from pydantic_core import to_json

from contourflow.io.output.layout import OutputSpec
from contourflow.io.output.writer import ResultWriter
from contourflow.zones import Zone
from contourflow.zones.summaries import Summaries

SIZE = (640, 360)
LABELS = ("person", "person", "person", "car", "car", "bicycle", "dog", "truck")
ZONES = ("drive", "porch", "street")


class Seen(NamedTuple):
    id: int
    start: float
    end: float
    label: str | None = "person"
    zones: tuple = ()
    score: float = 0.9


def random_objects(seed, start, end, count, labels=LABELS, zones=ZONES):
    """Most stay for seconds, a few for hours, and some appear together."""
    draw = random.Random(seed)
    starts = sorted(float(round(draw.uniform(start, end - 1))) for _ in range(count))
    for at, time in enumerate(starts, 1):
        seconds = draw.uniform(1, 9000 if draw.random() < 0.02 else 40)
        visited = tuple(sorted(draw.sample(zones, draw.choice([0, 0, 1, 1, 2]))))
        score = 0.3 if draw.random() < 0.05 else 0.9
        yield Seen(at, time, min(time + seconds, end), draw.choice(labels), visited, score)


def tracked(object_id, box, label="person"):
    """As a record lists it."""
    x, y, width, height = box
    return {
        **{"id": object_id, "status": "tracked", "confidence": 0.9, "label": label},
        **{"bbox": list(box), "centroid": [x + width / 2, y + height / 2], "area": width * height},
        "contours": [[[x, y], [x + width, y], [x + width, y + height], [x, y + height]]],
    }


def camera_writer(folder, zones=ZONES):
    spec = OutputSpec(folder=folder, endless=True, overlay=False, max_mb=0)
    places = [Zone(name=name, polygon=[[0, 0], [9, 0], [9, 9]]) for name in zones]
    return ResultWriter(spec, "rtsp://camera/", places=places)


def write_history(folder, objects, runs, zones=ZONES):
    """`runs` are the spans in which the camera was up. Only their ends get records."""
    with camera_writer(folder, zones) as writer:
        for index, time in enumerate(time for run in runs for time in run):
            writer.add({"frame": index, "time": time, "objects": []}, SIZE, None, {})
    gaps = [(one[1], other[0]) for one, other in pairwise(runs)]
    lines = (to_json({"frame": 0, "format": 1, "start": a, "end": b}) + b"\n" for a, b in gaps)
    (folder / ".state/outages.jsonl").write_bytes(b"".join(lines))
    append_objects(folder, objects)


def append_objects(folder, objects):
    summaries = Summaries()
    for step in range(16):
        listed = [tracked(1, (100 + 20 * step, 100, 40, 110))]
        summaries.add({"frame": step, "time": step / 5, "objects": listed}, SIZE)
    (usual,) = summaries.so_far()
    with (folder / "objects.jsonl").open("ab") as file:
        for each in sorted(objects, key=lambda each: each.end):
            zones = {name: {"entries": 1, "seconds": 1.0} for name in each.zones}
            summary = usual | each._asdict() | {"zones": zones}
            file.write(to_json({"reported_frame": 0} | summary) + b"\n")
