"""Everything that a coordinator needs in order to go on from a frame.

A checkpoint has two parts. `data` is the user's: plain data that names no class, and outlasts
upgrades and changed settings. `cache` is the stages' state, and may be dropped.
"""

import secrets
import time
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from contourflow.algorithms.arrays import Image
from contourflow.algorithms.portable import from_plain, to_plain
from contourflow.errors import InputError
from contourflow.io.output.append_file import count_records, frame_of, log_end, whole_lines
from contourflow.io.output.description import earlier_about
from contourflow.io.output.layout import PROMPTS, STATE, TRACKS
from contourflow.io.sources.fingerprint import Fingerprint
from contourflow.pipeline.context import RunContext
from contourflow.pipeline.coordinator import version1
from contourflow.pipeline.coordinator.run_identity import (
    FIRST_PROMPTS,
    cache_key,
    changed_keys,
    config_digests,
)
from contourflow.pipeline.coordinator.saved_objects import SavedObject
from contourflow.pipeline.coordinator.state_file import DoubleBufferedFile
from contourflow.pipeline.engine import LoopState
from contourflow.pipeline.executors.base import ReplayLog
from contourflow.pipeline.launch.model import Launch
from contourflow.tracking.types import Track
from contourflow.transports.codec import Body

_INTERVAL_S, _LIVE_INTERVAL_S = 1.0, 2.0
# A feed must not wear out an SD card: this makes 0.71 GB a day.
FEED_BYTES_PER_S = 8192
_ADVANCE_S = 60  # How much of that allowance urgent checkpoints may use ahead of time.
_BLOCK_BYTES = 4096
NO_CHECKPOINT = "records"  # The epoch of a state that was read from the records.
# The keys of `data`, a stored format, each with its field of `RunState`.
_STORED = {
    key: key
    for key in (
        *("run", "epoch", "first", "position", "objects", "failures", "frames", "dropped"),
        *("skipped", "seconds", "costs", "restarts", "earlier_restarts", "saved_at"),
        *("zone_state", "written"),
    )
} | {"recipe": "config", "new_marks": "prompts_changed"}


@dataclass(slots=True)
class RunState:
    """Values are replaced, and never changed in place."""

    run: str  # The supervisor's run that wrote it last.
    config: dict[str, str]  # Digests of what decides the results, by key.
    epoch: str = field(default_factory=lambda: secrets.token_hex(8))  # Names these results.
    first: tuple[int, tuple[int, int]] | None = None  # The first frame's index and size.
    position: int | None = None  # The last frame that was tracked or skipped.
    loop: LoopState = field(default_factory=LoopState)
    tracks: tuple[Track, ...] = ()
    automatic: frozenset[int] = frozenset()  # The objects that a stage started.
    objects: list[SavedObject] = field(default_factory=list)  # As of the last checkpoint.
    prompts_changed: bool = False  # Whether a feed was resumed with prompts yet to be applied.
    failures: int = 0  # Frames skipped in a row.
    frames: int = 0
    dropped: int = 0
    skipped: int = 0
    unlabelled: int = 0  # Things that travelled through the view, and that no detector named.
    seconds: float = 0.0
    costs: dict[str, tuple[int, float]] = field(default_factory=dict)  # Calls and CPU seconds.
    restarts: dict[str, int] = field(default_factory=dict)  # By process, during `run`.
    earlier_restarts: dict[str, int] = field(default_factory=dict)  # During the runs before it.
    saved_at: float = 0.0  # Seconds since 1970.
    zone_state: dict[str, Any] | None = None
    written: dict[str, int | None] | None = None  # The result writer's position.

    @property
    def lacks_cache(self) -> bool:
        """Whether frames were tracked, but only `objects` is left of them."""
        return self.loop.index is not None and self.loop.image is None

    @property
    def ids(self) -> list[int]:
        if self.lacks_cache:
            return [each["id"] for each in self.objects]
        return [track.id for track in self.tracks]

    def drop_cache(self) -> None:
        self.loop, self.tracks = LoopState(self.loop.index, next_id=self.loop.next_id), ()

    def add_costs(self, cpu_seconds: Mapping[str, float], calls: int = 1) -> None:
        self.costs = dict(self.costs)
        for node, cpu_s in cpu_seconds.items():
            before = self.costs.get(node, (0, 0.0))
            self.costs[node] = (before[0] + calls, before[1] + cpu_s)

    def add_all_costs(self, costs: Mapping[str, tuple[int, float]]) -> None:
        for node, (calls, cpu_s) in costs.items():
            self.add_costs({node: cpu_s}, calls)

    def all_restarts(self) -> dict[str, int]:
        total = Counter(self.restarts)
        total.update(self.earlier_restarts)
        return dict(total)


@dataclass(frozen=True, slots=True, eq=False)
class Checkpoint:
    state: RunState
    logs: dict[str, ReplayLog]
    last_image: Image | None = None  # Identifies the source of a version that has no fingerprint.


class Checkpoints:
    def __init__(self, launch: Launch, stream: str) -> None:
        self._launch, self._name, self._stream = launch, stream, launch.streams[stream]
        self._folder = launch.out_of(stream)
        # A feed's state is large, and its scene has changed by the time that it is read again.
        self.keeps_cache = not self._stream.endless
        self._file = DoubleBufferedFile(self._folder / STATE / "checkpoint", sync=self.keeps_cache)
        self._cache_key = cache_key(launch, stream)
        self._fingerprint = Fingerprint(self._stream.source)
        self._due = self._affordable = 0.0
        # Whether the folder's own list of prompts says what to do, as under `contourflow edit`.
        given = self._stream.prompts
        self.reopens = given is not None and given.resolve() == (self._folder / PROMPTS).resolve()

    def latest(self, context: RunContext) -> Checkpoint | None:
        """What to go on from, or None for a fresh start."""
        body, last_image = None, None
        with suppress(*([InputError] if context.overwrite else [])):
            body = self._file.read()
        if context.overwrite and not (
            body and context.run and body.get("data", {}).get("run") == context.run
        ):
            return None
        if body is None and self.reopens and context.resume:
            return self._of_records()
        if body is None:
            if (self._folder / TRACKS).exists() and not self._stream.endless:
                raise InputError(f"{self._folder}: it has no whole checkpoint; use --overwrite")
            return None
        config = self.config()
        if self._file.version == 1:
            data, last_image = version1.checkpoint(body)
            self._accept_version_1(data["recipe"], config)
        else:
            data = body["data"]
        state = _state(data)
        changed = changed_keys(state.config, config)
        if self._stream.endless:
            state.prompts_changed |= state.lacks_cache and any(k in changed for k in FIRST_PROMPTS)
            state.config = config
        elif data["fingerprint"] not in (None, self._fingerprint_of(state)):
            raise self.refusal("source")
        elif changed and not self.reopens:
            raise self.refusal(changed[0])
        return Checkpoint(state, self.read_cache(body.get("cache"), state), last_image)

    def refusal(self, changed: str) -> InputError:
        return InputError(
            f"{self._folder}: its results were made with another {changed}; "
            "resume with the same, or use --overwrite"
        )

    def is_due(self, urgent: bool = False) -> bool:
        if urgent:
            return time.monotonic() >= self._affordable - _ADVANCE_S
        return time.monotonic() >= max(self._due, self._affordable)

    def postpone(self) -> None:
        """Call when a checkpoint is taken, since another thread may write it later."""
        interval_s = _LIVE_INTERVAL_S if self._stream.drops_frames else _INTERVAL_S
        self._due = time.monotonic() + interval_s

    def write(self, state: RunState, logs: Mapping[str, ReplayLog]) -> None:
        data = {key: getattr(state, name) for key, name in _STORED.items()}
        data |= {"tracked": state.loop.index, "next_id": state.loop.next_id}
        data["unlabelled"] = state.unlabelled
        data["fingerprint"] = None if self._stream.endless else self._fingerprint_of(state)
        length = self._file.write({"data": data, "cache": self.cache_of(state, logs)})
        if self._stream.endless:
            cost_s = -(-length // _BLOCK_BYTES) * _BLOCK_BYTES / FEED_BYTES_PER_S
            self._affordable = max(self._affordable, time.monotonic()) + cost_s

    def config(self) -> dict[str, str]:
        return config_digests(self._launch, self._name)

    def _of_records(self) -> Checkpoint | None:
        """For a folder that was copied without its state: the run ended with its last record."""
        log, about = self._folder / TRACKS, earlier_about(self._folder)
        if about is None or (last := log_end(log)[1]) is None:
            return None
        first = frame_of(next(whole_lines(log)))
        if about.fingerprint not in (None, self._fingerprint.up_to(first, first)):
            raise self.refusal("source")
        state = RunState(
            "", self.config(), NO_CHECKPOINT, (first, about.size), last, LoopState(last)
        )
        state.frames, state.skipped = count_records(self._folder, None)
        return Checkpoint(state, {})

    def _fingerprint_of(self, state: RunState) -> str:
        assert state.first is not None
        first = state.first[0]
        return self._fingerprint.up_to(first, state.position or first)

    def _accept_version_1(self, saved: dict[str, str], now: dict[str, str]) -> None:
        """It knew a file by its name and size, and its digest of the graph tells nothing."""
        if "graph" in now:
            saved["graph"] = now["graph"]
        path = Path(self._stream.source)
        if not self._stream.endless:
            size = path.stat().st_size if path.is_file() else None
            if saved.pop("source") != version1.source_digest(path.name, size):
                raise self.refusal("source")

    def cache_of(self, state: RunState, logs: Mapping[str, ReplayLog]) -> Body | None:
        if not self.keeps_cache or state.lacks_cache:
            return None
        stages = {n: [h.snapshot, list(h.backlog), h.token] for n, h in logs.items()}
        return {
            "key": self._cache_key,
            "loop": to_plain([state.loop, state.tracks]),
            "stages": stages,
        }

    def read_cache(self, cache: Body | None, state: RunState) -> dict[str, ReplayLog]:
        """Undo `cache_of`, into `state`. A cache that is of no use gives nothing."""
        if self.keeps_cache and cache is not None and cache["key"] == self._cache_key:
            with suppress(ValueError):
                state.loop, state.tracks = from_plain(cache["loop"])
                return {n: ReplayLog(s, tuple(b), t) for n, (s, b, t) in cache["stages"].items()}
        return {}


def _state(data: Body) -> RunState:
    state = RunState(**{name: data[key] for key, name in _STORED.items()})
    index, (width, height) = data["first"]
    state.first, state.unlabelled = (index, (width, height)), data.get("unlabelled", 0)
    state.loop = LoopState(data["tracked"], next_id=data["next_id"])
    state.automatic = frozenset(each["id"] for each in state.objects if each["automatic"])
    return state
