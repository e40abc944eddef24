"""Tiny frames of a fixed camera, with plain figures on a mottled floor."""

import cv2
import numpy as np

SIZE = (160, 96)
RED, BLUE, BLACK = (40, 40, 210), (210, 90, 30), (35, 35, 35)
_GRAIN = cv2.GaussianBlur(np.random.default_rng(0).normal(size=SIZE[::-1]), (0, 0), 1.5)
FLOOR = np.uint8((150, 170, 160) + 12 * (_GRAIN / _GRAIN.std())[..., None])
WIDTH, HEIGHT = 20, 28


def figure(x, y):
    """The pixels of an oval about a centre."""
    mask = np.zeros(SIZE[::-1], np.uint8)
    return cv2.ellipse(mask, ((x, y), (WIDTH, HEIGHT), 0), 1, -1) > 0


def yard(*figures):
    """A frame with each (colour, x, y), the last in front."""
    image = FLOOR.copy()
    for colour, x, y in figures:
        image[figure(x, y)] = colour
    return image


def detection(x, y, score=0.97, label="person"):
    return x - WIDTH / 2, y - HEIGHT / 2, x + WIDTH / 2, y + HEIGHT / 2, score, label
