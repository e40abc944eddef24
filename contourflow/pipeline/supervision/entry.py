"""The entry of a supervised process: `python -m contourflow.pipeline.supervision.entry NAME`.

Its configuration comes as a line of JSON on stdin, so passwords stay out of its arguments and off
the disk. Stdin closes when the run is over or the supervisor dies. Events go to stdout.
"""

import json
import logging
import os
import select
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NoReturn

from contourflow.pipeline.context import (
    FAILED,
    RunContext,
    StopSignal,
    collector_paused,
    exit_status_of,
)
from contourflow.pipeline.launch import make_launch
from contourflow.pipeline.launch.model import Launch, Process
from contourflow.pipeline.launch.processes import make_socket_folder
from contourflow.pipeline.watchdog import describe

EVENT_MARK = b"\x1e"
GRACE_S = 15  # For the coordinator to close its results.
SERVERS = {
    "capture": "contourflow.pipeline.capture.server:serve_capture",
    "coordinator": "contourflow.pipeline.coordinator.startup:serve_coordinator",
    "worker": "contourflow.pipeline.worker:serve_worker",
    "service": "contourflow.integrations.service_process:serve_service",
}
# Read when the libraries load. Each pool would otherwise start a thread for every core.
ONE_THREAD = dict.fromkeys(
    [
        "OMP_NUM_THREADS",
        "OPENBLAS_NUM_THREADS",
        "MKL_NUM_THREADS",
        "NUMBA_NUM_THREADS",
        "OPENCV_FOR_THREADS_NUM",
    ],
    "1",
)


def serve(launch: Launch, process: Process, run_context: RunContext, **options: bool) -> None:
    """Run one process of a launch, importing only the code that its role needs."""
    os.environ.update(ONE_THREAD)
    make_socket_folder(launch)
    # Users' stages lie beside the launch file. Last on the path, so that none shadows a library.
    if any(node.stage for node in launch.nodes.values()) and str(launch.folder) not in sys.path:
        sys.path.append(str(launch.folder))
    with collector_paused():
        server = resolve_name(SERVERS[process.role])
    server(launch, process, run_context, **options)


def _report(event: str, data: dict[str, Any]) -> None:
    line = EVENT_MARK + json.dumps([event, data]).encode() + b"\n"
    with suppress(BrokenPipeError):
        # A supervisor that is frozen, or whose terminal is, must not hold up tracking.
        if event not in ("progress", "warning") or select.select([], [1], [], 0)[1]:
            os.write(1, line)


class LogForwarder(logging.Handler):
    def __init__(self, send: Callable[[str], None]) -> None:
        super().__init__()
        self._send = send

    def emit(self, record: logging.LogRecord) -> None:
        self._send(self.format(record))


def _stop_when_stdin_closes(stop: StopSignal) -> None:
    while os.read(0, 1024):
        pass
    stop.ends_run = True
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
    time.sleep(GRACE_S)
    os._exit(FAILED)


def _main(name: str) -> int:
    with os.fdopen(0, "rb", closefd=False) as stdin:
        line = stdin.readline()
    if not line:
        return FAILED
    config = json.loads(line)
    handler = LogForwarder(lambda text: _report("warning", {"text": text[:3000]}))
    logging.basicConfig(handlers=[handler], format="%(message)s")
    run_context = RunContext(_report, **config["context"])
    threading.Thread(target=_stop_when_stdin_closes, args=[run_context.stop], daemon=True).start()
    try:
        launch = make_launch(config["launch"], Path(config["folder"]), config["file"])
        launch.place_results({stream: Path(at) for stream, at in config["results"].items()})
        serve(launch, launch.processes[name], run_context)
    except SystemExit as request:
        return FAILED if request.code else 0
    except BaseException as error:
        if (explained := exit_status_of(error)) is None:
            traceback.print_exc()
            _report("problem", {"text": describe(error)})
            return FAILED
        _report("error", {"status": explained[0], "text": explained[1]})
        return explained[0]
    return 0


def run(name: str) -> NoReturn:
    status = FAILED
    try:
        status = _main(name)
    finally:
        # Everything is closed by now, and a thread that is stuck must not keep the process.
        os._exit(status)


if __name__ == "__main__":
    run(sys.argv[1])
