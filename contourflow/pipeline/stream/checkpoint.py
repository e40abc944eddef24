"""Everything that a coordinator needs in order to go on from a frame."""

import hashlib
import json
import logging
import secrets
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields
from importlib.metadata import version
from pathlib import Path
from typing import Any

from contourflow.algorithms.portable import flatten, restore
from contourflow.errors import InputError
from contourflow.io.live.credentials import redact
from contourflow.io.output.layout import STATE, TRACKS
from contourflow.nodes.ports import Track
from contourflow.pipeline.duty import Duty
from contourflow.pipeline.engine import LoopState
from contourflow.pipeline.greeting import portable_settings
from contourflow.pipeline.launch import Launch
from contourflow.pipeline.stream.history import History
from contourflow.pipeline.stream.sealed import SealedFile
from contourflow.transports.codec import Body

log = logging.getLogger(__name__)

# Keys of a stream that may change between a run and its resumption.
_FREE_KEYS = {"frames", "overlay", "masks", "max_mb", "zones", "lines"}


@dataclass(slots=True)
class Progress:
    """Fields hold portable values, which are replaced and never changed in place."""

    run: str  # The supervisor's run that wrote it last.
    recipe: dict[str, str]  # Digests of what decides the results, by name.
    epoch: str = field(default_factory=lambda: secrets.token_hex(8))  # Names these results.
    first: tuple[int, tuple[int, int]] | None = None  # The first frame's index and size.
    position: int | None = None  # The last frame that was tracked or skipped.
    loop: LoopState = field(default_factory=LoopState)
    tracks: tuple[Track, ...] = ()
    orders_done: int = 0  # How many of the control channel's orders have been obeyed.
    failures: int = 0  # Frames skipped in a row.
    frames: int = 0
    dropped: int = 0
    skipped: int = 0
    seconds: float = 0.0
    costs: dict[str, tuple[int, float]] = field(default_factory=dict)  # Calls and CPU seconds.
    restarts: dict[str, int] = field(default_factory=dict)  # By process, during `run`.
    earlier_restarts: dict[str, int] = field(default_factory=dict)  # During the runs before it.
    saved_at: float = 0.0  # Seconds since 1970.
    zone_state: dict[str, Any] | None = None
    written: dict[str, int | None] | None = None  # The result writer's position.

    def all_restarts(self) -> dict[str, int]:
        total = Counter(self.restarts)
        total.update(self.earlier_restarts)
        return dict(total)


class Checkpoints:
    def __init__(self, launch: Launch, stream: str) -> None:
        self._launch, self._stream = launch, stream
        self._folder = launch.out_of(stream)
        # A feed loses little with its checkpoint, and should not wear out a small machine's disk.
        self._endless = launch.streams[stream].endless
        self._file = SealedFile(self._folder / STATE / "checkpoint", sync=not self._endless)

    def latest(self, duty: Duty) -> tuple[Progress, dict[str, History]] | None:
        """What to go on from, or None for a fresh start."""
        body = None
        with suppress(*([InputError] if duty.overwrite else [])):
            body = self._file.read()
        if duty.overwrite and not (body and duty.run and body["progress"]["run"] == duty.run):
            return None
        if body is None:
            if (self._folder / TRACKS).exists() and not self._endless:
                raise InputError(f"{self._folder}: it has no whole checkpoint; use --overwrite")
            return None
        saved = body["progress"]["recipe"]
        changed = [name for name, digest in self.recipe().items() if saved.get(name) != digest]
        if changed and self._endless:
            # A feed must outlast an upgrade or a change of settings, and its old results stand.
            log.warning("its %s has changed, so tracking and ids start afresh", changed[0])
            return None
        if changed:
            raise InputError(
                f"{self._folder}: its results were made with another {changed[0]}; "
                "resume with the same, or use --overwrite"
            )
        progress = Progress(**restore(body["progress"]))
        stages = body["stages"].items()
        return progress, {name: _history(*saved_history) for name, saved_history in stages}

    def write(self, progress: Progress, histories: Mapping[str, History]) -> None:
        values = {each.name: getattr(progress, each.name) for each in fields(progress)}
        stages = {n: [h.snapshot, list(h.backlog), h.token] for n, h in histories.items()}
        self._file.write({"progress": flatten(values), "stages": stages})

    def recipe(self) -> dict[str, str]:
        """Paths count by their content, so that a folder may be moved before it is resumed."""
        stream, graph = self._launch.streams[self._stream], self._launch.graph_of(self._stream)
        facts: Body = {"release": version("contourflow")}
        facts |= stream.model_dump(exclude=_FREE_KEYS) | portable_settings(self._launch)
        facts["source"] = redact(stream.source) if stream.endless else _likeness(stream.source)
        facts["stream name"] = self._stream
        facts["graph"] = [graph.result, *(repr(node) for node in graph.nodes.items())]
        return {
            name: _digest(json.dumps(fact, default=_of_file).encode())
            for name, fact in facts.items()
        }


def _history(snapshot: Any, backlog: list[Any], token: str | None) -> History:
    return History(snapshot, tuple(backlog), token)


def _likeness(source: str) -> list[object]:
    """A video is too long to read through, and a folder of pictures may have grown."""
    path = Path(source)
    return [path.name, path.stat().st_size if path.is_file() else None]


def _of_file(path: Path) -> str:
    try:
        return _digest(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
