"""What the user sees of a run: progress, notices and warnings, all without passwords."""

import logging
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

import click
from tqdm import tqdm

from contourflow.io.live.credentials import redact
from contourflow.pipeline.launch.model import Launch, Process
from contourflow.pipeline.supervision.entry import LogForwarder

_COMPILING = "Compiling the kernels, which takes up to a minute. Only a first run does this."
_LINE_INTERVAL_S, _ENDLESS_LINE_INTERVAL_S = 5, 300
_COUNTER_FORMAT = "{desc}: {n_fmt} frames [{elapsed}{postfix}]"
_BAR_FORMAT = "{l_bar}{bar}| {n_fmt}/{total_fmt} frames [{elapsed}<{remaining}{postfix}]"


class Console:
    def __init__(self, launch: Launch) -> None:
        self.started: set[str | None] = set()  # Streams that have got past their checks.
        self.finished: set[str | None] = set()  # Streams that have reached their end.
        self._bars: dict[str, tqdm[Any]] = {}
        self._last_line: dict[str, float] = {}
        self._counts: dict[str, str] = {}  # By stream: its totals, as text.
        self._compiling_shown = False
        endless = any(stream.endless for stream in launch.streams.values())
        self._interval_s = _ENDLESS_LINE_INTERVAL_S if endless else _LINE_INTERVAL_S

    def show(self, process: Process, event: str, data: dict[str, Any]) -> None:
        if event == "started":
            self.started.add(process.stream)
        elif event == "finished":
            self.finished.add(process.stream)
        elif event == "progress":
            self._progress(process.stream or process.name, **data)
        elif event == "announce":
            write_line(data["text"], sys.stdout)  # The page's URL is useless without its token.
        elif event == "compiling" and not self._compiling_shown:
            self._compiling_shown = True
            write_line(_COMPILING, sys.stdout)
        elif event == "warning":
            lines = data["text"].splitlines()
            write_line("\n".join(f"{process.name}: {redact(line)}" for line in lines), sys.stderr)

    def close(self) -> None:
        for bar in self._bars.values():
            bar.close()
        while self._counts:
            stream = next(iter(self._counts))
            if counts := self._counts.pop(stream):
                write_line(f"{stream}: {counts}", sys.stdout)

    @contextmanager
    def showing_logs_of(self, process: Process) -> Iterator[None]:
        """Show the log of the node that runs in this process."""
        handler = LogForwarder(lambda text: self.show(process, "warning", {"text": text}))
        logging.getLogger().addHandler(handler)
        try:
            yield
        finally:
            logging.getLogger().removeHandler(handler)

    def _progress(
        self,
        stream: str,
        frames: int,
        total: int | None,
        fps: float,
        counts: str = "",
        task: str = "",
    ) -> None:
        total = total and max(total, frames)
        self._counts[stream] = counts
        state = task or "; ".join(filter(None, [f"{fps:.1f} fps", counts]))
        if not sys.stderr.isatty():
            # A log file gets an occasional line in place of a bar.
            now = time.monotonic()
            if now - self._last_line.setdefault(stream, now) >= self._interval_s:
                self._last_line[stream] = now
                of_total = f"/{total}" if total else ""
                write_line(f"{stream}: {frames}{of_total} frames, {state}", sys.stderr)
            return
        if stream not in self._bars:
            layout = _BAR_FORMAT if total else _COUNTER_FORMAT
            # tqdm draws nothing on a terminal that states no size, as in some containers.
            columns, rows = os.get_terminal_size(sys.stderr.fileno())
            size: dict[str, Any] = {"ncols": (columns or 80) - 1, "nrows": rows or 24}
            self._bars[stream] = tqdm(
                desc=stream, initial=frames, total=total, bar_format=layout, **size
            )
        bar = self._bars[stream]
        if frames < bar.n:  # The next task has begun.
            bar.reset()
        bar.total, bar.n = total, frames
        bar.set_postfix_str(state)


def result_line(summary: dict[str, Any], folder: Path) -> str:
    counts = [f"{summary[key]} {key}" for key in ("dropped", "skipped") if summary[key]]
    speed = f"{summary['frames']} frames in {summary['seconds']:.1f} s, {summary['fps']:.1f} fps"
    shown = folder.relative_to(Path.cwd()) if folder.is_relative_to(Path.cwd()) else folder
    return f"{', '.join([speed, *counts])}. Results: {click.format_filename(shown)}"


def write_line(text: str, file: TextIO) -> None:
    with suppress(OSError):  # A closed pipe or a full log must not end the run.
        tqdm.write(text, file=file)
        file.flush()
