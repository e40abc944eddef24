"""The page's commands, as calls of the client."""

from typing import Any

from contourflow.client import Client, Record
from contourflow.errors import InputError
from contourflow.viewer.calibration import calibrate, calibration_of, grid_of
from contourflow.viewer.masks import decode_mask, encode_mask
from contourflow.viewer.zone_edits import replace_zone


def run_command(client: Client, request: Record) -> Any:
    frame, target, label = request.get("frame"), request.get("object"), request.get("label")
    match request["ask"]:
        # On a feed, these apply to the next frame.
        case "add":
            return client.add(label=label, **_shape(request))
        case "correct":
            return client.correct(request["object"], label=label, **_shape(request))
        case "refine":
            return client.refine(request["object"], **_shape(request))
        case "remove":
            return client.remove(request["object"])
        # On a file, these name their frame.
        case "outline":
            return client.outline(request["frame"], target, **_shape(request))
        case "edit":
            candidate = request.get("candidate", 0)
            return client.edit(request["frame"], target, candidate, label=label, **_shape(request))
        case "mask":
            return encode_mask(client.mask(request["frame"], request["object"]))
        case "erase":
            onward, up_to = bool(request.get("onward")), bool(request.get("up_to"))
            return client.erase(request["object"], frame, onward=onward, up_to=up_to)
        case "merge":
            return client.merge(request["object"], request["other"])
        case "split":
            return client.split(request["object"], request["frame"])
        case "swap":
            return client.swap(request["object"], request["other"], request["frame"])
        # On both.
        case "label":
            return client.label(request["object"], request["label"])
        case "calibration":
            return calibration_of(client, request["size"])
        case "calibrate":
            return calibrate(client, request["calibration"], request["size"])
        case "grid":
            return grid_of(request["calibration"], request["size"])
        case "undo" | "redo" | "pause" | "play" as name:
            return getattr(client, name)()
        case "status-now":
            return client.status()
        case "zone":
            old, new = request.get("old"), request.get("new")
            return replace_zone(client, request["kind"], old, new, request.get("labels") or ())
        case unknown:
            raise InputError(f"the page has no request {unknown!r}")


def _shape(request: Record) -> Record:
    names = ("box", "point", "include", "exclude")
    shape = {name: request[name] for name in names if request.get(name)}
    if request.get("mask"):
        width, height = request["size"]
        shape["mask"] = decode_mask(request["mask"], (width, height))
    return shape
