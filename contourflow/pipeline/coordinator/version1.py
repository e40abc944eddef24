"""Turns the checkpoints and orders of release 0.1.0 into today's plain data.

They name that release's classes, so they are read as bare tables. Every key that is looked up
here is that release's, and stays as it is when the code's names change.
"""

from typing import Any

import cv2
import numpy as np

from contourflow.io.digest import digest
from contourflow.pipeline.coordinator.saved_objects import SavedObject, saved_object
from contourflow.transports.codec import Body

_STREAM_DEFAULTS: Body = {"mask": None, "annotations": None, "box": [], "polygon": [], "point": []}
_STREAM_DEFAULTS |= {"later": [], "detections": None, "min_score": 0.3, "auto": False}
_STREAM_DEFAULTS |= {"start": 0, "every": 1, "live": False}
_SETTINGS: Body = {
    "seed": 0,
    "motion.search": "pso",
    "motion.particles": 40,
    "levelset.force": "fused",
    "levelset.backbone": None,
    "shape.prior": "auto",
    "shape.output": "visible",
    "shape.model": None,
    "shape.update": True,
    "shape.every": 2,
    "shape.trim": False,
    "auto.mode": "continuous",
    "auto.finder": "residual",
    "auto.background": True,
}
_PRESETS: dict[str, Body] = {
    "accurate": {"levelset.force": "deep"},
    "hu2013": {"levelset.force": "mixture", "shape.output": "whole", "shape.trim": True}
    | {"shape.every": 1, "auto.finder": "rectangles", "auto.background": False},
    "damlsm": {"levelset.force": "patch", "motion.search": "none", "shape.prior": "none"},
}
_UNCHANGED = ("run", "epoch", "first", "position", "failures", "frames", "dropped")
_ALSO_UNCHANGED = ("skipped", "seconds", "costs", "restarts", "earlier_restarts", "saved_at")


def checkpoint(body: Body) -> tuple[Body, np.ndarray | None]:
    """The user's data, and the last frame that was tracked. Stage state is dropped."""
    progress, stages = _bare(body["progress"]), _bare(body["stages"])
    loop = progress["loop"]
    kept = (*_UNCHANGED, *_ALSO_UNCHANGED, "zone_state", "written")
    data = {key: progress[key] for key in kept} | {
        "recipe": _recipe(progress["recipe"]),
        "fingerprint": None,
        "new_marks": False,
        "tracked": loop["index"],
        "next_id": loop["next_id"],
        "objects": [_object(track, loop["image"], stages) for track in progress["tracks"]],
    }
    return data, loop["image"]


def source_digest(name: str, size: int | None) -> str:
    """What the recipe of a file, or of a folder without a size, holds as its `source`."""
    return digest([name, size])


def journal(body: Body) -> Body:
    def judged_by_outline(places: Body) -> Body:
        """Drawn lines go on counting as they did. The launch file's take today's default."""
        given = body["launch places"]["lines"]
        lines = [
            each if each in given else each | {"anchor": "outline"} for each in places["lines"]
        ]
        return places | {"lines": lines}

    orders = [
        order
        | {"command": _command(order["command"])}
        | {"places": order["places"] and judged_by_outline(order["places"])}
        for order in _bare(body["orders"])
    ]
    return body | {"orders": orders, "places": judged_by_outline(body["places"])}


def _recipe(saved: dict[str, str]) -> dict[str, str]:
    preset = next((each for name, each in _PRESETS.items() if digest(name) == saved["preset"]), {})
    defaults = {key: digest(each) for key, each in (_STREAM_DEFAULTS | _SETTINGS | preset).items()}
    # The graph's digest covers the names of the standard stages, so it tells nothing now.
    chosen = {key: each for key, each in saved.items() if key not in ("release", "graph")}
    return {key: each for key, each in chosen.items() if each != defaults.get(key)}


def _object(track: Body, image: np.ndarray, stages: Body) -> SavedObject:
    object_id, outline, lost = track["id"], track["outline"], track["status"] == "lost"
    detector, backlog, _ = stages.get("detect") or (None, [], None)
    born_since = bool(backlog) and object_id >= backlog[0]["tick"]["next_id"]
    automatic = born_since or (
        isinstance(detector, dict) and object_id in detector.get("wards", ())
    )
    shown: np.ndarray | None = image
    if lost:
        followed = (stages.get("levelset") or [None])[0]
        known = followed.get(object_id) if isinstance(followed, dict) else None
        shown = None
        if isinstance(known, dict) and "keyframe" in known:
            outline, shown = known["keyframe"]["outline"], _drawn(known["keyframe"]["view"], image)
    return saved_object(object_id, _grid(outline["window"]), outline["phi"], shown, automatic, lost)


def _drawn(view: Body, image: np.ndarray) -> np.ndarray:
    """A view's pixels at their place in a frame like `image`."""
    left, top, side = _grid(view["window"])
    matrix = np.array([[side, 0, left + (side - 1) / 2], [0, side, top + (side - 1) / 2]])
    size = image.shape[1], image.shape[0]
    return cv2.warpAffine(view["pixels"], matrix, size, borderMode=cv2.BORDER_REPLICATE)


def _command(command: Body | None) -> Body | None:
    if command is None:
        return None
    if command["$"] == "Remove":
        return {"remove": command["id"]}
    plain = {"start": command["id"]} | {key: command[key] for key in ("box", "polygon", "point")}
    outline = command["outline"]
    return plain | {
        "outline": outline and {"grid": _grid(outline["window"]), "phi": outline["phi"]}
    }


def _grid(window: Body) -> list[float]:
    return [float(window[key]) for key in ("x", "y", "cell_px")]


def _bare(value: Any) -> Any:
    """Tuples become lists, and an instance a table with its class's name under `$`."""
    if isinstance(value, list):
        return [_bare(item) for item in value]
    if not isinstance(value, dict):
        return value
    match value.get("$"):
        case "tuple":
            return _bare(value["items"])
        case "scalar":
            return value["items"][0].item()
        case "dict":
            pairs = _bare(value["items"])
            return {key if isinstance(key, int) else str(key): item for key, item in pairs}
    return {key: _bare(item) for key, item in value.items()}
