"""Which layers an object comes from, frame by frame."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import PIL.Image

from contourflow.algorithms.arrays import Array
from contourflow.io.edits.objects import overlap, stored_object
from contourflow.io.edits.parts import END, FixedFrame, Source
from contourflow.io.edits.plan import Pass, Plan
from contourflow.io.edits.store import RUN, LayerStore
from contourflow.io.output.description import Size
from contourflow.results import TrackedObject


@dataclass(frozen=True, slots=True)
class RejoinParams:
    """When tracking backwards from a correction has met the results that were there."""

    frames: int = 8  # They agree on so many in a row.
    share: float = 0.5  # Their 1 - IoU is under this share of what it was on the corrected frame,
    min_error: float = 0.1  # kept within these bounds.
    max_error: float = 0.25


PARAMS = RejoinParams()


class Comparison(NamedTuple):
    """How far back two layers have been compared."""

    frame: int
    streak: int = 0
    tolerance: float | None = None


Comparisons = dict[tuple[Source, Source], Comparison]  # By forward and backward source.


@dataclass(frozen=True, slots=True)
class Span:
    """On these frames an object comes from the first source that sees it, or else that lists it."""

    first: int
    last: int
    sources: tuple[Source, ...]
    lists_lost: bool = True


class LayerFrame:
    """Without masks it is quicker, and pixels are filled from contours."""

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
        return stored_object(stored, self._size, self._labels if stored["bbox"] else None)


class Spans:
    def __init__(self, store: LayerStore, plan: Plan, first: int, comparisons: Comparisons) -> None:
        self._store, self._plan, self._first, self._comparisons = store, plan, first, comparisons
        self._errors: dict[tuple[Source, Source | None, int], float] = {}

    def of(self, object_id: int, first: int, last: int) -> Iterator[Span]:
        if (edited := self._plan.objects.get(object_id)) is None:
            yield Span(first, last, ((RUN, object_id),))
            return
        # The frames between the removals.
        for gone, back in [*sorted(edited.removed), (END + 1, END)]:
            for part in edited.parts_in(first, min(last, gone - 1)):
                since, until = max(first, part.first), min(last, gone - 1, part.last)
                for before, after in part.gaps():
                    if (not before or before.frame <= until) and (not after or after.frame > since):
                        for span in self._between(before, after):
                            ends = max(span.first, since), min(span.last, until)
                            if ends[0] <= ends[1]:
                                yield Span(*ends, span.sources, span.lists_lost)
            first = max(first, back + 1)

    def backward_end(self, job: Pass) -> int:
        """The earliest frame that a backward pass is needed for, as far as that is known."""
        assert job.end is not None
        if job.prompts[0].scope == "backward":
            return job.end
        return min(
            self._rejoined(before, after) or (before.frame if before else self._first)
            for edited in self._plan.objects.values()
            for part in edited.parts
            for before, after in part.gaps()
            if after and after.backward and after.backward[0] == job.layer
        )

    def _between(self, before: FixedFrame | None, after: FixedFrame | None) -> Iterator[Span]:
        """From one fixed frame up to the next."""
        first = before.frame if before else self._first
        last = after.frame - 1 if after else END
        forward, backward = before and before.forward, after and after.backward
        if forward and backward and (met := self._rejoined(before, after)):
            yield Span(first, met, (forward,))
            yield Span(met + 1, last, (backward, forward))
        elif forward and backward:
            assert before is not None and after is not None
            # Each pass is right where it starts, and its error is known at the other fixed frame.
            # If errors grow evenly, they are equal at this fraction of the way.
            ahead, behind = self._error(forward, after), self._error(backward, before)
            fraction = behind / (ahead + behind) if ahead + behind else 0.5
            cut = min(first + int(fraction * (after.frame - first)), last)
            yield Span(first, first, (forward,))
            yield Span(first + 1, cut, (forward, backward))
            yield Span(cut + 1, last, (backward, forward))
        elif forward:
            yield Span(first, last, (forward,))
        elif after and backward:
            first = max(first + (before is not None), after.back_to)
            yield Span(first, last, (backward,), lists_lost=before is None)

    def _rejoined(self, before: FixedFrame | None, after: FixedFrame | None) -> int | None:
        """The frame at which the pass back from `after` has met the one from `before`, if any."""
        if not (before and before.forward and after and after.backward and after.edit):
            return None
        key = before.forward, after.backward
        at = self._comparisons.get(key, Comparison(after.frame + 1))
        # An edit without a number is of release 0.2, whose passes went all the way.
        while after.edit.number and at.streak < PARAMS.frames:
            frame = self._store.frame_before(after.backward[0], at.frame)
            if frame is None or frame <= before.frame:
                break
            if (found := self._objects(key, frame, with_masks=False)) is None:
                break
            error = 1 - overlap(*found) if len(found) == 2 else 1.0
            allowed = min(max(PARAMS.share * error, PARAMS.min_error), PARAMS.max_error)
            tolerance = at.tolerance or allowed
            # Where neither sees the object, they neither agree nor differ.
            is_seen = any(each.bbox for each in found)
            streak = at.streak + 1 if error <= tolerance else 0 if is_seen else at.streak
            at = self._comparisons[key] = Comparison(frame, streak, tolerance)
        return at.frame if at.streak >= PARAMS.frames and at.frame > before.frame else None

    def _error(self, source: Source, fixed: FixedFrame) -> float:
        """1 - IoU, between a source's object and the fixed one. It is 0 until both are there."""
        assert fixed.forward is not None
        key = source, fixed.forward, fixed.frame
        if key not in self._errors:
            if (found := self._objects((source, fixed.forward), fixed.frame)) is None:
                return 0.0
            self._errors[key] = 1 - overlap(*found) if len(found) == 2 else 1.0
        return self._errors[key]

    def _objects(
        self, sources: tuple[Source, Source], frame: int, with_masks: bool = True
    ) -> list[TrackedObject] | None:
        """Those that are listed. None if a layer has yet to reach the frame."""
        both = [(LayerFrame(self._store, n, frame, (0, 0), with_masks), at) for n, at in sources]
        if any(layer.record is None for layer, _ in both):
            return None
        return [layer.object(at) for layer, at in both if at in layer.listed]
