"""One summary for each object, as a function of the records. See docs/formats.md."""

from collections.abc import Sequence
from typing import Any

from contourflow.results import rescaled
from contourflow.zones import travel
from contourflow.zones.events import Event, Record, stamped_events
from contourflow.zones.geometry import VisibleObject
from contourflow.zones.params import PARAMS
from contourflow.zones.view import is_paused, moved_point, to_scene

# Plain data, and a stored format.
#   label, score             the last ones, but a low score does not replace a high one
#   start, end, first_frame, last_frame   when it was first and last seen
#   px, m                    its `Travel` in the first frame's pixels, and on the ground
#   path                     its centroid on every `stride`th of the `frames` on which it was seen
#   best                     the `frame` and the `bbox` that show it best, and their `rating`
#   zones                    by key: its `entries` and `seconds`; while it is inside, `since`
#   centre                   while it goes on: by key, the seconds for which its centroid was inside
#   centre_in                and the keys that its last record gave
#   lines, places            the first and the last `Passing` of lines, and of lines and zones
Summary = dict[str, Any]
Passing = Sequence[Any]  # The time, "zone" or "line", its key and its name then, and the side.
FORMAT = 1
_MAX_PATH = 16


class Summaries:
    """`going_on` holds, by id, those of the objects that the last record listed."""

    def __init__(self, going_on: Sequence[Summary] = ()) -> None:
        self.going_on = {each["id"]: each for each in going_on}

    def add(self, record: Record, first_size: Sequence[int]) -> list[Summary]:
        """Gives the summaries of the objects that have ended."""
        going_on, listed = self.going_on, set()
        for tracked in record["objects"]:
            listed.add(at := tracked["id"])
            if at not in going_on:
                going_on[at] = _begun(record, tracked)
            if "recalibrated" in record and going_on[at]["m"]:
                going_on[at]["m"].pop("now", None)
            if tracked.get("bbox"):
                _see(going_on[at], record, tracked, first_size)
        self.note(record)
        return [finished(going_on.pop(at)) for at in sorted(going_on.keys() - listed)]

    def note(self, record: Record) -> None:
        """Only its events."""
        for event in stamped_events(record) if record.get("events") else ():
            if event["id"] in self.going_on:
                _note(self.going_on[event["id"]], event)

    def so_far(self) -> list[Summary]:
        return [finished(each) for each in self.going_on.values()]


def _begun(record: Record, tracked: dict[str, Any]) -> Summary:
    time, frame = record["time"], record["frame"]
    return {
        **{"id": tracked["id"], "format": FORMAT, "label": tracked.get("label")},
        **{"score": tracked.get("score", 1.0), "start": time, "end": time},
        **{"first_frame": frame, "last_frame": frame, "frames": 0, "px": None, "m": None},
        **{"path": [], "stride": 1, "best": None, "zones": {}, "lines": [], "places": []},
    }


def _see(summary: Summary, record: Record, tracked: dict[str, Any], first: Sequence[int]) -> None:
    time, frame, size = record["time"], record["frame"], record.get("size") or first
    seen, score, box = VisibleObject(tracked, size), tracked.get("score", 1.0), tracked["bbox"]
    if not summary["frames"]:
        summary["start"], summary["first_frame"], summary["end"] = time, frame, time
    if tracked.get("centre_in") or summary.get("centre_in"):
        _time_centre(summary, tracked.get("centre_in", []), max(time - summary["end"], 0))
    summary["end"], summary["last_frame"], summary["label"] = time, frame, seen.label
    if score >= PARAMS.min_score or not is_real(summary):
        summary["score"] = score
    centroid = rescaled(moved_point(to_scene(record), tracked["centroid"]), size, first)
    is_whole, has_jumped = seen.is_whole, seen.is_reidentified or is_paused(record)
    stationary = tracked.get("stationary")
    sighting = travel.TimedPlace(time, centroid, min(box[2:]), bool(stationary), has_jumped)
    summary["px"] = summary["px"] or travel.new_travel()
    travel.advance(summary["px"], sighting, centroid, is_whole)
    if is_paused(record):  # The next position is in the scene again.
        summary["px"].pop("now")
    # Release 0.2, which knew no `stationary`, also placed feet that it could not see.
    if tracked.get("ground") and (stationary is not None or seen.shows_feet):
        summary["m"] = summary["m"] or travel.new_travel()
        travel.advance(summary["m"], sighting, tracked["ground"], True)
    elif summary["m"] and has_jumped:
        summary["m"].pop("now", None)
    if summary["frames"] % summary["stride"] == 0:
        summary["path"].append((round(centroid[0]), round(centroid[1])))
        if len(summary["path"]) > _MAX_PATH:
            summary["path"], summary["stride"] = summary["path"][::2], 2 * summary["stride"]
    summary["frames"] += 1
    rating = tracked["area"] * tracked["confidence"] * score * (1 if is_whole else 0.25)
    if not summary["best"] or rating > PARAMS.better_image * summary["best"]["rating"]:
        summary["best"] = {"frame": frame, "bbox": list(box), "rating": round(rating, 1)}


def _time_centre(summary: Summary, keys: list[str], seconds: float) -> None:
    """Half of a step over an edge counts, unless the object was long lost."""
    before, sums = summary.get("centre_in", []), summary.setdefault("centre", {})
    for key in dict.fromkeys([*before, *keys]):
        has_stayed = key in before and key in keys
        sums[key] = sums.get(key, 0) + (seconds if has_stayed else min(seconds, PARAMS.lost_s) / 2)
    summary["centre_in"] = keys


def _note(summary: Summary, event: Event) -> None:
    kind = "line" if event["type"] == "cross" else "zone"
    key = event.get("place_id") or event[kind]
    if event["type"] in ("cross", "enter"):
        passing = [event["time"], kind, key, event[kind], event.get("to")]
        for name in ("lines", "places") if kind == "line" else ("places",):
            summary[name] = _first_and_last([*summary[name], passing])
    if event["type"] == "enter":
        visits = summary["zones"].setdefault(key, {"entries": 0, "seconds": 0.0})
        visits |= {"entries": visits["entries"] + 1, "since": event["time"]}
    elif event["type"] == "leave" and "since" in (visits := summary["zones"].get(key, {})):
        stay = max(event["time"] - visits.pop("since"), 0)  # Release 0.1 did not state it.
        visits["seconds"] += event.get("seconds", stay)


def _first_and_last(passings: list[Passing]) -> list[Passing]:
    """Events are not reported in the order in which they happened."""
    passings.sort(key=lambda each: each[0])
    return passings if len(passings) < 3 else [passings[0], passings[-1]]


def finished(summary: Summary) -> Summary:
    """As it is stored: with visits that end when it was last seen, and no working values."""
    zones = {}
    for key, visits in summary["zones"].items():
        seconds = visits["seconds"] + max(summary["end"] - visits.get("since", summary["end"]), 0)
        zones[key] = {"entries": visits["entries"], "seconds": round(seconds, 3)}
    for key, seconds in summary.get("centre", {}).items():
        zones[key] = zones.get(key, {"entries": 0}) | {"seconds": round(seconds, 3)}
    ways = {
        unit: way and {key: float(f"{n:.6g}") for key, n in way.items() if key != "now"}
        for unit, way in (("px", summary["px"]), ("m", summary["m"]))
    }
    kept = {key: value for key, value in summary.items() if key not in ("centre", "centre_in")}
    return kept | ways | {"zones": zones}


def joined(first: Summary, second: Summary) -> Summary:
    """Of an object that was removed, and came back under its id."""
    if not (first["frames"] and second["frames"]):
        return first if first["frames"] else second
    whole = second | {key: first[key] for key in ("start", "first_frame")}
    whole |= {key: first[key] + second[key] for key in ("frames", "path")}
    whole |= {key: _first_and_last(first[key] + second[key]) for key in ("lines", "places")}
    for unit in ("px", "m"):
        ways = first[unit], second[unit]
        whole[unit] = travel.joined(*ways) if all(ways) else ways[0] or ways[1]
    whole["zones"] = first["zones"] | second["zones"]
    for key in first["zones"].keys() & second["zones"].keys():
        whole["zones"][key] = {
            k: n + second["zones"][key][k] for k, n in first["zones"][key].items()
        }
    return whole


def is_real(summary: Summary) -> bool:
    return bool(summary["score"] >= PARAMS.min_score)


def movement_of(summary: Summary) -> Sequence[Passing]:
    """From where to where it went, or nothing. Two lines say more than the zones around them."""
    return next((summary[key] for key in ("lines", "places") if len(summary[key]) == 2), ())
