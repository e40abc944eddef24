"""Calls stages directly, in this process."""

import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any

import cv2
from threadpoolctl import ThreadpoolController

from contourflow.algorithms.resampling import prepare_resampling
from contourflow.nodes.stage import Ports, Stage


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def one_thread() -> Iterator[None]:
    """Rounding depends on how work is split, and arrays this small gain nothing from threads.

    Intel's IPP is off too: its rounding depends on where in memory an array happens to lie.
    """
    opencv_threads, used_ipp = cv2.getNumThreads(), cv2.ipp.useIPP()
    cv2.setNumThreads(1)
    cv2.ipp.setUseIPP(False)
    try:
        with _thread_pools().limit(limits=1):
            yield
    finally:
        cv2.setNumThreads(opencv_threads)
        cv2.ipp.setUseIPP(used_ipp)


def prepare_stages(stages: Iterable[Stage]) -> None:
    with one_thread():
        prepare_resampling()
        for stage in stages:
            stage.prepare()
    # Preparing may have loaded libraries with thread pools of their own.
    _thread_pools.cache_clear()


class LocalStages:
    """An `engine.Call`. States are immutable, so a copy of `states` is a snapshot."""

    def __init__(self, stages: Mapping[str, Stage]) -> None:
        self.stages = stages
        self.states: dict[str, Any] = {}
        prepare_stages(stages.values())

    def __call__(self, name: str, inputs: Ports) -> tuple[Ports, float]:
        began = time.thread_time()
        self.states[name], outputs = self.stages[name].step(self.states.get(name), inputs)
        return outputs, time.thread_time() - began
