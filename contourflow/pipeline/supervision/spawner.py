"""Makes the supervisor's processes: from the nursery where that pays, and afresh otherwise."""

import ctypes
import os
import select
import signal
import socket
import struct
import sys
from collections.abc import Sequence

import psutil

from contourflow.pipeline.handshake import spec_of
from contourflow.pipeline.launch.model import Launch
from contourflow.pipeline.launch.processes import Process
from contourflow.pipeline.supervision.roles import ONE_THREAD, SERVERS

PID = struct.Struct("<i")
# Capture needs other libraries, and finds a bad source while the nursery is still loading.
_FORKED_ROLES = ("worker", "coordinator")
_FORK_PATIENCE_S = 2
_PR_SET_CHILD_SUBREAPER = 36


class Spawner:
    def __init__(self, launch: Launch, processes: Sequence[Process]) -> None:
        forked = [process for process in processes if process.role in _FORKED_ROLES]
        stages = [spec_of(launch, each.node).stage for each in forked if each.role == "worker"]
        modules = [SERVERS[process.role].partition(":")[0] for process in forked]
        modules += [s.partition(":")[0] for s in stages if s.startswith("contourflow.nodes.")]
        self._modules = list(dict.fromkeys(modules))
        self._forkserver: tuple[int, socket.socket] | None = None
        self._loaded = self._was_replaced = False
        # Elsewhere, system libraries do not survive a fork.
        if len(forked) > 1 and sys.platform == "linux" and _adopt_orphans(False):
            self._open_forkserver()

    def is_ready_for(self, process: Process) -> bool:
        """False while the first nursery is loading what the process would have to load itself."""
        if self._forkserver is None or process.role not in _FORKED_ROLES:
            return True
        pid, channel = self._forkserver
        if not self._loaded and select.select([channel], [], [], 0)[0]:
            self._loaded = bool(channel.recv(PID.size))
            if not self._loaded:
                self.close()  # The nodes will meet the same trouble, and say what it is.
                return True
        return self._loaded or self._was_replaced or is_frozen(pid)

    def start(self, process: Process, stdin: int, stdout: int) -> int:
        """Gives the id of a child of this process."""
        if self._forkserver is not None and self._loaded and process.role in _FORKED_ROLES:
            channel = self._forkserver[1]
            _adopt_orphans(True)
            try:
                socket.send_fds(channel, [process.name.encode()], [stdin, stdout])
                return int(PID.unpack(channel.recv(PID.size))[0])
            except (OSError, struct.error) as error:
                self.close()
                self._open_forkserver()
                self._was_replaced = True
                raise ChildProcessError("the nursery is dead or frozen") from error
            finally:
                _adopt_orphans(False)
        return _spawn("entry", [process.name], stdin, stdout)

    def close(self) -> None:
        if self._forkserver is not None:
            (pid, channel), self._forkserver, self._loaded = self._forkserver, None, False
            channel.close()
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)

    def _open_forkserver(self) -> None:
        ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        ours.settimeout(_FORK_PATIENCE_S)
        with theirs, open(os.devnull, "wb") as nowhere:  # noqa: PTH123
            self._forkserver = (
                _spawn("forkserver", self._modules, theirs.fileno(), nowhere.fileno()),
                ours,
            )


def is_frozen(pid: int) -> bool:
    return psutil.Process(pid).status() == psutil.STATUS_STOPPED


def _spawn(module: str, arguments: list[str], stdin: int, stdout: int) -> int:
    return os.posix_spawn(
        sys.executable,
        [sys.executable, "-u", "-m", f"{__package__}.{module}", *arguments],
        # The same modules as here, and none that merely lie in the working folder.
        os.environ | ONE_THREAD | {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONSAFEPATH": "1"},
        file_actions=[
            (os.POSIX_SPAWN_DUP2, source, target)
            for target, source in enumerate((stdin, stdout, stdout))
        ],
        setsigmask=[signal.SIGINT],  # Ctrl-C goes to the whole group, but is for the supervisor.
    )


def _adopt_orphans(adopt: bool) -> bool:
    """Says whether the system allows it."""
    arguments = map(ctypes.c_ulong, (adopt, 0, 0, 0))
    return bool(ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *arguments) == 0)
