"""Calls stages directly, in this process."""

import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from copy import copy
from functools import cache
from itertools import filterfalse
from typing import Any

import cv2
from numba.core import event
from threadpoolctl import LibController, ThreadpoolController

from contourflow.algorithms.geometry.resample import prepare_resampling
from contourflow.algorithms.portable import from_plain, to_plain
from contourflow.nodes.stage import Ports, Stage
from contourflow.pipeline.context import Report, collector_paused
from contourflow.pipeline.executors.base import Executor, ReplayLog
from contourflow.pipeline.watchdog import retry
from contourflow.tracking.types import StreamOptions


class _Listener(event.Listener):
    def __init__(self, report: Report) -> None:
        self._report: Report | None = report

    def on_start(self, _: event.Event) -> None:
        if self._report is not None:
            self._report("compiling", {})
            self._report = None

    def on_end(self, _: event.Event) -> None:
        """Only the start matters."""


@contextmanager
def reporting_compilation(report: Report) -> Iterator[None]:
    with event.install_listener("numba:compile", _Listener(report)):
        yield


@cache
def _thread_pools() -> list[LibController]:
    return list(ThreadpoolController().lib_controllers)


def _is_per_thread(pool: LibController) -> bool:
    uses_openmp = getattr(pool, "threading_layer", None) == "openmp"
    return uses_openmp or pool.internal_api in ("openmp", "mkl")


def _resize(pool: LibController, threads: int) -> None:
    pool.set_num_threads(threads)
    # From threadpoolctl 3.8, the thread that sets OpenBLAS's limit keeps all others from it.
    if hasattr(pool, "clear_controlling_thread"):
        pool.clear_controlling_thread()


def _limit(pools: Iterable[LibController], undo: ExitStack) -> None:
    for pool in pools:
        if (threads := pool.num_threads) not in (1, None):
            _resize(pool, 1)
            undo.callback(_resize, pool, threads)


class _SharedLimit:
    """The limits that hold for the whole process. The last thread to leave lifts them."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._undo = ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._undo.callback(cv2.setNumThreads, cv2.getNumThreads())
                cv2.setNumThreads(1)
            _limit(filterfalse(_is_per_thread, _thread_pools()), self._undo)
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._undo.close()


_shared_limit = _SharedLimit()


@contextmanager
def one_thread() -> Iterator[None]:
    """Rounding depends on how work is split, and arrays this small gain nothing from threads.

    Intel's IPP is off too: its rounding depends on where in memory an array happens to lie.
    """
    with _shared_limit, ExitStack() as undo:
        undo.callback(cv2.ipp.setUseIPP, cv2.ipp.useIPP())  # Each thread has its own switch.
        cv2.ipp.setUseIPP(False)
        _limit(filter(_is_per_thread, _thread_pools()), undo)
        yield


def prepare_stages(stages: Iterable[Stage], streams: Sequence[StreamOptions]) -> None:
    with one_thread(), collector_paused():
        prepare_resampling()
        for stage in stages:
            stage.prepare()
            for options in streams:
                stage.prepare_stream(options)
    # Preparing may have loaded libraries with thread pools of their own.
    _thread_pools.cache_clear()


class LocalStages:
    """An `engine.Call`. States are immutable, so a copy of `states` is a snapshot."""

    def __init__(self, stages: Mapping[str, Stage], options: StreamOptions | None = None) -> None:
        self.stages = stages
        self.states: dict[str, Any] = {}
        prepare_stages(stages.values(), [options or StreamOptions()])

    def __call__(self, name: str, inputs: Ports) -> tuple[Ports, float]:
        began = time.thread_time()
        self.states[name], outputs = self.stages[name].step(self.states.get(name), inputs)
        return outputs, time.thread_time() - began

    def on(self, states: dict[str, Any]) -> "LocalStages":
        """The same prepared stages, which keep their states in `states`."""
        other = copy(self)
        other.states = states
        return other


class LocalExecutor(Executor):
    def __init__(self, stages: Mapping[str, Stage], options: StreamOptions, report: Report) -> None:
        self._stages, self._options, self._report = stages, options, report
        self._committed: dict[str, Any] = {}

    def prepare(self) -> None:
        with reporting_compilation(self._report):
            self._local = LocalStages(self._stages, self._options)

    def __call__(self, name: str, inputs: Ports) -> tuple[Ports, float]:
        return retry(name, lambda: self._local(name, inputs))

    def commit(self) -> None:
        self._committed = dict(self._local.states)

    def roll_back(self) -> None:
        self._local.states = dict(self._committed)

    def save(self) -> dict[str, ReplayLog]:
        return {name: ReplayLog(to_plain(state)) for name, state in self._committed.items()}

    def load(self, logs: Mapping[str, ReplayLog]) -> None:
        for name, log in logs.items():
            self._local.states[name] = from_plain(log.snapshot)
            for inputs in log.backlog:
                self._local(name, from_plain(inputs))
        self.commit()
