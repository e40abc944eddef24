"""What the capture node hands over of a file."""

from contextlib import closing, contextmanager

import numpy as np
import pytest
from PIL import Image

from contourflow.pipeline.capture.client import RemoteFrameReader
from contourflow.pipeline.executors.peers import Peers
from contourflow.pipeline.launch import load_launch


@contextmanager
def feed_of(toys, sizes):
    """Each image is filled with its index."""
    (images := toys.folder / "images").mkdir()
    for index, size in enumerate(sizes):
        Image.new("L", size, index).save(images / f"{index}.png")
    path = toys.write(source=str(images))
    launch = load_launch(path)
    with (
        toys.start(path, node="capture"),
        closing(
            RemoteFrameReader(launch, launch.processes["capture"], Peers(launch, "main"))
        ) as reader,
    ):
        yield reader


@pytest.mark.parametrize("size", [(64, 48), (2400, 1200)])
def test_the_frame_after_any_given_one_comes_next_whatever_was_read_ahead(toys, size):
    with feed_of(toys, [size] * 11) as reader:
        for after in [None, *range(11), 10, 2, 2, 3, 7, 0, 1, 9, 10, None]:
            shot = reader.take(after)
            reader.ask_ahead()
            if after == 10:
                assert shot is None
            else:
                assert shot.frame.index == (0 if after is None else after + 1)
                assert np.all(shot.frame.image == shot.frame.index)


def test_frames_that_grow_do_not_travel_together_past_the_limit_of_a_message(toys):
    sizes = [(64, 48), (64, 48), (8192, 5600), (8192, 5600), (64, 48)]
    with feed_of(toys, sizes) as reader:
        assert [reader.take(after).frame.size for after in [None, *range(4)]] == sizes
