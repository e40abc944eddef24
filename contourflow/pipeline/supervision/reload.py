"""Adds, changes and removes streams while the others run, when the launch file is edited."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from contourflow.errors import InputError, error_context
from contourflow.io.live import PUSH_PREFIX
from contourflow.io.output.layout import OutputError
from contourflow.pipeline.context import RunContext
from contourflow.pipeline.launch import load_launch, spread_over
from contourflow.pipeline.launch.model import Launch
from contourflow.pipeline.launch.services import check_service, service_options
from contourflow.pipeline.supervision.changes import check_shared
from contourflow.pipeline.supervision.checks import check_prompts, check_results
from contourflow.pipeline.supervision.stream_folders import move_results
from contourflow.pipeline.supervision.supervisor import Supervisor

_LOOK_EVERY_S = 0.5


class Reloader:
    """`first` is the file as it was. `lock` claims a launch's processes; `say` tells the user."""

    def __init__(
        self,
        first: Launch,
        supervisor: Supervisor,
        host: str | None,
        cores: int,
        lock: Callable[[Launch], None],
        say: Callable[[str], None],
    ) -> None:
        self._supervisor, self._host, self._cores = supervisor, host, cores
        self._first, self._lock, self._say = first, lock, say
        self._path = Path(supervisor.launch.file)
        self._before = supervisor.launch  # What ran before the latest edit.
        self._most_streams = len(supervisor.launch.streams)
        self._seen: object = None
        self._read: object = None
        self._due = 0.0

    def poll(self) -> None:
        if self._supervisor.refusal is not None:
            self._say(f"{self._path}: {self._supervisor.refusal}; the edit is not applied")
            self._apply(self._before, is_on_trial=False)
        if time.monotonic() < self._due:
            return
        self._due, before, self._seen = time.monotonic() + _LOOK_EVERY_S, self._seen, "missing"
        with suppress(OSError):
            found = self._path.stat()
            self._seen = found.st_ino, found.st_mtime_ns, found.st_size
        # An editor may be half way through writing it.
        if self._seen == before != self._read:
            self._read = self._seen
            try:
                self._reload()
            except (InputError, OutputError) as error:
                self._say(f"{error}; the edit is not applied")

    def _reload(self) -> None:
        old, new = self._supervisor.launch, load_launch(self._path)
        # No replica goes, since the streams that stay would miss it.
        streams = max(self._most_streams, len(new.streams))
        written, new = new, spread_over(new, self._cores, streams)
        if new.as_table() == old.as_table():
            return
        self._place_results(new)
        with error_context(new.file):
            check_shared(self._first, written, old, new)
        check_prompts(new)
        edited = [name for name, stream in new.streams.items() if stream != old.streams.get(name)]
        for process in new.processes_on(self._host):
            if process.role == "service":
                # A running one holds its port, which its own check would take for another's.
                check = service_options if process.name in old.services else check_service
                check(new, process.name)
            for name in edited:
                if process.node in _CHECKS and process.stream in (None, name):
                    with error_context(f"{new.file}: streams.{name}"):
                        _CHECKS[process.node](new, name)
        self._lock(new)
        self._apply(new, is_on_trial=True)
        self._before, self._most_streams = old, streams

    def _place_results(self, new: Launch) -> None:
        """Once the streams have folders of their own, they keep them."""
        old = self._supervisor.launch
        if any(old.out_of(name) != old.out for name in old.streams):
            new.place_results({name: new.out / name for name in new.streams})

    def _apply(self, new: Launch, is_on_trial: bool) -> None:
        old = self._supervisor.launch
        (first, stream), (name, other) = (next(iter(each.streams.items())) for each in (old, new))
        is_replaced = name != first and other.source != stream.source
        if old.out_of(first) == old.out and (len(new.streams) > 1 or is_replaced):
            with self._supervisor.moving_results(first, old.out / first) as is_here:
                if is_here:
                    move_results(first, old.out, old.out / first)
            old.place_results({first: old.out / first})
        self._place_results(new)
        self._supervisor.change(new, new.processes_on(self._host), is_on_trial)
        kinds = {
            "added": [name for name in new.streams if name not in old.streams],
            "changed": [n for n, e in new.streams.items() if old.streams.get(n, e) != e],
            "removed": [name for name in old.streams if name not in new.streams],
        }
        if is_on_trial:
            told = [f"{kind} {', '.join(names)}" for kind, names in kinds.items() if names]
            self._say(f"{self._path}: {'; '.join(told) or 'the edit is applied'}")


def _check_source(launch: Launch, name: str) -> None:
    stream = launch.streams[name]
    if not stream.endless:
        from contourflow.io.sources import open_source

        open_source(stream.source, start=stream.start, warn=lambda _: None).close()
    elif not stream.source.startswith(PUSH_PREFIX):
        from contourflow.io.live.connection import ffmpeg_target

        ffmpeg_target(stream.source)


def _check_inputs(launch: Launch, name: str) -> None:
    stream = launch.streams[name]
    for path in stream.input_files:
        if not path.is_file():
            raise InputError(f"{path}: no such file")
    check_results(launch, name, RunContext(resume=True))


def _check_classes(launch: Launch, name: str) -> None:
    if (stream := launch.streams[name]).classes:
        from contourflow.models.detection import describe_detector

        describe_detector(stream.detector).select(stream.classes)


# By node: what it would find wrong with a stream, once the stream's processes had been stopped.
_CHECKS = {"capture": _check_source, "coordinator": _check_inputs, "detector": _check_classes}
