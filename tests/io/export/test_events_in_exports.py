"""Events that were confirmed late, zones that were edited, and distances."""

import csv
import io
import re

import numpy as np
import pytest

from contourflow.cli.export import export, report
from tests.support.results import call
from tests.support.stored_runs import BAY, ENTER, GROUND, LEAVE, square, stored_run


def rows(folder, form, *options):
    text = call(export, folder, "--format", form, "--out", "-", *options)
    return list(csv.DictReader(io.StringIO(text)))


def cells(html):
    return [re.sub("<[^>]*>", "", each).strip() for each in re.findall("<td.*?</td>", html, re.S)]


def test_an_event_is_counted_and_listed_when_it_happened(tmp_path):
    late = [ENTER | {"frame": 1, "time": 9}, LEAVE | {"frame": 3, "time": 27}]
    records = [(9 * n, [square(1, 0, 80)], late if n == 4 else []) for n in range(5)]
    run = stored_run(tmp_path, records, [BAY])

    counted = [row for row in rows(run, "counts", "--interval", "10s") if row["count"] != "0"]
    assert [(row["start"], row["event"]) for row in counted] == [("0", "enter"), ("20", "leave")]
    assert [(row["zones"], row["events"]) for row in rows(run, "csv")] == [
        ("", ""), ("bay", "enter: bay"), ("bay", ""), ("", "leave: bay"), ("", ""),
    ]  # fmt: skip
    listed = cells(call(report, run, "--out", "-").partition('id="events"')[2])
    assert listed[5:7] == ["1", "9.00 s"] and listed[12:14] == ["3", "27.00 s"]


def test_exports_follow_a_renamed_zone_and_keep_a_deleted_one_apart(tmp_path):
    events = [
        ENTER,
        LEAVE | {"zone": "yard", "place_id": "bay"},
        *[ENTER | {"id": 2, "place_id": place} for place in ("gone", "gone too", "new", "new")],
    ]
    places = [BAY | {"name": "yard", "id": "bay"}, BAY | {"id": "new"}]
    run = stored_run(tmp_path, [(n, [square(1, 0, 80)], [e]) for n, e in enumerate(events)], places)

    entries = {row["name"]: row["count"] for row in rows(run, "counts") if row["event"] == "enter"}
    assert entries == {"yard": "1", "bay": "2", "bay (deleted)": "1", "bay (deleted 2)": "1"}
    assert [row["zones"] for row in rows(run, "csv")][:2] == ["yard", ""]


def test_a_zone_for_vehicles_has_a_row_for_each_kind(tmp_path):
    objects = [square(n + 1, 9 * n, 0, label) for n, label in enumerate(["van", "bus", "dog"])]
    run = stored_run(tmp_path, [(0, objects, [])], [BAY | {"labels": ["vehicle"]}])
    assert {row["label"] for row in rows(run, "counts")} == {"van", "bus"}


@pytest.mark.parametrize(
    ("px_a_frame", "jitter_px", "stationary"), [(0, 1, False), (0, 9, True), (0.5, 1, False)]
)
def test_distance_does_not_grow_from_jitter(tmp_path, px_a_frame, jitter_px, stationary):
    way = 20.0 + np.outer(range(401), (px_a_frame, 0))
    way += np.random.default_rng(0).normal(0, jitter_px, way.shape)
    size = {"bbox": [0, 0, 40, 40], "stationary": stationary}
    objects = [square(1, 0, 0) | size | {"centroid": at} for at in way.tolist()]
    run = stored_run(tmp_path, [(n, [each], []) for n, each in enumerate(objects)], [])

    assert float(rows(run, "objects")[0]["distance"]) == pytest.approx(400 * px_a_frame, 0.05)


def test_the_report_gives_paths_in_metres_beside_speeds_in_metres_a_second(tmp_path):
    ground = [None if 3 < n < 7 else [1.5 * n, 0] for n in range(11)]
    objects = [square(1, 9 + 9 * n, 9) | {"ground": at} for n, at in enumerate(ground)]
    run = stored_run(tmp_path, [(n, [each], []) for n, each in enumerate(objects)], [], GROUND)

    table = call(report, run, "--out", "-").partition('id="objects"')[2].partition("</table>")[0]
    assert "Path (m)" in table and cells(table)[-3:] == ["15", "1.5", "1.5"]
