"""Puts a frame's objects together from the layers."""

import io
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import PIL.Image

from contourflow.algorithms.arrays import Array, Mask
from contourflow.io.digest import digest
from contourflow.io.edits.objects import object_of, overlap, stored_object, without_overlaps
from contourflow.io.edits.plan import END, FixedFrame, Pass, Plan
from contourflow.io.edits.store import RUN, LayerStore
from contourflow.io.output.description import Size
from contourflow.io.prompts.command_log import CommandLog
from contourflow.io.prompts.stored import Prompt
from contourflow.results import TrackedObject


@dataclass(frozen=True, slots=True)
class RejoinParams:
    """When tracking backwards from a correction has met the results that were there."""

    frames: int = 8  # They agree on so many in a row.
    share: float = 0.5  # Their 1 - IoU is under this share of what it was on the corrected frame,
    min_error: float = 0.1  # kept within these bounds.
    max_error: float = 0.25


PARAMS = RejoinParams()


class Agreement(NamedTuple):
    """How far back two layers have been compared."""

    frame: int
    streak: int = 0
    tolerance: float | None = None


Agreements = dict[tuple[int, str, str], Agreement]  # By object, forward and backward layer.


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
        found = stored_object(stored, self._size)
        if found.bbox is None or self._labels is None:
            return found
        (x, y, width, height), value = found.bbox, stored.get("mask_value", object_id)
        return replace(found, patch=self._labels[y : y + height, x : x + width] == value)


class Results:
    """The results of `log`, as far as the layers have been tracked."""

    def __init__(
        self,
        store: LayerStore,
        log: CommandLog,
        first: int,
        included: Collection[str] = (),
        agreements: Agreements | None = None,
    ) -> None:
        self._store, self._first, self.log = store, first, log
        self._agreements = {} if agreements is None else agreements
        objects = store.objects()
        self.first_frames = {each: frame for each, (frame, _) in objects.items()}
        self.plan = Plan(log, self.first_frames, first, included)
        self._given_labels = {e.id: e.label or None for e in log.edits if e.label is not None}
        self.labels = {each: label for each, (_, label) in objects.items()} | self._given_labels
        self._errors: dict[tuple[str | None, int, int], float] = {}

    @property
    def ids(self) -> list[int]:
        fixed = self.plan.fixed
        return sorted(each for each in {*self.first_frames, *fixed} if fixed.get(each, True))

    def fixed_frames(self, object_id: int) -> list[int]:
        plan = self.plan
        frames = {e.frame for e in (*plan.of_run, *plan.edits) if e.id == object_id}
        shown = {
            each for each in frames if each is not None and not plan.is_removed(object_id, each)
        }
        return sorted(shown | {first for first, _ in plan.removed.get(object_id, ())})

    def spans(self, object_id: int, first: int, last: int) -> Iterator[Span]:
        if object_id not in self.plan.fixed:
            yield Span(first, last, (RUN,))
            return
        # The frames between the removals.
        for gone, back in [*sorted(self.plan.removed[object_id]), (END + 1, END)]:
            until = min(last, gone - 1)
            for before, after in self.plan.gaps(object_id):
                if (not before or before.frame <= until) and (not after or after.frame > first):
                    for span in self._between(object_id, before, after):
                        if max(span.first, first) <= min(span.last, until):
                            yield replace(
                                span, first=max(span.first, first), last=min(span.last, until)
                            )
            first = max(first, back + 1)

    def recipe(self) -> list[tuple[int, int, str]]:
        """How these results depart from the run's own: first and last frames, each with a tag.

        Two results differ on a frame only if some tag covers it an odd number of times in both.
        """
        recipe = []
        for each in self.plan.fixed:
            listed = self._store.listed(each)
            recipe += [(*listed, f"{each}")] if listed else []
            for span in self.spans(each, self._first, END):
                if span.layers != (RUN,) or each in self._given_labels:
                    tag = digest([each, span.layers, span.lists_lost, self.labels.get(each)])
                    recipe.append((span.first, span.last, tag))
                elif listed:
                    recipe.append(
                        (max(span.first, listed[0]), min(span.last, listed[1]), f"{each}")
                    )
        # The order of a frame's edits decides who gets a pixel that two of them claim.
        for frame in {each.frame for each in self.plan.edits if each.frame is not None}:
            order = [each.id for each in self.plan.edits if each.frame == frame]
            recipe.append((frame, frame, digest(order)))
        return recipe

    def backward_end(self, job: Pass) -> int:
        """The earliest frame that a backward pass is needed for, as far as that is known."""
        return min(
            self._rejoined(each.id, before, after) or (before.frame if before else self._first)
            for each in job.prompts
            for before, after in self.plan.gaps(each.id)
            if after and after.backward == job.layer
        )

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
        objects, pending, is_edited = [], False, False
        for object_id in sorted({*layers[RUN].listed, *self.plan.fixed}):
            for span in self.spans(object_id, frame, frame):
                for name in set(span.layers) - layers.keys():
                    layers[name] = _LayerFrame(self._store, name, frame, size, with_masks)
                pending |= any(layers[name].record is None for name in span.layers)
                listing = [layers[n] for n in span.layers if object_id in layers[n].listed]
                seeing = [each for each in listing if each.listed[object_id]["bbox"]]
                if found := seeing or (listing if span.lists_lost else []):
                    objects.append(found[0].object(object_id))
                    if found[0] is not layers[RUN] or object_id in self._given_labels:
                        is_edited = True
                        objects[-1] = replace(objects[-1], label=self.labels.get(object_id))
        by_id = {each.id: each for each in objects}
        edits = [each for each in self.plan.edits if each.frame == frame]
        edits = [each for each in edits if not self.plan.is_removed(each.id, frame)]
        for edit in (each for each in edits if not each.remove):
            mask = edit.exact_mask
            if mask is None and outline and edit.id not in by_id:
                mask = outline(edit)
            if mask is not None:
                by_id[edit.id] = replace(object_of(edit.id, mask), label=self.labels.get(edit.id))
        marked = {each.id for each in self.plan.of_run if each.frame == frame} & by_id.keys()
        objects = list(by_id.values())
        if is_edited or edits:
            objects = without_overlaps(objects, [*sorted(marked), *(e.id for e in edits)], size)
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
        last = after.frame - 1 if after else END
        forward, backward = before and before.forward, after and after.backward
        if forward and backward and (met := self._rejoined(object_id, before, after)):
            yield Span(first, met, (forward,))
            yield Span(met + 1, last, (backward, forward))
        elif forward and backward:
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

    def _rejoined(
        self, object_id: int, before: FixedFrame | None, after: FixedFrame | None
    ) -> int | None:
        """The frame at which the pass back from `after` has met the one from `before`, if any."""
        if not (before and before.forward and after and after.backward and after.edit):
            return None
        key = object_id, before.forward, after.backward
        at = self._agreements.get(key, Agreement(after.frame + 1))
        # An edit without a number is of release 0.2, whose passes went all the way.
        while after.edit.number and at.streak < PARAMS.frames:
            if (frame := self._store.frame_before(after.backward, at.frame)) is None:
                break
            both = [_LayerFrame(self._store, name, frame, (0, 0), False) for name in key[1:]]
            if frame <= before.frame or both[0].record is None:
                break
            found = [each.object(object_id) for each in both if object_id in each.listed]
            error = 1 - overlap(*found) if len(found) == 2 else 1.0
            allowed = min(max(PARAMS.share * error, PARAMS.min_error), PARAMS.max_error)
            tolerance = at.tolerance or allowed
            # Where neither sees the object, they neither agree nor differ.
            is_seen = any(each.bbox for each in found)
            streak = at.streak + 1 if error <= tolerance else 0 if is_seen else at.streak
            at = self._agreements[key] = Agreement(frame, streak, tolerance)
        return at.frame if at.streak >= PARAMS.frames and at.frame > before.frame else None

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
            self._errors[key] = 1 - overlap(*found) if len(found) == 2 else 1.0
        return self._errors[key]
