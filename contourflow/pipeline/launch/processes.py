"""The processes that a launch file asks for: their names, hosts and addresses."""

import hashlib
import os
import stat
import tempfile
from dataclasses import replace
from pathlib import Path

from contourflow.errors import InputError, nearest_name
from contourflow.pipeline.launch.model import Launch, Process, Role
from contourflow.transports.endpoint import DEFAULT_HOST, AddressError, Endpoint, check_address
from contourflow.transports.keys import Keyring

_RESERVED = ("capture", "coordinator", "previous")
_MAX_TEMP_PATH = 20  # Leaves room in a socket's path for our folder and a node's name.


def processes_of(launch: Launch) -> dict[str, Process]:
    processes: dict[str, Process] = {}
    sockets = socket_folder(launch)
    unplaced = _unplaced(launch)
    placed = [launch.placement.get(each.name) for each in unplaced if each.role == "coordinator"]
    hosts = {place.host if place else DEFAULT_HOST for place in placed}
    for process in unplaced:
        if process.name in processes:
            raise InputError(f"two processes would be named {process.name!r}: rename one")
        if process.role == "worker" and len(hosts) == 1:
            process = replace(process, host=next(iter(hosts)))
        if place := launch.placement.get(process.name):
            process = replace(process, host=place.host, address=place.address or "")
        if not process.address and process.role != "service":
            process = replace(process, address=f"ipc://{sockets / _socket_name(process)}")
        processes[process.name] = process
    for name in launch.placement.keys() - processes.keys():
        raise InputError(f"placement.{name} is no process: {nearest_name(name, processes)}")
    _check_addresses(launch, list(processes.values()))
    return processes


def peers_of(launch: Launch, process: Process) -> list[Process]:
    """The processes that `process` connects to."""
    return [other for other in launch.processes.values() if _calls(launch, process, other)]


def endpoint_of(launch: Launch, target: Process, caller_host: str) -> Endpoint:
    """How a process on `caller_host` reaches `target`, or how `target` itself listens."""
    keyring = Keyring(launch.keys, caller_host) if launch.keys else None
    return Endpoint(target.address, keyring, target.host)


def socket_folder(launch: Launch) -> Path:
    """The same for every process of a launch, so that nodes started by hand find each other."""
    if launch.sockets is not None:
        return launch.sockets
    temp = tempfile.gettempdir()
    digest = hashlib.sha256(os.fsencode(launch.out.resolve())).hexdigest()[:10]
    return Path(temp if len(temp) <= _MAX_TEMP_PATH else "/tmp") / f"contourflow-{digest}"


def make_socket_folder(launch: Launch) -> Path:
    folder = socket_folder(launch)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o077:
        raise InputError(f"{folder}: the folder for sockets must be this user's alone (mode 700)")
    return folder


def _socket_name(process: Process) -> str:
    """A stream's processes change their names when a second stream comes, but not their sockets."""
    suffix = ".in" if process.role == "capture" else ".out"
    return process.stream + suffix if process.stream else process.name


def _unplaced(launch: Launch) -> list[Process]:
    processes = []
    roles: tuple[Role, Role] = ("capture", "coordinator")
    for stream in launch.streams:
        suffix = f"-{stream}" if len(launch.streams) > 1 else ""
        processes += [Process(role + suffix, role, role, stream) for role in roles]
    for node in dict.fromkeys(n for s in launch.streams for n in launch.graph_of(s).nodes):
        if node in _RESERVED:
            raise InputError(f"nodes.{node}: that name is reserved")
        replicas = launch.nodes[node].replicas if node in launch.nodes else 1
        names = [node, *(f"{node}-{number}" for number in range(2, replicas + 1))]
        processes += [Process(name, "worker", node) for name in names]
    return processes + [Process(name, "service", name) for name in launch.services]


def _calls(launch: Launch, caller: Process, other: Process) -> bool:
    if caller.role == "service":
        return other.role == "coordinator"
    if caller.role != "coordinator" or caller.stream is None:
        return False
    if other.role == "worker":
        return other.node in launch.graph_of(caller.stream).nodes
    return other.role == "capture" and other.stream == caller.stream


def _check_addresses(launch: Launch, processes: list[Process]) -> None:
    taken: dict[tuple[str, str], str] = {}
    for process in processes:
        key = f"placement.{process.name}.address"
        if process.role == "service":
            if process.address:
                raise InputError(f"{key}: a service listens as its own table says")
            continue
        try:
            check_address(process.address, launch.keys is not None)
        except AddressError as error:
            raise InputError(f"{key}: {error}") from None
        holder = taken.setdefault((process.host, process.address), process.name)
        if holder != process.name:
            raise InputError(f"{key}: {holder} has the same address")
        if process.address.startswith("ipc://"):
            for caller in processes:
                if caller.host != process.host and _calls(launch, caller, process):
                    raise InputError(
                        f"{key} must be tcp://MACHINE:PORT, since {process.name} is on host "
                        f"{process.host!r} and {caller.name} on {caller.host!r}"
                    )
