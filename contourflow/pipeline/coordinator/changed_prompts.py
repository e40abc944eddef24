"""The starts of a feed that is resumed with other marks than it began with."""

from dataclasses import replace
from itertools import count

from contourflow.algorithms.arrays import Box
from contourflow.frames import Frame
from contourflow.io.prompts.schedule import PromptSchedule
from contourflow.pipeline.coordinator.checkpoint import RunState
from contourflow.pipeline.launch.model import StreamConfig
from contourflow.tracking.initialise import prompt_region
from contourflow.tracking.types import Command, Start


def new_starts(
    stream: StreamConfig, frame: Frame, progress: RunState, next_id: int
) -> list[Command]:
    """A mark on an object that is in sight corrects it. Any other starts one, under a new id."""
    assert progress.first is not None
    size, ids = progress.first[1], count(next_id)
    plan = PromptSchedule(
        stream.model_copy(update={"later": (), "detections": None}), frame.index, size
    )
    boxes = {track.id: track.outline.box for track in progress.tracks if track.status != "lost"}
    commands: list[Command] = []
    for start in plan.commands(frame, None, (), 1):
        assert isinstance(start, Start)
        region = prompt_region(start, frame.size)
        x, y = region.centroid if region else start.point or (0, 0)
        x, y = x * size[0] / frame.size[0], y * size[1] / frame.size[1]
        known = next((each for each, box in boxes.items() if _holds(box, x, y)), 0)
        boxes.pop(known, None)
        commands.append(replace(start, id=known or next(ids)))
    return commands


def _holds(box: Box, x: float, y: float) -> bool:
    return 0 <= x - box[0] <= box[2] and 0 <= y - box[1] <= box[3]
