"""Keeps reading and writing off the first core, so that they run beside a stream's loop.

In a virtual machine Linux tends to wake a thread on its waker's core, while another core sleeps.
The loop's processes wake one another in turn, and so gather on the core that is left to them.
Only Linux lets a thread choose. A thread's choice passes to the threads that it starts.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_ALLOWED = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []


def core_count() -> int:
    return len(_ALLOWED) or os.cpu_count() or 1


def step_aside() -> None:
    _keep_to(_ALLOWED[1:])


def step_back() -> None:
    _keep_to(_ALLOWED)


@contextmanager
def on_any_core() -> Iterator[None]:
    """For a helper's job, which with large frames outweighs the loop. It sleeps aside again."""
    step_back()
    try:
        yield
    finally:
        step_aside()


def _keep_to(cores: list[int]) -> None:
    if len(_ALLOWED) > 1:
        with suppress(OSError):  # Those cores have since been taken away.
            os.sched_setaffinity(0, cores)
