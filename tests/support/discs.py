"""Pictures of discs at known places. ROS's Python imports this too, and has no OpenCV."""

import threading
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np

from contourflow.io.live.sender import FrameSender

SIZE = (480, 270)
RADIUS = 36
RED, YELLOW = (30, 30, 230), (40, 220, 240)
LEFT, RIGHT = (120, 110), (350, 170)
# The camera's matrix and distortion, as in a CameraInfo.
K, D = [300.0, 0.0, 245.0, 0.0, 305.0, 131.0, 0.0, 0.0, 1.0], [-0.3, 0.1, 0.002, -0.001, 0.0]


def disc(centre, size=SIZE):
    rows, columns = np.indices(size[::-1]) + 0.5
    return np.hypot(columns - centre[0], rows - centre[1]) < RADIUS


def box_around(centre, margin=3):
    reach = RADIUS + margin
    return [centre[0] - reach, centre[1] - reach, 2 * reach, 2 * reach]


def picture(red=LEFT, yellow=RIGHT, size=SIZE):
    rows, columns = np.indices(size[::-1])
    ground = 110 + 14 * np.sin(columns / 9) * np.cos(rows / 7)
    image = np.dstack([ground + 30, ground + 10, ground - 20]).astype(np.uint8)
    for centre, colour in ((red, RED), (yellow, YELLOW)):
        if centre:
            image[disc(centre, size)] = colour
    return image


@contextmanager
def pushing(source, image, fps=12):
    """Gives a camera, whose `image` is sent again and again and may be replaced, or be None."""
    camera, stopped = SimpleNamespace(image=image), threading.Event()

    def push():
        with FrameSender(source) as sender:
            while not stopped.wait(1 / fps):
                if (shown := camera.image) is not None:
                    sender.send(shown)

    thread = threading.Thread(target=push)
    thread.start()
    try:
        yield camera
    finally:
        stopped.set()
        thread.join()
