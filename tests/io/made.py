"""Results made from masks, without a tracker."""

import numpy as np

from contourflow.algorithms.outline import Outline
from contourflow.frames import Frame
from contourflow.nodes.ports import Track
from contourflow.results import render
from tests.io.media import HEIGHT, WIDTH, numbered

SIZE = (WIDTH, HEIGHT)
Y, X = np.mgrid[:HEIGHT, :WIDTH] + 0.5


def disc(x, y, radius):
    return np.hypot(X - x, Y - y) < radius


def track(object_id, mask, status="tracked", seen=0):
    return Track(object_id, status, 0.9, Outline.of_mask(mask), 0, seen)


def frame(index):
    return Frame(index, index / 25, numbered(index))


def result(index, masks):
    """`masks` by object id; None is a lost object."""
    tracks = [
        track(at, disc(9, 9, 3), "lost") if mask is None else track(at, mask)
        for at, mask in masks.items()
    ]
    return render(frame(index), tracks, SIZE, whole=False)


def moving(index):
    return result(index, {1: disc(70 + index % 70, 80, 10)})
