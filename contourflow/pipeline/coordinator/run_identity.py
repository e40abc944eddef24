"""What decides a stream's results, as digests that a resumed run is compared with."""

from typing import Any

from contourflow.io.digest import digest
from contourflow.io.live.credentials import redact
from contourflow.pipeline.handshake import RELEASE, portable_settings
from contourflow.pipeline.launch.model import Launch
from contourflow.settings import dotted, make_settings

Digests = dict[str, str]

FIRST_PROMPTS = ("mask", "annotations", "box", "polygon", "point")
# Keys of a stream that may change between a run and its resumption.
_FREE_KEYS = {
    "frames",
    "overlay",
    "masks",
    "max_mb",
    "record",
    "keep_days",
    "zones",
    "lines",
    "ignore",
    "ground",
    "scale",
    "snapshots",
    "ca_file",
    "insecure",
}
# Digests cannot be migrated, so a later prompt keeps the keys and the order that version 1 gave it.
_LATER_PROMPT: dict[str, Any] = {"mask": None, "annotations": None, "box": [], "polygon": []}
_LATER_PROMPT |= {"point": [], "frame": None, "id": None, "remove": []}


def config_digests(launch: Launch, name: str) -> Digests:
    """The user's choices, by key. Files count by their content, so that they may be moved.

    Whatever has its default is left out, so a key that a later release adds changes nothing.
    """
    stream, settings = launch.streams[name], portable_settings(launch)
    defaults = dict(dotted(make_settings(launch.preset).model_dump(mode="json")))
    facts = stream.model_dump(exclude=_FREE_KEYS | {"source"}, exclude_defaults=True)
    if "later" in facts:
        facts["later"] = [_LATER_PROMPT | each for each in facts["later"]]
    facts |= {key: value for key, value in settings.items() if value != defaults[key]}
    if facts.get("prompt.model") == "builtin" and defaults["prompt.model"] == "auto":
        del facts["prompt.model"]  # The default of release 0.2, which tracks a file alike.
    facts |= {"preset": launch.preset, "stream name": name}
    if stream.endless:
        facts["source"] = redact(stream.source)
    graph = launch.graph.model_dump(exclude_defaults=True)
    for node, table in launch.nodes.items():
        if changes := table.model_dump(exclude={"replicas"}, exclude_defaults=True):
            graph[f"nodes.{node}"] = changes
    if graph:
        facts["graph"] = graph
    return {key: digest(fact) for key, fact in facts.items()}


def changed_keys(saved: Digests, now: Digests) -> list[str]:
    """The stream's name decides no result. It is stored to tell whose results these are."""
    return [k for k in now | saved if saved.get(k) != now.get(k) and k != "stream name"]


def cache_key(launch: Launch, name: str) -> str:
    """Stage state is of use only to the release, the settings and the graph that made it."""
    graph = launch.graph_of(name)
    return digest([RELEASE, portable_settings(launch), repr(graph)])
