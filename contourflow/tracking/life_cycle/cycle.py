"""The one life cycle of all objects: each frame's measurements go through it in turn.

Each target has a log-odds that it exists (`existence`), and one that it is still itself
(`following`, `recognition`). Tentative, in view, lost and ended follow from the two.
"""

from collections.abc import Collection, Sequence
from dataclasses import field, replace

from contourflow.algorithms.geometry.boxes import (
    bottom_of,
    iou,
)
from contourflow.algorithms.portable import portable
from contourflow.algorithms.scene.model import SceneView
from contourflow.settings import Settings
from contourflow.tracking.life_cycle.existence import (
    LIFE,
    has_ended,
    hit,
    miss,
    went_unnamed,
)
from contourflow.tracking.life_cycle.following import follow_outline, use_match
from contourflow.tracking.life_cycle.matching import Matcher
from contourflow.tracking.life_cycle.memory import DOUBT, TRAIL_FRAMES, after_frame, with_sample
from contourflow.tracking.life_cycle.population import SILENT_S, Population
from contourflow.tracking.life_cycle.recognition import recognise
from contourflow.tracking.life_cycle.starts import add_target, begin
from contourflow.tracking.life_cycle.target import CERTAIN, NEVER_S, Target, probability
from contourflow.tracking.measurement import Measurement, Source
from contourflow.tracking.outlines import shared_area
from contourflow.tracking.types import Restored, Start, StreamOptions, Tick


@portable
class Beliefs:
    targets: dict[int, Target] = field(default_factory=dict)
    next_key: int = 1
    gone: tuple[Target, ...] = ()  # Just ended, for late measurements.
    silent_s: dict[Source, float] = field(default_factory=dict)
    period_s: float = NEVER_S  # Between the last two frames.
    has_started: bool = False  # Whether `auto.mode=once` has had its turn.
    unlabelled: int = 0  # Things that travelled through the view, and that no detector named.
    overfull_at: int | None = None  # The first frame with too many objects to start them all.


class LifeCycle(Population):
    """One frame's decisions. It changes copies, and `finish` gives them for the next frame."""

    def __init__(
        self,
        before: Beliefs,
        settings: Settings,
        tick: Tick,
        options: StreamOptions,
        scene: SceneView,
        starting: Collection[Source],
    ) -> None:
        super().__init__(tick, scene, settings, options, starting)
        self._before, self.next_key, self.had_started = before, before.next_key, before.has_started
        self.silent_s = {source: s + self.step_s for source, s in before.silent_s.items()}
        for key, target in before.targets.items():
            self.targets[key] = target.predicted(tick.elapsed_s, self.step_s, scene.camera_motion)
            if scene.changed:
                self.change(key, first=None, usual=None, lately=None, earlier=())
            if tick.elapsed_s > max(SILENT_S, 4 * before.period_s) and not target.stationary:
                self._interrupt(key, tick.elapsed_s)

    def keep(self, ids: Collection[int]) -> None:
        """Forget the objects that the user has removed."""
        self.targets = {k: t for k, t in self.targets.items() if t.id is None or t.id in ids}

    def judge(self, key: int, measurement: Measurement) -> float:
        return Matcher(self.targets, self.tick.size).log_odds(key, replace(measurement, owner=key))

    def observe_prompt(self, start: Start, measurement: Measurement) -> None:
        """A prompt is certain. A correction keeps what is known, but for the place and the look."""
        assert measurement.outline is not None
        box, key = measurement.box, self.keys.get(start.id)
        if key is None:
            for n, other in list(self.targets.items()):
                if other.existence < CERTAIN and self._is_marked(n, measurement):
                    self.drop(n)
            key = add_target(self, box, LIFE.sure if start.automatic else CERTAIN)
            self.change(key, id=start.id, origin="motion" if start.automatic else "user")
        self.move_to(key, box)
        self.targets[key] = self.targets[key].as_prompted(box, start, LIFE.sure)
        self.show(key, measurement, measurement.outline, in_contact=False)
        self.change(key, start_outline=measurement.outline.trimmed())
        for restored in self.tick.restored or ():
            if restored.id == start.id:
                self._restore(key, restored)

    def observe_outlines(self, measurements: dict[int, Measurement]) -> None:
        """By key. Each was followed from a last outline, and may have slipped to something else."""
        odds = {k: self.judge(k, m) for k, m in measurements.items() if m.colours is not None}
        for key, measurement in measurements.items():
            follow_outline(self, key, measurement, odds.get(key))

    def observe(
        self, source: Source, measurements: Sequence[Measurement], index: int, begins: bool = True
    ) -> None:
        """One run of a source, on the frame `index`. Without `begins` it finds nothing new."""
        silent_s, self.silent_s[source] = self.silent_s.get(source, NEVER_S), 0.0
        # After a silence no next run can be counted on, so this one must do.
        is_lone = silent_s > SILENT_S + LIFE.run_s and source in ("detector", "flow")
        run_s = min(silent_s, LIFE.run_s)
        measurements = [each for each in measurements if not self._is_gone(each)]
        # A match that is too weak to bring an object back must not move it either.
        least = {
            key: DOUBT - self.prior(key, is_followed=False)
            for key in self.keys.values()
            if self.targets[key].lost_s > SILENT_S / 2 * (not self.targets[key].left)
        }
        matches = Matcher(self.targets, self.tick.size).assign(measurements, least)
        for key, (at, log_odds) in matches.items():
            hit(self, key, measurements[at], run_s, probability(log_odds))
        # A user who seldom gives boxes may list the new objects only.
        if not is_lone or self.options.classes:
            for key in sorted(self.targets.keys() - matches.keys()):
                miss(self, key, source, index, run_s)
        for key in sorted(matches, key=lambda key: -bottom_of(self.targets[key].box)):
            use_match(self, key, measurements[matches[key][0]], matches[key][1])
        taken = {at for at, _ in matches.values()}
        for at, each in enumerate(measurements):
            is_free = each.owner is None or (each.owner in matches and not each.is_part)
            if begins and is_free and at not in taken:
                begin(self, each, run_s, is_lone)

    def finish(self, has_regions: bool) -> Beliefs:
        """End what has ended. `has_regions` if moving regions were looked for on this frame."""
        before, gone = self._before, list(self._before.gone)
        for key in self.targets:
            self.targets[key] = with_sample(self, key)
        recognise(self, LIFE.sure / 2 if self.starting else LIFE.unconfirmed)
        for key in self.targets:
            self.targets[key] = after_frame(self, key, has_regions)
        ended = [key for key in self.targets if has_ended(self, key)]
        unnamed = sum(went_unnamed(self, self.targets[key]) for key in ended)
        for key in ended:
            gone.append(self.targets[key])
            self.drop(key)
        is_first_overflow = self.is_overfull and before.overfull_at is None
        recent = self.tick.index - TRAIL_FRAMES
        return replace(
            before,
            targets=self.targets,
            next_key=self.next_key,
            gone=tuple(each for each in gone if each.trail and each.trail[-1][0] > recent),
            silent_s=self.silent_s,
            period_s=self.tick.elapsed_s or before.period_s,
            has_started=before.has_started or self.has_started,
            unlabelled=before.unlabelled + unnamed,
            overfull_at=self.tick.index if is_first_overflow else before.overfull_at,
        )

    def _is_marked(self, key: int, prompt: Measurement) -> bool:
        """Boxes of one narrow object may overlap little, but its outlines do."""
        own, marked = self.shown[key].outline if key in self.shown else None, prompt.outline
        is_inside = own and marked and shared_area(own, marked) > own.area_px2 / 2
        return iou(self.targets[key].box, prompt.box) > LIFE.same_iou / (2 if is_inside else 1)

    def _interrupt(self, key: int, gap_s: float) -> None:
        """Nothing was seen for a while, so what is at a target's place now may be a newcomer."""
        if gap_s > self.times.lost_seconds and self.targets[key].existence < CERTAIN:
            self.drop(key)
        else:
            self.change(key, lost_s=self.targets[key].lost_s + min(gap_s, SILENT_S), risk=1.0)

    def _restore(self, key: int, restored: Restored) -> None:
        source: Source = "detector" if restored.origin == "detector" else "foreground"
        self.change(key, origin=restored.origin)
        if self.once and source != "detector":
            return
        existence = LIFE.sure if restored.unmoved else 0.0 if source == "detector" else LIFE.start
        self.change(key, sources=(source,), drawn=False, existence=existence)
        if self.options.live and not restored.unmoved:
            self._interrupt(key, restored.absent_s)

    def _is_gone(self, measurement: Measurement) -> bool:
        """Whether a late measurement shows an object that has ended since."""
        then = (
            t.box_on(measurement.index)
            for t in self._before.gone
            if t.showed_since(measurement.index)
        )
        return any(iou(box, measurement.box) > LIFE.same_iou / 2 for box in then)
