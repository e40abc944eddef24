"""Runs one process of a launch, loading only the code that its role needs."""

import ctypes
import os
import sys
from pkgutil import resolve_name

from contourflow.pipeline.context import RunContext
from contourflow.pipeline.launch.model import Launch
from contourflow.pipeline.launch.processes import Process, make_socket_folder

SERVERS = {
    "capture": "contourflow.pipeline.capture.server:serve_capture",
    "coordinator": "contourflow.pipeline.coordinator.loop:serve_coordinator",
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
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def serve(launch: Launch, process: Process, run_context: RunContext) -> None:
    tune_process()
    make_socket_folder(launch)
    find_stages_beside(launch)
    resolve_name(SERVERS[process.role])(launch, process, run_context)


def tune_process() -> None:
    """For processes that are ours alone, before they load the numerical libraries."""
    os.environ.update(ONE_THREAD)
    # By default glibc gives each frame's memory back, and faults it in again for the next.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
        mallopt(_M_TRIM_THRESHOLD, 64 * 2**20)


def find_stages_beside(launch: Launch) -> None:
    """Last on the path, so that a file there cannot stand in for a library."""
    if any(node.stage for node in launch.nodes.values()) and str(launch.folder) not in sys.path:
        sys.path.append(str(launch.folder))
