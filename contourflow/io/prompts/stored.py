"""`prompts.json`: each prompt of a file's run with its frame, and the run's settings."""

import json
import math
from pathlib import Path
from typing import Any, Literal

import cv2
import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from contourflow.algorithms.arrays import Box, Mask
from contourflow.algorithms.outline import Outline
from contourflow.algorithms.window import Window
from contourflow.errors import InputError
from contourflow.io.output.description import Size, first_problem, read_versioned
from contourflow.io.output.layout import FORMAT, write_whole
from contourflow.io.rle import decode_runs, encode_runs
from contourflow.tracking.commands import Points, make_refinement, make_start
from contourflow.tracking.types import Command, Remove

# A `run` prompt acts on the run itself. The others are edits, and say which way they are tracked.
Scope = Literal["run", "forward", "both"]
_KEPT_REPLIES = 8


class _Stored(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Prompt(_Stored):
    """One object's shape on one frame, or its removal. A stored format: keys keep their names."""

    frame: int | None = Field(default=None, ge=0)  # None removes the object from every frame.
    id: int = Field(ge=0)  # 0 is numbered when its frame comes.
    scope: Scope
    size: Size  # Of that frame.
    remove: bool = False
    box: Box | None = None
    point: tuple[float, float] | None = None
    polygon: Points | None = None
    mask: str | None = None  # COCO's run lengths.
    include: Points = ()
    exclude: Points = ()

    @model_validator(mode="after")
    def _has_a_frame(self) -> "Prompt":
        if self.frame is None and (not self.remove or self.scope == "run"):
            raise ValueError("needs a frame")
        return self

    @staticmethod
    def of(command: Command, frame: int | None, size: Size, scope: Scope) -> "Prompt":
        fields: dict[str, Any] = {"frame": frame, "id": command.id, "scope": scope, "size": size}
        if isinstance(command, Remove):
            return Prompt(**fields, remove=True)
        if outline := command.outline or command.rough:
            fields["mask"] = _encode_outline(outline, size)
        if command.polygon is not None:
            fields["polygon"] = command.polygon.tolist()
        for key in ("box", "point", "include", "exclude"):
            fields[key] = getattr(command, key)
        return Prompt(**fields)

    @property
    def kind(self) -> str:
        kinds = ("remove", "mask", "box", "point", "polygon")
        return next((kind for kind in kinds if getattr(self, kind)), "points")

    @property
    def exact_mask(self) -> Mask | None:
        """The object's pixels, if they were given and need no outlining."""
        return None if self.include or self.exclude else self._mask()

    def command(self) -> Command:
        if self.remove:
            return Remove(self.id)
        if self.kind == "points":
            return make_refinement(self.id, self.size, self.include, self.exclude)
        shapes = self.model_dump(include={"box", "point", "polygon", "include", "exclude"})
        return make_start(self.id, self.size, mask=self._mask(), **shapes)

    def _mask(self) -> Mask | None:
        try:
            return None if self.mask is None else decode_runs(self.mask, self.size)
        except ValueError as error:
            raise InputError(f"object {self.id} on frame {self.frame}: {error}") from None


class PromptList(_Stored):
    launch: dict[str, Any] = {}  # As in a launch file, with one stream and none of its prompts.
    prompts: tuple[Prompt, ...] = ()  # In the order in which they were given.
    undone: tuple[Prompt, ...] = ()  # The last is redone first.
    reserved: tuple[tuple[int, int], ...] = ()  # After a frame, the run gives only ids above one.
    replies: dict[str, dict[str, int | None]] = {}  # To the latest requests, by their tokens.

    @property
    def edits(self) -> list[Prompt]:
        return [each for each in self.prompts if each.scope != "run"]

    @property
    def of_run(self) -> list[Prompt]:
        return [each for each in self.prompts if each.scope == "run"]

    def highest_reserved(self, frame: float = math.inf) -> int:
        return max((highest for after, highest in self.reserved if after < frame), default=0)

    def with_reply(self, token: str, reply: dict[str, int | None]) -> "PromptList":
        replies = [*self.replies.items(), (token, reply)][-_KEPT_REPLIES:]
        return self.model_copy(update={"replies": dict(replies)})

    def with_edit(self, prompt: Prompt) -> "PromptList":
        return self.model_copy(update={"prompts": (*self.prompts, prompt), "undone": ()})

    def with_run_prompts(self, prompts: list[Prompt]) -> "PromptList":
        """A frame that is tracked again after a restart adds nothing."""
        new = [each for each in prompts if each not in self.prompts]
        return self.model_copy(update={"prompts": (*self.prompts, *new)})

    def undo(self) -> "PromptList":
        edits = [at for at, each in enumerate(self.prompts) if each.scope != "run"]
        if not edits:
            raise InputError("there is nothing to undo")
        kept = list(self.prompts)
        undone = (*self.undone, kept.pop(edits[-1]))
        return self.model_copy(update={"prompts": tuple(kept), "undone": undone})

    def redo(self) -> "PromptList":
        if not self.undone:
            raise InputError("there is nothing to redo")
        prompts = (*self.prompts, self.undone[-1])
        return self.model_copy(update={"prompts": prompts, "undone": self.undone[:-1]})


def read_prompts(path: Path) -> PromptList:
    try:
        return PromptList.model_validate(read_versioned(path))
    except ValidationError as error:
        raise InputError(f"{path}: {first_problem(error)}") from None


def write_prompts(path: Path, prompts: PromptList) -> None:
    content = {"format": FORMAT} | prompts.model_dump(mode="json", exclude_defaults=True)
    write_whole(path, (json.dumps(content, indent=1) + "\n").encode(), sync=True)


def encode_mask(mask: Mask) -> str:
    x, y, width, height = cv2.boundingRect(mask.astype(np.uint8))
    return encode_runs(mask[y : y + height, x : x + width], (x, y), (mask.shape[1], mask.shape[0]))


def _encode_outline(outline: Outline, size: Size) -> str:
    x, y, width, height = outline.box
    (left, top), (right, bottom) = np.clip(
        [np.floor((x, y)), np.ceil((x + width, y + height))], 0, size
    ).astype(int)
    window = Window(float(left), float(top), 1.0, int(right - left), int(bottom - top))
    return encode_runs(outline.on(window) < 0, (int(left), int(top)), size)
