"""The review page's answers, against plain Python on the objects that were faked."""

import os
from collections import Counter
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from contourflow.errors import InputError
from contourflow.pipeline.launch import load_launch
from contourflow.viewer.review import index, queries
from contourflow.viewer.review.cameras import Cameras
from contourflow.viewer.review.queries import Filter
from tests.support.history import (
    SIZE,
    Seen,
    append_objects,
    camera_writer,
    random_objects,
    tracked,
    write_history,
)
from tests.support.launch import write_launch

START = datetime(2025, 10, 25, tzinfo=ZoneInfo("Europe/Paris")).timestamp()
END = START + 3 * 86400 + 3600  # Summer time ends on the second day.


def cameras_in(folder, names=("door", "yard"), **tables):
    streams = {name: {"source": f"zmq+ipc://{folder}/{name}"} for name in names}
    return Cameras(load_launch(write_launch(folder, streams, view={}, **tables)))


def listed(cameras, **query):
    """Through all pages."""
    found, before = [], {}
    while True:
        wanted = Filter(**{"start": START, "end": END} | query | before)
        page = queries.newest_objects(cameras.open_all(cameras.names())[0], wanted)
        found += page["objects"]
        if not page["has_more"]:
            return found
        before = {"before": "{start!r},{stream},{id}".format(**found[-1])}


@pytest.fixture(scope="module")
def month(tmp_path_factory):
    folder, seen = tmp_path_factory.mktemp("history"), {}
    for name in ("door", "yard", "removed"):
        seen[name] = list(random_objects(name, START, END, 250))
        seen[name] += [Seen(1000 + at, START + 50, START + 60) for at in range(70)]
        runs = [(START, START + 5400), (START + 9000, END)]
        write_history(folder / "out" / name, seen[name], runs)
    return cameras_in(folder), seen


@pytest.mark.parametrize(
    "query",
    [{}, {"label": "car"}, {"zone": "porch"}, {"start": START + 55, "end": START + 40_000}],
    ids=str,
)
def test_the_pages_hold_each_object_that_passes_once(month, query, monkeypatch):
    monkeypatch.setattr(index, "_CHUNK_ROWS", 100)
    cameras, seen = month
    passing = [
        (each.start, name, each.id, each.label, list(each.zones))
        for name in seen
        for each in seen[name]
        if each.score >= 0.5 and query.get("label") in (None, each.label)
        if query.get("zone") in (None, *each.zones)
        if each.start < query.get("end", END) and each.end >= query.get("start", START)
    ]
    keys = ("start", "stream", "id", "label", "zones")
    found = [tuple(each[key] for key in keys) for each in listed(cameras, **query)]
    assert len(passing) > queries.PAGE_OBJECTS
    assert found == sorted(passing, reverse=True)


@pytest.mark.parametrize("zone", ["Europe/Paris", "Asia/Calcutta", "America/St_Johns"])
@pytest.mark.parametrize(("by", "form"), [("hour", "%F %H%z"), ("day", "%F")])
def test_counts_follow_the_browsers_clock(month, zone, by, form):
    cameras, seen = month
    wanted = Filter(start=START, end=END, by=by, tz=zone)

    def name_of(time):
        return datetime.fromtimestamp(time, ZoneInfo(zone)).strftime(form)

    real = (each for objects in seen.values() for each in objects if each.score >= 0.5)
    chart = queries.chart(cameras.open_all(cameras.names())[0], wanted)
    names = [name_of(edge) for edge in chart["edges"][:-1]]
    assert len(set(names)) == len(names)
    assert Counter((each.label, name_of(each.start)) for each in real) == {
        (label, name): count
        for label, counts in chart["counts"].items()
        for name, count in zip(names, counts, strict=True)
        if count
    }


def test_a_camera_that_is_down_has_an_outage_and_a_removed_one_has_not(month):
    wanted = Filter(start=START, end=END + 86400)
    door, removed = (queries.timeline(month[0].open(name), wanted) for name in ("door", "removed"))
    assert door["outages"] == [(START + 5400, START + 9000), (END, END + 86400)]
    assert removed["outages"] == door["outages"][:1]
    rows = queries.count_rows([month[0].open("door")], wanted.model_copy(update={"label": "dog"}))
    assert [row["outage_seconds"] for row in rows] == [0, 1800, 1800] + 70 * [0] + 24 * [3600]


def test_an_object_is_listed_once_from_its_first_frame_through_kills_and_stops(tmp_path):
    cameras, folder = cameras_in(tmp_path, ["door"]), tmp_path / "out"

    def add(writer, frame, *ids):
        objects = [tracked(at, (10 * frame, 20, 30, 60)) for at in ids]
        writer.add({"frame": frame, "time": START + frame, "objects": objects}, SIZE, None, {})
        return [(each["id"], each["end"] - START) for each in listed(cameras)]

    with camera_writer(folder) as stopped:
        assert add(stopped, 0, 1) == [(1, 0)]
        assert add(stopped, 1, 1, 2) == [(2, 1), (1, 1)]
    assert len(listed(cameras)) == 2
    killed = camera_writer(folder)
    assert add(killed, 2, 2) == [(2, 2), (1, 1)]
    with camera_writer(folder) as writer:
        assert add(writer, 3, 2, 3) == [(3, 3), (2, 3), (1, 1)]
        assert add(writer, 4) == [(3, 3), (2, 3), (1, 1)]


@pytest.mark.parametrize("harm", ["log replaced", "log cut", "rows cut", "head emptied"])
def test_the_index_is_made_again_if_it_no_longer_fits(tmp_path, harm):
    folder, log = tmp_path / "out", tmp_path / "out/objects.jsonl"
    write_history(folder, [Seen(at, START + at, START + 9) for at in (1, 2)], [(START, END)])
    assert len(listed(cameras_in(tmp_path, ["door"]))) == 2
    first, second = log.read_bytes().splitlines(keepends=True)
    if harm == "log replaced":
        log.write_bytes(first + second.replace(b'"id":2', b'"id":5'))
    elif harm == "log cut":
        log.write_bytes(first + b"damaged\n")
    else:
        os.truncate(folder / ".state" / ("review.rows" if "rows" in harm else "review.json"), 0)
    append_objects(folder, [Seen(9, START + 9, START + 9)])

    found = [each["id"] for each in listed(cameras_in(tmp_path, ["door"]))]

    assert found == {"log replaced": [9, 5, 1], "log cut": [9, 1]}.get(harm, [9, 2, 1])


def test_a_long_log_is_indexed_in_batches_and_a_full_disk_hides_no_object(tmp_path, monkeypatch):
    monkeypatch.setattr(index, "_BATCH_BYTES", 2000)
    cameras, folder = cameras_in(tmp_path, ["door"]), tmp_path / "out"
    write_history(folder, [Seen(at, START + at, END) for at in range(20)], [(START, END)])
    assert 0 < cameras.open("door").objects.progress < 0.5
    index.ObjectIndex(folder).catch_up(1)
    (folder / ".state/.review.json.draft").symlink_to("/dev/full")
    append_objects(folder, [Seen(20, START + 20, END, "new label")])

    found = listed(cameras_in(tmp_path, ["door"]))

    assert [each["id"] for each in found] == [*range(20, -1, -1)]
    assert found[0]["label"] == "new label"


def test_each_camera_without_results_says_why_and_hides_no_other(tmp_path):
    for name in ("door", "newer", "older"):
        write_history(tmp_path / "out" / name, [Seen(1, START, END)], [(START, END)])
    log = tmp_path / "out/newer/objects.jsonl"
    log.write_bytes(log.read_bytes().replace(b'"format":1', b'"format":2'))
    (tmp_path / "out/older/objects.jsonl").unlink()
    cameras = cameras_in(tmp_path, ["door", "new"])

    opened, problems = cameras.open_all(cameras.names())

    assert [each.name for each in opened] == ["door"]
    assert "stored nothing" in problems["new"]
    assert "format 2" in problems["newer"] and "--resume" in problems["older"]
    with pytest.raises(InputError, match="no such camera"):
        cameras.open("../out/door")


def test_it_names_the_host_that_has_the_results(tmp_path):
    rack = {"host": "rack", "address": "tcp://127.0.0.1:1"}
    placement = {"coordinator": rack, "capture": {"host": "rack"}}
    with pytest.raises(InputError, match="on the host rack; place `view` there"):
        cameras_in(tmp_path, ["far"], placement=placement).open("far")
