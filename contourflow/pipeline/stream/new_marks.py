"""The starts of a feed that is resumed with other marks than it began with."""

from dataclasses import replace
from itertools import count

from contourflow.algorithms.arrays import Box
from contourflow.frames import Frame
from contourflow.io.starts import StartPlan
from contourflow.nodes.hints import hinted_region
from contourflow.nodes.ports import Command, Start
from contourflow.pipeline.launch import StreamTable
from contourflow.pipeline.stream.checkpoint import Progress


def new_starts(
    stream: StreamTable, frame: Frame, progress: Progress, next_id: int
) -> list[Command]:
    """A mark on an object that is in sight corrects it. Any other starts one, under a new id."""
    assert progress.first is not None
    size, ids = progress.first[1], count(next_id)
    plan = StartPlan(stream.model_copy(update={"later": (), "detections": None}), frame.index, size)
    boxes = {track.id: track.outline.box for track in progress.tracks if track.status != "lost"}
    commands: list[Command] = []
    for start in plan.commands(frame, None, (), 1):
        assert isinstance(start, Start)
        region = hinted_region(start, frame.size)
        x, y = region.centroid if region else start.point or (0, 0)
        x, y = x * size[0] / frame.size[0], y * size[1] / frame.size[1]
        known = next((each for each, box in boxes.items() if _holds(box, x, y)), 0)
        boxes.pop(known, None)
        commands.append(replace(start, id=known or next(ids)))
    return commands


def _holds(box: Box, x: float, y: float) -> bool:
    return 0 <= x - box[0] <= box[2] and 0 <= y - box[1] <= box[3]
