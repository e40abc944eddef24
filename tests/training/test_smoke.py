"""Training at toy size. It takes a minute and needs PyTorch: set TEST_TRAINING=1 to run it."""

import os
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

from contourflow.algorithms.inference import with_opencv
from contourflow.algorithms.initialisation.prompt_cues import PROMPT_CUE_COUNT
from contourflow.algorithms.segmentation.cues.stack import CUE_COUNT
from training.synthetic.random_scenes import random_scene

pytestmark = pytest.mark.skipif(not os.environ.get("TEST_TRAINING"), reason="set TEST_TRAINING=1")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("images")
    for name in ("cutouts", "videos"):
        (folder / name).mkdir()
    codec = cv2.VideoWriter.fourcc(*"mp4v")
    video = cv2.VideoWriter(str(folder / "videos/clip.mp4"), codec, 25, (480, 320))
    for seed in range(6):
        frame = random_scene(seed).shot(0)
        cv2.imwrite(str(folder / f"cutouts/{seed}.jpg"), frame.image)
        cv2.imwrite(str(folder / f"cutouts/{seed}.png"), frame.labels)
        video.write(frame.image)
    video.release()
    return folder


@pytest.mark.parametrize(("name", "cues"), [("default", CUE_COUNT), ("prompt", PROMPT_CUE_COUNT)])
def test_a_script_writes_a_net_that_runs(name, cues, folder, tmp_path):
    options = ["--minutes=0.05", "--workers=1", "--batch=2", "--buffer-gb=0.1"]
    command = [sys.executable, "-m", f"training.train_{name}", folder, tmp_path / "net.onnx"]

    subprocess.run([*command, *options], cwd=Path(__file__).parents[2], check=True)

    logits, quality = with_opencv(tmp_path / "net.onnx")(np.ones((1, cues, 40, 56), np.float32))
    assert logits.shape == (1, 1, 40, 56) and np.isfinite(logits).all() and np.isfinite(quality)


def test_steps_on_padded_batches_teach_the_net_that_runs_unpadded():
    import torch

    from training.model import FusionNet
    from training.optimise import Optimiser, OptimiserParams

    torch.manual_seed(0)
    rng, net = np.random.default_rng(0), FusionNet(4)
    params = OptimiserParams(batch=4, buffer_gb=1e-4, side_cells=32, rate=0.02)
    optimiser = Optimiser(net, params, 0)
    for rows, columns in [(16, 24), (32, 16)] * 30:  # More than the buffer holds.
        cells = rng.integers(-48, 48, (rows * columns, 5), np.int8)
        cells[:, -1] = (cells[:, 2] > 0) * 127
        optimiser.add(cells, np.array([[0, rows, columns, 0]]))

    for _ in range(120):
        optimiser.step(1.0)

    cues, valid = torch.rand(1, 4, 32, 32) * 4 - 2, torch.zeros(1, 1, 32, 32)
    valid[..., :16, :24] = 1
    (logits, quality), padded = net(cues[..., :16, :24]), net(cues, valid)
    assert ((logits[0, 0] > 0) == (cues[0, 2, :16, :24] > 0)).float().mean() > 0.95
    assert torch.allclose(padded[0][..., :16, :24], logits, atol=1e-3)
    assert torch.allclose(padded[1], quality, atol=1e-3)
