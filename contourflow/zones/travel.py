"""How far and how fast an object went, without what its outline's jitter would add."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from contourflow.zones.params import PARAMS

# Plain data, in any unit of length. It has its `distance`; `timed`, the part of that which was
# seen whole, and the `seconds` that this took; and its `top_speed`. While it goes on, `now` holds:
#   step    the position and the centroid at which the last step ended
#   rest    the way since then, which counts once a first step has shown that it is no jitter
#   time    of the last position, if the object was whole then
#   lap     the time, the position and the distance from which the next top speed is measured
Travel = dict[str, Any]


class TimedPlace(NamedTuple):
    time: float
    centroid: Sequence[float]
    size_px: float  # The shorter side of its box.
    stationary: bool
    has_jumped: bool  # It did not travel here.


def new_travel() -> Travel:
    return {"distance": 0.0, "timed": 0.0, "seconds": 0.0, "top_speed": 0.0}


def advance(travel: Travel, seen: TimedPlace, position: Sequence[float], is_whole: bool) -> None:
    """Sums straight steps, each of which is longer in the image than jitter."""
    if seen.has_jumped or "now" not in travel:
        travel["now"] = {"step": (position, seen.centroid), "rest": None, "time": None, "lap": None}
    now, gain = travel["now"], 0.0
    if not seen.stationary:
        way, least_px = math.dist(now["step"][0], position), PARAMS.step_fraction * seen.size_px
        if math.dist(now["step"][1], seen.centroid) > max(least_px, PARAMS.margin_px):
            gain, now["rest"], now["step"] = way - (now["rest"] or 0), 0, (position, seen.centroid)
        elif now["rest"] is not None:
            gain, now["rest"] = way - now["rest"], way
        travel["distance"] += gain
    if is_whole and now["time"] is not None and seen.time > now["time"]:
        travel["timed"] += gain
        travel["seconds"] += seen.time - now["time"]
        began, origin, distance = now["lap"]
        if seen.time - began < PARAMS.top_speed_s:
            now["time"] = seen.time
            return
        # The distance leaves out jitter, and the straight way what is added late for a slow start.
        way = min(travel["distance"] - distance, math.dist(origin, position))
        travel["top_speed"] = max(travel["top_speed"], way / (seen.time - began))
    now["time"] = seen.time if is_whole else None
    now["lap"] = seen.time, position, travel["distance"]


def joined(first: Travel, second: Travel) -> Travel:
    sums = {key: first[key] + second[key] for key in ("distance", "timed", "seconds")}
    return sums | {"top_speed": max(first["top_speed"], second["top_speed"])}


def measures(travel: Travel | None) -> tuple[float | None, float | None, float | None]:
    """The distance, the mean speed and the top speed, as far as they are known."""
    if travel is None or travel["seconds"] < PARAMS.speed_after_s:
        return travel["distance"] if travel else None, None, None
    mean = max(travel["timed"], 0) / travel["seconds"]
    return travel["distance"], mean, max(travel["top_speed"], mean)
