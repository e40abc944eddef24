"""Several files in one command, with a zones file; and a file's clock times."""

import subprocess
import sys
from pathlib import Path

import cv2
import pytest

from contourflow.cli.main import main
from tests.io.export.test_events_in_exports import rows
from tests.support.discs import LEFT, box_around, picture
from tests.support.media import clip
from tests.support.processes import records_in

BOX = ["--box", ",".join(map(str, box_around(LEFT))), "--no-overlay"]
ZONES = """
scale = {pixels = [[0, 0], [100, 0]], metres = 0.5}
# Its edge is within the discs, and below their centres.
zones = [{name = "south", polygon = [0, 125, 480, 125, 480, 270, 0, 270]}]
lines = [{name = "gate", points = [150, 270, 150, 0]}]
"""


def track(folder, *arguments):
    command = [sys.executable, "-m", "contourflow", "track", *BOX, "--out", "out", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_a_batch_goes_on_past_a_bad_file_and_resumes(tmp_path):
    for name, step in (("slow", 4), ("fast", 8)):
        (tmp_path / name).mkdir()
        for n in range(16):
            cv2.imwrite(f"{tmp_path}/{name}/{n}.png", picture((LEFT[0] + step * n, LEFT[1]), None))
    (tmp_path / "bad.mp4").write_text("no video")
    (tmp_path / "zones.toml").write_text(ZONES)

    done = track(tmp_path, "bad.mp4", "slow", "fast", "--zones", "zones.toml")

    assert done.returncode == 2 and done.stderr.startswith("bad: ")
    assert done.stderr.splitlines()[1:] == ["contourflow: 1 of 3 files failed"]
    found = rows(tmp_path / "out", "objects")
    assert [(row["stream"], row["first_line"], row["entries_south"]) for row in found] == [
        ("fast", "gate", "0"), ("slow", "gate", "0"),
    ]  # fmt: skip
    assert [float(row["distance"]) for row in found] == pytest.approx([0.6, 0.3], 0.03)
    assert records_in(tmp_path / "out/slow")[0]["objects"][0]["ground"] == pytest.approx(
        [0.6, 0.55], 0.01
    )

    again = track(tmp_path, "slow", "fast", "--zones", "zones.toml", "--resume")
    assert (again.returncode, again.stdout) == (0, "2 of 2 files are done already.\n")

    # Other zones are counted again from the records, with the objects' summaries and images.
    (tmp_path / "zones.toml").write_text(ZONES.replace("125", "25"))
    image = Path(found[0]["image"]).stat()
    assert track(tmp_path, "slow", "fast", "--zones", "zones.toml", "--resume").returncode == 0
    assert [row["entries_south"] for row in rows(tmp_path / "out", "objects")] == ["1", "1"]
    assert Path(found[0]["image"]).stat().st_ino == image.st_ino


def test_a_start_time_is_that_of_the_files_first_frame(tmp_path):
    video = clip(tmp_path / "clip.mkv", 6, "-output_ts_offset 7")
    options = ["--start", "2", "--start-time", "2027-01-15T09:00:00+01:00", "--in-process"]
    assert main(["track", str(video), "--point", "9,9", "--out", f"{tmp_path}/out", *options]) == 0

    times = [record["time"] - 1_800_000_000 for record in records_in(tmp_path / "out")]
    assert times == pytest.approx([0.08, 0.12, 0.16, 0.2], abs=1e-5)


@pytest.mark.parametrize(
    ("arguments", "zones", "cause"),
    [
        ("a/x.mp4 b/X.avi", "", "two sources would have their results in"),
        ("a.mp4 0", "", "several sources must be files"),
        ("a.mp4 b.mp4 --start-time 2027-01-15", "", "the time of one file"),
        ("0 --start-time 2027-01-15", "", "a feed has its own clock"),
        ("a.mp4 --start-time noon", "", "start_time: must be as in 2027"),
        ("a.mp4", "line = []", "z.toml: unknown key 'line': did you mean 'lines'"),
        ("a.mp4", "scale = {pixels = [1, 1, 1, 1], metres = 1}", "scale.pixels: must be two"),
        ("a.mp4", "scale = {}\nground = {}", "z.toml: give either `ground` or `scale`"),
    ],
)
def test_mistakes_are_refused_before_anything_runs(
    tmp_path, monkeypatch, capsys, arguments, zones, cause
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "z.toml").write_text(zones)

    assert main(["track", *arguments.split(), *BOX, "--zones", "z.toml", "--out", "out"]) == 2
    assert cause in capsys.readouterr().err and not (tmp_path / "out").exists()
