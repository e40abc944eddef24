"""Small scenes with known truth."""

from dataclasses import replace
from functools import cache

import cv2
import numpy as np
from skimage import data

from contourflow.synthetic import demo_scene

SIZE = (320, 240)
GRAVEL = cv2.cvtColor(data.gravel()[: SIZE[1], : SIZE[0]], cv2.COLOR_GRAY2BGR)
FUR = np.ascontiguousarray(data.chelsea()[..., ::-1])


def picture(*centres, radius=28, backdrop=GRAVEL):
    """Furry discs, the last in front, and their labels."""
    image, labels = backdrop.copy(), np.zeros(SIZE[::-1], np.uint8)
    rows, columns = np.indices(labels.shape)
    for label, (x, y) in enumerate(centres, 1):
        disc = np.hypot(columns - x, rows - y) < radius
        image[disc] = FUR[rows[disc] - y + 120, columns[disc] - x + 100 + 70 * label]
        labels[disc] = label
    return image, labels


@cache
def demo_opening(frames=12):
    scene = demo_scene()
    return list(replace(scene, sensor=replace(scene.sensor, gain=scene.sensor.gain[:frames])))
