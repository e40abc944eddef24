"""The level-set stage: moves each contour from its predicted place to the object's edge."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from contourflow.algorithms.affine import move_box
from contourflow.algorithms.outline import Outline
from contourflow.algorithms.portable import portable
from contourflow.algorithms.region import search_window
from contourflow.algorithms.rivalry import compete
from contourflow.algorithms.segmenter import Evidence, Segmenter, Sight
from contourflow.algorithms.starts.outliner import Outliner
from contourflow.algorithms.window import View, Window, recut, regrid
from contourflow.nodes.forces import make_segmenter
from contourflow.nodes.hints import first_outline, hinted_region, outlining_window
from contourflow.nodes.ports import Motion, Remove, Start, Tick, Track
from contourflow.nodes.presence import followed_track, judge, lost_track, next_usual_area
from contourflow.nodes.rehearsal import rehearse
from contourflow.nodes.stage import Cut, Ports, Stage

# More objects than this share their cells, down to a least share each.
OBJECTS_AT_FULL_DETAIL = 3
LEAST_DETAIL_SHARE = 0.25


@portable
class Keyframe:
    """The last good look at an object, from which it is picked up again after a loss."""

    index: int
    view: View
    outline: Outline
    model: Any


@portable
class Followed:
    model: Any
    keyframe: Keyframe
    usual_area_px2: float


State = dict[int, Followed]


class LevelSetStage(Stage[State]):
    inputs = ("tracks", "motions", "commands")
    optional_inputs = ("proposals",)
    outputs = ("tracks",)

    @cached_property
    def method(self) -> Segmenter:
        return make_segmenter(self.settings)

    @cached_property
    def outliner(self) -> Outliner:
        return Outliner()

    def prepare(self) -> None:
        rehearse(self)

    def cuts(self, inputs: Ports) -> dict[str, Cut]:
        tick: Tick = inputs["tick"]
        tracks, starts = _apply_commands(inputs)
        cuts = {}
        for track in tracks:
            motion = inputs["motions"][track.id].matrix
            window = self._window(track, inputs).refined(self.method.detail)
            cuts[f"now {track.id}"] = Cut(window)
            if track.status != "lost":
                cuts[f"before {track.id}"] = Cut(window, "previous", motion)
        for start in starts:
            if start.outline is None:
                cuts[f"hint {start.id}"] = Cut(outlining_window(start, tick.size))
            if (region := hinted_region(start, tick.size)) is not None:
                window = self._first_window(region, tick)
                cuts[f"now {start.id}"] = Cut(window.refined(self.method.detail))
        return cuts

    def step(self, state: State | None, inputs: Ports) -> tuple[State, dict[str, Any]]:
        known = state or {}
        tracks, starts = _apply_commands(inputs)
        sights = [self._sight(track, known[track.id], inputs) for track in tracks]
        readings = [
            self.method.assess(known[track.id].model, sight)
            for track, sight in zip(tracks, sights, strict=True)
        ]
        claims = compete(
            [sight.window for sight in sights],
            [np.where(s.in_frame, e.log_odds, -8) for s, e in zip(sights, readings, strict=True)],
            [track.status != "lost" for track in tracks],
        )
        results = [
            self._conclude(track, known[track.id], sight, replace(reading, log_odds=claim), inputs)
            for track, sight, reading, claim in zip(tracks, sights, readings, claims, strict=True)
        ]
        results += [self._begin(start, inputs) for start in starts]
        results.sort(key=lambda pair: pair[0].id)
        return {track.id: followed for track, followed in results}, {
            "tracks": tuple(track for track, _ in results)
        }

    def _window(self, track: Track, inputs: Ports) -> Window:
        box = move_box(inputs["motions"][track.id].matrix, (track.whole or track.outline).box)
        share = min(max(OBJECTS_AT_FULL_DETAIL / len(inputs["tracks"]), LEAST_DETAIL_SHARE), 1)
        cells, finest_px = round(self.method.cells * share), self.method.finest_px
        return search_window(box, inputs["tick"].size, track.region, cells, finest_px)

    def _first_window(self, outline: Outline, tick: Tick) -> Window:
        return search_window(outline.box, tick.size, None, self.method.cells, self.method.finest_px)

    def _sight(self, track: Track, followed: Followed, inputs: Ports) -> Sight:
        tick: Tick = inputs["tick"]
        motion = inputs["motions"][track.id].matrix
        window = self._window(track, inputs)
        now: View = inputs["views"][f"now {track.id}"]
        if track.status == "lost":
            old = followed.keyframe.view
            before = regrid(old.pixels, old.window, now.window, motion)
        else:
            before = inputs["views"][f"before {track.id}"].pixels
        return Sight(
            window=window,
            pixels=now.pixels,
            before=before,
            motion=motion,
            predicted=track.outline.on(window, motion),
            restored=track.whole and track.whole.on(window, motion),
            in_frame=window.within(tick.size),
            rng=tick.rng("levelset", track.id),
        )

    def _conclude(
        self, track: Track, followed: Followed, sight: Sight, evidence: Evidence, inputs: Ports
    ) -> tuple[Track, Followed]:
        tick: Tick = inputs["tick"]
        motion: Motion = inputs["motions"][track.id]
        outline = self.method.evolve(sight, evidence)
        inside = (outline.on(sight.window) < 0) & sight.in_frame
        confidence = self.method.confidence(followed.model, sight, evidence, inside)
        area_px2 = int(np.count_nonzero(inside)) * sight.window.cell_px**2
        at_edge = _at_edge(outline, tick.size)
        verdict = judge(track, motion, confidence, area_px2 / followed.usual_area_px2, at_edge)
        keyframe = followed.keyframe
        if verdict.status == "lost":
            lost = lost_track(track, verdict, keyframe.outline, keyframe.index)
            return lost, replace(followed, model=keyframe.model)

        outline = outline.trimmed()
        model = self.method.learn(followed.model, sight, evidence, inside, verdict.trusted)
        if verdict.exemplary:
            keyframe = Keyframe(tick.index, inputs["views"][f"now {track.id}"], outline, model)
        usual_area_px2 = next_usual_area(followed.usual_area_px2, area_px2, verdict, tick.elapsed)
        found = followed_track(track, verdict, outline, sight.window, motion, tick)
        return found, Followed(model, keyframe, usual_area_px2)

    def _begin(self, start: Start, inputs: Ports) -> tuple[Track, Followed]:
        tick: Tick = inputs["tick"]
        views, region = inputs["views"], hinted_region(start, tick.size)
        around = views.get(f"hint {start.id}")
        outline = start.outline or first_outline(start, around, self.outliner, tick.size)
        window = self._first_window(region or outline, tick)
        view = views.get(f"now {start.id}") or recut(around, window.refined(self.method.detail))
        sight = Sight(
            window=window,
            pixels=view.pixels,
            before=view.pixels,
            motion=np.eye(3),
            predicted=outline.on(window),
            restored=region.on(window) if region and not start.outline else None,
            in_frame=window.within(tick.size),
            rng=tick.rng("levelset", start.id),
            guessed=start.outline is None,
        )
        model = self.method.start(sight)
        track = Track(
            start.id, "tracked", 1.0, outline, tick.index, tick.index, keyframe=tick.index
        )
        keyframe = Keyframe(tick.index, view, outline, model)
        return track, Followed(model, keyframe, max(outline.area_px2, 1.0))


def _at_edge(outline: Outline, size: tuple[int, int]) -> bool:
    x, y, width, height = outline.box
    return min(x, y, size[0] - x - width, size[1] - y - height) < outline.window.cell_px


def _apply_commands(inputs: Ports) -> tuple[list[Track], list[Start]]:
    """The tracks that go on as they are, and the starts. The last word on an id counts."""
    last = {each.id: each for each in (*inputs.get("proposals", ()), *inputs["commands"])}
    starts = [command for command in last.values() if not isinstance(command, Remove)]
    return [track for track in inputs["tracks"] if track.id not in last], starts
