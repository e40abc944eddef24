"""Keeps the processes of a launch running on this machine. It holds no tracking state."""

import selectors
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from contourflow.errors import InputError
from contourflow.io.output.layout import OutputError, write_json
from contourflow.pipeline.context import BAD_INPUT, RunContext, RunError, one_line
from contourflow.pipeline.launch.model import Launch, Process
from contourflow.pipeline.launch.processes import socket_folder
from contourflow.pipeline.supervision.changes import is_touched
from contourflow.pipeline.supervision.console import Console
from contourflow.pipeline.supervision.entry import GRACE_S
from contourflow.pipeline.supervision.forkserver import Spawner
from contourflow.pipeline.supervision.process import ManagedProcess
from contourflow.transports.discovery import ENDPOINT_FILE

_POLL_S, _STARTING_POLL_S = 0.1, 0.02
_FREEZE_CHECK_S = 0.5
_CRASH_LOOP = 3
_MAX_CRASHES = 6  # Crashes in a row, after which a finite run fails.
_SERVICE_GRACE_S, _SERVICE_EXIT_S = 1, 3


class Supervisor:
    def __init__(
        self,
        launch: Launch,
        processes: Sequence[Process],
        run_context: RunContext,
        console: Console,
        nodes_file: Path,
    ) -> None:
        self.launch, self._run_context, self._console = launch, run_context, console
        self._nodes_file = nodes_file
        self._children = [ManagedProcess(process) for process in processes]
        self._spawner = Spawner(launch, processes)
        self._selector = selectors.DefaultSelector()
        self._listed: dict[str, Any] | None = None
        self._freeze_check = 0.0
        self._stopping = self._is_changing = False
        self.failure: Exception | None = None
        self.refusal: str | None = None  # Bad input that a stream found in the latest edit.
        self._on_trial: set[str | None] = set()  # The streams of that edit, until they start.
        self._links: dict[str, Path] = {}  # By stream: the path under which it writes its results.
        self.own_entries: dict[str, Any] = {}  # For nodes that run inside this process.

    @property
    def finished(self) -> bool:
        coordinators = self._with_role("coordinator")
        return bool(coordinators) and all(c.done and c.pid is None for c in coordinators)

    def poll(self) -> None:
        """One round: start what is due, read events, and handle exits."""
        idle = [child for child in self._children if child.pid is None and not child.done]
        due = [child for child in idle if time.monotonic() >= child.restart_at]
        for child in due:
            if self._spawner.is_ready_for(child.process):
                self._start(child)
        self._write_nodes_file()
        self._selector.select(_STARTING_POLL_S if due else _POLL_S)
        running = [child for child in self._children if child.pid is not None]
        dead = [child for child in running if child.has_ended()]
        for child in running:
            for event, data in child.events():
                self._handle_event(child, event, data)
        for child in dead:
            self._reap(child)
        if time.monotonic() >= self._freeze_check:
            self._freeze_check = time.monotonic() + _FREEZE_CHECK_S
            for child in running:
                child.end_if_frozen()

    def shut_down(self) -> None:
        """Coordinators first, so that results are complete; services last, to publish them."""
        self._stopping = True
        self._spawner.close()
        for child in self._children:
            child.done = True
        self._stop(self._with_role("coordinator"), GRACE_S)
        services = self._with_role("service")
        self._stop([child for child in self._children if child not in services], 1)
        if self.failure is None:
            self._wait(lambda: not any(child.pid for child in services), _SERVICE_GRACE_S)
        self._stop(services, _SERVICE_EXIT_S)
        self._selector.close()
        if self._listed is not None:
            self._nodes_file.unlink(missing_ok=True)
        for child in self._with_role("coordinator"):
            self._withdraw(child.process.stream)
        for link in self._links.values():
            link.unlink(missing_ok=True)

    def change(self, launch: Launch, processes: Sequence[Process], is_on_trial: bool) -> None:
        """Run these from now on. Only those that the edit touches are stopped."""
        wanted = {_identity(each): each for each in processes}
        kept, going = [], list[ManagedProcess]()
        for child in self._children:
            key = _identity(child.process)
            if key in wanted and not is_touched(child.process, self.launch, launch, child.done):
                child.process = wanted.pop(key)
                kept.append(child)
            else:
                going.append(child)
        self._is_changing = True
        self._retire(going, launch)
        self._is_changing = False
        earlier = {child.process.name: child.restarts for child in going}
        self._children = kept + [ManagedProcess(each, is_reloaded=True) for each in wanted.values()]
        for child in self._children[len(kept) :]:
            if child.process.role == "service" and child.process.name in earlier:
                child.restarts = earlier[child.process.name] + 1  # So that it repeats nothing.
        self._on_trial = {each.stream for each in wanted.values() if is_on_trial} - {None}
        self.launch, self.refusal = launch, None
        self._spawner.fork_captures()

    @contextmanager
    def moving_results(self, stream: str, folder: Path) -> Iterator[bool]:
        """Holds the stream's coordinator, which then writes to `folder`. False if it has none."""
        own = [each for each in self._with_role("coordinator") if each.process.stream == stream]
        try:
            for child in own:
                child.freeze()
            yield bool(own)
            if stream in self._links:
                _link(self._links[stream], folder)
        finally:
            for child in own:
                child.send(signal.SIGCONT)

    def _retire(self, children: list[ManagedProcess], launch: Launch) -> None:
        """Coordinators first, so that their results are complete."""
        for child in children:
            child.done = True
        coordinators = [child for child in children if child.process.role == "coordinator"]
        returning = [child for child in coordinators if child.process.stream in launch.streams]
        for child in returning:
            child.send(signal.SIGTERM)  # Unlike the end of a run, this keeps its clients waiting.
        self._wait(lambda: not any(child.pid for child in returning), GRACE_S)
        self._stop(coordinators, GRACE_S)
        for child in coordinators:
            if child not in returning:
                self._withdraw(child.process.stream)
        self._stop(children, _SERVICE_EXIT_S)

    def _withdraw(self, stream: str | None) -> None:
        with suppress(OSError):
            (self.launch.out_of(stream or "") / ENDPOINT_FILE).unlink()

    def _results_of(self, process: Process) -> dict[str, str]:
        """A lone feed writes through a link, so that its results can move when a second comes."""
        launch, stream = self.launch, process.stream
        folders = {name: launch.out_of(name) for name in launch.streams}
        is_lone = launch.is_watched and folders.get(stream or "") == launch.out
        if process.role == "coordinator" and stream and is_lone:
            folders[stream] = self._links[stream] = socket_folder(launch) / f"{stream}.results"
            _link(folders[stream], launch.out)
        return {name: str(folder) for name, folder in folders.items()}

    def _with_role(self, role: str) -> list[ManagedProcess]:
        return [child for child in self._children if child.process.role == role]

    def _start(self, child: ManagedProcess) -> None:
        launch, run_context = self.launch, self._run_context
        restarts = child.restarts + (child.restart_at > 0)
        context = {
            "run": run_context.run,
            "overwrite": run_context.overwrite and not child.is_reloaded,
            "resume": run_context.resume or child.is_reloaded,
            "restarts": restarts,
            "after_crash": child.crashed,
            "wait_for_camera": run_context.wait_for_camera or bool(self._console.started),
        }
        config = {"launch": launch.as_table(), "folder": str(launch.folder), "file": launch.file}
        try:
            results = self._results_of(child.process)
            child.start(self._spawner, config | {"context": context, "results": results})
        except OSError as error:
            child.problem = f"cannot be started: {error}"  # The next round tries again.
            return
        child.restarts = restarts
        self._selector.register(child.output, selectors.EVENT_READ)

    def _handle_event(self, child: ManagedProcess, event: str, data: dict[str, Any]) -> None:
        stream = child.process.stream
        if stream in self._links and "text" in data:
            folder = self.launch.out_of(stream)
            data["text"] = data["text"].replace(str(self._links[stream]), str(folder))
        if event == "started":
            self._on_trial.discard(stream)
        elif event == "ready":
            child.ready, child.problem = True, None
        elif event == "problem":
            child.problem = one_line(data["text"])
        elif event == "error":
            child.problem = data["text"]
            if stream in self._on_trial and data["status"] == BAD_INPUT:
                self.refusal = f"streams.{stream}: {data['text']}"
            elif self._is_fatal(child, data["status"]):
                kind = InputError if data["status"] == BAD_INPUT else RunError
                self.failure = self.failure or kind(data["text"])
        elif event == "finished":
            for other in self._children:
                other.done |= other.process.stream == stream
        self._console.show(child.process, event, data)

    def _is_fatal(self, child: ManagedProcess, status: int) -> bool:
        """A restart cannot fix bad input or a full disk, but may fix other errors."""
        role = child.process.role
        if role == "service" or child.is_reloaded:
            return False
        if self._console.started and self._is_endless(child):
            return role == "coordinator" and len(self._with_role(role)) == 1
        return status == BAD_INPUT or role == "coordinator"

    def _is_endless(self, child: ManagedProcess) -> bool:
        streams = self.launch.streams
        served = [streams[child.process.stream]] if child.process.stream else streams.values()
        return any(stream.endless for stream in served) or not self._with_role("coordinator")

    def _reap(self, child: ManagedProcess) -> None:
        self._selector.unregister(child.output)
        delay_s = child.reap()
        coordinators = self._with_role("coordinator")
        is_over = bool(coordinators) and all(each.done for each in coordinators)
        child.done |= is_over and not self._is_changing
        if child.done or self.failure is not None or self._run_context.stop.requested:
            if child.process.role == "coordinator":
                for other in self._with_role("capture"):
                    if other.done and other.process.stream == child.process.stream:
                        other.request_stop()
            return
        in_a_row = f"{child.crashes} times in a row"
        if child.crashes >= _MAX_CRASHES and self._cannot_recover(child):
            self.failure = RunError(f"{child.process.name} failed {in_a_row}: {child.problem}")
            return
        text = f"{child.problem}; starting it again" + (f" in {delay_s:g} s" if delay_s else "")
        if delay_s and child.crashes >= _CRASH_LOOP:
            text = f"crash loop, {in_a_row}: {text}"
        self._console.show(child.process, "warning", {"text": text})

    def _cannot_recover(self, child: ManagedProcess) -> bool:
        if child.process.role == "service" or child.is_reloaded or self._is_endless(child):
            return False
        # A worker that does start gets past the frames that crash it.
        return child.process.role != "worker" or child.failed_starts >= _MAX_CRASHES

    def _stop(self, children: Sequence[ManagedProcess], timeout_s: float) -> None:
        for child in children:
            child.request_stop()
            if not child.ready:
                child.send(signal.SIGTERM)  # It may not be watching its stdin yet.
        self._wait(lambda: not any(child.pid for child in children), timeout_s)
        for child in children:
            if child.pid is not None:
                child.send(signal.SIGKILL)
                child.has_ended(wait=True)
                self._reap(child)

    def _wait(self, done: Callable[[], bool], timeout_s: float) -> None:
        deadline = time.monotonic() + timeout_s
        while not done() and time.monotonic() < deadline:
            self.poll()

    def _write_nodes_file(self) -> None:
        # A process that is down keeps its entry, and one whose work is done loses it.
        listed = {c.process.name: c.entry() for c in self._children if not c.done}
        listed |= self.own_entries
        if listed != self._listed and not self._stopping:
            with suppress(OutputError):  # On a full disk the coordinator reports the error.
                write_json(self._nodes_file, listed)
                self._listed = listed


def _identity(process: Process) -> tuple[str, str]:
    """A stream's processes have other names when it is alone."""
    return process.role, process.stream or process.name


def _link(link: Path, target: Path) -> None:
    link.unlink(missing_ok=True)
    link.symlink_to(target)
