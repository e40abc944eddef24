"""Small scenes with exact ground truth: textured sprites on a photograph."""

import cv2
import numpy as np
from skimage import data

SIZE = (320, 240)


def backdrop(name="rocket", pan=(0, 0)):
    photograph = cv2.resize(getattr(data, name)()[..., ::-1], (640, 480))
    x, y = 120 + pan[0], 200 + pan[1]
    return photograph[y : y + SIZE[1], x : x + SIZE[0]].copy()


def sprite(seed, side=56):
    """A blotchy texture and an oval mask."""
    blotches = np.random.default_rng(seed).integers(40, 256, (7, 7, 3), np.uint8)
    mask = np.zeros((side, side), np.uint8)
    cv2.ellipse(mask, (side // 2, side // 2), (side // 2 - 2, side * 3 // 8), 0, 0, 360, 255, -1)
    return cv2.resize(blotches, (side, side), interpolation=cv2.INTER_CUBIC), mask


def paste(image, figure, centre, linear=((1, 0), (0, 1))):
    """Draw into `image`, and give the figure's mask there."""
    texture, mask = figure
    shift = np.subtract(centre, 0.5) - np.array(linear) @ np.full(2, len(mask) / 2 - 0.5)
    matrix = np.column_stack([linear, shift])
    inside = cv2.warpAffine(mask, matrix, SIZE) > 127
    image[inside] = cv2.warpAffine(texture, matrix, SIZE)[inside]
    return inside


def shot(*placed, scene="rocket", pan=(0, 0)):
    """A frame with each (figure, centre), and their masks."""
    image = backdrop(scene, pan)
    return image, [paste(image, *each) for each in placed]


def noisy(image, seed, sigma=4):
    noise = np.random.default_rng(seed).normal(0, sigma, image.shape)
    return (image + noise).clip(0, 255).astype(np.uint8)
