"""A process that loads the libraries once, and forks nodes from itself: `python -m` runs it.

Loading takes a node over a second and 150 MB. A forked one starts at once and shares that memory.
Forking is safe only because this process never starts a thread or opens a ZeroMQ socket, and
loads no module of the user's.
"""

import ctypes
import gc
import os
import socket
import sys
from contextlib import suppress
from importlib import import_module

from contourflow.algorithms.geometry.resample import prepare_resampling
from contourflow.pipeline.supervision import entry
from contourflow.pipeline.supervision.spawner import PID

_PR_SET_NAME = 15


def _fork(name: bytes, stdin: int, stdout: int) -> bytes:
    """Twice, so that the node is orphaned and the supervisor adopts it. Gives its process id."""
    reading, writing = os.pipe()
    if (go_between := os.fork()) == 0:
        if pid := os.fork():
            os.write(writing, PID.pack(pid))
            os._exit(0)
        for target, source in enumerate((stdin, stdout, stdout)):
            os.dup2(source, target)
        for descriptor in (reading, writing, stdin, stdout):
            os.close(descriptor)
        ctypes.CDLL(None).prctl(_PR_SET_NAME, name, 0, 0, 0)  # For `top` and `ps`.
        entry.run(name.decode())
    os.close(writing)
    os.waitpid(go_between, 0)
    with os.fdopen(reading, "rb") as pipe:
        return pipe.read(PID.size)


def main(modules: list[str]) -> None:
    for module in modules:
        import_module(module)
    # The first kernel that a process loads also makes numba build its tables, which is slow.
    prepare_resampling()
    gc.freeze()  # A collection would write to every page, and so end the sharing.
    supervisor = socket.socket(fileno=0)
    with suppress(ConnectionError):
        supervisor.send(PID.pack(os.getpid()))
        while (request := socket.recv_fds(supervisor, 256, 2))[0]:
            supervisor.send(_fork(request[0], *request[1]))
            for descriptor in request[1]:
                os.close(descriptor)


if __name__ == "__main__":
    main(sys.argv[1:])
    os._exit(0)
