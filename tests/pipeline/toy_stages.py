"""Cheap stages whose every output depends on all that they have seen, and that fail on request.

A call that is lost, doubled or replayed wrongly therefore changes every later mask.
"""

import json
import os
import time
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from contourflow.algorithms.outline import Outline
from contourflow.algorithms.portable import portable
from contourflow.algorithms.window import Window
from contourflow.nodes.ports import Start, Track
from contourflow.nodes.stage import NOTE, Cut, SlowStage, Stage

WHOLE = Window(0.0, 0.0, 4.0, 40, 24)


@portable
class Spot:
    id: int
    x: float
    y: float


def delay_on(index):
    """Given TOY_RELEASE, a run waits for a slow test near its end, until that file appears."""
    delay_s, release = float(os.environ.get("TOY_DELAY_S", 0)), os.environ.get("TOY_RELEASE")
    if release and Path(release).exists():
        return 0
    return max(delay_s, 0.3) if release and index >= 100 else delay_s


class Wander(Stage):
    inputs = ("commands",)
    outputs = ("spots",)

    def cuts(self, inputs):
        return {"all": Cut(WHOLE)}

    def step(self, state, inputs):
        time.sleep(delay_on(inputs["tick"].index))
        digest, places = state or (0, {})
        digest, places = zlib.crc32(inputs["views"]["all"].pixels, digest), dict(places)
        for command in inputs["commands"]:
            if isinstance(command, Start):
                places[command.id] = (command.point or command.box or command.outline.centroid)[:2]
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
        note = json.loads(os.environ.get("TOY_NOTE", "null"))
        return calls, {"tracks": tracks} | ({NOTE: note} if note else {})


class Checksum(SlowStage):
    """Sums every fifth frame. TOY_SLOW_FAULT makes it raise."""

    outputs = ("sums",)

    def is_due(self, note, inputs):
        return note is None or inputs["tick"].index - note >= 5

    def cuts(self, inputs):
        return {"all": Cut(WHOLE)}

    def step(self, state, inputs):
        time.sleep(float(os.environ.get("TOY_SLOW_DELAY_S", 0)))
        if os.environ.get("TOY_SLOW_FAULT"):
            raise ZeroDivisionError("no luck")
        index, calls = inputs["tick"].index, (state or 0) + 1
        return calls, {
            "sums": (index, zlib.crc32(inputs["views"]["all"].pixels), calls),
            NOTE: index,
        }


class Receive(Stage):
    """Puts each result of `Checksum` in its frame's record, as `aided_by`."""

    inputs = ("tracks",)
    optional_inputs = ("sums",)
    outputs = ("tracks",)

    def cuts(self, inputs):
        return {"then": Cut(WHOLE, inputs["sums"][0])} if "sums" in inputs else {}

    def step(self, state, inputs):
        if "sums" not in inputs:
            return None, {"tracks": inputs["tracks"]}
        index, checksum, calls = inputs["sums"]
        same_frame = zlib.crc32(inputs["views"]["then"].pixels) == checksum
        received = (str(index), str(calls), str(same_frame))
        return None, {"tracks": tuple(replace(t, aided_by=received) for t in inputs["tracks"])}
