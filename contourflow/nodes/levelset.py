"""The level-set stage: moves each contour from its predicted place to the object's edge."""

from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from contourflow.algorithms.outline import Outline
from contourflow.algorithms.portable import portable
from contourflow.algorithms.region import search_window
from contourflow.algorithms.rivalry import NO_CLAIM, compete
from contourflow.algorithms.segmenter import Evidence, Segmenter, Sight
from contourflow.algorithms.starts.outliner import Outliner
from contourflow.algorithms.window import View, Window, recut
from contourflow.nodes.forces import make_segmenter
from contourflow.nodes.hints import first_outline, hinted_region, outlining_window
from contourflow.nodes.placements import Placement, placements_of
from contourflow.nodes.ports import Remove, Start, Tick, Track
from contourflow.nodes.presence import followed_track, judge, lost_track, next_usual_area
from contourflow.nodes.rehearsal import rehearse
from contourflow.nodes.stage import Cut, Ports, Stage

# In confidence, when a jump that the search found is weighed against staying put.
SEARCH_ADVANTAGE = 0.03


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


class _Attempt(NamedTuple):
    placement: Placement
    sight: Sight
    evidence: Evidence


State = dict[int, Followed]


class LevelSetStage(Stage[State]):
    inputs = ("tracks", "motions", "commands")
    optional_inputs = ("predictions", "proposals")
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
        cuts: dict[str, Cut] = {}
        for track in tracks:
            for placement in placements_of(track, inputs, self.method):
                cuts |= placement.cuts(self.method.detail)
        for start in starts:
            region = hinted_region(start, tick.size)
            if start.outline is None:
                cuts[f"hint {start.id}"] = Cut(outlining_window(start, region, tick.size))
            if region is not None:
                window = self._first_window(region, tick)
                cuts[f"now {start.id}"] = Cut(window.refined(self.method.detail))
        return cuts

    def step(self, state: State | None, inputs: Ports) -> tuple[State, dict[str, Any]]:
        known = state or {}
        tracks, starts = _apply_commands(inputs)
        tried = [self._best_attempt(track, known[track.id], inputs) for track in tracks]
        attempts = [attempt for attempt in tried if attempt]
        claims = compete(
            [each.sight.window for each in attempts],
            [each.evidence.log_odds for each in attempts],
            [each.placement.track.status != "lost" for each in attempts],
        )
        results = {track.id: (track, known[track.id]) for track in tracks}
        for (placement, sight, evidence), claim in zip(attempts, claims, strict=True):
            attempt = _Attempt(placement, sight, replace(evidence, log_odds=claim))
            results[placement.track.id] = self._conclude(attempt, known[placement.track.id], inputs)
        results |= {start.id: self._begin(start, inputs) for start in starts}
        ids = sorted(results)
        return {n: results[n][1] for n in ids}, {"tracks": tuple(results[n][0] for n in ids)}

    def _best_attempt(self, track: Track, followed: Followed, inputs: Ports) -> _Attempt | None:
        attempts = []
        for placement in placements_of(track, inputs, self.method):
            sight = placement.sight(inputs, followed.keyframe.view)
            evidence = self.method.assess(followed.model, sight)
            log_odds = np.where(sight.in_frame, evidence.log_odds, np.float32(NO_CLAIM))
            attempts.append(_Attempt(placement, sight, replace(evidence, log_odds=log_odds)))

        def merit(attempt: _Attempt) -> float:
            placement, sight, evidence = attempt
            confidence = self.method.confidence(
                followed.model, sight, evidence, evidence.log_odds > 0
            )
            return confidence + SEARCH_ADVANTAGE * placement.motion.searched

        return max(attempts, key=merit) if len(attempts) > 1 else next(iter(attempts), None)

    def _first_window(self, outline: Outline, tick: Tick) -> Window:
        return search_window(outline.box, tick.size, None, self.method.cells, self.method.finest_px)

    def _conclude(
        self, attempt: _Attempt, followed: Followed, inputs: Ports
    ) -> tuple[Track, Followed]:
        tick: Tick = inputs["tick"]
        placement, sight, evidence = attempt
        track, motion = placement.track, placement.motion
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
            keyframe = Keyframe(tick.index, placement.view(inputs), outline, model)
        usual_area_px2 = next_usual_area(followed.usual_area_px2, area_px2, verdict, tick.elapsed)
        found = followed_track(track, verdict, outline, sight.window, motion, tick)
        return found, Followed(model, keyframe, usual_area_px2)

    def _begin(self, start: Start, inputs: Ports) -> tuple[Track, Followed]:
        tick: Tick = inputs["tick"]
        views, region = inputs["views"], hinted_region(start, tick.size)
        around = views.get(f"hint {start.id}")
        outline = start.outline or first_outline(start, region, around, self.outliner, tick.size)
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
            rng=partial(tick.rng, "levelset", start.id),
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
