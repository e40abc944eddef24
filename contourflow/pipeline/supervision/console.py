"""What the user sees of a run: progress, notices and warnings, all without passwords."""

import logging
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, TextIO

from tqdm import tqdm

from contourflow.io.live.credentials import redact
from contourflow.pipeline.launch.model import Launch
from contourflow.pipeline.launch.processes import Process

_COMPILING = "Compiling the kernels, which takes up to a minute. Only a first run does this."
_LINE_INTERVAL_S, _ENDLESS_LINE_INTERVAL_S = 5, 300
_COUNTING = "{desc}: {n_fmt} frames [{elapsed}{postfix}]"
_FILLING = "{l_bar}{bar}| {n_fmt}/{total_fmt} frames [{elapsed}<{remaining}{postfix}]"


class Console:
    def __init__(self, launch: Launch) -> None:
        self.started: set[str | None] = set()  # Streams that have got past their checks.
        self.finished: set[str | None] = set()  # Streams that have reached their end.
        self._bars: dict[str, tqdm[Any]] = {}
        self._last_line: dict[str, float] = {}
        self._told_of_compiling = False
        endless = any(stream.endless for stream in launch.streams.values())
        self._interval_s = _ENDLESS_LINE_INTERVAL_S if endless else _LINE_INTERVAL_S

    def show(self, process: Process, event: str, facts: dict[str, Any]) -> None:
        if event == "started":
            self.started.add(process.stream)
        elif event == "finished":
            self.finished.add(process.stream)
        elif event == "progress":
            self._progress(process.stream or process.name, **facts)
        elif event == "announce":
            _write(facts["text"], sys.stdout)  # The page's URL is useless without its token.
        elif event == "compiling" and not self._told_of_compiling:
            self._told_of_compiling = True
            _write(_COMPILING, sys.stdout)
        elif event == "warning":
            lines = facts["text"].splitlines()
            _write("\n".join(f"{process.name}: {redact(line)}" for line in lines), sys.stderr)

    def close(self) -> None:
        for bar in self._bars.values():
            bar.close()

    @contextmanager
    def showing_logs_of(self, process: Process) -> Iterator[None]:
        """For the one process that is the console's own."""
        handler = _Handler(self, process)
        logging.getLogger().addHandler(handler)
        try:
            yield
        finally:
            logging.getLogger().removeHandler(handler)

    def _progress(self, stream: str, frames: int, total: int | None, fps: float) -> None:
        total = total and max(total, frames)
        if not sys.stderr.isatty():
            # A log wants a line now and then, and not a bar.
            now = time.monotonic()
            if now - self._last_line.setdefault(stream, now) >= self._interval_s:
                self._last_line[stream] = now
                of_total = f"/{total}" if total else ""
                _write(f"{stream}: {frames}{of_total} frames, {fps:.1f} fps", sys.stderr)
            return
        if stream not in self._bars:
            layout = _FILLING if total else _COUNTING
            # tqdm draws nothing on a terminal that states no size, as in some containers.
            columns, rows = os.get_terminal_size(sys.stderr.fileno())
            size: dict[str, Any] = {"ncols": (columns or 80) - 1, "nrows": rows or 24}
            self._bars[stream] = tqdm(
                desc=stream, initial=frames, total=total, bar_format=layout, **size
            )
        bar = self._bars[stream]
        bar.total, bar.n = total, frames
        bar.set_postfix_str(f"{fps:.1f} fps")


class _Handler(logging.Handler):
    def __init__(self, console: Console, process: Process) -> None:
        super().__init__()
        self._console, self._process = console, process

    def emit(self, record: logging.LogRecord) -> None:
        self._console.show(self._process, "warning", {"text": self.format(record)})


def _write(text: str, file: TextIO) -> None:
    with suppress(OSError):  # A closed pipe or a full log must not end the run.
        tqdm.write(text, file=file)
        file.flush()
