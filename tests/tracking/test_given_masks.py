"""The masks that come with a user's detections."""

import numpy as np
import pytest

from contourflow import InputError, Tracker
from contourflow.algorithms.initialisation.prompt_segmenter import PromptSegmenter
from contourflow.frames import Frame
from contourflow.tracking.commands import make_detections
from tests.support.scenes import shot, sprite

supervision = pytest.importorskip("supervision")
FIGURE = sprite(1)


def detections_of(*masks):
    masks = np.array(masks)
    boxes = supervision.mask_to_xyxy(masks) + np.array([0, 0, 1, 1])
    return supervision.Detections(boxes, masks, np.linspace(0.8, 0.9, len(masks)))


def test_a_mask_starts_and_corrects_the_outline_without_the_prompt_net(monkeypatch):
    tracker = Tracker()
    monkeypatch.delattr(PromptSegmenter, "guess")
    for index in range(5):
        image, (mask,) = shot((FIGURE, (100 + 3 * index, 100)))
        mask[90 : 100 + index, 90:110] = False  # Nothing in the image shows this hole.
        given = detections_of(mask) if index % 4 == 0 else None

        (found,) = tracker.update(image, detections=given)

        assert found.id == 1
        assert given is None or np.array_equal(found.mask, mask)


def test_an_empty_mask_leaves_its_box_to_the_prompt_net():
    image, (mask,) = shot((FIGURE, (100, 100)))
    given = detections_of(mask)
    given.mask[:] = False

    (found,) = Tracker().update(image, detections=given)

    assert (found.mask & mask).sum() > 0.8 * (found.mask | mask).sum()


def test_masks_stay_with_their_boxes_and_are_small():
    masks = np.zeros((2, 1080, 1920), bool)
    masks[0, :, :1500], masks[1, 50:60, 1800:1830] = True, True
    frame = Frame(0, 0.0, np.zeros((1080, 1920, 3), np.uint8))

    small, large = make_detections(frame, detections_of(*masks)).masks

    assert small.shape == (10, 30) and large.nbytes < 30_000
    with pytest.raises(InputError, match=r"shape \(2, 540, 960\).*1920x1080"):
        make_detections(frame, detections_of(*masks[:, ::2, ::2]))
