"""Generated people who walk through a yard, cross and hide each other."""

import cv2
import numpy as np

from tests.support.scenes import backdrop

SIZE, FPS = (320, 180), 10


def crowd(seed, count=6, frames=60):
    """Each frame's image, its people's full boxes by number, and how much of each shows."""
    rng = np.random.default_rng(seed)
    floor = cv2.GaussianBlur(cv2.resize(backdrop("coffee"), SIZE), (0, 0), 1) // 3 + 110
    feet = np.sort(rng.uniform(105, 150, count))  # The nearest is drawn last.
    speeds = rng.uniform(3.5, 6, count) * rng.permutation([1, -1] * count)[:count]
    starts = SIZE[0] / 2 - speeds * rng.uniform(12, 28, count)
    clothes = rng.integers(10, 130, (count, 2, 3)).tolist()
    for n in range(frames):
        image, owners, boxes, areas = floor.copy(), np.full(SIZE[::-1], -1), {}, {}
        for person, (y, x) in enumerate(zip(feet, starts + n * speeds, strict=True)):
            figure = _figure(x, y, 0.5 * y, np.sin(n + person))
            if SIZE[0] > x > 0:
                boxes[person], areas[person] = (x - y / 12, y / 2, y / 6, y / 2), (figure > 0).sum()
            for part, colour in enumerate([*clothes[person], (120, 150, 200)], 1):
                image[figure == part], owners[figure == part] = colour, person
        noisy = np.clip(image + rng.normal(0, 2, image.shape), 0, 255).astype(np.uint8)
        yield noisy, boxes, {each: (owners == each).sum() / areas[each] for each in boxes}


def detections(boxes, shown, rng):
    """A detector's rows: a little off, and without those who are mostly hidden."""
    seen = [np.add(boxes[each], rng.normal(0, 1, 4)) for each in boxes if shown[each] > 0.5]
    return [(x, y, x + width, y + height, 0.9, "person") for x, y, width, height in seen]


def _figure(x, y, height, stride):
    """1 on the legs, 2 on the body and 3 on the head."""
    parts = np.zeros(SIZE[::-1], np.uint8)

    def at(across, up):
        return round(x + across * height), round(y - up * height)

    for side in (-1, 1):
        cv2.line(parts, at(side * 0.05, 0.45), at(side * 0.11 * stride, 0.05), 1, round(height / 9))
    cv2.ellipse(parts, at(0, 0.63), (round(height / 6), round(height / 4.5)), 0, 0, 360, 2, -1)
    cv2.circle(parts, at(0, 0.91), round(height / 11), 3, -1)
    return parts
