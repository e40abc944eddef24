"""MOTChallenge text, in the programs that read it."""

import json
import shutil
import subprocess
from pathlib import Path

from contourflow.cli.export import export
from tests.support import stored_runs
from tests.support.requirements import require_program
from tests.support.results import call
from tests.support.stored_runs import square, stored_run


def test_trackeval_and_cvat_read_several_labels(tmp_path):
    python = Path(require_program("datum")).with_name("python")
    half = {"status": "occluded", "full_bbox": [30, 20, 8, 4]}
    objects = [square(1, 10, 20, "person"), square(2, 30, 20, "é\ncar") | half, square(3, 50, 20)]
    first = [objects[0] | {"label": None}, *objects[1:]]
    run = stored_run(tmp_path, [(0, first, []), (1, objects, [])], [])
    boxes = ["1,11,21,4,4", "2,31,21,8,4", "3,51,21,4,4"]
    (run / "gt.txt").write_text("".join(f"{n},{box},1,1,1\n" for n in (1, 2) for box in boxes))

    text = Path(call(export, run, "--format", "mot").strip())
    (run / "plain/gt").mkdir(parents=True)
    shutil.copy(text, run / "plain/gt/gt.txt")
    shutil.copy(text.with_name("mot.labels.txt"), run / "plain/gt/labels.txt")
    shutil.unpack_archive(call(export, run, "--format", "cvat").strip(), run / "cvat")
    script = Path(stored_runs.__file__).with_name("mot_readers.py")
    command = [python, "-I", script, run, "2", run / "plain", run / "cvat"]
    scores, plain, cvat = json.loads(subprocess.check_output(command))

    assert scores == [1, 1]
    assert [(each["label"], each["occluded"]) for each in plain] == [("object", False)] * 6
    keys = ("frame", "track_id", "label", "box", "visibility", "occluded", "ignored")
    assert [[each[key] for key in keys] for each in cvat] == [
        [frame, *rest, False, False]
        for frame in (1, 2)
        for rest in [
            (1, "person", [10, 20, 4, 4], 1),
            (2, "é car", [30, 20, 8, 4], 0.5),
            (3, "object", [50, 20, 4, 4], 1),
        ]
    ]
