"""Which frames of an empty scene the stages get."""

import numpy as np

from contourflow.frames import Frame
from contourflow.pipeline.coordinator.empty_view import EmptyView
from tests.support.footage import scene


def test_noise_is_passed_over_and_a_speck_or_an_object_is_not():
    view, rng, tracked = EmptyView(), np.random.default_rng(0), []
    for index in range(80):
        image = rng.normal(scene(parked=None), 4).clip(0, 255).astype(np.uint8)
        if 43 <= index < 46:
            image[40:44, 10 * index - 400 :][:, :4] += 60
        if not view.is_unchanged(Frame(index, index / 5, image), is_empty=index != 52):
            tracked.append(index)

    assert tracked == [*range(26), 29, 33, 37, 41, *range(43, 47), 50, *range(52, 79)]
