"""The papers' methods as users run them, on generated scenes."""

import json
import subprocess
import sys
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from contourflow import Tracker
from contourflow.algorithms.photographs import photograph
from contourflow.evaluation.metrics import region_overlap
from tests.support import paper_scenes as scenes
from tests.support.occlusions import ellipse_covers, with_salt_and_pepper
from tests.support.paper_trials import (
    Method,
    follow,
    trained,
    under_ellipses,
    under_noise,
    with_prior,
)

ROOT = Path(__file__).parents[3]
walker = cache(scenes.walker)


@pytest.mark.parametrize(
    "force", ["mixture", "patch", "independent", "length-prior", "mumford-shah"]
)
def test_each_segmenter_follows_a_plain_walker(force):
    method = Method("hu2013", {"levelset.force": force, "shape.prior": "none"})

    assert follow(walker(0, 48).part(slice(10)), method).J.min() > 0.8


@pytest.mark.parametrize("preset", ["hu2013", "damlsm"])
def test_a_rough_polygon_on_grey_video_is_enough(preset):
    clip = scenes.crossing(0).part(slice(8))
    frames = [cv2.cvtColor(image, cv2.COLOR_BGR2GRAY) for image in clip.images]
    contour = cv2.findContours(
        clip.objects[0][0].view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE
    )[0][0]
    tracker = Tracker(preset)

    tracker.add(frames[0], polygon=contour[:: len(contour) // 6])
    for frame in frames[1:]:
        (found,) = tracker.update(frame)

    assert region_overlap(clip.objects[0][-1], found.mask) > 0.9


@pytest.mark.parametrize("preset", ["hu2013", "damlsm"])
def test_an_object_that_vanishes_is_lost(preset):
    clip, tracker = walker(0, 48), Tracker(preset)
    tracker.add(clip.images[0], mask=clip.objects[0][0])
    empty = cv2.inpaint(
        clip.images[0],
        cv2.dilate(clip.objects[0][0].view(np.uint8), None, iterations=4),
        3,
        cv2.INPAINT_TELEA,
    )

    assert [tracker.update(empty)[0].status for _ in range(3)][-1] == "lost"


def test_each_prior_sees_through_ellipses_and_costs_nothing_without_them(tmp_path):
    clean = trained(walker(0, 48), tmp_path)
    clips = under_ellipses(clean), clean

    def scores(prior):
        return np.array([follow(clip, with_prior(prior)).J.mean() for clip in clips])

    alone = scores("none")
    for prior in ("adaptive", "dynamic"):
        hidden_gain, clean_gain = scores(prior) - alone
        assert hidden_gain >= 0.05 and clean_gain >= -0.01


def test_the_dynamic_prior_leaves_a_clean_walker_alone(tmp_path):
    clip = trained(walker(1), tmp_path)

    alone, dynamic = (follow(clip, with_prior(prior)).J.mean() for prior in ("none", "dynamic"))

    assert dynamic >= alone - 0.01


def test_hu2013_holds_its_object_when_noise_sets_in():
    clip = under_noise(walker(0, 48).part(slice(8)), first=3)

    assert follow(clip, with_prior("none")).J.min() > 0.9


def test_hu2013_does_not_take_a_cut_to_a_noisy_scene_for_noise():
    clip, tracker = walker(0, 48), Tracker("hu2013")
    tracker.add(clip.images[0], mask=clip.objects[0][0])
    other = with_salt_and_pepper([cv2.resize(photograph("coffee"), scenes.SIZE)] * 3)

    assert [tracker.update(image)[0].status for image in other][-1] == "lost"


@pytest.mark.parametrize("preset", ["hu2013", "default"])
def test_overlapping_objects_of_one_colour_keep_their_own_outlines(preset):
    clip = scenes.crossing(0).part(slice(14, 56))

    assert follow(clip, with_prior("auto", preset)).J.min() > 0.9


def test_ellipses_and_noise_are_seeded_and_of_the_stated_size():
    clip = walker(0, 48)
    masks = np.array(clip.objects[0])
    covers, again, other = (np.array(list(ellipse_covers(masks, seed))) for seed in (1, 1, 2))
    _, noisy = with_salt_and_pepper(clip.images[:2], fraction=0.2)

    assert (covers == again).all() and (covers != other).any() and not covers[0].any()
    assert 0.1 < (covers & masks).sum() / masks.sum() < 0.3
    assert (noisy != clip.images[1]).any(axis=2).mean() == pytest.approx(0.2, abs=0.01)


def test_the_experiments_run_on_a_users_folder(tmp_path):
    clip = walker(1, 8, striped_clothes=True)
    for kind, images in (("frames", clip.images), ("truth", clip.objects[0])):
        (tmp_path / kind / "mine").mkdir(parents=True)
        for index, image in enumerate(images):
            Image.fromarray(image).save(tmp_path / kind / "mine" / f"{index:05}.png")
    out = tmp_path / "out"

    command = [sys.executable, "-m", "benchmarks.papers", "--only", "patch", "--seeds", "0"]
    subprocess.run([*command, "--data", tmp_path, "--out", out], check=True, cwd=ROOT)

    (finding,) = json.loads((out / "results.json").read_text())
    assert finding["reproduced"] and finding["curves"]["mine"]["DAMLSM"]["AR"] > 0.6
    assert len(list(out.glob("*.png"))) == 1


def test_asking_a_segmenter_for_its_window_size_does_not_load_scikit_learn():
    script = (
        "import sys, contourflow.nodes.shape, contourflow.algorithms.papers.baselines.yilmaz;"
        "sys.exit('sklearn' in sys.modules)"
    )

    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
