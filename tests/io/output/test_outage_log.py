import shutil

import pytest

from contourflow.io.output.layout import OutputSpec
from contourflow.io.output.outage_log import outages_in
from contourflow.io.output.writer import ResultWriter


def write(folder, times, **options):
    spec = OutputSpec(folder=folder, endless=True, overlay=False, snapshots=False, **options)
    with ResultWriter(spec) as writer:
        first = 0 if writer.last_index is None else writer.last_index + 1
        for index, time in enumerate(times, first):
            writer.add({"frame": index, "time": time, "objects": []}, (64, 48), None, {})


@pytest.mark.parametrize(
    ("times", "outages"),
    [
        ([0, 0.2, 0.4, 4, 4.2, 20, 20.2], [(4.2, 20)]),
        ([0, 0.2, 0.4, 30, 60, 60.2], [(0.4, 30), (30, 60)]),
        ([0, 60, 120, 180, 900, 960], [(180, 900)]),  # A frame a minute.
        ([100, 100.2, 3, 3.2], []),  # The clock was set back.
    ],
)
def test_a_gap_is_an_outage_if_it_is_long_and_unusual(tmp_path, times, outages):
    write(tmp_path, times)
    assert list(outages_in(tmp_path)) == outages


def test_the_time_between_two_runs_is_one_and_outlasts_its_records(tmp_path):
    write(tmp_path, [0, 0.2])
    write(tmp_path, [50 + 0.2 * step for step in range(3000)], max_mb=0.05)
    assert not (tmp_path / "archive/00000001").exists()
    assert list(outages_in(tmp_path)) == [(0.2, 50)]


def test_those_of_an_earlier_release_are_found_in_its_records(tmp_path):
    write(tmp_path, [0, 0.2, 40, 40.2])
    shutil.rmtree(tmp_path / ".state")
    (tmp_path / "objects.jsonl").unlink()
    write(tmp_path, [90])
    assert list(outages_in(tmp_path)) == [(0.2, 40), (40.2, 90)]
