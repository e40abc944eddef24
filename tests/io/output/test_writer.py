import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from contourflow.errors import InputError
from contourflow.frames import Frame
from contourflow.io.output.layout import OutputSpec, check_output, clear_output
from contourflow.io.output.reader import ResultFolder
from contourflow.io.output.rotation import bytes_in
from contourflow.io.output.writer import ResultWriter
from contourflow.results import FrameResult
from tests.support.media import frame_times, probe, read
from tests.support.requirements import require
from tests.support.results import disc, filmed, logged, moving, result, write


def test_masks_hold_ids_and_the_overlay_suits_browsers(tmp_path):
    with ResultWriter(OutputSpec(folder=tmp_path)) as writer:
        for index, ids in enumerate([(1, 255), (2, 256), (65535, 65536)]):
            made = result(index, dict(zip(ids, [disc(40, 40, 9), disc(90, 40, 9)], strict=True)))
            writer.write(made, made.record())

    masks = [Image.open(tmp_path / f"masks/0000{n}.png") for n in range(3)]
    assert [mask.mode for mask in masks] == ["P", "I;16", "I;16"]
    assert masks[0].getpalette()[:12] == [0, 0, 0, 128, 0, 0, 0, 128, 0, 128, 128, 0]
    assert [np.asarray(mask)[40, [40, 90]].tolist() for mask in masks] == [
        [1, 255],
        [2, 256],
        [65535, 1],
    ]
    stream = probe(tmp_path / "overlay.mp4", "stream=codec_name,pix_fmt")["streams"][0]
    assert (stream["codec_name"], stream["pix_fmt"]) == ("h264", "yuv420p")


def test_the_overlay_takes_odd_and_changing_sizes_and_the_sources_times(tmp_path):
    shots = [(3600, 97, 161), (3600.04, 97, 161), (3600.5, 50, 50), (9000, 400, 900)]
    with ResultWriter(OutputSpec(folder=tmp_path)) as writer:
        for index, (seconds, *shape) in enumerate(shots):
            made = FrameResult(Frame(index, seconds, np.full((*shape, 3), 200, np.uint8)), [])
            writer.write(made, made.record())

    assert frame_times(tmp_path / "overlay.mp4") == pytest.approx([0, 0.04, 0.5, 1.5])
    assert {frame.size for frame in read(tmp_path / "overlay.mp4")[0]} == {(162, 98)}
    assert Image.open(tmp_path / "masks/00002.png").size == (50, 50)


def test_a_replay_mends_torn_files_and_repeats_nothing(tmp_path):
    write(tmp_path, range(30), close=False)
    assert filmed(tmp_path) == list(range(25))
    for name in ("tracks.jsonl", "overlay.mp4"):
        with (tmp_path / name).open("ab") as file:
            file.write(b'{"frame": 30, "ti')

    assert write(tmp_path, range(20, 40)) == list(range(30, 40))

    assert logged(tmp_path) == filmed(tmp_path) == list(range(40))
    assert frame_times(tmp_path / "overlay.mp4") == pytest.approx(np.arange(40) / 25)


def test_results_that_lost_checkpointed_frames_are_not_continued(tmp_path):
    with ResultWriter(spec := OutputSpec(folder=tmp_path)) as writer:
        writer.write(moving(0), moving(0).record())
        position = writer.sync()
    (tmp_path / "tracks.jsonl").write_bytes(b"")

    with pytest.raises(InputError, match="ends before frame 0"):
        ResultWriter(spec, position=position)


def test_ids_past_16_bits_never_share_a_value(tmp_path):
    masks = {at: disc(20 + 30 * n, 40, 9) for n, at in enumerate([65536, 1, 65537, 65535, 131071])}
    with ResultWriter(OutputSpec(folder=tmp_path)) as writer:
        writer.write(made := result(0, masks), made.record())

    values = [each.get("mask_value", each["id"]) for each in made.record()["objects"]]
    assert values == [65534, 1, 2, 65535, 65533]
    labels = np.asarray(Image.open(tmp_path / "masks/00000.png"))
    for value, mask in zip(values, masks.values(), strict=True):
        assert np.array_equal(labels == value, mask)


def test_an_endless_feed_stays_under_its_cap_and_keeps_the_newest(tmp_path):
    spec, sizes = OutputSpec(folder=tmp_path, endless=True, max_mb=0.25), []
    with ResultWriter(spec) as writer:
        for index in range(400):
            writer.write(made := moving(index), made.record())
            sizes.append(bytes_in(tmp_path))

    assert 0.5 * 2**18 < max(sizes) <= 2**18
    frames = [record.frame for record in ResultFolder(tmp_path).records()]
    assert 0 < frames[0] < 350 and frames == list(range(frames[0], 400))
    assert not (tmp_path / "masks").exists()


FILL_THE_DISK = """
import shutil, sys
from pathlib import Path
from contourflow.io.output.layout import OutputError
from tests.support.results import write
small, copy = map(Path, sys.argv[1:])
for number, filler_kb in enumerate(range(60, 84, 4)):
    (small / "filler").write_bytes(bytes(1024 * filler_kb))
    try:
        write(small / "out", range(999), masks=number % 2 == 0)
    except OutputError as error:
        print(error)
    shutil.move(small / "out", copy / str(number))
"""


def test_a_full_disk_is_named_and_leaves_whole_results(tmp_path):
    (small := tmp_path / "small").mkdir()
    mount = 'mount -t tmpfs -o size=160k none "$0" && exec "$@"'
    private = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, small]
    can_mount = sys.platform == "linux" and subprocess.run([*private, "true"]).returncode == 0
    require(can_mount, "needs to mount a tmpfs in a namespace of its own")

    command = [*private, sys.executable, "-c", FILL_THE_DISK, small, tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[3])

    assert (done.stderr, done.stdout.count("No space left on device")) == ("", 6)
    for number in range(6):
        folder = tmp_path / str(number)
        frames, film = logged(folder), filmed(folder)
        assert frames == list(range(len(frames))) and film == frames[: len(film)] and film
        for path in folder.glob("masks/*"):
            assert np.array_equal(Image.open(path), moving(int(path.stem)).labels)
    write(folder, range(len(frames) + 5))
    assert logged(folder) == filmed(folder) == list(range(len(frames) + 5))


def test_results_are_kept_unless_overwritten_and_then_only_ours_go(tmp_path):
    spec = OutputSpec(folder=tmp_path)
    check_output(spec)
    write(tmp_path, range(3))
    theirs = {tmp_path / "notes.txt", tmp_path / "masks/first.png", tmp_path / "archive/20240501/a"}
    for path in theirs:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")

    with pytest.raises(InputError, match="already holds results"):
        check_output(spec)
    check_output(spec, resume=True)
    for taken in ("masks/00000.png", "masks", "overlay.mp4"):
        with pytest.raises(InputError, match="would replace it"):
            check_output(spec, overwrite=True, inputs=[tmp_path / "masks/.." / taken])
    assert logged(tmp_path) == [0, 1, 2]

    check_output(spec, overwrite=True, inputs=theirs)
    clear_output(spec)
    assert {path for path in tmp_path.rglob("*") if path.is_file()} == theirs


@pytest.mark.parametrize("name", ["masks/00000.png", "overlay.mp4", "source.json"])
def test_a_users_files_of_the_same_names_are_never_overwritten(tmp_path, name):
    (tmp_path / "masks").mkdir()
    (tmp_path / name).write_text("mine")

    with pytest.raises(InputError, match="not from a run"):
        check_output(OutputSpec(folder=tmp_path), overwrite=True)
    with pytest.raises(InputError, match="cannot hold results"):
        check_output(OutputSpec(folder=tmp_path / name))
    assert (tmp_path / name).read_text() == "mine"
