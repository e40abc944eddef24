"""Notices when numba compiles rather than loads, so that a first run can say why it is slow."""

from collections.abc import Iterator
from contextlib import contextmanager

from numba.core import event

from contourflow.pipeline.duty import Report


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
