"""The entry of a supervised process: `python -m contourflow.pipeline.supervision.entry NAME`.

Its orders come as a line of JSON on stdin, so passwords stay out of its arguments and off the
disk. The end of stdin means that the run is over or the supervisor is dead. Events go to stdout.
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
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from contourflow.pipeline.context import RunContext, StopSignal
from contourflow.pipeline.failures import FAILED, exit_status_of
from contourflow.pipeline.launch.model import make_launch
from contourflow.pipeline.supervision.process import EVENT_MARK, GRACE_S
from contourflow.pipeline.supervision.roles import serve
from contourflow.pipeline.watchdog import describe


def _report(event: str, facts: dict[str, Any]) -> None:
    line = EVENT_MARK + json.dumps([event, facts]).encode() + b"\n"
    with suppress(BrokenPipeError):
        # A supervisor that is frozen, or whose terminal is, must not hold up tracking.
        if event not in ("progress", "warning") or select.select([], [1], [], 0)[1]:
            os.write(1, line)


class _Forwarder(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _report("warning", {"text": self.format(record)[:3000]})


def _follow_supervisor(stop: StopSignal) -> None:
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
    orders = json.loads(line)
    logging.basicConfig(handlers=[_Forwarder()], format="%(message)s")
    run_context = RunContext(_report, **orders["duty"])
    threading.Thread(target=_follow_supervisor, args=[run_context.stop], daemon=True).start()
    try:
        launch = make_launch(orders["launch"], Path(orders["folder"]), orders["file"])
        serve(launch, launch.processes[name], run_context)
    except SystemExit as leaving:
        return FAILED if leaving.code else 0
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
