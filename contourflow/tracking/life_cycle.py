"""The one life cycle of all objects: nothing else gives an id, or decides what is in view.

Each target has a log-odds that it exists, and one that it is still itself. Measurements move them,
and tentative, in view, lost and ended follow.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from contourflow.algorithms.arrays import Box
from contourflow.algorithms.geometry.boxes import (
    bottom_of,
    centre_of,
    contains,
    covered_fraction,
    iou,
    moved_over,
    padded,
    size_of,
)
from contourflow.algorithms.portable import portable
from contourflow.algorithms.scene.model import SceneView
from contourflow.algorithms.window import View
from contourflow.limits import MAX_OBJECTS
from contourflow.settings import Settings
from contourflow.tracking.box_filter import BoxFilter
from contourflow.tracking.matching import Matcher
from contourflow.tracking.measurement import Measurement, Source
from contourflow.tracking.memory import DOUBT, TRAIL_FRAMES, TRUSTED, after_frame, with_sample
from contourflow.tracking.population import MIN_VISIBLE_AREA, SILENT_S, Population, shared
from contourflow.tracking.recognition import recognise
from contourflow.tracking.target import CERTAIN, NEVER_S, TARGET, Target, is_cut, probability
from contourflow.tracking.types import Restored, Start, StreamOptions, Tick

# What a source does to the log-odds that an object exists: a sure hit, and a second of misses.
RATES: dict[Source, tuple[float, float]] = {
    "detector": (4.5, 3.3),
    "foreground": (1.15, 12.0),
    "flow": (1.3, 0.0),
    "lookalike": (1.0, 0.0),
}


@dataclass(frozen=True, slots=True, kw_only=True)
class LifeParams:
    # The log-odds that it exists...
    prior: float = -3.9  # before its first measurement;
    unconfirmed: float = -1.2  # to stay in view, and at most from sources that start nothing;
    start: float = -0.5  # to get an id;
    crowded: float = 3.0  # more, where it overlaps another, as boxes of parts and pairs do;
    sure: float = 12.0  # at most.
    even_score: float = 0.42  # A detection with this score is no evidence either way.
    even_still_score: float = 0.58  # Likewise, on a fixed camera's background.
    min_user_score: float = 0.3  # The user's boxes have passed the user's own threshold.
    first_identity: float = 4.0  # The log-odds that it is itself, at its start,
    hopeless: float = -1.8  # and the least for its outline to be followed.
    identity_s: float = 0.25  # Over which the matches of its outline are averaged.
    run_s: float = 0.2  # Quicker runs of a source repeat each other, and count for less.
    same_iou: float = 0.5


LIFE = LifeParams()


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
        """`starting` are the sources from which the stream starts objects."""
        super().__init__(tick, scene, before.next_key)
        self._before, self._times, self._options = before, settings.tracks, options
        self._starting, self._once = starting, settings.auto.mode == "once"
        self._next_id = tick.next_id
        # After a restart, any id that was given counts.
        self._has_started = tick.restored is not None and tick.next_id > 1
        self.silent_s = {source: s + self.step_s for source, s in before.silent_s.items()}
        for key, target in before.targets.items():
            self.targets[key] = target.predicted(tick.elapsed_s, self.step_s, scene.camera_motion)
            if scene.changed:
                self.change(key, first=None, usual=None, lately=None)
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
                if other.existence < CERTAIN and iou(other.box, box) > LIFE.same_iou:
                    self.drop(n)
            key = self._add(box, LIFE.sure if start.automatic else CERTAIN)
            self.change(key, id=start.id, origin="motion" if start.automatic else "user")
        self._move_to(key, box)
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
            self._follow(key, measurement, odds.get(key))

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
            key: DOUBT + self.exit_cost(key)
            for key in self.keys.values()
            if self.targets[key].lost_s > SILENT_S / 2 * (not self.targets[key].left)
        }
        matches = Matcher(self.targets, self.tick.size).assign(measurements, least)
        for key, (at, log_odds) in matches.items():
            self._hit(key, measurements[at], run_s, probability(log_odds))
        # A user who seldom gives boxes may list the new objects only.
        if not is_lone or self._options.classes:
            for key in sorted(self.targets.keys() - matches.keys()):
                self._miss(key, source, index, run_s)
        for key in sorted(matches, key=lambda key: -bottom_of(self.targets[key].box)):
            self._use(key, measurements[matches[key][0]], matches[key][1])
        taken = {at for at, _ in matches.values()}
        for at, each in enumerate(measurements):
            is_free = each.owner is None or (each.owner in matches and not each.is_part)
            if begins and is_free and at not in taken:
                self._begin(each, run_s, is_lone)

    def finish(self, view: View | None) -> Beliefs:
        """End what has ended. `view` shows the scene, if it was looked at."""
        before, gone = self._before, list(self._before.gone)
        for key in self.targets:
            self.targets[key] = with_sample(self, key)
        recognise(self, LIFE.sure / 2 if self._starting else LIFE.unconfirmed)
        for key in self.targets:
            self.targets[key] = target = after_frame(self, key, view, self._options.live)
            # The foreground shows little of what was there at the start, but its outline travels.
            if target.id and target.has_travelled and target.sources == ("flow", "foreground"):
                self.change(
                    key, existence=max(target.existence, LIFE.prior if target.missed_s else 0)
                )
        ended = [key for key in self.targets if self._has_ended(key)]
        unnamed = sum(self._went_unnamed(self.targets[key]) for key in ended)
        for key in ended:
            gone.append(self.targets[key])
            self.drop(key)
        recent = self.tick.index - TRAIL_FRAMES
        return replace(
            before,
            targets=self.targets,
            next_key=self.next_key,
            gone=tuple(each for each in gone if each.trail and each.trail[-1][0] > recent),
            silent_s=self.silent_s,
            period_s=self.tick.elapsed_s or before.period_s,
            has_started=before.has_started or self._has_started,
            unlabelled=before.unlabelled + unnamed,
        )

    def takes_foreground(self, key: int, measurement: Measurement) -> bool:
        """The foreground is outline enough for what it alone sees, and spares the segmenter."""
        target, own = self.targets[key], self.shown.get(key)
        if measurement.source != "foreground" or "foreground" not in self._starting:
            return False
        if target.drawn or "detector" in target.sources or measurement.outline is None:
            return False
        return own is None or self._is_on_known(own)

    def _is_on_known(self, own: Measurement) -> bool:
        """Where an object has stood since the start, the foreground shows nothing of it."""
        return self.scene.share_on(self.scene.known, own.outline or own.box) > 0.95

    # Identity.

    def _follow(self, key: int, measurement: Measurement, log_odds: float | None) -> None:
        """`log_odds` is None if the segmenter did not run, since nothing had changed much."""
        target, outline = self.targets[key], measurement.outline
        assert outline is not None
        visible = outline.area_px2 / target.usual_area_px2
        if visible < MIN_VISIBLE_AREA or not self._is_believed(target):
            return
        if target.is_outgrown_by(outline, self.step_s):
            return
        if log_odds is not None and not target.lost_s:
            log_odds = max(log_odds, TRUSTED) if target.is_new else log_odds
            self._rate_identity(key, log_odds, measurement.earlier_s)
        elif log_odds is not None and not self._comes_back(key, log_odds, -DOUBT):
            return
        if self.targets[key].followed < LIFE.hopeless:
            return
        self.shown[key], contact = measurement, self.contact(key)
        if measurement.searched or target.lost_s:
            self._move_to(key, moved_over(target.box, measurement.box))
        # In contact an outline is easily drawn along by the other object, unlike a detection.
        is_drawn_along = "detector" in target.sources and self.has_detector and contact > 0.2
        if (
            measurement.whole
            or is_drawn_along
            or (log_odds is not None and log_odds < LIFE.hopeless / 2)
        ):
            if measurement.whole:
                self.change(key, filter=self.targets[key].filter.with_part(measurement.box))
            self.change(key, visible=visible)
            return
        size = self.tick.size
        self.targets[key] = self.targets[key].with_outline(outline, size, self.step_s, contact > 0)

    def _rate_identity(self, key: int, log_odds: float, earlier_s: float = 0.0) -> None:
        followed = min(self.targets[key].followed, LIFE.sure / 2)
        rate = 1 - math.exp(-(self.step_s + earlier_s) / LIFE.identity_s)
        self.change(key, followed=followed + rate * (log_odds - followed))

    def _comes_back(self, key: int, log_odds: float, least: float) -> bool:
        log_odds -= self.exit_cost(key)
        if is_back := log_odds >= least:
            self.change(key, followed=max(log_odds, DOUBT), recognised=log_odds, doubted=True)
        return is_back

    def _move_to(self, key: int, box: Box) -> None:
        if (target := self.targets[key]).is_off_path(box):
            self.change(key, filter=BoxFilter.first(box), anchor=box)
            if target.lost_s:
                self.jumped.add(key)

    def _interrupt(self, key: int, gap_s: float) -> None:
        """Nothing was seen for a while, so what is at a target's place now may be a newcomer."""
        if gap_s > self._times.lost_seconds and self.targets[key].existence < CERTAIN:
            self.drop(key)
        else:
            self.change(key, lost_s=self.targets[key].lost_s + min(gap_s, SILENT_S), risk=1.0)

    def _restore(self, key: int, restored: Restored) -> None:
        source: Source = "detector" if restored.origin == "detector" else "foreground"
        self.change(key, origin=restored.origin)
        if self._once and source != "detector":
            return
        existence = LIFE.sure if restored.unmoved else 0.0 if source == "detector" else LIFE.start
        self.change(key, sources=(source,), drawn=False, existence=existence)
        if self._options.live and not restored.unmoved:
            self._interrupt(key, restored.absent_s)

    # Existence.

    def _is_believed(self, target: Target) -> bool:
        is_seen = target.existence >= LIFE.unconfirmed
        return target.existence == CERTAIN or (
            is_seen and target.missed_s <= self._times.missed_seconds
        )

    def _even_score(self, box: Box) -> float:
        """A detector repeats its mistakes on what does not move."""
        scene = self.scene
        is_still = scene.fixed and scene.share_on(scene.foreground, box) < 0.15
        return LIFE.even_still_score if is_still else LIFE.even_score

    def _is_gone(self, measurement: Measurement) -> bool:
        """Whether a late measurement shows an object that has ended since."""
        then = (
            t.box_on(measurement.index) for t in self._before.gone if t.showed_since(measurement)
        )
        return any(iou(box, measurement.box) > LIFE.same_iou / 2 for box in then)

    def _hit(self, key: int, measurement: Measurement, run_s: float, fit: float = 1) -> None:
        """`fit` is the probability that the measurement is of this target."""
        target, source = self.targets[key], measurement.source
        even = self._even_score(measurement.box) if target.stationary else LIFE.even_score
        gain = RATES[source][0] * (min(max(measurement.score, 0), 1) - even) / (1 - even)
        if source == "detector":
            if not self._options.classes:
                gain = max(gain, 0.2)
            elif gain < 0:
                gain *= self.exposed(key)
            if measurement.score < 0.85:
                gain *= max(run_s / LIFE.run_s, 0.5)
            if key not in self.shown and target.id is not None:
                self._move_to(key, target.box_now(measurement))
            is_alone = not self.contact(key)
            target = self.targets[key].with_detection(
                measurement, self.tick.size, is_alone, gain > 0
            )
        elif source == "foreground" and target.existence < 0:
            gain *= fit  # Snow and ripples are paired by chance.
        if measurement.is_sure and target.has_travelled and self._options.count:
            target = replace(target, existence=CERTAIN)  # Its place is kept, however long.
        starts = source in self._starting and (source != "foreground" or target.has_travelled)
        most = max(LIFE.sure if starts else LIFE.unconfirmed, target.existence)
        sources = tuple(dict.fromkeys((*target.sources, source)))
        target = replace(target, existence=min(target.existence + gain, most), sources=sources)
        if starts or target.id is None:
            missed_s = 0.0 if gain > 0 else target.missed_s + run_s * self.exposed(key) / 2
            target = replace(target, unseen_s=0.0, missed_s=missed_s)
        self.targets[key] = target

    def _miss(self, key: int, source: Source, index: int, run_s: float) -> None:
        """It counts only where the source could have seen the object."""
        target, rate = self.targets[key], RATES[source][1]
        is_newer = bool(target.trail) and target.trail[0][0] > index
        if is_newer or not rate or source not in target.sources:
            return
        if target.id is not None and source not in self._starting:
            return
        exposed = self.exposed(key)
        if source == "foreground" and (target.id or target.existence >= LIFE.unconfirmed):
            # A post that hides it is background too, so only an outline can be refuted.
            outline, scene = key in self.shown and self.shown[key].outline, self.scene
            exposed = (
                scene.share_on(scene.background, outline, target.start_outline) if outline else 0
            )
        missed_s = run_s * exposed
        self.change(
            key, existence=target.existence - rate * missed_s, missed_s=target.missed_s + missed_s
        )
        if not self._is_believed(self.targets[key]):
            self.shown.pop(key, None)

    def _has_ended(self, key: int) -> bool:
        target = self.targets[key]
        if target.existence == CERTAIN:
            return False
        is_neighbour = target.id is None and target.has_travelled
        wait_s = self._times.tentative_seconds * (1 + is_neighbour)
        if target.existence < (0 if target.unseen_s > wait_s else LIFE.prior):
            return True
        outside = not contains((0, 0, *self.tick.size), centre_of(target.box))
        if not target.lost_s:
            return outside and target.visible < 0.45
        # A detector often misses what the frame cuts off, and finds it again.
        has_left = (
            outside or self.is_leaving(target) or (target.left and "detector" not in target.sources)
        )
        return has_left or target.lost_s > self._times.lost_seconds

    def _went_unnamed(self, target: Target) -> bool:
        is_unnamed = target.id is None and "foreground" in target.sources and self.has_detector
        return is_unnamed and target.has_travelled and target.left and target.age_s > SILENT_S / 2

    # Places, outlines and ids.

    def _use(self, key: int, measurement: Measurement, log_odds: float) -> None:
        """Let a match give the target its outline, unless it has one that fits."""
        target, own, source = self.targets[key], self.shown.get(key), measurement.source
        if target.id is None:
            self._place(key, measurement)
            self._start_if_real(key, measurement)
            return
        if source == "lookalike" or not self._is_believed(target):
            return
        box, takes_it = target.box_now(measurement), self.takes_foreground(key, measurement)
        if own is None and (target.lost_s or not takes_it):
            if target.showed_since(measurement) or not self._comes_back(key, log_odds, DOUBT):
                return
        elif own is not None and not takes_it:
            if measurement.is_part and measurement.outline and target.undetected_s > SILENT_S:
                self.change(key, filter=target.filter.with_place(box))
            # Of what the background has learned, the foreground shows only a part.
            is_whole = size_of(box) > 0.9 * size_of(target.box)
            # It also shows shadows, and the places that objects have left.
            is_needed = own.score < 0.8 or covered_fraction(own.box, box) < 0.75
            is_sure = log_odds > TRUSTED and is_whole and is_needed
            is_weak = measurement.is_part or not (
                source == "detector" or (is_sure and self._is_on_known(own))
            )
            is_hidden = source != "detector" or bool(self.overlapping(box, key))
            if own.source == "user" or is_weak:
                return
            if source == "detector" and log_odds > target.followed:
                self._rate_identity(key, log_odds, LIFE.run_s)
            is_fresh = measurement.has_mask and measurement.index == self.tick.index
            if not is_fresh and _fits(own.box, box, is_hidden, is_cut(box, self.tick.size)):
                return
        if source != "detector":
            self._move_to(key, box)
        if takes_it:
            self._rate_identity(key, max(log_odds, TRUSTED))
            self._place(key, measurement)
            return
        if source != "detector":
            self.change(key, filter=self.targets[key].filter.with_detection(box))
        self.outline_anew(key, measurement, self.contact(key) > 0)

    def _place(self, key: int, measurement: Measurement) -> None:
        """Put a target that has no outline of its own where it was measured."""
        self.targets[key] = self.targets[key].with_region(measurement, self.tick.size, self.step_s)
        if not measurement.is_part or self.targets[key].visible > 2 * MIN_VISIBLE_AREA:
            self.shown[key] = measurement
        else:
            self.shown.pop(key, None)

    def _add(self, box: Box, existence: float) -> int:
        first = BoxFilter.first(box)
        return self.add(Target(first, box, box, existence, LIFE.first_identity, self.tick.index))

    def _begin(self, measurement: Measurement, run_s: float, is_lone: bool) -> None:
        """A tentative target, from a measurement that no target has taken."""
        box, index, in_view = (
            measurement.box,
            measurement.index,
            [self.targets[n] for n in self.in_view],
        )
        least_score = self._even_score(box) if self._options.classes else LIFE.min_user_score
        if measurement.score < least_score or len(self.targets) > 2 * MAX_OBJECTS:
            return
        if any(iou(box, each.box_on(index)) > LIFE.same_iou for each in in_view):
            return
        # A neighbour is what was seen apart from the object, or it might be a part of that.
        is_neighbour = measurement.source not in self._starting
        if is_neighbour and any(shared(box, t.box) > LIFE.same_iou / 2 for t in in_view if t.drawn):
            return
        if (now := measurement.locate() if measurement.locate else box) is None:
            return
        key = self._add(now, LIFE.prior)
        self.change(key, trail=((index, box),) * (index < self.tick.index))
        if measurement.is_sure:
            self.change(key, existence=LIFE.sure, still_s=2 * TARGET.stationary_s)
        self._hit(key, measurement, run_s)
        self.shown[key] = measurement
        if outline := measurement.outline:
            self.change(key, fill=max(outline.area_px2, 1) / size_of(box) ** 2)
            for other in in_view:
                # What parts from a fast object has travelled with it.
                is_large = 2 * size_of(box) > size_of(other.box)
                if other.is_fast and is_large and covered_fraction(box, other.last_box) > 0.5:
                    moving = BoxFilter.first(box, other.filter.velocity)
                    self.change(key, filter=moving, still_s=0.0, existence=LIFE.start)
        if is_lone and measurement.source in self._starting:
            least = 0.0 if measurement.source == "detector" else LIFE.start
            self.change(key, existence=max(self.targets[key].existence, least))
        self._start_if_real(key, measurement, is_lone)

    def _start_if_real(self, key: int, measurement: Measurement, is_lone: bool = False) -> None:
        target, source = self.targets[key], measurement.source
        if source not in self._starting or measurement.is_part:
            return
        known = (t.box for t in self.targets.values() if t.id and t.lost_s < SILENT_S / 2)
        is_crowded = not is_lone and any(shared(target.box, box) > 0.4 for box in known)
        # The scores of the user's boxes are on no known scale, and often near 1.
        crowded = LIFE.crowded * is_crowded * (1 if self._options.classes else 2)
        if target.existence < LIFE.start + crowded:
            return
        is_over = self._once and self._before.has_started and source != "detector"
        # What is first seen on its way out is mostly the last piece or the shadow of an object.
        if is_over or (target.has_travelled and self.is_leaving(target)):
            return
        centre, ignored = centre_of(target.box), self._options.ignore
        if any(
            cv2.pointPolygonTest(each.astype(np.float32), centre, False) >= 0 for each in ignored
        ):
            return
        if len(self.keys) >= MAX_OBJECTS:
            if self._before.overfull_at is None:
                self._before = replace(self._before, overfull_at=self.tick.index)
        elif self.outline_anew(key, measurement, in_contact=False):
            self.change(key, id=self._next_id, age_s=0.0, lost_s=0.0)
            self._next_id += 1
            if self._once and source != "detector":
                self.change(key, existence=CERTAIN, drawn=True)
                self._has_started = True


def _fits(outline_box: Box, box: Box, is_hidden: bool, is_cut: bool) -> bool:
    """Whether an outline lies in a measured box, spans its length and, unless hidden, fills it."""
    is_inside = covered_fraction(outline_box, padded(box, size_of(box) / 12)) >= 0.75
    longer = 2 if box[2] > box[3] else 3
    # An outline is slow to take in what comes over the frame's edge.
    spans = outline_box[longer] > (0.92 if is_cut and not is_hidden else 0.7) * box[longer]
    return is_inside and spans and (is_hidden or iou(outline_box, box) > 0.4)
