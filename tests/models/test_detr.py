"""The pretrained detector, with its real weights."""

import cv2
import numpy as np
import onnx
import pytest
import skimage.data
from hypothesis import given, settings
from hypothesis import strategies as st

from contourflow.algorithms.inference import has_onnxruntime
from contourflow.algorithms.photographs import photograph
from contourflow.errors import InputError
from contourflow.models.detection import START_SCORE, describe_detector, open_detector
from contourflow.models.detection.detr import detr_graphs
from tests.support.requirements import require

pytestmark = pytest.mark.skipif(not has_onnxruntime(), reason="needs ONNX Runtime")


@pytest.fixture(scope="module")
def detector():
    try:
        return open_detector()
    except InputError as error:
        require(False, str(error))


def test_it_finds_each_object_where_it_was_put(detector):
    image = np.full((360, 640, 3), 128, np.uint8)
    motorcycle = skimage.data.stereo_motorcycle()[0][..., ::-1]
    image[150:350, 330:626] = cv2.resize(motorcycle, (296, 200), interpolation=cv2.INTER_AREA)
    image[104:, 30:286] = photograph("camera")[::2, ::2]

    found = detector.detect(image, ["person", "motorcycle"])

    sure = {
        name: box
        for name, box, score in zip(found.class_names, found.boxes, found.scores, strict=True)
        if score >= START_SCORE
    }
    assert (found.scores >= START_SCORE).sum() == 2
    # Read off the photographs.
    assert sure["person"] == pytest.approx([30, 136, 182, 360], abs=12)
    assert sure["motorcycle"] == pytest.approx([376, 180, 604, 330], abs=12)


def test_results_repeat_bit_for_bit(detector):
    first = detector.detect(photograph("coffee"))
    detector.detect(photograph("camera")[..., 0])
    again = open_detector().detect(photograph("coffee"))

    assert "cup" in first.class_names
    assert first.class_names == again.class_names
    assert first.boxes.tobytes() + first.scores.tobytes() == (
        again.boxes.tobytes() + again.scores.tobytes()
    )


def test_a_divided_probability_starts_only_its_likeliest_class(detector, monkeypatch):
    probabilities = np.zeros((1, 92), np.float32)
    probabilities[0, [3, 8, 91]] = 0.6, 0.39, 0.01  # car, truck, no object
    monkeypatch.setattr(detector, "forward", lambda _: (probabilities, np.full((1, 4), 0.5)))
    image = np.zeros((48, 64, 3), np.uint8)

    car, truck, bus = (detector.detect(image, [name]) for name in ("car", "truck", "bus"))

    assert (car.class_names, truck.class_names, bus.class_names) == (("car",), ("truck",), ())
    assert truck.scores[0] < START_SCORE < car.scores[0]
    assert detector.detect(image, ["truck", "car"]).class_names == ("car",)
    assert detector.detect(image, ["vehicle"]).scores[0] > START_SCORE


def test_a_black_frame_starts_nothing(detector):
    assert not (detector.detect(np.zeros((240, 320, 3), np.uint8)).scores >= START_SCORE).any()


def test_no_pair_of_products_can_overflow_16_bits(detector):
    """AVX2 adds two products of a weight and an 8-bit value in 16 bits, and clips the sum."""
    for path in detr_graphs(None).glob("*.onnx"):
        constants = map(onnx.numpy_helper.to_array, onnx.load(path).graph.initializer)
        largest = max(np.abs(each.astype(int)).max() for each in constants if each.dtype == np.int8)
        assert 0 < 2 * 255 * largest < 2**15


@settings(derandomize=True, deadline=None, database=None)
@given(st.integers(16, 8192), st.integers(16, 8192))
def test_the_input_keeps_its_aspect_and_is_resized_only_once(width, height):
    info = describe_detector()

    size = info.input_size(width, height)

    assert size[0] / size[1] == pytest.approx(width / height, rel=0.05)
    assert size[0] * size[1] == pytest.approx(640 * 480, rel=0.01)
    assert info.input_size(*size) == size
