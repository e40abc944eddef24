"""From a prompt to the object's first outline."""

import hashlib
import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import cv2
import numpy as np

from contourflow.algorithms.arrays import Array, Image
from contourflow.algorithms.geometry.affine import transform_points
from contourflow.algorithms.geometry.boxes import size_of
from contourflow.algorithms.inference import has_onnxruntime
from contourflow.algorithms.initialisation.prompt_cues import PromptKind
from contourflow.algorithms.initialisation.prompt_segmenter import (
    POINT_SCALES,
    PromptSegmenter,
    point_window,
    prompt_window,
)
from contourflow.algorithms.outline import Outline, signed_distance
from contourflow.algorithms.window import View, Window, crop, recrop
from contourflow.errors import InputError
from contourflow.models.cache import has_extra
from contourflow.models.sam.crop import Crop, pixel_window, with_context
from contourflow.models.sam.network import Label, load_sam
from contourflow.models.sam.prompts import Click, Proposal, SamPrompter
from contourflow.models.sam.refinement import clicked_part
from contourflow.settings import Settings
from contourflow.tracking.outlining.parts import with_part
from contourflow.tracking.types import Command, Cut, Remove, Start

log = logging.getLogger(__name__)

Size = tuple[int, int]

POLYGON_CELLS = 192 * 192
AROUND_POINT_CELLS = 800 * 800
SUBPIXEL_BITS = 4
MAX_VIEW_CELLS = 1920 * 1080
# Around a box, enough for the segmenter's first window.
CONTEXT_FRACTION = 0.6
DETECTED_SIDE_PX = 320  # A detector's boxes are many, so SAM sees them smaller than a user's.
MIN_DETECTED_PX = 128  # In a smaller box of a detector, the built-in net is as good as SAM.
SMALL_PX = 48  # In a smaller one still, its coarse grid is as good as both.
CACHED_ANSWERS = 32


@dataclass(frozen=True, slots=True, eq=False)
class FirstOutline:
    outline: Outline
    confidence: float  # The estimate of its IoU; 1 for an outline that the user gave.
    view: View | None = None  # Shows its surroundings. An outline that is given needs none.
    region: Outline | None = None  # The box or polygon, if the object may fill more of it.
    guessed: bool = False  # Whether motion should correct it over the next frames.
    crop: Crop | None = None  # What SAM saw of it.


def group_prompts(commands: Iterable[Command]) -> dict[int, list[Start]]:
    """For each id, the last start with a shape, if any, and then the clicks that follow it."""
    prompts: dict[int, list[Start]] = {}
    for command in commands:
        if isinstance(command, Remove):
            prompts.pop(command.id, None)
        elif command.has_shape:
            prompts[command.id] = [command]
        else:
            prompts.setdefault(command.id, []).append(command)
    return prompts


def click_model(settings: Settings) -> str:
    """What outlines a click that is given while a graph runs: "sam" or "builtin"."""
    if settings.prompt.model == "auto":
        return "sam" if has_extra() and has_onnxruntime() else "builtin"
    return settings.prompt.model


def wants_sam(settings: Settings, start: Start) -> bool:
    """Of a prompt that is given while a graph runs."""
    if start.point or start.include or start.exclude:
        return click_model(settings) == "sam"
    return start.box is not None and settings.prompt.model == "sam"


@cache
def sam_loads(settings: Settings) -> bool:
    """A user who has not asked for SAM can do without it, as on a machine with no network."""
    try:
        load_sam(settings.levelset.backbone)
    except InputError as error:
        if settings.prompt.model == "sam":
            raise
        log.warning("the built-in net outlines clicks: %s", error)
        return False
    return True


class Initialiser:
    """Outlines one object's prompts. Unless `uses_sam` is given, `prompt.model` decides.

    A feed's loop passes False, and then also gets quick outlines of what was found for it.

    A frame is run again with all its prompts after each click, so the latest answers are kept.
    """

    def __init__(self, settings: Settings, uses_sam: bool | None = None) -> None:
        self._settings = settings
        self._uses_sam = settings.prompt.model == "sam" if uses_sam is None else uses_sam
        self._is_live = uses_sam is False
        self._answers: dict[bytes, list[FirstOutline]] = {}

    @cached_property
    def _builtin(self) -> PromptSegmenter:
        return PromptSegmenter()

    @cached_property
    def _sam(self) -> SamPrompter:
        return SamPrompter(load_sam(self._settings.levelset.backbone))

    @cached_property
    def _with_sam(self) -> "Initialiser":
        return Initialiser(self._settings, uses_sam=True)

    def cuts(self, starts: Sequence[Start], size: Size) -> dict[str, Cut]:
        first = starts[0]
        if _clicks(starts) or (self._uses_sam and first.point is not None):
            window = pixel_window((0, 0, *size), size, MAX_VIEW_CELLS)
        elif first.outline is not None:
            return {}
        elif self._uses_sam and first.box is not None:
            window = pixel_window(with_context(first.box, CONTEXT_FRACTION), size, MAX_VIEW_CELLS)
        else:
            window = outlining_window(first, prompt_region(first, size), size)
        return {f"prompt {first.id}": Cut(window)}

    def outline(
        self,
        starts: Sequence[Start],
        views: Mapping[str, View],
        size: Size,
        current: Outline | None = None,
    ) -> FirstOutline:
        """`current` is the object's outline on this frame, which starts without a shape change.

        The id 0 is for what a detector or motion has found.
        """
        return self._candidates(starts, views, size, current)[0]

    def preview(
        self, image: Image, starts: Sequence[Start], current: Outline | None = None
    ) -> list[FirstOutline]:
        """The outline on `image`. After a single click, other candidates follow."""
        if any(map(self.previews_better, starts)):
            return self._with_sam.preview(image, starts, current)
        size, starts = (image.shape[1], image.shape[0]), [replace(each, id=1) for each in starts]
        views = {key: crop(image, cut.window) for key, cut in self.cuts(starts, size).items()}
        return self._candidates(starts, views, size, current)

    def previews_better(self, start: Start) -> bool:
        """Whether `preview` uses SAM where `outline` does not, so that its pixels must be kept."""
        return not self._uses_sam and wants_sam(self._settings, start) and sam_loads(self._settings)

    def _candidates(
        self,
        starts: Sequence[Start],
        views: Mapping[str, View],
        size: Size,
        current: Outline | None,
    ) -> list[FirstOutline]:
        first, view = starts[0], views.get(f"prompt {starts[0].id}")
        given = first.outline if first.has_shape else current
        if view is None:
            assert given is not None
            return [FirstOutline(given, 1.0)]
        key = _digest(view.pixels, view.window, size)
        if given is not None:
            key, found = _digest(key, given.phi, given.window), [FirstOutline(given, 1.0, view)]
        else:
            rough = () if first.rough is None else (first.rough.phi, first.rough.window)
            key = _digest(key, first.box, first.point, first.polygon, not first.id, *rough)
            found = self._answers.get(key) or self._keep(key, self._from_shape(first, view, size))
        for click, label in _clicks(starts):
            key = _digest(key, click, label)
            found = self._answers.get(key) or self._keep(
                key, [self._refined(found[0], view, click, label, size)]
            )
        return found

    def _keep(self, key: bytes, found: list[FirstOutline]) -> list[FirstOutline]:
        if len(self._answers) >= CACHED_ANSWERS:
            self._answers.clear()
        self._answers[key] = found
        return found

    def _from_shape(self, start: Start, view: View, size: Size) -> list[FirstOutline]:
        region = prompt_region(start, size)
        proposals: list[Proposal] = []
        if self._uses_sam and start.point is not None:
            proposals = self._sam.from_click(view, start.point)
        elif self._uses_sam and start.box is not None and start.id:
            proposals = [self._sam.from_box(view, start.box)]
        elif self._uses_sam and start.box is not None and max(start.box[2:]) >= MIN_DETECTED_PX:
            proposals = [self._sam.from_box(view, start.box, side_px=DETECTED_SIDE_PX)]
        found = [
            FirstOutline(outline, each.confidence, view, crop=each.mask.crop)
            for each in proposals
            if (outline := each.mask.outline()).area_px2
        ]
        return found or self._from_builtin(start, region, view, size)

    def _from_builtin(
        self, start: Start, region: Outline | None, view: View, size: Size
    ) -> list[FirstOutline]:
        seen = recrop(view, outlining_window(start, region, size))
        if region is not None:
            kind: PromptKind = "rough" if start.box is None else "box"
            quick = not start.id and (self._is_live or size_of(region.box) < SMALL_PX)
            found = [self._builtin.from_region(seen, kind, region, size, quick)]
        else:
            assert start.point is not None
            found = self._builtin.from_point(seen, start.point, size)
        return [FirstOutline(*each, view, region, guessed=True) for each in found]

    def _refined(
        self, first: FirstOutline, view: View, click: Click, label: Label, size: Size
    ) -> FirstOutline:
        if self._uses_sam:
            mask = clicked_part(self._sam, view, first.outline, click, label, first.crop)
            part, first = mask.outline(), replace(first, crop=mask.crop)
        else:
            part = self._from_builtin(Start(0, point=click), None, view, size)[0].outline
        outline = with_part(first.outline, part, click, adds=label == Label.OBJECT)
        return replace(first, outline=outline, region=None, guessed=False)


def _clicks(starts: Sequence[Start]) -> list[tuple[Click, Label]]:
    return [
        (click, label)
        for start in starts
        for clicks, label in ((start.include, Label.OBJECT), (start.exclude, Label.BACKGROUND))
        for click in clicks
    ]


def _digest(*values: object) -> bytes:
    digest = hashlib.sha256()
    for value in values:
        digest.update(value.tobytes() if isinstance(value, np.ndarray) else repr(value).encode())
    return digest.digest()


def prompt_region(start: Start, size: tuple[int, int]) -> Outline | None:
    """The region that a start marks. A point marks none."""
    if start.box is not None:
        x, y, width, height = start.box
        corners = np.array([[x, y], [x + width, y], [x + width, y + height], [x, y + height]])
        return _polygon_outline(corners, size)
    if start.polygon is not None:
        return _polygon_outline(start.polygon, size)
    return start.outline or start.rough


def outlining_window(start: Start, region: Outline | None, size: tuple[int, int]) -> Window:
    """What must be seen to outline a start that gives no exact outline."""
    if region is not None:
        return prompt_window(region, size)
    assert start.point is not None
    return point_window(start.point, max(POINT_SCALES) * min(size), AROUND_POINT_CELLS)


def _polygon_outline(corners: Array, size: tuple[int, int]) -> Outline:
    low, high = np.maximum(corners.min(axis=0), 0), np.minimum(corners.max(axis=0), size)
    margin = 0.03 * float((high - low).max())
    (x, y), (width, height) = low - margin, high - low + 2 * margin
    window = Window.over((x, y, width, height), POLYGON_CELLS)
    cells = np.clip(transform_points(window.cell_from_frame, corners), -1e6, 1e6)
    fixed_point = np.round(cells * 2**SUBPIXEL_BITS).astype(np.int32)
    inside = np.zeros(window.shape, np.uint8)
    cv2.fillPoly(inside, [fixed_point], (1,), shift=SUBPIXEL_BITS)
    return Outline(window, signed_distance((inside > 0) & window.within(size)))
