"""Tiny generated frames, and a run that is fed with them one by one."""

import json
from contextlib import contextmanager, suppress
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from contourflow.io.live.sender import FrameSender
from tests.support.processes import PATIENCE_S, Running, until

SIZE = (128, 96)
FPS, START_TIME = 25, 1_800_000_000.0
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


class Pusher:
    """Pushes frames into a run one by one, 25 to a second of their own time, and drops none.

    So no result depends on the machine's speed. A stream with records in `out` goes on `pause_s`
    after the last one. A new one that `looks_ahead`, as `--auto` does, gets its first image twice.
    """

    def __init__(self, run, sender, out=None, pause_s=0.0, looks_ahead=False):
        self._run, self._sender, self._out = run, sender, out or run.out
        last_time = self._last_time()
        self.time = START_TIME if last_time is None else last_time + pause_s
        self._looks_ahead, self._restarts = looks_ahead and last_time is None, 0
        # Without a checkpoint, a resumed run spends a frame on learning the size.
        self._may_lose = last_time is not None and not any(self._out.glob(".state/checkpoint.*"))

    def __call__(self, images):
        for image in images:
            for _ in range(1 + self._looks_ahead):
                self._send(image)
            self._looks_ahead = False
            self._wait_for_record(image)

    def _send(self, image):
        self.time += 1 / FPS
        self._sender.send(image, self.time)

    def _wait_for_record(self, image):
        for _ in range(PATIENCE_S):
            with suppress(TimeoutError):
                until(lambda: self._is_recorded() or self._run.ended, 1, step_s=0.003)
                break
            # A frame may also die with a process.
            if self._may_lose or self._count_restarts() > self._restarts:
                self._send(image)
        assert self._is_recorded(), self._run.stderr
        self._may_lose, self._restarts = False, self._count_restarts()

    def _count_restarts(self):
        nodes = self._run.nodes().values()
        return sum(node["restarts"] for node in nodes if node.get("role") != "service")

    def _is_recorded(self):
        return (self._last_time() or 0) > self.time - 0.5 / FPS

    def _last_time(self):
        with suppress(FileNotFoundError, IndexError):
            return json.loads((self._out / "tracks.jsonl").read_bytes().split(b"\n")[-2])["time"]


@contextmanager
def fed(out, *options, pause_s=0.0, **popen):
    """Gives a run of `track`, and its `Pusher`."""
    with TemporaryDirectory() as short_path:
        address = f"zmq+ipc://{short_path}/frames"
        command = ["track", address, "--out", out, "--no-overlay", *options]
        with Running(out, *command, **popen) as run, FrameSender(address) as sender:
            yield run, Pusher(run, sender, pause_s=pause_s, looks_ahead="--auto" in options)
