"""Puts a frame's objects together from the layers."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np

from contourflow.algorithms.arrays import Array, Box, Mask
from contourflow.io.digest import digest
from contourflow.io.edits.objects import (
    BRIDGED_CONFIDENCE,
    bridged,
    object_of,
    smoothed,
    without_overlaps,
)
from contourflow.io.edits.parts import END, EditedObject, between
from contourflow.io.edits.plan import Plan
from contourflow.io.edits.spans import Comparisons, LayerFrame, Span, Spans
from contourflow.io.edits.store import RUN, LayerStore
from contourflow.io.output.description import Size
from contourflow.io.prompts.command_log import CommandLog
from contourflow.io.prompts.stored import Prompt
from contourflow.limits import MAX_OBJECTS
from contourflow.results import TrackedObject

Layers = Callable[[str], LayerFrame]  # Of one frame, by name.


@dataclass(frozen=True, slots=True, eq=False)
class MergedFrame:
    objects: list[TrackedObject]
    fixed: list[int]  # The objects that the user marked on this frame.
    pending: bool  # Whether a layer has yet to reach it.
    time: float | None  # None if no layer has this frame.
    skipped: str | None  # Why, if a stage failed on it.


class Results:
    """The results of `log`, as far as the layers have been tracked."""

    def __init__(
        self,
        store: LayerStore,
        log: CommandLog,
        first: int,
        included: Collection[str] = (),
        comparisons: Comparisons | None = None,
    ) -> None:
        self._store, self._first, self.log = store, first, log
        objects = store.objects()
        self.first_frames = {each: frame for each, (frame, _) in objects.items()}
        self.plan = plan = Plan(log, self.first_frames, first, included)
        self.spans = Spans(store, plan, first, {} if comparisons is None else comparisons)
        own = {each: label for each, (_, label) in objects.items()}
        self.labels = dict(own)
        self._holders = defaultdict(set)  # By track of the run: the edited ids with a part of it.
        # An id stays listed, as lost, from its first part to its last.
        self._listed: dict[int, range] = {}
        for object_id, edited in plan.objects.items():
            if parts := [each for each in edited.parts if each.start is not None]:
                self._listed[object_id] = range(parts[0].start or 0, parts[-1].start or 0)
                tracks = sorted((each.track for each in parts), key=object_id.__ne__)
                self.labels[object_id] = next(filter(None, map(own.get, tracks)), None)
            for part in parts:
                self._holders[part.track].add(object_id)
        self.labels |= plan.labels
        self.ids = sorted(self.first_frames.keys() - plan.objects.keys() | self._listed.keys())
        # A long file has thousands of ids, of which a frame has few.
        reach = [(at, *_reach(plan.objects[at], listed)) for at, listed in self._listed.items()]
        self._reach = np.array(reach, np.int64).reshape(-1, 3).T
        # They take the store's version, since a layer may have come to the frame meanwhile.
        self._bridge_end = lru_cache(2 * MAX_OBJECTS)(self._stored)
        radius = max((each.radius for each in plan.objects.values()), default=0)
        self._boxes = lru_cache(4 * radius + 1)(self._full_boxes)

    def is_automatic(self, track: int) -> bool:
        """Whether a detector or motion started it."""
        first = self.first_frames.get(track)
        prompts = [each for each in self.plan.of_run if each.id in (track, 0) and not each.remove]
        return first is not None and not any(each.new or each.frame == first for each in prompts)

    def fixed_frames(self, object_id: int) -> list[int]:
        plan, edited = self.plan, self.plan.objects.get(object_id)
        frames = {e.frame for e in plan.edits if e.id == object_id}
        frames |= {e.frame for e in plan.of_run if self._holds(object_id, e)}
        shown = {
            each for each in frames if each is not None and not plan.is_removed(object_id, each)
        }
        return sorted(shown | {first for first, _ in (edited.removed if edited else ())})

    def track_at(self, object_id: int, frame: int) -> int:
        """The id that the run itself gave it there."""
        edited = self.plan.objects.get(object_id)
        return edited.parts_in(frame, frame)[0].track if edited else object_id

    def confidences(self, object_id: int, frames: range, bridges: bool = True) -> Array:
        """Rows of a frame that lists it and a confidence, which is NaN where it is lost."""
        spans = self.spans.of(object_id, frames.start, frames.stop - 1)
        found = np.vstack([np.empty((0, 2)), *(self._confidences(s) for s in spans)])
        edited, is_lost = self.plan.objects.get(object_id), np.isnan(found[:, 1])
        filled = [
            (frame, BRIDGED_CONFIDENCE)
            for first, last in map(between, edited.bridges if edited and bridges else ())
            for frame in range(first, min(last + 1, frames.stop))
            if frame in frames and not self.plan.is_removed(object_id, frame)
        ]
        found = np.vstack([found[~is_lost], np.reshape(filled, (-1, 2)), found[is_lost]])
        return found[np.unique(found[:, 0], return_index=True)[1]]

    def recipe(self) -> list[tuple[int, int, str]]:
        """How these results depart from the run's own: first and last frames, each with a tag.

        Two results differ on a frame only if some tag covers it an odd number of times in both.
        """
        recipe, listed_in_run, run_last = [], cache(self._store.listed), self._store.span(RUN)[1]
        for each, edited in self.plan.objects.items():
            label, margin = self.labels.get(each), edited.radius
            recipe += [(*listed, f"{each}")] if (listed := listed_in_run(each)) else []
            for span in self.spans.of(each, self._first, END):
                # A smoothed box depends on the frames around it.
                shape = (span.first, span.last, margin, run_last) if margin else ()
                tag = digest([each, span.sources, span.lists_lost, label, *shape])
                if [layer for layer, _ in span.sources] != [RUN]:
                    recipe.append((max(span.first - margin, 0), min(span.last + margin, END), tag))
                elif listed := listed_in_run(track := span.sources[0][1]):
                    tag = f"{each}" if self._is_unchanged(each, track) else tag
                    first, last = max(span.first, listed[0]), min(span.last, listed[1])
                    recipe.append((max(first - margin, 0), last + margin, tag))
            if lost := self._listed.get(each):
                recipe.append((lost.start, lost.stop - 1, digest([each, label, edited.removed])))
            for gap in edited.bridges:
                ends = [s.sources for n in gap if n is not None for s in self.spans.of(each, n, n)]
                recipe.append((*between(gap), digest([each, label, edited.removed, gap, ends])))
        # The order of a frame's edits decides who gets a pixel that two of them claim.
        for frame in {each.frame for each in self.plan.edits if each.frame is not None}:
            order = [each.id for each in self.plan.edits if each.frame == frame]
            recipe.append((frame, frame, digest(order)))
        return recipe

    def record(self, frame: int) -> dict[str, Any] | None:
        """The layers' own entries under their present ids: quick, and with no bridges."""
        layers, objects = self._layers(frame, (0, 0), False), []
        record = layers(RUN).record
        for object_id in self._candidates(frame, layers):
            if found := self._source(object_id, frame, layers):
                layer, at = layers(found[0]), found[1]
                objects.append(layer.listed[at] | {"id": object_id})
                record = record or layer.record
        return record and record | {"objects": objects}

    def on(
        self,
        frame: int,
        size: Size,
        outline: Callable[[Prompt], Mask] | None = None,
        with_masks: bool = True,
    ) -> MergedFrame:
        """`outline` stands in for the pass of a box or a click that has not been tracked yet."""
        used: dict[str, LayerFrame] = {}
        layers = self._layers(frame, size, with_masks, used)
        by_id, pending, may_overlap = {}, False, False
        for object_id in self._candidates(frame, layers):
            for span in self.spans.of(object_id, frame, frame):
                pending |= any(layers(name).record is None for name, _ in span.sources)
            found = source = self._source(object_id, frame, layers)
            tracked = source and layers(source[0]).object(source[1])
            is_missing = not ((tracked and tracked.bbox) or self.plan.is_removed(object_id, frame))
            if is_missing and (stand_in := self._stand_in(object_id, frame, size, bool(source))):
                tracked, found = stand_in, None
            if tracked:
                if not (found and found[0] == RUN and self._is_unchanged(object_id, found[1])):
                    tracked = replace(tracked, id=object_id, label=self.labels.get(object_id))
                by_id[object_id] = tracked
                may_overlap |= bool(tracked.bbox) and not (found and found[0] == RUN)
        by_id = {each.id: each for each in self._smoothed(list(by_id.values()), frame)}
        edits = [each for each in self.plan.edits if each.frame == frame]
        edits = [each for each in edits if not self.plan.is_removed(each.id, frame)]
        for edit in (each for each in edits if not each.remove):
            mask = edit.exact_mask
            if mask is None and outline and not (edit.id in by_id and by_id[edit.id].bbox):
                mask = outline(edit)
            if mask is not None:
                by_id[edit.id] = replace(object_of(edit.id, mask), label=self.labels.get(edit.id))
        prompts = [each for each in self.plan.of_run if each.frame == frame]
        marked = {at for at in by_id if any(self._holds(at, each) for each in prompts)}
        objects = list(by_id.values())
        if may_overlap or edits:
            objects = without_overlaps(objects, [*sorted(marked), *(e.id for e in edits)], size)
        records = [each.record for each in used.values() if each.record]
        return MergedFrame(
            sorted(objects, key=lambda each: each.id),
            sorted(marked | {each.id for each in edits}),
            pending,
            records[0]["time"] if records else None,
            next((each["skipped"] for each in records if "skipped" in each), None),
        )

    def _layers(
        self, frame: int, size: Size, with_masks: bool, used: dict[str, LayerFrame] | None = None
    ) -> Layers:
        return partial(self._layer, {} if used is None else used, frame, size, with_masks)

    def _layer(
        self, used: dict[str, LayerFrame], frame: int, size: Size, with_masks: bool, name: str
    ) -> LayerFrame:
        if name not in used:
            used[name] = LayerFrame(self._store, name, frame, size, with_masks)
        return used[name]

    def _candidates(self, frame: int, layers: Layers) -> list[int]:
        ids, first, last = self._reach
        found = set(ids[(first <= frame) & (frame <= last)].tolist())
        for track in layers(RUN).listed:
            found |= self._holders.get(track, set()) if track in self.plan.objects else {track}
        return sorted(found)

    def _source(self, object_id: int, frame: int, layers: Layers) -> tuple[str, int] | None:
        for span in self.spans.of(object_id, frame, frame):
            listing = [(name, at) for name, at in span.sources if at in layers(name).listed]
            seeing = [(name, at) for name, at in listing if layers(name).listed[at]["bbox"]]
            return next(iter(seeing or listing * span.lists_lost), None)
        return None

    def _full_boxes(self, frame: int, _version: int) -> dict[int, Box]:
        objects = (self.record(frame) or {}).get("objects", ())
        return {e["id"]: e.get("full_bbox") or e["bbox"] for e in objects if e["bbox"]}

    def _smoothed(self, objects: list[TrackedObject], frame: int) -> Iterator[TrackedObject]:
        radii = {e.id: self.plan.objects[e.id].radius for e in objects if e.id in self.plan.objects}
        most, version = max(radii.values(), default=0), self._store.version
        near = [(n, self._boxes(frame + n, version)) for n in range(-most, most + 1) if most]
        for each in objects:
            radius = radii.get(each.id, 0) if each.bbox else 0
            boxes = {n: at[each.id] for n, at in near if abs(n) <= radius and each.id in at}
            if radius and 0 in boxes:
                each = replace(each, full_bbox=smoothed(boxes, radius))
            yield each

    def _stored(self, object_id: int, frame: int, _version: int) -> dict[str, Any] | None:
        layers = self._layers(frame, (0, 0), False)
        source = self._source(object_id, frame, layers)
        return source and layers(source[0]).listed[source[1]]

    def _stand_in(
        self, object_id: int, frame: int, size: Size, is_listed: bool
    ) -> TrackedObject | None:
        """For an object that no layer sees."""
        edited = self.plan.objects.get(object_id)
        if edited and (gap := edited.bridge_over(frame)):
            version = self._store.version
            ends = {at: self._bridge_end(object_id, at, version) for at in gap if at is not None}
            if len(seen := {at: e for at, e in ends.items() if e and e["bbox"]}) == len(ends):
                return bridged(seen, frame, size)
        if not is_listed and frame in self._listed.get(object_id, ()):
            return TrackedObject(object_id, "lost", 0.0, frame_size=size, identity=0.5)
        return None

    def _confidences(self, span: Span) -> Array:
        rows = (self._store.confidences(*each, span.first, span.last) for each in span.sources)
        found = np.array([row for layer in rows for row in layer], float).reshape(-1, 2)
        return found[~np.isnan(found[:, 1]) | span.lists_lost]

    def _is_unchanged(self, object_id: int, track: int) -> bool:
        """Whether the run's own entries of that track need no other id or label."""
        edited = self.plan.objects.get(object_id)
        is_whole = edited is None or (len(edited.parts) == 1 and not edited.radius)
        return object_id == track and is_whole and object_id not in self.plan.labels

    def _holds(self, object_id: int, prompt: Prompt) -> bool:
        return self.track_at(object_id, prompt.frame or 0) == prompt.id


def _reach(edited: EditedObject, listed: range) -> tuple[int, int]:
    """The first and last frames on which it may be listed, although the run lists no part of it."""

    def stretches() -> Iterator[tuple[int, int]]:
        yield listed.start, listed.stop - 1
        yield from map(between, edited.bridges)
        for part in edited.parts:
            if any(part.marks.values()):
                yield part.first, part.last
            elif part.lead:
                yield part.lead.back_to, part.lead.frame or 0

    firsts, lasts = zip(*stretches(), strict=True)
    return min(firsts), max(lasts)
