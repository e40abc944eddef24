"""The entries of the command log. They are a stored format, so their keys keep their names."""

from dataclasses import replace
from itertools import chain, repeat
from typing import Any, Literal

import cv2
import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, model_validator

from contourflow.algorithms.arrays import Box, Mask
from contourflow.algorithms.outline import Outline
from contourflow.algorithms.window import Window
from contourflow.errors import InputError
from contourflow.io.output.description import Size
from contourflow.io.prompts.spec import MAX_LABEL
from contourflow.io.rle import decode_runs, encode_runs
from contourflow.tracking.commands import Points, make_refinement, make_start, rescale
from contourflow.tracking.types import Command, Remove
from contourflow.zones import Ground, IgnoredRegion, Line, Zone, ZoneSet, check_ground, stretched
from contourflow.zones.ground import Scale
from contourflow.zones.model import points_of

# A `run` prompt acts on the run itself. The others are edits, and say which way they are tracked.
Scope = Literal["run", "forward", "backward", "both"]
SHAPES = ("box", "point", "polygon", "mask", "include", "exclude")
Gap = tuple[int | None, int | None]  # The frames on either side. None is an end of the file.
Region = Zone | Line | IgnoredRegion


class Stored(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Entry(Stored):
    """Something that the user did."""

    number: int = 0  # Rises along the log. 0 if it came with the launch, or from release 0.2.
    final: bool = False  # It was undone too late to be dropped, or it reverses such an entry.


class Prompt(Entry):
    """One object's shape on one frame, or its removal."""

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
    label: str | None = None  # None keeps the object's label, and an empty one clears it.
    rough: bool = False  # The mask is from an earlier frame.
    new: bool = False  # It gave the object its id.
    automatic: bool = False  # A detector or motion started the object.
    onward: bool = False  # A removal that also covers the prompts on later frames.
    back_to: int = 0  # The earliest frame of a `backward` edit.
    previous: "Prompt | None" = None  # The object before this, for `undo` of a `run` prompt.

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
        for key in ("box", "point", "include", "exclude", "label"):
            fields[key] = getattr(command, key)
        return Prompt(**fields)

    @staticmethod
    def checked(
        object_id: int,
        frame: int,
        size: Size,
        *,
        refines: bool = False,
        label: object = None,
        **shapes: ArrayLike | None,
    ) -> "Prompt":
        """From a user's arguments. If it `refines`, its points change the outline that is there."""
        label = None if label is None else checked_label(label)
        if refines:
            start = make_refinement(object_id, size, shapes.get("include"), shapes.get("exclude"))
        else:
            start = make_start(object_id, size, **shapes)
        label = label if object_id else label or None
        prompt = Prompt.of(replace(start, outline=None, label=label), frame, size, "run")
        if start.outline is None:
            return prompt
        # The pixels themselves, since an outline would round a very large mask.
        given = np.asarray(shapes["mask"])
        pixels = given > 0.5 if given.dtype.kind == "f" else given != 0
        return prompt.model_copy(update={"mask": encode_mask(pixels)})

    @property
    def kind(self) -> str:
        kinds = ("remove", "mask", "box", "point", "polygon")
        return next((kind for kind in kinds if getattr(self, kind)), "points")

    @property
    def exact_mask(self) -> Mask | None:
        """The object's pixels, if they were given and need no outlining."""
        return None if self.include or self.exclude else self._mask()

    def command(self, size: Size | None = None) -> Command:
        """For a frame of `size`, by default its own."""
        if self.remove:
            return Remove(self.id)
        if self.kind == "points":
            start = make_refinement(self.id, self.size, self.include, self.exclude)
        else:
            shapes = self.model_dump(include=set(SHAPES) - {"mask"})
            start = make_start(self.id, self.size, mask=self._mask(), **shapes)
        if self.rough:
            start = replace(start, outline=None, rough=start.outline)
        return resized(replace(start, label=self.label, automatic=self.automatic), self.size, size)

    def _mask(self) -> Mask | None:
        try:
            return None if self.mask is None else decode_runs(self.mask, self.size)
        except ValueError as error:
            raise InputError(f"object {self.id} on frame {self.frame}: {error}") from None


class IdentityEdit(Entry):
    """It changes which outlines an id names, or its label, and tracks nothing."""

    kind: Literal["merge", "split", "swap", "trim", "label", "bridge", "smooth"]
    id: int = Field(ge=1)
    other: int = Field(default=0, ge=0)  # A merge ends it, and a split starts it.
    # From each of these frames on, the two ids exchange all that they have.
    cuts: tuple[NonNegativeInt, ...] = ()
    gaps: tuple[Gap, ...] = ()  # Of a bridge, in order.
    radius: int = Field(default=0, ge=0, le=10_000)  # In frames, for smoothing the full box.
    label: str | None = None
    frame: int | None = None  # Where the user made it. On a feed, a label holds from there on.

    @model_validator(mode="after")
    def _has_two_ids(self) -> "IdentityEdit":
        if self.other == self.id:
            raise ValueError("names one id twice")
        return self


Edit = Prompt | IdentityEdit


class Hindsight(Stored):
    """What a second look at a file's run has decided. The user's edits apply to the outcome."""

    last: int = -1  # The run had got to this frame,
    count: int = 0  # and the log to this number.
    edits: tuple[Edit, ...] = ()

    @property
    def highest_id(self) -> int:
        return max((e.other for e in self.edits if isinstance(e, IdentityEdit)), default=0)


class Places(Entry):
    """All zones, lines and ignored regions from one frame on, and the ground."""

    frame: int = Field(default=0, ge=0)
    regions: ZoneSet
    # For each of `listed(regions)`, the size of frame that it refers to. None until a frame comes.
    sizes: tuple[Size | None, ...] = ()
    ground: Ground | None = None
    scale: Scale | None = None  # If the ground was made from one.

    @property
    def calibration(self) -> dict[str, Any]:
        """As in a launch file."""
        key, table = ("scale", self.scale) if self.scale else ("ground", self.ground)
        return {key: table.model_dump(mode="json", exclude_defaults=True)} if table else {}

    def with_calibration(self, ground: Any, scale: Any) -> "Places":
        """From the tables of a launch file."""
        ground, scale = check_ground(ground, scale=scale), scale and Scale.model_validate(scale)
        return self.model_copy(update={"ground": ground, "scale": scale})

    def at(self, size: Size) -> ZoneSet:
        """In the pixels of a frame of `size`."""
        sizes = chain((each or size for each in self.sizes), repeat(size))
        scaled = {
            kind: tuple(stretched(each, next(sizes), size) for each in regions)
            for kind, regions in self.regions
            if kind in ("zones", "lines", "ignore")
        }
        return self.regions.model_copy(update=scaled)

    def with_regions(self, regions: ZoneSet, size: Size | None) -> "Places":
        """Those that have not moved keep their size of frame, and the others get `size`."""
        known = dict(zip(map(_shape, listed(self.regions)), self.sizes, strict=False))
        sizes = tuple(known.get(_shape(each)) or size for each in listed(regions))
        return self.model_copy(update={"regions": regions, "sizes": sizes})


def checked_label(label: object) -> str:
    if not (isinstance(label, str) and len(label) <= MAX_LABEL):
        raise InputError(f"a label must be text of at most {MAX_LABEL} characters")
    return label


def listed(regions: ZoneSet) -> list[Region]:
    return [*regions.zones, *regions.lines, *regions.ignore]


def resized(command: Command, drawn_on: Size, size: Size | None) -> Command:
    if size is None or size == drawn_on:
        return command
    return rescale(command, (size[0] / drawn_on[0], size[1] / drawn_on[1]))


def encode_mask(mask: Mask) -> str:
    x, y, width, height = cv2.boundingRect(mask.astype(np.uint8))
    return encode_runs(mask[y : y + height, x : x + width], (x, y), (mask.shape[1], mask.shape[0]))


def _shape(region: Region) -> tuple[object, ...]:
    return type(region), points_of(region)


def _encode_outline(outline: Outline, size: Size) -> str:
    x, y, width, height = outline.box
    (left, top), (right, bottom) = np.clip(
        [np.floor((x, y)), np.ceil((x + width, y + height))], 0, size
    ).astype(int)
    window = Window(float(left), float(top), 1.0, int(right - left), int(bottom - top))
    inside = outline.on(window) < 0 if right > left and bottom > top else np.zeros((0, 0), bool)
    return encode_runs(inside, (int(left), int(top)), size)
