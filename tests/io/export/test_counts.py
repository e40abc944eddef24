import csv
import io
import time
from datetime import datetime

import pytest

from contourflow.cli.export import export
from contourflow.errors import InputError
from contourflow.io.output.layout import OutputSpec
from contourflow.io.output.reader import ResultFolder
from contourflow.io.output.writer import ResultWriter
from contourflow.zones import Zone
from tests.support.results import call, moving
from tests.support.stored_runs import BAY, ENTER, LEAVE, square, stored_run


def counted(folder, *options):
    text = call(export, folder, "--format", "counts", "--out", "-", *options)
    return list(csv.DictReader(io.StringIO(text)))


def entries(folder, interval, *columns):
    rows = counted(folder, "--interval", interval)
    return [tuple(row[key] for key in columns) for row in rows if row["event"] == "enter"]


def test_every_interval_place_label_and_direction_has_a_row(tmp_path):
    gate = {"name": "=gate", "points": [[0, 0], [9, 9]], "labels": ["CAR", "bus"]}
    gate["directions"] = {"left": "-out", "right": "in"}
    cross = {"type": "cross", "line": "=gate", "id": 1, "to": "right", "label": "car"}
    both = [square(1, 0, 0, "car"), square(2, 9, 9, "@person")]
    records = [(10, both, [cross]), (899.9, [], [cross]), (1800, [], [ENTER | {"label": "car"}])]

    rows = counted(stored_run(tmp_path, records, [BAY, gate]))

    found = {
        (row["start"], row["name"], row["label"], row["direction"] or row["event"]): row["count"]
        for row in rows
    }
    series = [("'=gate", label, side) for label in ("bus", "car") for side in ("'-out", "in")]
    series += [("bay", label, kind) for label in ("'@person", "car") for kind in ("enter", "leave")]
    zeros = {(start, *each): "0" for start in ("0", "900", "1800") for each in series}
    events = {("0", "'=gate", "car", "in"): "2", ("1800", "bay", "car", "enter"): "1"}
    assert found == zeros | events and len(rows) == len(zeros)
    assert [(row["end"], row["frames"]) for row in rows[::8]] == [
        *(("900", "2"), ("1800", "0"), ("2700", "1"))
    ]


def test_counts_are_complete_where_the_cap_has_deleted_records(tmp_path):
    spec = OutputSpec(folder=tmp_path, endless=True, masks=True, max_mb=0.1)
    with ResultWriter(spec, places=[Zone(**BAY)]) as writer:
        for index in range(30):
            events = {5: [ENTER], 9: [LEAVE], 29: [ENTER]}.get(index, [])
            writer.write(made := moving(index), made.record() | {"events": events})
    assert next(ResultFolder(tmp_path).records()).frame > 9

    starts, counts, frames = zip(
        *entries(tmp_path, "0.2s", "start", "count", "frames"), strict=True
    )

    assert starts == ("0", "0.2", "0.4", "0.6", "0.8", "1")
    assert counts == ("0", "1", "0", "0", "0", "1") and (frames[1], frames[-1]) == ("", "5")


@pytest.fixture
def central_european_time(monkeypatch):
    monkeypatch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
    time.tzset()
    yield
    monkeypatch.undo()
    time.tzset()


def test_a_cameras_intervals_follow_the_local_clock(tmp_path, central_european_time):
    moments = ["24 23:59+02:00", "25 02:30+02:00", "25 02:30+01:00", "25 23:30+01:00"]
    times = [datetime.fromisoformat(f"2026-10-{each}").timestamp() for each in moments]
    stored_run(tmp_path, [(each, [], [ENTER]) for each in times], [BAY])

    assert entries(tmp_path, "1d", "local_time", "count") == [
        ("2026-10-24 00:00:00+02:00", "1"),
        ("2026-10-25 00:00:00+02:00", "3"),
    ]
    hours = entries(tmp_path, "1h", "local_time", "count")
    assert len(hours) == 26 and hours[3:5] == [
        ("2026-10-25 02:00:00+02:00", "1"),
        ("2026-10-25 02:00:00+01:00", "1"),
    ]


def test_a_clock_that_is_set_begins_a_new_interval(tmp_path):
    stored_run(tmp_path, [(at, [], [ENTER]) for at in (5, 70, 6, 1_800_000_000)], [BAY])

    assert entries(tmp_path, "1m", "start", "count") == [
        (start, "1") for start in ("0", "60", "0", "1800000000")
    ]


@pytest.mark.parametrize(
    ("interval", "places", "cause"),
    [
        ("soon", [BAY], "not an interval"),
        ("0m", [BAY], "must be 0.01s to 366d"),
        ("1s", [BAY], "give a longer one"),
        ("1d", [], "no zone or line"),
    ],
)
def test_bad_requests_get_their_cause(tmp_path, interval, places, cause):
    stored_run(tmp_path, [(0, [], []), (2e6, [], [])], places)

    with pytest.raises(InputError, match=cause):
        counted(tmp_path, "--interval", interval)
