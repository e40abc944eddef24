"""Starts the supervisor's processes. On Linux, workers and coordinators come from a fork server.

Importing the libraries takes a node over a second and 150 MB. A forked node starts at once and
shares that memory. Forking is safe only because the server never starts a thread, opens a ZeroMQ
socket or imports a user's module.

`multiprocessing`'s fork server stays the parent of what it forks, and so must not fail: if it is
killed, running nodes are reported to have exited with 255; if it is frozen, no death is reported
and `start` blocks with no timeout. Here the supervisor adopts the nodes, and replaces the server.
"""

import ctypes
import gc
import os
import select
import signal
import socket
import struct
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import psutil

from contourflow.pipeline.handshake import spec_of
from contourflow.pipeline.launch import make_launch
from contourflow.pipeline.launch.model import VERSION, Launch, Process
from contourflow.pipeline.supervision import entry

PID = struct.Struct("<i")
# The same modules as here, and none that merely lie in the working folder. Read once, since OpenCV
# puts its own folder on the path while another thread imports it.
SAME_MODULES = {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONSAFEPATH": "1"}
# Nodes import these only when they need them. With several streams, many would.
_SHARED_BY_STREAMS = [
    "contourflow.algorithms.segmentation.fusion",
    "contourflow.io.live.camera",
    "contourflow.io.recording.encoder",
    "contourflow.io.recording.thread",
    "scipy.optimize",
]
# By default glibc keeps freed frames in each process, and a heap for each thread. Giving frames
# back saves 12 MB a stream, and costs about a tenth more CPU time.
_MANY_STREAMS = 8
_RETURN_FREED_FRAMES = {"MALLOC_MMAP_THRESHOLD_": str(128 * 1024), "MALLOC_ARENA_MAX": "1"}
_TRIM_S = 5
_FORK_TIMEOUT_S = 2
_PR_SET_NAME, _PR_SET_CHILD_SUBREAPER = 15, 36


class Spawner:
    def __init__(self, launch: Launch, processes: Sequence[Process]) -> None:
        # A lone capture starts by itself, and finds a bad source while the server is still loading.
        captures = sum(process.role == "capture" for process in processes)
        self._roles = {"worker", "coordinator"} | ({"capture"} if captures > 1 else set())
        forked = [process for process in processes if process.role in self._roles]
        stages = [spec_of(launch, each.node).stage for each in forked if each.role == "worker"]
        modules = [entry.SERVERS[process.role].partition(":")[0] for process in forked]
        modules += [s.partition(":")[0] for s in stages if s.startswith("contourflow.nodes.")]
        modules += _SHARED_BY_STREAMS if captures > 1 else []
        self._modules = list(dict.fromkeys(modules))
        self._environment = _RETURN_FREED_FRAMES if captures >= _MANY_STREAMS else {}
        self._forkserver: tuple[int, socket.socket] | None = None
        self._loaded = self._was_replaced = False
        # Elsewhere, system libraries do not survive a fork.
        if len(forked) > 1 and sys.platform == "linux" and _adopt_orphans(False):
            self._open_forkserver()

    def fork_captures(self) -> None:
        """From now on, since there are several."""
        self._roles.add("capture")

    def is_ready_for(self, process: Process) -> bool:
        """False while the first fork server is still importing what the process needs."""
        if self._forkserver is None or process.role not in self._roles:
            return True
        pid, channel = self._forkserver
        if not self._loaded and select.select([channel], [], [], 0)[0]:
            self._loaded = bool(channel.recv(PID.size))
            if not self._loaded:
                self.close()  # The nodes will fail in the same way, and report why.
                return True
        return self._loaded or self._was_replaced or is_frozen(pid)

    def start(self, process: Process, stdin: int, stdout: int) -> int:
        """Returns the process id of a new child of this process."""
        if self._forkserver is not None and self._loaded and process.role in self._roles:
            channel = self._forkserver[1]
            _adopt_orphans(True)
            try:
                socket.send_fds(channel, [process.name.encode()], [stdin, stdout])
                return int(PID.unpack(channel.recv(PID.size))[0])
            except (OSError, struct.error) as error:
                self.close()
                self._open_forkserver()
                self._was_replaced = True
                raise ChildProcessError("the fork server is dead or frozen") from error
            finally:
                _adopt_orphans(False)
        return _spawn("entry", [process.name], stdin, stdout, {})

    def close(self) -> None:
        if self._forkserver is not None:
            (pid, channel), self._forkserver, self._loaded = self._forkserver, None, False
            channel.close()
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)

    def _open_forkserver(self) -> None:
        ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        ours.settimeout(_FORK_TIMEOUT_S)
        with theirs, open(os.devnull, "wb") as null:  # noqa: PTH123
            pid = _spawn(
                "forkserver", self._modules, theirs.fileno(), null.fileno(), self._environment
            )
        self._forkserver = pid, ours


def is_frozen(pid: int) -> bool:
    return psutil.Process(pid).status() == psutil.STATUS_STOPPED


def _spawn(
    module: str, arguments: list[str], stdin: int, stdout: int, environment: dict[str, str]
) -> int:
    return os.posix_spawn(
        sys.executable,
        [sys.executable, "-u", "-m", f"{__package__}.{module}", *arguments],
        environment | dict(os.environ) | entry.ONE_THREAD | SAME_MODULES,
        file_actions=[
            (os.POSIX_SPAWN_DUP2, source, target)
            for target, source in enumerate((stdin, stdout, stdout))
        ],
        setsigmask=[signal.SIGINT],  # Ctrl-C goes to the whole group, but is for the supervisor.
    )


def _adopt_orphans(adopt: bool) -> bool:
    """Returns whether the system allows it."""
    arguments = map(ctypes.c_ulong, (adopt, 0, 0, 0))
    return bool(ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *arguments) == 0)


def _trim_heap() -> None:
    """By itself, glibc gives back only what is free at the top of its heap."""
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None)
    while trim:
        time.sleep(_TRIM_S)
        trim(0)


def _fork(name: bytes, stdin: int, stdout: int) -> bytes:
    """Fork twice, so that the supervisor adopts the orphaned node. Returns its process id."""
    reading, writing = os.pipe()
    if (intermediate := os.fork()) == 0:
        if pid := os.fork():
            os.write(writing, PID.pack(pid))
            os._exit(0)
        for target, source in enumerate((stdin, stdout, stdout)):
            os.dup2(source, target)
        for descriptor in (reading, writing, stdin, stdout):
            os.close(descriptor)
        ctypes.CDLL(None).prctl(_PR_SET_NAME, name, 0, 0, 0)  # For `top` and `ps`.
        if "MALLOC_MMAP_THRESHOLD_" in os.environ:
            threading.Thread(target=_trim_heap, daemon=True).start()
        entry.run(name.decode())
    os.close(writing)
    os.waitpid(intermediate, 0)
    with os.fdopen(reading, "rb") as pipe:
        return pipe.read(PID.size)


def _serve_forks(modules: list[str]) -> None:
    gc.disable()  # Loading makes many objects and no garbage.
    from contourflow.algorithms.geometry.resample import prepare_resampling

    for module in modules:
        import_module(module)
    # The first kernel that a process loads also makes numba build its tables, which is slow.
    prepare_resampling()
    if set(_SHARED_BY_STREAMS) <= set(modules):
        from contourflow.io.drawing import prepare_drawing

        prepare_drawing()
    # Likewise, pydantic builds its validators on first use.
    make_launch({"version": VERSION, "out": ".", "streams": {"any": {"source": "0"}}}, Path())
    gc.freeze()  # A collection would write to every page, and so end the sharing.
    gc.enable()
    supervisor = socket.socket(fileno=0)
    with suppress(ConnectionError):
        supervisor.send(PID.pack(os.getpid()))
        while (request := socket.recv_fds(supervisor, 256, 2))[0]:
            supervisor.send(_fork(request[0], *request[1]))
            for descriptor in request[1]:
                os.close(descriptor)


if __name__ == "__main__":
    _serve_forks(sys.argv[1:])
    os._exit(0)
