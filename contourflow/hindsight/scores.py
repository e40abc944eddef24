"""The log-odds that two ends of paths are one object. This alone uses the life cycle's code.

It goes by the life cycle's colours. Unlike that, it also knows where the later path went.
"""

import json
import math

from contourflow.algorithms.arrays import Array, Image
from contourflow.algorithms.inference import WEIGHTS as WEIGHTS_FOLDER
from contourflow.algorithms.window import View, Window
from contourflow.hindsight.paths import End
from contourflow.io.edits.objects import outline_of
from contourflow.results import TrackedObject
from contourflow.tracking.colours import colours_in
from contourflow.tracking.life_cycle.features import BRIEF_VIEW_S, COLOUR_NOISE, STRANGER
from contourflow.tracking.life_cycle.matching import load_solver as load_solver

WEIGHTS_FILE = WEIGHTS_FOLDER / "links.json"  # `training.fit_links` writes it.
WEIGHTS: dict[str, float] = json.loads(WEIGHTS_FILE.read_text())
MAX_GAP_S = 6.0
OUTSIDE_S = 0.7  # What has been over an edge for longer has left.


def colours_of(image: Image, tracked: TrackedObject) -> Array:
    assert tracked.bbox is not None
    view = View(Window(0.0, 0.0, 1.0, image.shape[1], image.shape[0]), image)
    return colours_in(view, tracked.full_bbox or tracked.bbox, outline_of(tracked))


def log_odds(tail: End, head: End) -> float:
    if head not in tail.scores:
        tail.scores[head] = sum(WEIGHTS[name] * n for name, n in features(tail, head).items())
    return tail.scores[head]


def features(tail: End, head: End) -> dict[str, float]:
    gap_s = min(head.at.time - tail.at.time, MAX_GAP_S)
    size_px = math.sqrt(tail.size_px * head.size_px)
    way, before, after = (
        each / size_px for each in (head.centre - tail.centre, tail.velocity, head.velocity)
    )
    speed = (abs(before) + abs(after)) / 2
    spread = 0.2 + gap_s * (0.2 + 0.2 * speed)
    has_moved = min(tail.seconds / 0.5, head.seconds / 0.5, 1)
    return {
        "bias": 1.0,
        "own": float(tail.at.track == head.at.track),  # The life cycle made this link.
        "distance": math.log1p((abs(way - (before + after) / 2 * gap_s) / spread) ** 2),
        "turn": has_moved * abs(after - before) / (speed + 0.5),
        "height": min(abs(math.log(head.height_px / tail.height_px)), 1),
        "edge": max(tail.at_edge, head.at_edge) * min((gap_s - head.at.step_s) / OUTSIDE_S, 1),
        "colours": _colours(tail, head),
    }


def _colours(tail: End, head: End) -> float:
    """Against how unlike they are to the objects around. So a flock's colours say nothing."""
    if tail.colours is None or head.colours is None:
        return 0.0
    crowd = [min(_log_unlikeness(each), 0) for each in (*tail.like_crowd, *head.like_crowd)]
    seen_well = 1 / (1 + BRIEF_VIEW_S / tail.clear_s + BRIEF_VIEW_S / head.clear_s)
    return seen_well * (
        _log_unlikeness(float(tail.colours @ head.colours)) - sum(crowd) / (len(crowd) + 1)
    )


def _log_unlikeness(likeness: float) -> float:
    return math.log((max(1 - likeness, 0) + COLOUR_NOISE) / STRANGER)
