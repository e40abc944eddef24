"""What hindsight makes of a run's records, which are written by hand here. No stage runs."""

import tracemalloc
from contextlib import closing

import numpy as np
import pytest
from pydantic_core import to_json

from contourflow.hindsight.doubts import Doubts
from contourflow.hindsight.edits import edits_of, misfit
from contourflow.hindsight.scan import Scan
from contourflow.io.edits.merge import Results
from contourflow.io.edits.store import RUN, LayerStore
from contourflow.io.prompts.command_log import CommandLog
from contourflow.io.prompts.stored import Hindsight

SIZE, FPS = (240, 80), 10
RED, BLUE, GREEN = (30, 30, 200), (200, 60, 30), (40, 180, 40)


def shot(frame, things):
    """Each thing is an id, an x or None if it is lost, a colour, and more keys of its entry."""
    image, objects = np.full((*SIZE[::-1], 3), 128, np.uint8), []
    for at, x, colour, *more in things:
        entry = {"id": at, "status": "lost", "confidence": 0, "bbox": None}
        if x is not None:
            image[20:60, x : x + 16] = colour
            corners = [[x, 20], [x + 16, 20], [x + 16, 60], [x, 60]]
            entry |= {"status": "tracked", "confidence": 0.9, "bbox": [x, 20, 16, 40], "area": 640}
            entry |= {"centroid": [x + 8, 40], "contours": [corners]}
            entry["full_bbox"] = entry["bbox"]
        objects.append(entry | (more[0] if more else {}))
    return {"frame": frame, "time": frame / FPS, "size": SIZE, "objects": objects}, image


@pytest.fixture
def look(tmp_path):
    """Gives each frame's objects by id after hindsight, and what speaks against the count."""

    def run(things_on, frames, count=None):
        (tmp_path / ".state").mkdir(exist_ok=True)
        scan = Scan(1 / FPS, count)
        with closing(LayerStore(tmp_path)) as store:
            for record, image in (shot(n, things_on(n)) for n in range(frames)):
                store.add(RUN, to_json(record), None)
                scan.add(record, image)
            objects = scan.finish()
            edits = edits_of(objects, {}, range(frames), max(store.objects()) + 1, (), 0)
            results = Results(store, CommandLog(hindsight=Hindsight(edits=edits)), 0)
            found = [{e.id: e for e in results.on(n, SIZE).objects} for n in range(frames)]
        return found, misfit(objects, range(frames))

    return run


def places(found, at):
    return [each[at].bbox[0] if at in each and each[at].bbox else None for each in found]


def test_parts_are_joined_bridged_and_labelled_and_a_ghost_is_dropped(look):
    def things(n):
        if n < 20:
            yield 1, 20 + 3 * n, RED, {"label": "dog" if n < 5 else "cat"}
        elif n < 40:
            yield 1, None, RED
        if 10 < n < 15:
            yield 2, 200, GREEN, {"score": 0.3}
        if n >= 30:
            yield 300, 20 + 3 * n, RED, {"label": "cat"}

    found, _ = look(things, 50)

    assert {(at, each.label) for frame in found for at, each in frame.items()} == {(1, "cat")}
    assert places(found, 1) == [20 + 3 * n for n in range(50)]
    assert [n for n in range(50) if "hindsight" in found[n][1].aided_by] == [*range(20, 30)]
    assert found[25][1].status == "occluded"
    assert found[25][1].area == pytest.approx(640, rel=0.1)


def test_a_brief_and_unsure_object_is_kept_if_it_goes_far(look):
    def things(n):
        if 5 <= n < 10:
            yield 1, 20 + 15 * n, RED, {"score": 0.7}
            yield 2, 210, GREEN, {"score": 0.7}

    found, _ = look(things, 20)

    assert {at for frame in found for at in frame} == {1}


def crossing(n, colours=(RED, BLUE)):
    """They pass each other on frame 25, where the run swaps them."""
    ids = (1, 2) if n <= 25 else (2, 1)
    return sorted(zip(ids, (37 + 3 * n, 187 - 3 * n), colours, strict=True))


def test_a_swap_is_undone(look):
    found, _ = look(crossing, 50)

    apart = [n for n in range(50) if abs(n - 25) > 2]
    assert [places(found, 1)[n] for n in apart] == [37 + 3 * n for n in apart]
    assert {at for each in found for at in each} == {1, 2}


def test_a_track_that_went_over_to_another_object_is_split(look):
    found, _ = look(lambda n: [(1, 20 + 3 * n, RED) if n < 25 else (1, 290 - 3 * n, BLUE)], 50)

    assert [[*each] for each in found] == [[1]] * 25 + [[2]] * 25


def test_what_left_by_an_edge_is_not_the_next_newcomer(look):
    def things(n):
        return [(1, 224 - 3 * (20 - n), RED)] * (n <= 20) + [(2, 224 - (n - 30), RED)] * (n >= 30)

    found, _ = look(things, 50)

    assert ([*found[0]], [*found[25]], [*found[-1]]) == ([1], [], [2])


def wandering(n):
    """Two animals, whose tracks break. The red one is unseen at first, and has a brief double."""
    yield (4 + n // 30, None if n % 30 > 22 else 150 + n // 2, BLUE)
    if 5 <= n < 70:
        yield (9 + n // 45, 20 + n // 2, RED)
    if 50 <= n < 53:
        yield (20, 100, GREEN)


def test_a_count_gives_so_many_ids_on_every_frame(look):
    found, problem = look(wandering, 85, count=2)

    assert problem is None
    assert all(sorted(each) == [1, 2] for each in found)
    assert places(found, 1) == pytest.approx([150 + min(n, 82) // 2 for n in range(85)], abs=1)
    assert places(found, 2) == [20 + min(max(n, 5), 69) // 2 for n in range(85)]


@pytest.mark.parametrize(("count", "text"), [(1, "more are in view"), (9, "of them were found")])
def test_a_count_that_does_not_fit_is_named(look, count, text):
    assert text in look(wandering, 85, count)[1]


def test_doubts_come_worst_first_each_with_its_fix():
    doubts = Doubts(1 / FPS)
    for n in range(200):
        broken = [(3 if n < 120 else 4, n - 80, RED)] * (100 <= n < 120 or 124 <= n < 150)
        passing = [(5, 37 + 3 * (n - 150), RED), (6, 187 - 3 * (n - 150), RED)] * (n >= 160)
        doubts.add(shot(n, (crossing(n) if n < 50 else []) + broken + passing)[0])

    found = doubts.finish()

    assert [each["doubt"] for each in found] == sorted((e["doubt"] for e in found), reverse=True)
    fixes = {each["fix"]["kind"]: each["fix"] for each in found[:2]}
    assert fixes["merge"] == {"kind": "merge", "object": 3, "other": 4}
    assert fixes["swap"] == {
        "kind": "swap",
        "object": 1,
        "other": 2,
        "frame": pytest.approx(25.5, abs=0.5),
    }
    assert [each["doubt"] < 0.2 for each in found if each["ids"] == [5, 6]] == [True]


def test_memory_does_not_grow_with_the_frames():
    scan, held = Scan(1 / FPS, None), []
    tracemalloc.start()
    for n in range(500):
        scan.add(*shot(n, [(1, 20 + abs(n % 100 - 50), RED)]))
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()

    assert max(held[380:]) < 1.1 * max(held[200:320])
