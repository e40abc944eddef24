"""What a size cap deletes and keeps, and exports while it does."""

import csv
import io
import json
import shutil
from pathlib import Path

import pytest

from contourflow.cli.export import export, report
from contourflow.errors import InputError
from contourflow.io.export.coco import write_coco
from contourflow.io.export.tables import COLUMNS, frame_rows, write_table
from contourflow.io.output import snapshot
from contourflow.io.output.layout import OutputSpec, archived_parts, check_output, clear_output
from contourflow.io.output.reader import ResultFolder
from contourflow.io.output.writer import ResultWriter
from contourflow.io.report.page import render_report
from contourflow.io.report.timeline import Timeline
from tests.support.results import call, moving, write

ENTER = {"type": "enter", "zone": "door", "id": 1}
SMALL = {"endless": True, "masks": True, "max_mb": 0.1}


def kept(folder):
    return [record.frame for record in ResultFolder(folder).records()]


def as_csv(results):
    write_table(text := io.StringIO(), COLUMNS, frame_rows(results))
    return list(csv.DictReader(io.StringIO(text.getvalue())))


def test_a_resumed_feed_keeps_its_cap_until_it_is_given_another(tmp_path, monkeypatch):
    write(tmp_path / "default", [0], endless=True)
    assert ResultFolder(tmp_path / "default").about.max_mb == 1024
    monkeypatch.setattr("contourflow.io.output.layout.ENDLESS_CAP_MB", 0.01)

    write(tmp_path, range(10), endless=True, max_mb=0)
    write(tmp_path, range(10, 20), endless=True)
    assert kept(tmp_path) == list(range(20)) and not archived_parts(tmp_path)

    write(tmp_path, [20], endless=True, max_mb=0.02)
    write(tmp_path, range(21, 40), endless=True)
    assert kept(tmp_path)[0] > 20 and ResultFolder(tmp_path).about.max_mb == 0.02


@pytest.mark.parametrize("power_cut", [False, True])
def test_a_folder_that_states_no_cap_loses_nothing(tmp_path, monkeypatch, caplog, power_cut):
    monkeypatch.setattr("contourflow.io.output.layout.ENDLESS_CAP_MB", 0.01)
    run = shutil.copytree(Path(__file__).parents[1] / "format-1", tmp_path / "run")
    if power_cut:
        (run / "source.json").write_bytes(b"")

    write(run, range(3, 9), endless=True)
    write(run, range(9, 15), endless=True)

    assert kept(run) == list(range(15)) and len(list(run.glob("masks/*"))) == 3
    assert caplog.text.count("does not state its size cap") == 2
    assert json.loads((run / "events.jsonl").read_text()) == {"frame": 0, "time": 0} | ENTER


def test_video_and_masks_go_first_and_events_stay(tmp_path, caplog):
    with ResultWriter(OutputSpec(folder=tmp_path, **SMALL)) as writer:
        for index in range(30):
            writer.write(made := moving(index), made.record() | {"events": [ENTER] * (index == 1)})
            if index == 9:
                assert kept(tmp_path) == list(range(10))
                assert not (tmp_path / "archive/00000001/overlay.mp4").exists()

    parts = archived_parts(tmp_path)
    first, last = int(parts[0].name), int(parts[-1].name)
    assert first > 1 and not [*tmp_path.glob("archive/*/masks"), *tmp_path.glob("archive/*/*.mp4")]
    assert caplog.text.count("deleted the records in") == first - 1
    assert caplog.text.count("overlay.mp4 and") == last
    results = ResultFolder(tmp_path)
    assert Timeline(results).earlier_events == 1
    assert "Of these, 1 are from earlier frames" in render_report([results])
    assert {row["zones"] for row in as_csv(results)} == {"door"}


@pytest.mark.parametrize("later_frames", [2, 30])
def test_an_export_covers_what_was_there_when_it_began(tmp_path, later_frames):
    write(tmp_path, range(6), **SMALL)
    results = ResultFolder(tmp_path)

    write(tmp_path, range(6, 6 + later_frames), **SMALL)

    assert [int(row["frame"]) for row in as_csv(results)] == list(range(6))
    write_coco(results, text := io.StringIO())
    found = [
        (each["image_id"], each["bbox"]) for each in json.loads(text.getvalue())["annotations"]
    ]
    assert found == [(index, list(moving(index).objects[0].bbox)) for index in range(6)]
    # Where a part's overlay is deleted, a later part's must not stand in for it.
    assert render_report([results]).count("data:image/jpeg") == (7 if later_frames == 2 else 0)


def test_an_export_that_the_cap_overtakes_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(snapshot, "MAX_OPEN_LOGS", 1)
    write(tmp_path, range(6), **SMALL)
    results = ResultFolder(tmp_path)
    write(tmp_path, range(6, 30), **SMALL)

    with pytest.raises(InputError, match="cap has just deleted it"):
        as_csv(results)


def test_overwrite_deletes_the_old_exports_and_no_other_file(tmp_path):
    write(tmp_path, range(3))
    for form in ("csv", "coco", "mot"):
        call(export, tmp_path, "--format", form)
    call(export, tmp_path, "--format", "cutout", "--source", tmp_path / "overlay.mp4")
    call(report, tmp_path)
    call(export, tmp_path, "--format", "csv", "--out", mine := tmp_path / "export/monday.csv")
    spec = OutputSpec(folder=tmp_path)

    for read in ("coco.json", "cutout"):
        with pytest.raises(InputError, match="would delete this export"):
            check_output(spec, overwrite=True, inputs=[tmp_path / "export" / read])
    check_output(spec, overwrite=True, inputs=[mine])
    clear_output(spec)

    assert list((tmp_path / "export").iterdir()) == [mine]
    (not_from_a_run := mine.with_name("tracks.csv")).write_text("mine")
    clear_output(spec)
    assert not_from_a_run.exists()
