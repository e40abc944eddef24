import json
import re
import subprocess
import sys

import numpy as np
import pytest

from contourflow import Tracker
from contourflow.evaluation.metrics import region_overlap
from contourflow.synthetic import JUMP_FRAME, OCCLUDED_FRAMES, demo_scene
from training.synthetic.random_scenes import random_scene


@pytest.mark.parametrize("seed", range(1, 5))
def test_pso_takes_the_jump_and_the_prior_the_occlusion(seed):
    shots, tracker = iter(demo_scene(seed)), Tracker()
    first = next(shots)
    tracker.add(first.image, mask=first.labels)

    overlaps, aided = [], {"search": set(), "prior": set()}
    for index, shot in enumerate(shots, 1):
        (found,) = tracker.update(shot.image)
        overlaps.append(region_overlap(found.mask, shot.labels > 0))
        for aid in found.aided_by:
            aided[aid].add(index)

    assert np.mean(overlaps) >= 0.85
    assert JUMP_FRAME in aided["search"]
    assert len(aided["prior"] & set(OCCLUDED_FRAMES)) > 10
    assert len(aided["prior"] & set(range(JUMP_FRAME))) < 5


def test_the_command_needs_no_arguments_and_reports_what_it_measured(tmp_path):
    def contourflow(*arguments):
        command = [sys.executable, "-m", "contourflow", *arguments]
        return subprocess.check_output(command, cwd=tmp_path, text=True)

    printed = contourflow("demo")

    out = tmp_path / "contourflow-demo"
    scored = json.loads(contourflow("eval", out / "demo-scene/truth", out, "--json"))["mean"]["J"]
    assert float(re.search(r"^J ([\d.]+)", printed, re.M)[1]) == pytest.approx(scored, abs=1e-3)
    assert scored >= 0.85
    assert re.search(rf"PSO moved .*\b{JUMP_FRAME}\b", printed)
    assert (tmp_path / printed.split("Watch: ")[1].strip()).stat().st_size > 10_000
    stages = json.loads((out / "summary.json").read_text())["stages"]
    assert all(stages[name]["calls"] for name in ("capture", "abrupt", "pso", "levelset", "shape"))


def test_a_seed_fixes_a_scene():
    one, again, other = (random_scene(seed).shot(7).image for seed in (3, 3, 4))

    assert np.array_equal(one, again)
    assert not np.array_equal(one, other)
