"""What decides a stream's results, as digests that a resumed run is compared with."""

import hashlib
import json
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from contourflow.errors import InputError
from contourflow.io.live.credentials import redact
from contourflow.io.sources.image_sequence import list_frames
from contourflow.io.sources.rosbag import is_bag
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
    "zones",
    "lines",
    "ignore",
    "ground",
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
    return [key for key in now | saved if saved.get(key) != now.get(key)]


def cache_key(launch: Launch, name: str) -> str:
    """Stage state is of use only to the release, the settings and the graph that made it."""
    graph = launch.graph_of(name)
    return digest([RELEASE, portable_settings(launch), repr(graph)])


def digest(fact: Any) -> str:
    return _hash(json.dumps(fact, default=_of_file).encode())


def _of_file(path: Path) -> str:
    try:
        return _hash(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


# A long video is sampled, since reading it through would delay every restart.
_SAMPLES, _SAMPLE_BYTES = 256, 2**14


class Fingerprint:
    """Of bytes and not of pixels, which differ between decoders."""

    def __init__(self, source: str) -> None:
        self._path = Path(source)
        self._images: list[Path] = []

    def up_to(self, first: int, last: int) -> str:
        """A folder counts by the pictures of those two frames, so it may grow at its end."""
        if not self._path.is_dir() or is_bag(self._path):
            return self._whole
        if last >= len(self._images):
            with suppress(InputError):
                self._images = list_frames(self._path, lambda _: None)
        return _file_digest([*self._images[first : first + 1], *self._images[last : last + 1]])

    @cached_property
    def _whole(self) -> str:
        path = self._path
        if path.exists():
            return _file_digest(_files_of(path))
        # A topic of a bag, or a source that only the capture node's machine has.
        bag, _, topic = str(path).rpartition("#")
        return topic + _file_digest(_files_of(Path(bag))) if is_bag(path) else path.name


def _files_of(path: Path) -> list[Path]:
    return sorted(path.glob("[!.]*")) if path.is_dir() else [path]


def _file_digest(paths: list[Path]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        # A picture that is gone or cannot be read is the capture node's to report.
        with suppress(OSError), path.open("rb") as file:
            size = path.stat().st_size
            digest.update(f"{size}:".encode())
            for offset in range(0, size, max(size // _SAMPLES, _SAMPLE_BYTES)):
                file.seek(offset)
                digest.update(file.read(_SAMPLE_BYTES))
    return digest.hexdigest()[:16]
