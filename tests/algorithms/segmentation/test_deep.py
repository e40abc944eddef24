import os
import subprocess
import sys

import cv2
import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from onnx.reference import ReferenceEvaluator
from safetensors.numpy import load_file, save_file
from sklearn.linear_model import Ridge

from contourflow import InputError, Tracker
from contourflow.algorithms.inference import open_net
from contourflow.algorithms.segmentation.deep.features import network_input
from contourflow.algorithms.segmentation.deep.resnet import float_graph
from contourflow.algorithms.segmentation.deep.ridge import RidgeParams, first_ridge
from contourflow.evaluation.metrics import region_overlap
from contourflow.tracking.model_cache import REPOSITORY, WEIGHTS_FILE
from tests.support.demo import demo_opening


@pytest.fixture
def weights(backbone):
    return hf_hub_download(REPOSITORY, WEIGHTS_FILE)


def test_it_tracks_with_weights_from_a_folder(weights, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (tmp_path / WEIGHTS_FILE).symlink_to(weights)
    first, *later = demo_opening()
    tracker = Tracker("accurate", {"levelset.backbone": str(tmp_path)})
    tracker.add(first.image, mask=first.labels)

    for shot in later:
        (found,) = tracker.update(shot.image)

    assert region_overlap(found.mask, shot.labels > 0) > 0.93


def test_quantised_features_point_the_way_of_exact_ones(backbone, weights):
    feed = {"picture": network_input(cv2.resize(demo_opening()[0].image, (64, 48)))}

    exact = ReferenceEvaluator(float_graph(load_file(weights))).run(None, feed)
    quantised = open_net(backbone)(feed["picture"])

    for one, other in zip(exact, quantised, strict=True):
        assert np.corrcoef(one.ravel(), other.ravel())[0, 1] > 0.93


def test_the_ridge_regression_agrees_with_scikit_learn():
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(400, 12)).astype(np.float32)
    inside = (np.argsort(np.argsort(vectors[:, 0] + vectors[:, 1])) < 200).astype(np.float32)

    ridge = first_ridge(vectors, inside, RidgeParams(penalty=1.3, rate=1, first_share=0))

    padded = np.column_stack([vectors, np.ones(400)])
    oracle = Ridge(400 * 1.3 / 13, fit_intercept=False).fit(padded, 2 * inside - 1)
    assert ridge.score(vectors) == pytest.approx(oracle.predict(padded), abs=1e-3)


def test_without_network_or_folder_it_says_what_to_do(tmp_path):
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
    cv2.imwrite(str(tmp_path / "0.png"), demo_opening()[0].image)
    command = [
        "track",
        tmp_path,
        "--box",
        "9,9,50,50",
        "--out",
        tmp_path / "out",
        "--preset",
        "accurate",
    ]

    done = subprocess.run(
        [sys.executable, "-m", "contourflow", *command],
        env=os.environ | offline,
        capture_output=True,
        text=True,
    )

    assert done.returncode == 2
    assert "--set levelset.backbone=FOLDER" in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize("content", ["missing", "damaged", "foreign"])
def test_a_bad_folder_names_its_cause(content, tmp_path):
    if content == "damaged":
        (tmp_path / WEIGHTS_FILE).write_text("<html>Sign in</html>")
    elif content == "foreign":
        save_file({"embedding": np.zeros(3, np.float32)}, tmp_path / WEIGHTS_FILE)

    with pytest.raises(InputError, match="holds no" if content == "missing" else "is damaged"):
        Tracker("accurate", {"levelset.backbone": str(tmp_path)})
