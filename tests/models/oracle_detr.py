"""Compares the DETR graphs with Transformers. It needs PyTorch, so it runs only when named:

python -m pytest tests/models/oracle_detr.py
"""

import re

import cv2
import numpy as np
import pytest
import skimage.data
import torch
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from transformers import DetrConfig, DetrForObjectDetection, ResNetConfig
from transformers.image_utils import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD

from contourflow.models.cache import download
from contourflow.models.detection import open_detector
from contourflow.models.detection.classes import COCO_CLASSES, COCO_IDS
from contourflow.models.detection.detr import DETR, Detr
from contourflow.models.detection.detr_graph import write_float

# From timm's names to those of Transformers' own ResNet, so that timm need not be installed.
RENAMES = (
    (r"model\.conv1", "model.embedder.embedder.convolution"),
    (r"model\.bn1", "model.embedder.embedder.normalization"),
    (r"\.layer(\d)\.", lambda match: f".encoder.stages.{int(match[1]) - 1}.layers."),
    (r"\.conv(\d)", lambda match: f".layer.{int(match[1]) - 1}.convolution"),
    (r"\.bn(\d)", lambda match: f".layer.{int(match[1]) - 1}.normalization"),
    (r"downsample\.0", "shortcut.convolution"),
    (r"downsample\.1", "shortcut.normalization"),
)
# Not among the calibration images, and with sides that are no multiples of the stride.
RGB = cv2.resize(skimage.data.stereo_motorcycle()[0], (675, 455), interpolation=cv2.INTER_AREA)


@pytest.fixture(scope="module")
def config():
    config = DetrConfig.from_json_file(
        hf_hub_download(DETR.repository, "config.json", revision=DETR.revision)
    )
    config.backbone_config = ResNetConfig(out_features=["stage4"])
    return config


@pytest.fixture(scope="module")
def expected(config):
    state = {}
    for name, values in load_file(download(DETR)).items():
        for pattern, replacement in RENAMES:
            name = re.sub(pattern, replacement, name)
        state[name] = torch.from_numpy(values)
    model, report = DetrForObjectDetection.from_pretrained(
        None, config=config, state_dict=state, output_loading_info=True
    )
    assert not report["missing_keys"]
    pixels = (RGB / 255 - IMAGENET_DEFAULT_MEAN) / IMAGENET_DEFAULT_STD
    with torch.no_grad():
        answer = model.eval()(torch.from_numpy(pixels).float().permute(2, 0, 1)[None])
    return answer.logits[0].softmax(-1).numpy(), answer.pred_boxes[0].numpy()


def test_class_names_are_the_models_own(config):
    assert tuple(config.id2label[number] for number in COCO_IDS) == COCO_CLASSES


def test_the_float_graphs_agree(expected, tmp_path):
    write_float(load_file(download(DETR)), tmp_path)

    probabilities, boxes = Detr(tmp_path).forward(RGB[..., ::-1])

    np.testing.assert_allclose(probabilities, expected[0], atol=1e-3)
    np.testing.assert_allclose(boxes, expected[1], atol=1e-3)


def test_the_integer_graphs_find_the_same_objects(expected):
    probabilities, boxes = open_detector().forward(RGB[..., ::-1])

    sure = expected[0][:, :-1].max(axis=1) > 0.95
    assert sure.any()
    np.testing.assert_allclose(probabilities[sure], expected[0][sure], atol=0.05)
    np.testing.assert_allclose(boxes[sure], expected[1][sure], atol=0.02)
