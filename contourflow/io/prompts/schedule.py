"""Turns the user's prompts into the commands for each frame."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np

from contourflow.algorithms.arrays import Array
from contourflow.errors import InputError, error_context
from contourflow.frames import Frame
from contourflow.io.prompts.annotations import Shape, read_annotations
from contourflow.io.prompts.command_log import in_effect
from contourflow.io.prompts.detections import DetectionFile
from contourflow.io.prompts.masks import read_labels
from contourflow.io.prompts.spec import Prompts, PromptSpec, TimedPrompts
from contourflow.io.prompts.stored import resized
from contourflow.io.sources import open_source
from contourflow.io.sources.base import Selection
from contourflow.io.sources.image_sequence import list_frames
from contourflow.limits import MAX_OBJECTS, check_object_count
from contourflow.tracking.commands import make_start
from contourflow.tracking.types import Command, Detections, Remove, Start, Track

log = logging.getLogger(__name__)

UNNUMBERED = 0  # A new object, whose id is chosen when its frame comes.


class PromptSchedule:
    """Reads and checks every file at once, so that no mistake shows only an hour into a run.

    `size` is the first frame's. `source` lets a COCO file name the images of a folder.
    """

    def __init__(
        self,
        spec: PromptSpec,
        first_index: int,
        size: tuple[int, int],
        *,
        every: int = 1,
        source: str = "",
    ) -> None:
        self._size = size
        self._source = source
        first = self._read(spec, first_index)
        ids = count(max((start.id for start in first), default=0) + 1)
        self.planned: list[tuple[int, Command]] = [
            (first_index, replace(start, id=start.id or next(ids))) for start in first
        ]
        for prompts in sorted(spec.later, key=lambda prompts: prompts.frame):
            if prompts.frame not in Selection(first_index, every):
                raise InputError(
                    f"frame {prompts.frame} is marked, but the frames that are tracked are "
                    f"{first_index}, {first_index + every}, {first_index + 2 * every}, …"
                )
            self.planned += [(prompts.frame, command) for command in self._read_later(prompts)]
        self._detections = (
            DetectionFile(spec.detections, spec.min_score) if spec.detections else None
        )
        if self._detections and not self._detections.any_within(first_index, size):
            raise InputError(
                f"{spec.detections}: no box lies in the {size[0]}x{size[1]} frame, "
                f"from frame {first_index} on"
            )

    @property
    def highest_id(self) -> int:
        """Ids up to this one are reserved."""
        return max((each.id for _, each in self.planned if isinstance(each, Start)), default=0)

    def commands(
        self, frame: Frame, previous_index: int | None, tracks: Sequence[Track], next_id: int
    ) -> list[Command]:
        """This frame's commands, from the last frame's tracks and the lowest unused id.

        It depends on nothing else, so a restarted run gets the same ones.
        """
        due = [
            # A live source may have dropped the prompt's frame, and the object has moved since.
            command if index == frame.index else _as_rough(command)
            for index, command in self.planned
            if (previous_index is None or previous_index < index) and index <= frame.index
        ]
        ids = count(max(next_id, self.highest_id + 1))
        before = {track.id for track in tracks}
        present, commands = set(before), list[Command]()
        for command in due:
            if isinstance(command, Remove):
                commands.append(command)
                present.discard(command.id)
            elif command.id in present or len(present) < MAX_OBJECTS:
                commands.append(replace(command, id=command.id or next(ids)))
                present.add(commands[-1].id)
            else:
                text = "frame %d: an object is not started: the limit is %d at a time"
                log.warning(text, frame.index, MAX_OBJECTS)
        return [resized(each, self._size, frame.size) for each in in_effect(commands, before)]

    def detections(self, frame: Frame) -> Detections | None:
        """The boxes that the user's file has for this frame, in its coordinates."""
        if self._detections is None:
            return None
        if (found := self._detections.on(frame.index, frame.time, self._size)) is None:
            return None
        return replace(found, boxes=found.boxes * np.tile(np.divide(frame.size, self._size), 2))

    def frames_marked_after(self, index: int) -> list[int]:
        """For a warning at the end of a run: these prompts were never used."""
        return sorted({marked for marked, _ in self.planned if marked > index})

    def _read_later(self, prompts: TimedPrompts) -> list[Command]:
        starts = self._read(prompts, prompts.frame)
        if prompts.id is not None:
            if len(starts) != 1:
                raise InputError(
                    f"id {prompts.id} names one object, but {len(starts)} are marked "
                    f"on frame {prompts.frame}"
                )
            starts = [replace(starts[0], id=prompts.id)]
        return [*map(Remove, prompts.remove), *starts]

    def _read(self, prompts: Prompts, index: int) -> list[Start]:
        starts = self._from_mask(prompts.mask) if prompts.mask else []
        if prompts.annotations:
            shapes = read_annotations(prompts.annotations, self._size, index, self._file_of(index))
            with error_context(prompts.annotations):
                starts += [make_start(UNNUMBERED, self._size, **shape) for shape in shapes]
        typed: list[Shape] = [
            {kind: numbers}
            for kind in ("box", "polygon", "point")
            for numbers in getattr(prompts, kind)
        ]
        check_object_count(len(starts) + len(typed))
        starts += [make_start(UNNUMBERED, self._size, **shape) for shape in typed]
        labels = prompts.label * len(starts) if len(prompts.label) == 1 else prompts.label
        if labels and len(labels) != len(starts):
            raise InputError(
                f"{len(labels)} labels are given for {len(starts)} objects: "
                "give one for all, or one for each"
            )
        return [replace(s, label=name) for s, name in zip(starts, labels, strict=False)] or starts

    def _from_mask(self, path: Path) -> list[Start]:
        labels = read_labels(path, self._size)
        with error_context(path):
            boxes = _label_boxes(labels)
            if not boxes:
                raise InputError("the mask is empty: it marks no pixel as object")
            if len(boxes) == 1 and labels.all():
                raise InputError("the mask is one colour: it marks the whole frame as object")
        starts = []
        # Each in its own box, so that many objects on a large frame cost no more than one.
        for label, (rows, columns) in boxes.items():
            patch = np.equal(labels[rows, columns], label)
            outline = make_start(label, (patch.shape[1], patch.shape[0]), mask=patch).outline
            assert outline is not None
            window = outline.window
            window = replace(window, x=window.x + columns.start, y=window.y + rows.start)
            starts.append(Start(label, outline=replace(outline, window=window)))
        return starts

    def _file_of(self, index: int) -> str:
        folder = Path(self._source)
        paths = list_frames(folder, lambda _: None) if self._source and folder.is_dir() else []
        return paths[index].name if index < len(paths) else ""


def check_inputs(source: str, spec: PromptSpec, start: int = 0, every: int = 1) -> None:
    """Find what is wrong with a file or its prompts now, before any process is started."""
    with open_source(source, start=start, every=every, warn=lambda _: None) as opened:
        PromptSchedule(spec, start, opened.size, every=every, source=source)


def _label_boxes(labels: Array) -> dict[int, tuple[slice, slice]]:
    """As SciPy's `find_objects`, whose import takes longer than all the checks of a prompt."""
    begins = np.ones(labels.shape, bool)
    begins[:, 1:] = labels[:, 1:] != labels[:, :-1]
    runs = np.flatnonzero(begins)
    rows, lefts = np.divmod(runs, labels.shape[1])
    rights = lefts + np.diff(runs, append=labels.size)
    values = labels.ravel()[runs]
    found = [label for label in np.unique(values).tolist() if label]
    check_object_count(len(found))
    boxes = {}
    for label in found:
        own = values == label
        top, bottom = rows[own][[0, -1]].tolist()
        boxes[label] = slice(top, bottom + 1), slice(int(lefts[own].min()), int(rights[own].max()))
    return boxes


def _as_rough(command: Command) -> Command:
    if isinstance(command, Start) and command.outline is not None:
        return replace(command, outline=None, rough=command.outline)
    return command
