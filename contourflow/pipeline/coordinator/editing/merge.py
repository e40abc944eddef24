"""Puts a frame's objects together from the layers."""

import io
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import cv2
import numpy as np
import PIL.Image

from contourflow.algorithms.arrays import Array, Mask
from contourflow.algorithms.outline import Outline, centroid_of, trace_contours
from contourflow.io.output.description import Size
from contourflow.io.prompts.stored import Prompt, PromptList
from contourflow.pipeline.coordinator.editing.plan import FixedFrame, Plan
from contourflow.pipeline.coordinator.editing.store import RUN, LayerStore
from contourflow.results import TrackedObject


@dataclass(frozen=True, slots=True)
class Span:
    """On these frames an object comes from the first layer that sees it, or else that lists it."""

    first: int
    last: int
    layers: tuple[str, ...]
    lists_lost: bool = True


@dataclass(frozen=True, slots=True, eq=False)
class MergedFrame:
    objects: list[TrackedObject]
    fixed: list[int]  # The objects that the user marked on this frame.
    pending: bool  # Whether a layer has yet to reach it.
    time: float | None  # None if no layer has this frame.
    skipped: str | None  # Why, if a stage failed on it.


class _LayerFrame:
    def __init__(
        self, store: LayerStore, layer: str, frame: int, size: Size, with_masks: bool = True
    ) -> None:
        self._with_masks = with_masks
        self._store, self._layer, self._frame, self._size = store, layer, frame, size
        self.record = store.record(layer, frame)
        self.listed = {each["id"]: each for each in (self.record or {}).get("objects", ())}

    @cached_property
    def _labels(self) -> Array | None:
        png = self._store.mask(self._layer, self._frame) if self._with_masks else None
        return None if png is None else np.asarray(PIL.Image.open(io.BytesIO(png)))

    def object(self, object_id: int) -> TrackedObject:
        stored = self.listed[object_id]
        found = _stored_object(stored, self._size)
        if found.bbox is None or self._labels is None:
            return found
        (x, y, width, height), value = found.bbox, stored.get("mask_value", object_id)
        return replace(found, patch=self._labels[y : y + height, x : x + width] == value)


class Results:
    """The results of `prompts`, as far as the layers have been tracked."""

    def __init__(self, store: LayerStore, prompts: PromptList, first: int) -> None:
        self._store, self._first, self._of_run = store, first, prompts.of_run
        objects = store.objects()
        self.labels = {object_id: label for object_id, (_, label) in objects.items()}
        self.plan = Plan(prompts, {each: frame for each, (frame, _) in objects.items()}, first)
        self._errors: dict[tuple[str | None, int, int], float] = {}

    @property
    def ids(self) -> list[int]:
        fixed = self.plan.fixed
        return sorted(each for each in {*self.labels, *fixed} if fixed.get(each, True))

    def fixed_frames(self, object_id: int) -> list[int]:
        frames = {each.frame for each in self._of_run if each.id == object_id}
        frames |= {each.frame for each in self.plan.fixed.get(object_id, ()) if each.edit}
        return sorted(frame for frame in frames if frame is not None)

    def spans(self, object_id: int, first: int, last: int) -> Iterator[Span]:
        if object_id not in self.plan.fixed:
            yield Span(first, last, (RUN,))
            return
        for before, after in self.plan.gaps(object_id):
            if (before is None or before.frame <= last) and (after is None or after.frame > first):
                for span in self._between(object_id, before, after):
                    span = replace(span, first=max(span.first, first), last=min(span.last, last))
                    if span.first <= span.last:
                        yield span

    def on(
        self,
        frame: int,
        size: Size,
        outline: Callable[[Prompt], Mask] | None = None,
        with_masks: bool = True,
    ) -> MergedFrame:
        """`outline` stands in for the pass of a box or a click that has not been tracked yet.

        Without masks it is quicker, and pixels are filled from contours.
        """
        layers = {RUN: _LayerFrame(self._store, RUN, frame, size, with_masks)}
        objects, pending = [], False
        for object_id in sorted({*layers[RUN].listed, *self.plan.fixed}):
            for span in self.spans(object_id, frame, frame):
                for name in set(span.layers) - layers.keys():
                    layers[name] = _LayerFrame(self._store, name, frame, size, with_masks)
                pending |= any(layers[name].record is None for name in span.layers)
                listing = [layers[n] for n in span.layers if object_id in layers[n].listed]
                seeing = [each for each in listing if each.listed[object_id]["bbox"]]
                if found := seeing or (listing if span.lists_lost else []):
                    objects.append(found[0].object(object_id))
        by_id = {each.id: each for each in objects}
        edits = [each for each in self.plan.edits if each.frame == frame]
        for edit in (each for each in edits if not each.remove):
            if (mask := edit.exact_mask) is not None:
                by_id[edit.id] = object_of(edit.id, mask)
            elif outline and edit.id not in by_id:
                by_id[edit.id] = object_of(edit.id, outline(edit))
        for object_id in by_id.keys() & self.plan.fixed.keys():
            by_id[object_id] = replace(by_id[object_id], label=self.labels.get(object_id))
        marked = {each.id for each in self._of_run if each.frame == frame} & by_id.keys()
        objects = list(by_id.values())
        if self.plan.fixed:
            objects = _without_overlaps(objects, [*sorted(marked), *(e.id for e in edits)], size)
        records = [each.record for each in layers.values() if each.record]
        return MergedFrame(
            sorted(objects, key=lambda each: each.id),
            sorted(marked | {each.id for each in edits}),
            pending,
            records[0]["time"] if records else None,
            next((each["skipped"] for each in records if "skipped" in each), None),
        )

    def _between(
        self, object_id: int, before: FixedFrame | None, after: FixedFrame | None
    ) -> Iterator[Span]:
        """From one fixed frame up to the next."""
        first = before.frame if before else self._first
        last = after.frame - 1 if after else sys.maxsize
        forward, backward = before and before.forward, after and after.backward
        if forward and backward:
            assert before is not None and after is not None
            # Each pass is right where it starts, and its error is known at the other fixed frame.
            # If errors grow evenly, they are equal at this fraction of the way.
            ahead = self._error(object_id, forward, after)
            behind = self._error(object_id, backward, before)
            fraction = behind / (ahead + behind) if ahead + behind else 0.5
            cut = min(first + int(fraction * (after.frame - first)), last)
            yield Span(first, first, (forward,))
            yield Span(first + 1, cut, (forward, backward))
            yield Span(cut + 1, last, (backward, forward))
        elif forward:
            yield Span(first, last, (forward,))
        elif backward:
            yield Span(first + (before is not None), last, (backward,), lists_lost=before is None)

    def _error(self, object_id: int, layer: str, fixed: FixedFrame) -> float:
        """1 - IoU, between a layer's object and the fixed one. It is 0 until both are there."""
        assert fixed.forward is not None
        key = layer, object_id, fixed.frame
        if key not in self._errors:
            both = [
                _LayerFrame(self._store, n, fixed.frame, (0, 0)) for n in (layer, fixed.forward)
            ]
            if any(each.record is None for each in both):
                return 0.0
            found = [each.object(object_id) for each in both if object_id in each.listed]
            self._errors[key] = 1 - _overlap(*found) if len(found) == 2 else 1.0
        return self._errors[key]


def object_of(object_id: int, mask: Mask) -> TrackedObject:
    """An object with exactly these pixels."""
    size = mask.shape[1], mask.shape[0]
    found = _with_pixels(TrackedObject(object_id, "tracked", 1.0, frame_size=size), 0, 0, mask)
    if found.bbox is None:
        return found
    contours = [np.clip(each, 0, size) for each in trace_contours(Outline.of_mask(mask))]
    return replace(found, contours=contours, velocity=(0.0, 0.0), full_bbox=found.bbox)


def _stored_object(stored: dict[str, Any], size: Size) -> TrackedObject:
    """An object of a record, with its pixels filled from its contours."""
    values = {each.name: stored[each.name] for each in fields(TrackedObject) if each.name in stored}
    values = {name: tuple(v) if isinstance(v, list) else v for name, v in values.items()}
    if stored["bbox"]:
        x, y, width, height = stored["bbox"]
        values["contours"] = [np.array(each, np.float64) for each in stored["contours"] or ()]
        # OpenCV puts whole numbers at pixels' centres, and takes 4 bits of a fraction here.
        rings: Any = [np.int32(np.round((c - (x + 0.5, y + 0.5)) * 16)) for c in values["contours"]]
        values["patch"] = (
            cv2.fillPoly(np.zeros((height, width), np.uint8), rings, (1,), shift=4) > 0
        )
    return TrackedObject(**values, frame_size=size)


def _with_pixels(tracked: TrackedObject, left: int, top: int, pixels: Mask) -> TrackedObject:
    x, y, width, height = cv2.boundingRect(np.ascontiguousarray(pixels).view(np.uint8))
    if not width:
        return TrackedObject(
            tracked.id, "lost", 0.0, frame_size=tracked.frame_size, label=tracked.label
        )
    patch = np.ascontiguousarray(pixels[y : y + height, x : x + width])
    column, row = centroid_of(patch)
    return replace(
        tracked,
        bbox=(left + x, top + y, width, height),
        centroid=(left + x + column + 0.5, top + y + row + 0.5),
        area=int(np.count_nonzero(patch)),
        patch=patch,
    )


def _without_overlaps(
    objects: list[TrackedObject], marked: list[int], size: Size
) -> list[TrackedObject]:
    """A pixel goes to the object that was marked last on this frame, or else the most confident."""
    rank = {object_id: number for number, object_id in enumerate(marked)}
    taken, kept = np.zeros(size[::-1], bool), []
    for each in sorted(objects, key=lambda each: (-rank.get(each.id, -1), -each.confidence)):
        if each.bbox is not None and each.patch is not None:
            x, y, width, height = each.bbox
            region, patch = taken[y : y + height, x : x + width], each.patch
            if (region & patch).any():
                each = _with_pixels(each, x, y, patch & ~region)
            region |= patch
        kept.append(each)
    return kept


def _overlap(one: TrackedObject, other: TrackedObject) -> float:
    if one.bbox is None or other.bbox is None:
        return 0.0
    size = tuple(
        max(box[axis] + box[axis + 2] for box in (one.bbox, other.bbox)) for axis in (0, 1)
    )
    first, second = (replace(each, frame_size=(size[0], size[1])).mask for each in (one, other))
    return int((first & second).sum()) / max(int((first | second).sum()), 1)
