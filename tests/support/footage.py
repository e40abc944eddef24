"""Tiny generated frames, and a run that is fed with them one by one."""

from contextlib import contextmanager, suppress

import cv2
import numpy as np

from contourflow.io.live.sender import FrameSender
from tests.support.cameras import free_port
from tests.support.launch import count_records
from tests.support.processes import PATIENCE_S, Running, until

SIZE = (128, 96)
RED, GREEN = (30, 30, 230), (40, 220, 40)
PARKED_BOX = "86,58,28,28"
YARD = {"name": "yard", "polygon": [[80, 50], [127, 50], [127, 95], [80, 95]]}
LANE = {"name": "lane", "polygon": [[0, 0], [127, 0], [127, 44], [0, 44]]}
GATE = {"name": "gate", "points": [[70, 0], [70, 48]]}


def walker_at(number):
    return 20 + 2 * number, 24


def scene(walker=None, parked=(100, 72), ground=0):
    noise = np.random.default_rng(ground).integers(60, 140, (12, 16, 3), dtype=np.uint8)
    image = cv2.resize(noise, SIZE, interpolation=cv2.INTER_CUBIC)
    for centre, colour in ((walker, RED), (parked, GREEN)):
        if centre:
            cv2.circle(image, centre, 12, colour, -1)
            cv2.circle(image, (centre[0] + 3, centre[1] - 3), 4, [c // 2 for c in colour], -1)
    return image


def write_frames(folder, numbers, ground=0):
    folder.mkdir(parents=True, exist_ok=True)
    for number in numbers:
        cv2.imwrite(str(folder / f"{number:03}.png"), scene(walker_at(number), ground=ground))
    return folder


@contextmanager
def fed(out, *options, **popen):
    """Gives the run, and a function that pushes images and waits for each one's record."""
    address = f"zmq+tcp://127.0.0.1:{free_port()}"
    command = ["track", address, "--out", out, "--no-overlay", *options]
    with Running(out, *command, **popen) as run, FrameSender(address) as sender:

        def push(images):
            for image in images:
                before = count_records(out)
                # Again, since `--auto` begins with two frames, and a kill may lose one.
                for _ in range(PATIENCE_S):
                    sender.send(image)
                    with suppress(TimeoutError):
                        until(lambda before=before: count_records(out) > before or run.ended, 1)
                        break
                assert count_records(out) > before, run.stderr

        yield run, push
