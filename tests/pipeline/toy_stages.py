"""Cheap stages whose every output depends on all that they have seen, and that fail on request.

A call that is lost, doubled or replayed wrongly therefore changes every later mask.
"""

import os
import time
import zlib

import numpy as np

from contourflow.algorithms.outline import Outline
from contourflow.algorithms.portable import portable
from contourflow.algorithms.window import Window
from contourflow.nodes.ports import Start, Track
from contourflow.nodes.stage import Cut, Stage


@portable
class Spot:
    id: int
    x: float
    y: float


class Wander(Stage):
    inputs = ("commands",)
    outputs = ("spots",)

    def cuts(self, inputs):
        return {"all": Cut(Window(0.0, 0.0, 4.0, 40, 24))}

    def step(self, state, inputs):
        time.sleep(float(os.environ.get("TOY_DELAY_S", 0)))
        digest, places = state or (0, {})
        digest, places = zlib.crc32(inputs["views"]["all"].pixels, digest), dict(places)
        for command in inputs["commands"]:
            if isinstance(command, Start):
                places[command.id] = (command.point or command.box)[:2]
            else:
                places.pop(command.id, None)
        shake = inputs["tick"].rng("wander").random() + digest % 97 / 50
        spots = tuple(Spot(number, x + shake, y) for number, (x, y) in places.items())
        return (digest, places), {"spots": spots}


class Draw(Stage):
    """TOY_FAULTS reads like `5:raise,9:crash`."""

    inputs = ("spots",)
    outputs = ("tracks",)

    def prepare(self):
        if os.environ.get("TOY_FAULTS") == "prepare":
            raise RuntimeError("the model is on fire")

    def step(self, state, inputs):
        index, calls = inputs["tick"].index, (state or 0) + 1
        faults = dict(
            each.split(":") for each in os.environ.get("TOY_FAULTS", "").split(",") if each
        )
        match faults.get(str(index), faults.get("all")):
            case "raise":
                raise ZeroDivisionError("no luck")
            case "crash":
                os.abort()
            case "exit":
                os._exit(3)
            case "hang":
                time.sleep(600)
        rows, columns = np.mgrid[-12:13, -12:13]
        phi = (np.hypot(rows, columns) - 6 - calls % 7 / 2).astype(np.float32)
        tracks = tuple(
            Track(
                s.id,
                "tracked",
                1.0,
                Outline(Window(s.x - 12, s.y - 12, 1.0, 25, 25), phi),
                0,
                index,
            )
            for s in inputs["spots"]
        )
        return calls, {"tracks": tracks}
