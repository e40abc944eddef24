"""Compares SAM's graphs with Transformers. It needs PyTorch, so it runs only when named:

python -m pytest tests/models/oracle_sam.py
"""

from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from skimage import data

from contourflow.models.cache import download
from contourflow.models.sam.memory import SamMemory
from contourflow.models.sam.network import SAM, Label, Sam, best_rated, load_sam

SIDE = 448  # Whole attention windows of the published width.
FRAMES = 3  # Two that are tracked, as the memory holds the first frame and the latest.
BOX = (135, 15, 285, 180)


@pytest.fixture(scope="module")
def frames():
    photo = cv2.resize(data.astronaut()[..., ::-1], (SIDE + 40, SIDE + 40))
    return [photo[3 * n : 3 * n + SIDE, 9 * n : 9 * n + SIDE].copy() for n in range(FRAMES)]


@pytest.fixture(scope="module")
def exact(tmp_path_factory):
    from safetensors.numpy import load_file

    from contourflow.models.sam.graphs import write_graphs

    directory = tmp_path_factory.mktemp("graphs")
    write_graphs(load_file(download(SAM)), directory, quantised=False)
    return Sam(directory)


@pytest.fixture(scope="module")
def oracle():
    import torch
    from transformers import Sam2VideoConfig, Sam2VideoModel
    from transformers.models.sam2_video.modeling_sam2_video import Sam2VideoInferenceSession

    config = Sam2VideoConfig.from_pretrained(SAM.repository, revision=SAM.revision)
    config.image_size = config.prompt_encoder_config.image_size = SIDE
    config.vision_config.backbone_feature_sizes = [[SIDE // n] * 2 for n in (4, 8, 16)]
    config.memory_attention_rope_feat_sizes = [SIDE // 16] * 2
    config.mask_decoder_config.dynamic_multimask_via_stability = False
    model = Sam2VideoModel.from_pretrained(SAM.repository, revision=SAM.revision, config=config)

    def pixels(image):
        rgb = (image[..., ::-1] / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
        return torch.tensor(rgb, dtype=torch.float32).permute(2, 0, 1)[None]

    @torch.inference_mode()
    def segment(image, points, logits=None, multimask=False):
        # It adds half a pixel to reach a pixel's centre.
        places = torch.tensor([[[(x * SIDE - 0.5, y * SIDE - 0.5) for x, y, _ in points]]])
        return model._single_frame_forward(
            pixels(image),
            input_points=places,
            input_labels=torch.tensor([[[int(label) for *_, label in points]]]),
            input_masks=None if logits is None else torch.tensor(logits)[None, None],
            multimask_output=multimask,
        )

    @torch.inference_mode()
    def track(images, mask):
        session = Sam2VideoInferenceSession(dtype=torch.float32)
        session.add_mask_inputs(session.obj_id_to_idx(1), 0, torch.tensor(mask)[None, None].float())
        session.obj_with_new_inputs = [1]
        return [model(session, frame=pixels(image)) for image in images][1:]

    return SimpleNamespace(segment=segment, track=track)


def corners():
    x0, y0, x1, y1 = np.divide(BOX, SIDE).tolist()
    return [(x0, y0, Label.TOP_LEFT), (x1, y1, Label.BOTTOM_RIGHT)]


def follow(sam, frames, mask):
    memory = SamMemory(sam.remember_mask(sam.encode(frames[0]), mask))
    for frame in frames[1:]:
        features = sam.encode(frame)
        found = best_rated(sam.track(features, memory))
        memory = memory.with_entry(sam.remember(features, found))
        yield found


def assert_same(ours, theirs):
    np.testing.assert_allclose(ours.logits, theirs.pred_masks.squeeze(), atol=0.01)
    np.testing.assert_allclose(ours.pointer, theirs.object_pointer.squeeze(), atol=0.001)
    assert ours.iou == pytest.approx(theirs.iou_scores.max().item(), abs=0.001)
    assert ours.presence == pytest.approx(theirs.object_score_logits.item(), abs=0.01)


def test_a_click(exact, oracle, frames):
    click = [(0.45, 0.25, Label.OBJECT)]
    ours = best_rated(exact.segment(exact.encode(frames[0]), click))
    assert_same(ours, oracle.segment(frames[0], click, multimask=True))


def test_a_box_and_then_a_correction(exact, oracle, frames):
    features = exact.encode(frames[0])
    first = exact.segment(features, corners())[0]
    assert_same(first, oracle.segment(frames[0], corners()))
    points = [*corners(), (0.45, 0.08, Label.BACKGROUND)]
    second = exact.segment(features, points, first.logits)[0]
    assert_same(second, oracle.segment(frames[0], points, first.logits))


def test_tracking_from_a_mask(exact, oracle, frames):
    logits = exact.segment(exact.encode(frames[0]), corners())[0].logits
    mask = cv2.resize(logits, (SIDE, SIDE)) > 0
    expected = oracle.track(frames, mask)
    runs = follow(exact, frames, mask), follow(load_sam(), frames, mask), expected
    for ours, quantised, theirs in zip(*runs, strict=True):
        logits = theirs.pred_masks.squeeze().numpy()
        # Its memories are rounded to bfloat16.
        np.testing.assert_allclose(ours.logits, logits, atol=0.1)
        assert ours.presence == pytest.approx(theirs.object_score_logits.item(), abs=0.05)
        a, b = quantised.logits > 0, logits > 0
        assert b.sum() > 200
        assert (a & b).sum() / (a | b).sum() > 0.97
