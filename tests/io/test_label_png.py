import io

import cv2
import numpy as np
import PIL.Image
import pytest

from contourflow.io.label_png import encode_labels
from contourflow.io.palette import MASK_PALETTE


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_other_decoders_read_every_value_and_length_of_run(dtype):
    rng = np.random.default_rng(0)
    values = rng.permutation(np.iinfo(dtype).max + 1).astype(dtype)
    runs = np.repeat(np.resize(values, 800), rng.permutation(800) + 1)
    empty = np.zeros((1080, 1920), dtype)
    for labels in (runs.reshape(1, -1), runs.reshape(-1, 400), values[:1, None], values[:, None]):
        content = encode_labels(labels)

        image = PIL.Image.open(io.BytesIO(content))
        assert np.array_equal(image, labels)
        # libpng also checks the sums.
        decoded = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED)
        expected = labels if dtype == np.uint16 else MASK_PALETTE[labels][..., ::-1]
        assert np.array_equal(decoded, expected)
    assert len(encode_labels(empty)) < 12_000
