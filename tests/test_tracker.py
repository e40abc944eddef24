import copy
import os
import pickle
import subprocess
import sys
import threading

import cv2
import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from contourflow import InputError, Tracker
from contourflow.algorithms.portable import from_plain, to_plain
from contourflow.evaluation.metrics import region_overlap
from contourflow.pipeline.executors.local import one_thread
from contourflow.transports import codec
from tests.support import arena
from tests.support.demo import GRAVEL, demo_opening, picture


def hints_of(mask):
    pixels = mask.view(np.uint8)
    x, y, width, height = cv2.boundingRect(pixels)
    around = cv2.findContours(cv2.dilate(pixels, np.ones((11, 11))), cv2.RETR_EXTERNAL, 2)[0][0]
    return {
        "mask": mask,
        "box": (x, y, width, height),
        "polygon": cv2.approxPolyDP(around, 6, True)[:, 0],
        "point": (x + width / 2, y + height / 2),
    }


@pytest.mark.parametrize("kind", ["mask", "box", "polygon", "point"])
def test_each_kind_of_start_leads_to_the_true_outline(kind):
    first, *later = demo_opening()
    tracker = Tracker()
    tracker.add(first.image, **{kind: hints_of(first.labels > 0)[kind]})

    for shot in later:
        (found,) = tracker.update(shot.image)

    assert found.status == "tracked"
    assert region_overlap(found.mask, shot.labels > 0) > 0.9


def test_grey_frames_and_a_reused_buffer_work():
    shots = demo_opening()
    buffer = cv2.cvtColor(shots[0].image, cv2.COLOR_BGR2GRAY)
    tracker = Tracker()
    tracker.add(buffer, mask=shots[0].labels)

    for shot in shots[1:]:
        cv2.cvtColor(shot.image, cv2.COLOR_BGR2GRAY, buffer)
        (found,) = tracker.update(buffer)

    assert region_overlap(found.mask, shot.labels > 0) > 0.9


def test_look_alikes_that_cross_keep_their_ids_and_share_no_pixel():
    tracker = Tracker()
    image, labels = picture((60, 105), (260, 135))
    ids = [tracker.add(image, mask=labels == label) for label in (1, 2)]

    for step in range(5, 200, 5):
        image, labels = picture((60 + step, 105), (260 - step, 135))
        one, other = tracker.update(image)
        assert not (one.mask & other.mask).any()

    assert [one.id, other.id] == ids == [1, 2]
    assert (
        min(region_overlap(one.mask, labels == 1), region_overlap(other.mask, labels == 2)) > 0.85
    )


def test_an_object_is_lost_on_a_cut_and_comes_back_under_its_id():
    tracker = Tracker()
    image, labels = picture((70, 80))
    tracker.add(image, mask=labels)
    for step in range(1, 8):
        tracker.update(picture((70 + 3 * step, 80))[0])

    elsewhere = cv2.resize(demo_opening()[0].image[:, 350:], (320, 240))
    away = [tracker.update(elsewhere)[0] for _ in range(10)]
    for step in range(5):
        image, labels = picture((240 - 3 * step, 170))
        (found,) = tracker.update(image)

    assert [each.status for each in away] == ["lost"] * 10
    assert (away[-1].bbox, away[-1].contours, away[-1].mask.any()) == (None, None, False)
    assert (found.id, found.status) == (1, "tracked")
    assert region_overlap(found.mask, labels > 0) > 0.85


def twins(gap, radius=22):
    """Two discs that look the same, and their labels."""
    image, labels = picture((60, 120), radius=radius)
    moved = np.roll(labels, gap + 2 * radius, axis=1) > 0
    image[moved], labels[moved] = image[labels > 0], 2
    return image, labels


@pytest.mark.parametrize("first_gap", [-6, 20])
def test_what_was_marked_as_one_object_is_followed_as_it_comes_apart(first_gap):
    image, labels = twins(first_gap)
    tracker = Tracker()
    tracker.add(image, mask=labels)

    for gap in range(first_gap, 130, 2):
        image, labels = twins(gap)
        (found,) = tracker.update(image)

    shares = sorted(found.mask[labels == label].mean() for label in (1, 2))
    assert shares == pytest.approx([1, 1], abs=0.15)


def test_a_still_object_keeps_its_outline_through_a_thousand_noisy_frames():
    image, labels = picture((150, 120), radius=22, backdrop=cv2.blur(GRAVEL, (3, 3)))
    rng, tracker, least = np.random.default_rng(0), Tracker(), 1.0
    tracker.add(image, mask=labels)

    for _ in range(1000):
        grain = rng.standard_normal(image.shape, np.float32) * 10
        (found,) = tracker.update(cv2.add(image, grain, dtype=cv2.CV_8U))
        least = min(least, region_overlap(found.mask, labels > 0))

    assert least > 0.9


def test_correct_moves_an_id_and_remove_ends_it():
    image, labels = picture((80, 120), (230, 120))
    tracker = Tracker()
    first = tracker.add(image, mask=labels == 1)
    image, labels = picture((83, 120), (228, 121))
    tracker.update(image)

    tracker.correct(first, image, mask=labels == 2)
    (corrected,) = tracker.update(image)
    tracker.remove(first)

    assert corrected.id == first
    assert region_overlap(corrected.mask, labels == 2) > 0.9
    assert tracker.update(image) == []
    assert tracker.add(image, mask=labels == 1) == first + 1


@pytest.mark.parametrize("size", [(16, 16), (16, 600), (900, 17)])
def test_extreme_frames_and_objects_do_not_crash_it(size):
    rng = np.random.default_rng(0)
    frames = rng.integers(0, 256, (4, size[1], size[0], 3), np.uint8)
    speck = np.zeros(size[::-1], bool)
    speck[-1, -1] = True
    tracker = Tracker()
    for start in (
        {"mask": speck},
        {"box": (0, 0, *size)},
        {"box": (0, 0, 2, 2)},
        {"point": (0, 0)},
    ):
        tracker.add(frames[0], **start)

    for frame in [*frames[1:], np.zeros_like(frames[0])]:
        assert [each.id for each in tracker.update(frame)] == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("start", "cause"),
    [
        ({"mask": np.zeros((240, 320))}, "empty"),
        ({"mask": np.ones((10, 10))}, "10x10"),
        ({"box": (400, 0, 20, 20)}, "outside the 320x240 frame"),
        ({"box": (0, 0, 20, float("nan"))}, "not finite"),
        ({"polygon": [0, 0, 5, 5, 9, 9]}, "no area"),
        ({"point": (-1, 5)}, "outside"),
        ({}, "exactly one"),
    ],
)
def test_a_bad_start_names_its_cause_and_changes_nothing(start, cause):
    tracker = Tracker()

    with pytest.raises(InputError, match=cause):
        tracker.add(GRAVEL, **start)

    assert tracker.update(GRAVEL) == []


def test_bad_frames_and_settings_name_their_cause():
    with pytest.raises(InputError, match="uint8 array, not NoneType"):
        Tracker().update(None)
    with pytest.raises(InputError, match=r"did you mean 'shape\.prior'"):
        Tracker(settings={"shape.priour": "none"})


@pytest.mark.parametrize("preset", ["default", "accurate"])
def test_state_that_left_the_process_gives_the_same_outlines(preset, request):
    if preset == "accurate":
        request.getfixturevalue("sam")
    first, *later = demo_opening()
    calm, shipped = Tracker(preset), Tracker(preset)
    for tracker in (calm, shipped):
        tracker.add(first.image, box=hints_of(first.labels > 0)["box"])

    for shot in later:
        (one,), (other,) = calm.update(shot.image), shipped.update(shot.image)
        parts = codec.encode(
            codec.Message("state", 1, {"states": to_plain(shipped._stages.states)})
        )
        shipped._stages.states = from_plain(codec.decode(parts).body["states"])
        assert np.array_equal(one.contours[0], other.contours[0])


def test_it_opens_no_socket_starts_no_process_and_leaves_no_device_id(tmp_path):
    script = (
        "import sys, psutil; from contourflow import Tracker; Tracker(); me = psutil.Process();"
        "print('av' in sys.modules, me.net_connections('all'), me.children())"
    )
    homeless = {k: v for k, v in os.environ.items() if not k.startswith(("ORT_", "XDG_"))}

    printed = subprocess.check_output(
        [sys.executable, "-c", script], env=homeless | {"HOME": str(tmp_path)}, text=True
    )

    assert printed.strip() == "False [] []"
    assert not list(tmp_path.rglob("Microsoft"))


def following(tracker, shots):
    found = [each for shot in shots for each in tracker.update(shot.image)]
    return [(each.id, each.confidence, each.mask.tobytes()) for each in found]


@pytest.mark.parametrize("auto", [False, True])
def test_a_copy_goes_on_with_the_same_masks(auto):
    shots = demo_opening()[:5]
    tracker = Tracker(auto=auto)
    tracker.add(shots[0].image, mask=shots[0].labels)
    following(tracker, shots[1:3])
    tracker.add(shots[2].image, box=(5, 5, 30, 30))  # Still to be applied when it is copied.

    copies = [pickle.loads(pickle.dumps(tracker)), copy.deepcopy(tracker), copy.copy(tracker)]

    expected = following(tracker, shots[3:])
    assert len(expected) >= 4
    assert all(following(each, shots[3:]) == expected for each in copies)


def test_a_refused_or_interrupted_call_changes_nothing(monkeypatch):
    first, *later = demo_opening()[:3]
    tracker, other = Tracker(), later[1].image
    tracker.add(first.image, mask=first.labels)
    expected = following(copy.deepcopy(tracker), later)

    for elapsed in (np.nan, np.inf, 0, 1.5, 10**400, "1", None):
        with pytest.raises(InputError, match="elapsed"):
            tracker.update(other, elapsed=elapsed)
    for shape in ({"box": (0, 0, np.nan, 9)}, {"point": (-1, 0)}, {"mask": 0 * first.labels}):
        with pytest.raises(InputError):
            tracker.correct(1, other, **shape)
    with monkeypatch.context() as patched, pytest.raises(TypeError):
        patched.setattr("contourflow.tracker.render", None)
        tracker.update(other)

    assert following(tracker, later) == expected


def test_overlapping_threads_stay_limited_and_give_the_hosts_pools_back():
    def pools():
        return {cv2.getNumThreads(), *(each["num_threads"] for each in threadpool_info())}

    def overlap():
        with one_thread():
            entered.set()
            left.wait(30)
            seen.append(pools())

    Tracker()
    entered, left, seen, before = threading.Event(), threading.Event(), [], cv2.getNumThreads()
    other = threading.Thread(target=overlap)
    cv2.setNumThreads(2)
    try:
        with threadpool_limits(2):
            hosts = pools()
            with one_thread():
                other.start()
                entered.wait(30)
            left.set()
            other.join()
            assert seen == [{1}] and pools() == hosts and cv2.getNumThreads() == 2
    finally:
        cv2.setNumThreads(before)


def test_prompts_after_an_update_change_no_id_that_was_returned():
    image, labels = picture((80, 120), (230, 120))
    tracker = Tracker()
    x, y, width, height = hints_of(labels == 1)["box"]
    boxes = [(x, y, x + width, y + height, 0.95, "disc")]
    while not (returned := tracker.update(image, detections=boxes)):
        pass

    added = tracker.add(image, mask=labels == 2, label="mine")
    (found,) = returned
    assert [(e.id, e.label) for e in tracker.objects] == [(found.id, "disc"), (added, "mine")]
    assert region_overlap(tracker.objects[0].mask, labels == 1) > 0.85

    # Both on their first frame.
    tracker.remove(found.id)
    assert [each.id for each in tracker.objects] == [added]
    tracker.remove(added)
    assert tracker.objects == tracker.update(image) == []


def test_undo_takes_back_each_kind_of_command():
    image, labels = picture((80, 120), (230, 120))
    tracker = Tracker()

    def shown():
        return [(each.id, round(each.centroid[0] / 10)) for each in tracker.update(image)]

    tracker.add(image, mask=labels == 1)
    tracker.add(image, mask=labels == 2)
    tracker.undo()
    assert shown() == [(1, 8)]
    tracker.correct(1, image, mask=labels == 2)
    assert shown() == [(1, 23)]
    tracker.remove(1)
    assert shown() == []
    for expected in ([(1, 23)], [(1, 8)], []):
        tracker.undo()
        assert shown() == expected
    tracker.redo()
    assert shown() == [(1, 8)]
    assert tracker.add(image, mask=labels == 2) == 3


def test_events_that_were_given_stay_counted_when_their_object_is_removed():
    tracker = Tracker(zones=[{"name": "west", "polygon": [0, 0, 160, 0, 160, 240, 0, 240]}])
    image, labels = picture((80, 120))
    tracker.add(image, mask=labels)
    while not tracker.events:
        tracker.update(image)
    tracker.remove(1)

    assert [event["type"] for event in tracker.events] == ["enter", "leave"]
    tracker.update(image)
    totals = tracker.totals["zones"]["west"]
    assert (tracker.events, totals["enter"], totals["leave"], totals["count"]) == ([], 1, 1, 0)


def test_a_count_starts_that_many_moving_objects():
    tracker, ground = Tracker(count=1), arena.floor()
    for step in range(25):
        objects = tracker.update(arena.shot(ground, [(30 + 4 * step, 50), (200 - 4 * step, 130)]))

    assert [(each.id, each.status) for each in objects] == [(1, "tracked")]
    for options in ({"count": 0}, {"count": True}, {"count": 2, "detect": "person"}):
        with pytest.raises(InputError, match="count"):
            Tracker(**options)
