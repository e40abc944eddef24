"""Runs a launch to its end: the function behind `track`, `run` and `demo`."""

import json
import os
import secrets
import shutil
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from contourflow.errors import InputError, nearest_name
from contourflow.io.output.layout import (
    NODES,
    RUN_LOCK,
    RUN_LOCK_PATIENCE_S,
    STATE,
    SUMMARY,
    exclusive,
)
from contourflow.pipeline.context import RunContext, RunError, Stopped, one_line
from contourflow.pipeline.launch import spread_over
from contourflow.pipeline.launch.model import Launch, Process
from contourflow.pipeline.launch.processes import make_socket_folder
from contourflow.pipeline.launch.services import check_service
from contourflow.pipeline.supervision.checks import check_prompts, check_results
from contourflow.pipeline.supervision.console import Console, write_line
from contourflow.pipeline.supervision.entry import serve
from contourflow.pipeline.supervision.reload import Reloader
from contourflow.pipeline.supervision.stream_folders import take_over_results
from contourflow.pipeline.supervision.supervisor import Supervisor
from contourflow.transports.discovery import ENDPOINT_FILE

Summary = dict[str, Any]


def run_launch(
    launch: Launch,
    *,
    in_process: bool = False,
    overwrite: bool = False,
    resume: bool = False,
    host: str | None = None,
    wait_for_camera: bool = True,
    console: Console | None = None,
) -> dict[str, Summary]:
    """Supervise every process of the launch, or those of one `host`, and return the summaries.

    Raises InputError for bad input, and RunError if the run fails or stops before its file ends.
    """
    given, launch = launch, spread_over(launch, core_count())
    if host is not None and host not in (hosts := {e.host for e in launch.processes.values()}):
        raise InputError(f"{launch.file} has no host {host!r}: {nearest_name(host, hosts)}")
    processes = launch.processes_on(host)
    coordinators = [each for each in processes if each.role == "coordinator"]
    streams = [each.stream for each in coordinators if each.stream]
    services = [each for each in processes if each.role == "service"]
    if in_process:
        if len(coordinators) != 1:
            raise InputError("--in-process runs exactly one stream")
        processes = services
    check_prompts(launch)
    console = console or Console(launch)
    run_context = RunContext(
        run=secrets.token_hex(8),
        overwrite=overwrite,
        resume=resume,
        wait_for_camera=wait_for_camera,
    )
    with ExitStack() as stack:
        sockets, lock = stack.enter_context(_lock_sockets(launch, host, streams))
        for process in (*coordinators, *services):
            _check_before_start(launch, process, run_context)
        if coordinators:
            folders = [launch.out_of(stream) for stream in streams]
            stack.enter_context(_out_folders(launch.out, folders))
        stack.enter_context(closing(console))
        stack.enter_context(run_context.stop.on(signal.SIGINT, signal.SIGTERM))
        nodes_file = launch.out / NODES if coordinators else sockets / f"{host}-{NODES}"
        supervisor = Supervisor(launch, processes, run_context, console, nodes_file)
        stack.callback(supervisor.shut_down)
        if in_process:
            _run_in_process(launch, coordinators[0], run_context, console, supervisor)
        else:
            reloader = Reloader(given, supervisor, host, core_count(), lock, _say)
            while not (supervisor.finished or supervisor.failure or run_context.stop.requested):
                supervisor.poll()
                if supervisor.launch.is_watched:
                    reloader.poll()
    launch = supervisor.launch
    streams = [e.stream for e in launch.processes_on(host) if e.stream and e.role == "coordinator"]
    given.place_results({stream: launch.out_of(stream) for stream in streams})  # For the caller.
    if supervisor.failure is not None:
        raise supervisor.failure
    if any(s not in console.finished and not launch.streams[s].endless for s in streams):
        kept = ": the results so far are whole, and --resume goes on from them"
        raise RunError("interrupted" + (kept if console.started else ""))
    ran = [stream for stream in streams if stream in console.started]
    paths = {stream: launch.out_of(stream) / SUMMARY for stream in ran}
    return {
        stream: json.loads(path.read_bytes()) for stream, path in paths.items() if path.exists()
    }


def _say(text: str) -> None:
    write_line(one_line(text), sys.stderr)


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def run_node(launch: Launch, name: str, *, overwrite: bool = False) -> None:
    """Run one process, for a supervisor of the user's own. A coordinator resumes by itself."""
    if name not in launch.processes:
        suggestion = nearest_name(name, launch.processes)
        raise InputError(f"{launch.file} has no node {name!r}: {suggestion}")
    process = launch.processes[name]
    check_prompts(launch)
    console = Console(launch)
    run_context = RunContext(
        partial(console.show, process), overwrite=overwrite, resume=not overwrite
    )
    _check_before_start(launch, process, run_context)
    with ExitStack() as stack:
        if process.address.startswith("ipc://"):
            lock = make_socket_folder(launch) / f"{name}.lock"
            stack.enter_context(exclusive(lock, launch.out, RUN_LOCK_PATIENCE_S))
        stack.enter_context(closing(console))
        stack.enter_context(console.showing_logs_of(process))
        stack.enter_context(run_context.stop.on(signal.SIGINT, signal.SIGTERM))
        stack.enter_context(suppress(Stopped))
        if process.role != "coordinator":  # Only a coordinator has results to close.
            stack.enter_context(run_context.stop.interruptible())
        serve(launch, process, run_context)


def _check_before_start(launch: Launch, process: Process, run_context: RunContext) -> None:
    if process.role == "service":
        check_service(launch, process.name)
    elif process.role == "coordinator" and process.stream:
        if not run_context.overwrite:
            take_over_results(launch, process.stream, run_context.resume)
        check_results(launch, process.stream, run_context)


def _run_in_process(
    launch: Launch,
    process: Process,
    run_context: RunContext,
    console: Console,
    supervisor: Supervisor,
) -> None:
    """Run the coordinator and its stages in this process, while a thread supervises services."""
    run_context.stop.ends_run = True
    supervisor.own_entries[process.name] = {"pid": os.getpid(), "state": "ready", "restarts": 0}
    done = threading.Event()

    def watch() -> None:
        while not (done.is_set() or console.finished):
            supervisor.poll()

    watcher = threading.Thread(target=watch, name="supervisor")
    watcher.start()
    try:
        with console.showing_logs_of(process):
            run_context = replace(run_context, report=partial(console.show, process))
            serve(launch, process, run_context, in_process=True)
    finally:
        done.set()
        watcher.join()


@contextmanager
def _lock_sockets(
    launch: Launch, host: str | None, streams: list[str]
) -> Iterator[tuple[Path, Callable[[Launch], None]]]:
    """Refuses while any part of this graph runs, before anything is started or removed.

    Gives the sockets' folder, and a function that locks the processes of an edited launch too.
    """
    folder = make_socket_folder(launch)
    with ExitStack() as locks:
        held: set[str] = set()

        def lock_processes(of: Launch) -> None:
            for name in {process.name for process in of.processes_on(host)} - held:
                locks.enter_context(exclusive(folder / f"{name}.lock", launch.out, 0))
                held.add(name)

        lock_processes(launch)
        # A graph whose sockets lie elsewhere shows only by its coordinators.
        for out in {launch.out_of(stream) for stream in streams}:
            if os.path.lexists(lock := out / STATE / RUN_LOCK):
                with exclusive(lock, out, RUN_LOCK_PATIENCE_S):
                    pass
        try:
            yield folder, lock_processes
        finally:
            if host is None and launch.sockets is None and not _is_shared(folder, launch, held):
                shutil.rmtree(folder, ignore_errors=True)


def _is_shared(folder: Path, launch: Launch, held: set[str]) -> bool:
    """Whether a process of another launch, with the same `out`, has its socket in `folder`."""
    try:
        for lock in folder.glob("*.lock"):
            if lock.stem not in held:
                with exclusive(lock, launch.out, 0):
                    pass
    except InputError:
        return True
    return False


@contextmanager
def _out_folders(out: Path, of_streams: list[Path]) -> Iterator[None]:
    """Makes `out`, and afterwards removes the folders that the run leaves empty."""
    wanted = [*(folder / STATE for folder in of_streams), *of_streams, out, *out.parents]
    new = [folder for folder in wanted if not os.path.lexists(folder)]
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        reason = "it is a file" if isinstance(error, FileExistsError) else error.strerror
        raise InputError(f"{out}: cannot be the folder for results: {reason}") from None
    try:
        yield
    finally:
        for folder in of_streams:
            with suppress(OSError):
                (folder / ENDPOINT_FILE).unlink(missing_ok=True)
                if folder / STATE in new:
                    (folder / STATE / RUN_LOCK).unlink()
        for folder in new:
            with suppress(OSError):
                folder.rmdir()
