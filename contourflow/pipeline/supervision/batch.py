"""Tracks several files, each in a process of its own, as many at a time as there are cores."""

import json
import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from tqdm import tqdm

from contourflow.errors import InputError
from contourflow.io.output import layout
from contourflow.pipeline.context import FAILED, RunContext, RunError, exit_status_of
from contourflow.pipeline.launch import make_launch
from contourflow.pipeline.launch.model import Launch, Process
from contourflow.pipeline.supervision.checks import check_prompts
from contourflow.pipeline.supervision.console import Console, result_line, write_line
from contourflow.pipeline.supervision.run import core_count, run_launch

_DONE = "batch-done"  # In a folder's state: what it was tracked to its end with.
_BAR_FORMAT = "{l_bar}{bar}| {n:.1f}/{total} files [{elapsed}<{remaining}]"


@dataclass(slots=True)
class _BatchJob:
    launch: Launch
    process: BaseProcess
    fraction: float = 0.0
    status: int | None = None


def batch_of(tables: Sequence[dict[str, Any]]) -> list[Launch]:
    """Each table has one stream, whose results go to a folder in `out` with its file's name."""
    launches: dict[str, Launch] = {}
    for table in tables:
        check_prompts(launch := make_launch(table, Path.cwd()))
        (stream,) = launch.streams.values()
        if stream.drops_frames or launch.services:
            raise InputError(
                "several sources must be files, without --live, --view, --mqtt or --metrics: "
                "for those, write a launch file"
            )
        if stream.start_time:
            raise InputError("--start-time is the time of one file: track each by itself")
        if (launch.out / layout.SOURCE).exists():
            raise InputError(f"{launch.out}: holds the results of one file; choose another --out")
        path = Path(stream.source)
        name = layout.stream_name(path) if path.is_dir() else path.stem
        if name.casefold() in launches:  # Some disks do not tell cases apart.
            raise InputError(f"two sources would have their results in {launch.out / name}")
        launches[name.casefold()] = make_launch(table | {"out": launch.out / name}, Path.cwd())
    return list(launches.values())


def run_batch(launches: Sequence[Launch], overwrite: bool, resume: bool) -> int:
    """One that fails is reported, and the rest go on. Gives the exit status."""
    waiting = deque(each for each in launches if not (resume and _is_done(each)))
    if done := len(launches) - len(waiting):
        write_line(f"{done} of {len(launches)} files are done already.", sys.stdout)
    jobs: dict[Any, _BatchJob] = {}
    statuses: list[int] = []
    has_told = False  # The processes, to stop.
    stop, processes = RunContext().stop, multiprocessing.get_context("spawn")
    bar = tqdm(total=len(launches), initial=done, bar_format=_BAR_FORMAT, disable=None)
    with bar, stop.on(signal.SIGINT, signal.SIGTERM):
        while jobs or (waiting and not stop.requested):
            while waiting and len(jobs) < core_count() and not stop.requested:
                launch, (ours, theirs) = waiting.popleft(), processes.Pipe(duplex=False)
                given = launch.as_table(), launch.folder, overwrite, resume, theirs
                jobs[ours] = _BatchJob(launch, processes.Process(target=_track, args=given))
                # It inherits this, so Ctrl-C cannot break into its imports. It is stopped below.
                handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
                with theirs:
                    jobs[ours].process.start()
                signal.signal(signal.SIGINT, handler)
            for pipe in wait(jobs, timeout=0.2):
                if not _receive(pipe, jobs[pipe]):
                    statuses.append(_end(jobs.pop(pipe), stop.requested))
            for job in jobs.values() if stop.requested and not has_told else ():
                job.process.terminate()
                has_told = True
            if not stop.requested:
                bar.n = done + len(statuses) + sum(job.fraction for job in jobs.values())
                bar.refresh()
    if stop.requested and (waiting or any(statuses)):
        raise RunError("interrupted: the results so far are whole, and --resume goes on from them")
    if failed := sum(map(bool, statuses)):
        write_line(f"contourflow: {failed} of {len(launches)} files failed", sys.stderr)
    return max(statuses, default=0)


def _receive(pipe: Any, job: _BatchJob) -> bool:
    """False once the process has gone."""
    try:
        kind, value = pipe.recv()
    except EOFError:
        pipe.close()
        return False
    if kind == "fraction":
        job.fraction = value
    elif kind == "status":
        job.status = value
    else:
        write_line(f"{job.launch.out.name}: {value}", getattr(sys, kind))
    return True


def _end(job: _BatchJob, is_stopped: bool) -> int:
    job.process.join()
    if job.status is None and not is_stopped:
        write_line(f"{job.launch.out.name}: its process ended unexpectedly", sys.stderr)
    return FAILED if job.status is None else job.status


class _Relay(Console):
    """Hands what a run shows to the batch's process."""

    def __init__(self, launch: Launch, pipe: Connection) -> None:
        super().__init__(launch)
        self._pipe = pipe

    def show(self, process: Process, event: str, data: dict[str, Any]) -> None:
        if event == "progress":
            self.send("fraction", min(data["frames"] / data["total"], 1) if data["total"] else 0)
        elif event == "warning":
            self.send("stderr", data["text"])
        else:
            super().show(process, event, data)

    def send(self, kind: str, value: Any) -> None:
        with suppress(OSError):
            self._pipe.send((kind, value))


def _track(
    table: dict[str, Any], folder: Path, overwrite: bool, resume: bool, pipe: Connection
) -> None:
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    relay = _Relay(launch := make_launch(table, folder), pipe)
    try:
        facts = _facts(launch)
        ran = run_launch(launch, in_process=True, overwrite=overwrite, resume=resume, console=relay)
        layout.write_whole(launch.out / layout.STATE / _DONE, facts)
        for summary in ran.values():
            relay.send("stdout", result_line(summary, launch.out))
        relay.send("status", 0)
    except Exception as error:
        if (explained := exit_status_of(error)) is None:
            raise
        relay.send("stderr", explained[1])
        relay.send("status", explained[0])


def _stop_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)


def _facts(launch: Launch) -> bytes:
    changed = None
    with suppress(OSError):
        changed = Path(next(iter(launch.streams.values())).source).stat().st_mtime_ns
    return json.dumps([launch.as_table(), changed], sort_keys=True).encode()


def _is_done(launch: Launch) -> bool:
    path = launch.out / layout.STATE / _DONE
    return path.is_file() and path.read_bytes() == _facts(launch)
