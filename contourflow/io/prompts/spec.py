"""The prompts that say where objects are. Importing it loads no image library."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, model_validator

from contourflow.limits import MAX_OBJECT_ID
from contourflow.settings.base import ConfigModel, LocatedPath

MAX_LABEL = 200


def _several(given: Any) -> Any:
    """One list of numbers stands for a list of such lists."""
    is_one = isinstance(given, list) and given and not isinstance(given[0], list | tuple)
    return [given] if is_one else given


Shapes = Annotated[tuple[tuple[float, ...], ...], BeforeValidator(_several)]
Labels = Annotated[
    tuple[Annotated[str, Field(min_length=1, max_length=MAX_LABEL)], ...],
    BeforeValidator(lambda given: [given] if isinstance(given, str) else given),
]
ObjectId = Annotated[int, Field(ge=1, le=MAX_OBJECT_ID)]


class Prompts(ConfigModel):
    """Objects marked on one frame. A mask has one for each label; the other shapes one each."""

    mask: LocatedPath | None = None
    annotations: LocatedPath | None = None  # LabelMe or COCO JSON.
    box: Shapes = ()
    polygon: Shapes = ()
    point: Shapes = ()
    label: Labels = ()  # One for all of those objects, or one for each, in the order of their ids.

    @model_validator(mode="after")
    def _labels_something(self) -> "Prompts":
        if self.label and not self.has_prompt:
            raise ValueError("`label` needs a mask, annotations, box, polygon or point")
        return self

    @property
    def has_prompt(self) -> bool:
        return any([self.mask, self.annotations, self.box, self.polygon, self.point])


class TimedPrompts(Prompts):
    """A mask's label corrects the object of that id, or starts it; other shapes are new objects.

    `id` names the one object that is marked, whatever its shape.
    """

    frame: int = Field(ge=0)
    id: ObjectId | None = None
    remove: tuple[ObjectId, ...] = ()

    @model_validator(mode="after")
    def _does_something(self) -> "TimedPrompts":
        if not (self.has_prompt or self.remove):
            raise ValueError("needs a mask, annotations, box, polygon, point or remove")
        return self


class PromptSpec(Prompts):
    """The prompts on the first frame, and all that comes later."""

    at: int | None = Field(default=None, ge=0)  # They mark this frame, and tracking goes both ways.
    later: tuple[TimedPrompts, ...] = ()
    prompts: LocatedPath | None = None  # A result folder's list, in place of all other prompts.
    detections: LocatedPath | None = None  # MOTChallenge text.
    min_score: float = 0.3  # Detections that score less are ignored.

    @model_validator(mode="after")
    def _fits_together(self) -> "PromptSpec":
        if self.at is not None and not self.has_prompt:
            raise ValueError("`at` needs a mask, annotations, box, polygon or point")
        if self.prompts and (self.has_prompt or self.later):
            raise ValueError("`prompts` holds every prompt, so give no other beside it")
        return self

    @property
    def starts_objects(self) -> bool:
        later = any(each.has_prompt for each in self.later)
        return self.has_prompt or later or any([self.detections, self.prompts])

    @property
    def input_files(self) -> list[Path]:
        paths = [path for each in (self, *self.later) for path in (each.mask, each.annotations)]
        return [path for path in (*paths, self.detections) if path is not None]
