"""The writer is killed, and started again from its last checkpoint."""

import itertools
import json
import os
import random
import shutil
import signal
import sys
import time
from contextlib import suppress

import numpy as np
import pytest
from PIL import Image

from contourflow.errors import InputError
from contourflow.io.output.layout import OutputSpec, archived_parts
from contourflow.io.output.reader import ResultFolder
from contourflow.io.output.rotation import bytes_in
from contourflow.io.output.writer import ResultWriter
from tests.support.processes import until
from tests.support.results import filmed, logged, moving, write

DISK_CALLS = {"write", "replace", "rename", "mkdir", "unlink", "rmdir", "truncate", "sendfile"}
ENTER = {"type": "enter", "zone": "door", "id": 1}


def run(home, results, max_mb):
    checkpoint, draft = home / "checkpoint", home / "draft"
    position = json.loads(checkpoint.read_text()) if checkpoint.exists() else {"frame": None}
    with ResultWriter(OutputSpec(folder=home / "out", max_mb=max_mb), position=position) as writer:
        for made in results[(position["frame"] or -1) + 1 :]:
            writer.write(made, made.record() | {"events": [ENTER] * (made.frame.index % 3)})
            if made.frame.index % 7 == 6:
                draft.write_text(json.dumps(writer.sync() | {"frame": made.frame.index}))
                draft.replace(checkpoint)


def all_that_a_kill_could_leave(home, *arguments):
    """Runs once, and copies `home` after each call that changed it."""
    home.mkdir()
    copies, seen = [], set()

    def copy_if_changed(_, event, function):
        if event == "c_return" and function.__name__ in DISK_CALLS:
            state = frozenset((path, path.stat().st_size) for path in home.rglob("*"))
            if state not in seen:
                seen.add(state)
                copies.append(shutil.copytree(home, home.with_name(f"step-{len(copies)}")))

    sys.setprofile(copy_if_changed)
    try:
        run(home, *arguments)
    finally:
        sys.setprofile(None)
    return copies


def fork_a_run(*arguments):
    """Forked, so that it is at work at once."""
    if pid := os.fork():
        return pid
    try:
        run(*arguments)
        os._exit(0)
    finally:
        os._exit(99)


def was_killed(pid):
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    assert status in (0, -signal.SIGKILL)
    return status != 0


def masks_in(part):
    return sorted(int(path.stem) for path in (part / "masks").iterdir())


def frames_by_part(folder):
    """Checks on the way that each part's masks, log and film tell of the same frames."""
    parts = [*archived_parts(folder), folder]
    for part in parts:
        if part != folder and not (part / "overlay.mp4").exists():
            continue  # The cap has deleted it, and the masks go next.
        assert masks_in(part) == filmed(part) == logged(part)
        for index in logged(part):
            mask = Image.open(part / f"masks/{index:05}.png")
            assert np.array_equal(mask, moving(index).labels)
    return [logged(part) for part in parts]


# Parts of two frames lose their video and masks; or parts of one frame lose their records too.
@pytest.mark.parametrize(("max_mb", "count", "first_part"), [(0.1, 9, [0, 1]), (0.04, 6, [2])])
def test_a_kill_after_any_step_leaves_whole_parts_under_the_cap(
    tmp_path, max_mb, count, first_part
):
    results = [moving(index) for index in range(count)]
    write(tmp_path / "warm", [0])

    homes = all_that_a_kill_could_leave(tmp_path / "calm", results, max_mb)

    assert len(homes) > 3 * len(results)
    calm = frames_by_part(tmp_path / "calm/out")
    assert calm[0] == first_part and not (tmp_path / "calm/out/archive/00000001/masks").exists()
    events = (tmp_path / "calm/out/events.jsonl").read_text()
    expected = [index for index in range(count) for _ in range(index % 3)]
    assert [json.loads(line)["frame"] for line in events.split()] == expected
    for home in homes:
        if logs := [log for log in home.rglob("tracks.jsonl") if log.stat().st_size]:
            kept = [
                n for log in logs if log.parent.suffix != ".dropping" for n in logged(log.parent)
            ]
            assert [record.frame for record in ResultFolder(home / "out").records()] == sorted(kept)
        run(home, results, max_mb)
        frames = list(itertools.chain(*frames_by_part(home / "out")))
        assert frames == list(range(frames[0], len(results)))
        assert (home / "out/events.jsonl").read_text() == events
        assert bytes_in(home / "out/archive") <= 0.75 * max_mb * 2**20


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("max_mb", [0, 1])
def test_kills_at_random_moments_lose_and_repeat_nothing(tmp_path, max_mb):
    results = [moving(index) for index in range(150)]
    write(tmp_path / "warm", [0])

    def checkpoint():
        with suppress(FileNotFoundError):
            return json.loads((tmp_path / "checkpoint").read_text())["frame"]

    chance = random.Random(1)
    for kills in itertools.count():
        before, pid = checkpoint(), fork_a_run(tmp_path, results, max_mb)
        # Every other run gets past a checkpoint, so that a slow machine needs no more kills.
        if kills % 2 and (before or 0) + 7 < len(results):
            until(lambda before=before: checkpoint() != before, step_s=0.002)
        time.sleep(chance.uniform(0, 0.02 + 0.002 * kills))
        os.kill(pid, signal.SIGKILL)
        if not was_killed(pid):
            break

    parts = frames_by_part(tmp_path / "out")
    assert kills > 1 and (len(parts) > 2) == bool(max_mb)
    frames = list(itertools.chain(*parts))
    assert frames == list(range(frames[0] if max_mb else 0, len(results)))


def cut_the_last_line(folder):
    log = folder / "tracks.jsonl"
    log.write_bytes(log.read_bytes()[:-9])


def test_a_feed_that_goes_on_later_keeps_no_mask_without_a_record(tmp_path):
    write(tmp_path, range(5))
    cut_the_last_line(tmp_path)
    (tmp_path / "masks/first.png").write_text("mine")

    write(tmp_path, [9])

    assert logged(tmp_path) == [0, 1, 2, 3, 9]
    (tmp_path / "masks/first.png").unlink()
    assert masks_in(tmp_path) == [0, 1, 2, 3, 9]


def test_a_folder_that_is_refused_keeps_its_masks(tmp_path):
    write(tmp_path, range(5))
    cut_the_last_line(tmp_path)

    with pytest.raises(InputError, match="ends before frame 4"):
        ResultWriter(OutputSpec(folder=tmp_path), position={"frame": 4})

    assert masks_in(tmp_path) == list(range(5))
