from collections import Counter

import numpy as np
import pytest

from contourflow import Tracker
from contourflow.algorithms.outline import Outline, signed_distance
from contourflow.algorithms.portable import to_plain
from contourflow.models.sam.crop import Crop, MaskLogits
from contourflow.models.sam.memory import MemoryEntry, SamMemory
from contourflow.nodes.keyframe import KeyframeStage
from contourflow.pipeline.engine import LateResult
from contourflow.tracking.keyframes.corrections import KeyframeResult
from contourflow.tracking.keyframes.schedule import (
    LastKeyframe,
    Schedule,
    after_keyframe,
    image_size,
    make_plan,
)
from contourflow.tracking.types import Motion, StreamOptions, Tick, Track
from tests.support.scenes import shot, sprite

FPS = 25
SQUARE = Outline.of_mask(np.pad(np.ones((9, 9), bool), 4))
FIGURE = sprite(1)


def keyframe_counts(agreements, frames=200, live=False, confidence=0.9, every=1000, size=None):
    """How often each object is chosen, if SAM always agrees with it this well."""
    tracks = [Track(n, "tracked", confidence, SQUARE, 0, 0) for n in agreements]
    motions = dict.fromkeys(agreements, Motion(np.eye(3), 1.0))
    inputs = {"tracks": tracks, "motions": motions, "options": StreamOptions(live=live)}
    first = LastKeyframe(0, 0.0, 0.1, (9.0, 9.0), size or image_size(tracks[0], inputs))
    schedule = Schedule(objects=dict.fromkeys(agreements, first))
    counts = Counter()
    for index in range(1, frames + 1):
        tick = Tick("main", 0, index, index / FPS, 1, (64, 64), 9)
        plan = make_plan(schedule, inputs | {"tick": tick}, every)
        for n in (track.id for track in plan.due):
            last = after_keyframe(schedule.objects[n], tick, SQUARE.box, agreements[n])
            schedule = Schedule(index, plan.credit, schedule.objects | {n: last})
            counts[n] += 1
    return counts


def test_keyframes_are_spent_on_change_and_on_doubt():
    changing, steady, still = (keyframe_counts({1: each})[1] for each in (0.7, 0.93, 0.99))

    assert changing > 1.5 * steady > 4 * still > 0
    assert keyframe_counts({1: 0.99}, confidence=0.4)[1] == pytest.approx(changing, abs=2)


def test_many_objects_share_the_keyframes_of_two():
    one, five = (keyframe_counts(dict.fromkeys(range(n), 0.7), size=(384, 384)) for n in (1, 5))

    assert five.total() <= 2 * one.total() + 2
    assert len(five) == 5
    assert max(five.values()) - min(five.values()) <= 2


@pytest.mark.parametrize("live", [False, True])
def test_a_hard_object_does_not_starve_an_easy_one(live):
    counts = keyframe_counts({1: 0.5, 2: 0.5, 3: 0.5, 4: 0.95}, live=live)

    assert counts[1] > counts[4] > 5


@pytest.mark.parametrize("every", [1, 4])
def test_every_bounds_the_gap_on_files_only(every):
    assert keyframe_counts({1: 0.99}, every=every)[1] >= 200 // every
    assert keyframe_counts({1: 0.99}, every=every, live=True)[1] < 15


def test_smaller_keyframes_come_more_often_at_the_same_cost():
    fine, quick = (keyframe_counts(dict.fromkeys(range(5), 0.7), size=(n, n)) for n in (384, 320))

    assert quick.total() * 320**2 == pytest.approx(fine.total() * 384**2, rel=0.05)


@pytest.mark.parametrize(
    ("shape", "count", "live", "size"),
    [
        ((90, 80), 1, False, (384, 384)),
        ((90, 30), 1, False, (224, 448)),
        ((30, 90), 3, False, (320, 160)),
        ((900, 300), 1, False, (384, 384)),  # The narrow image would lose its detail.
        ((90, 80), 1, True, (320, 320)),
    ],
)
def test_a_keyframes_size_and_shape_follow_its_object(shape, count, live, size):
    track = Track(1, "tracked", 1.0, Outline.of_mask(np.ones(shape, bool)), 0, 0)

    assert (
        image_size(track, {"tracks": [track] * count, "options": StreamOptions(live=live)}) == size
    )


def test_the_memory_stops_growing():
    entry = MemoryEntry(np.zeros((2, 2, 64), np.float16), np.zeros(256, np.float32))
    memory, sizes = SamMemory(entry), []
    for _ in range(40):
        memory = memory.with_entry(entry)
        sizes.append(len(repr(to_plain(memory))))

    assert sizes[0] < sizes[20] == sizes[-1]


def scene(index):
    image, (mask,) = shot((FIGURE, (100 + 3 * index, 100)))
    return image, mask


def iou(one, other):
    return (one & other).sum() / (one | other).sum()


class Scripted:
    """In the keyframe stage's place on a live source: gives results on the chosen frames."""

    is_free = False

    def __init__(self, results):
        self.results = results

    def poll(self, index, image):
        result = self.results.get(index)
        return result and LateResult({"keyframes": {1: result}}, 0.0, {})


def live_tracker(monkeypatch, results):
    monkeypatch.setattr(KeyframeStage, "prepare", lambda self: None)
    tracker = Tracker(settings={"levelset.force": "deep"}, live=True)
    tracker._engine.background["keyframe"] = Scripted(results)
    return tracker


def true_result(index, started=0):
    mask = scene(index)[1]
    height, width = mask.shape
    logits = np.clip(-8 * signed_distance(mask), -16, 16)
    crop = Crop((0.0, 0.0, float(width), float(height)), width, height)
    return KeyframeResult(index, started, MaskLogits(crop, logits), 0.9)


@pytest.mark.parametrize("lag", [1, 3, 6])
def test_a_late_keyframe_corrects_the_outline_where_the_object_is_now(monkeypatch, lag):
    def overlap_after(results):
        tracker, (image, mask) = live_tracker(monkeypatch, results), scene(0)
        tracker.add(image, mask=mask & (np.arange(mask.shape[1]) < 110))
        for index in range(1, 2 + lag):
            (found,) = tracker.update(scene(index)[0])
        return iou(found.mask, scene(index)[1])

    unaided = overlap_after({})
    assert overlap_after({1 + lag: true_result(1)}) > unaided + 0.05
    # That one is about the object as it was before a correction by the user.
    assert overlap_after({1 + lag: true_result(1, started=-5)}) == unaided


def statuses(tracker, frames):
    tracker.add(scene(0)[0], mask=scene(0)[1])
    return [tracker.update(scene(min(n, 9))[0])[0].status for n in range(1, frames + 1)]


def test_an_absent_object_stays_lost_until_a_keyframe_shows_it(monkeypatch):
    tracker = live_tracker(monkeypatch, {3: KeyframeResult(1, 0, None, 0.0), 8: true_result(7)})

    assert statuses(tracker, 9) == ["tracked"] * 2 + ["lost"] * 5 + ["tracked"] * 2


def test_it_returns_by_itself_if_the_keyframes_have_stopped(monkeypatch):
    tracker = live_tracker(monkeypatch, {3: KeyframeResult(1, 0, None, 0.0)})

    found = statuses(tracker, 40)

    assert (found[20], found[-1]) == ("lost", "tracked")


def test_sam_follows_an_object_that_leaves_and_returns(sam):
    tracker = Tracker("accurate")
    tracker.add(scene(0)[0], mask=scene(0)[1])
    empty = shot()[0]

    found = [tracker.update(empty if 5 <= n < 11 else scene(n % 11)[0])[0] for n in range(1, 17)]

    assert iou(found[3].mask, scene(4)[1]) > 0.85
    assert {each.status for each in found[5:10]} == {"lost"}
    assert found[-1].status == "tracked"
    assert iou(found[-1].mask, scene(5)[1]) > 0.85
