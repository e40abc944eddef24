"""What `doctor` looks at. Each check says what it found, or raises an error with the fix."""

import os
import platform
import re
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from importlib import import_module, metadata
from itertools import islice
from pathlib import Path

from contourflow.errors import InputError
from contourflow.io.live import PUSH_PREFIX
from contourflow.pipeline.launch.model import Launch, Process
from contourflow.pipeline.launch.processes import endpoint_of, peers_of
from contourflow.transports.client import RpcClient
from contourflow.transports.keys import Keyring

Check = tuple[str, Callable[[], str]]

_LIBRARIES = ("numpy", "numba", "cv2", "av", "zmq")
_EXTRAS = ("accurate", "detect", "view", "mqtt", "bags", "plots")
_LOW_DISK_BYTES = 2**30
_SAMPLED_FRAMES = 12
_SOURCE_TIMEOUT_S = 15.0
_PEER_TIMEOUT_S = 2.0


class Advice(Exception):
    """Worth knowing, but tracking works all the same."""


def machine_checks() -> Iterator[Check]:
    yield "machine", _machine
    yield from ((name, partial(_library, name)) for name in _LIBRARIES)
    yield "nets", _nets
    yield "opencv builds", _opencv_builds
    yield "video", _video
    yield "encryption", _encryption
    yield "kernel cache", _kernel_cache
    yield "extras", _extras
    yield "local cameras", _local_cameras


def launch_checks(launch: Launch, host: str) -> Iterator[Check]:
    """What the processes of `host` need."""
    from contourflow.pipeline.launch.services import check_service

    def service(name: str) -> str:
        check_service(launch, name)
        return "can start"

    here = [process for process in launch.processes.values() if process.host == host]
    peers = dict.fromkeys(p for each in here for p in peers_of(launch, each) if p.host != host)
    if launch.keys is not None:
        yield "keys", partial(_keys, launch, Keyring(launch.keys, host))
    for process in here:
        if process.role == "capture" and process.stream:
            table = launch.streams[process.stream]
            yield process.name, partial(check_source, table.source, table.ca_file, table.insecure)
        elif process.role == "coordinator" and process.stream:
            yield process.name, partial(_results_folder, launch.out_of(process.stream))
        elif process.role == "service":
            yield process.name, partial(service, process.name)
    yield from ((peer.name, partial(_peer, launch, peer, host)) for peer in peers)


def check_source(address: str, ca_file: Path | None, insecure: bool) -> str:
    from contourflow.io.sources import open_source

    if address.startswith(PUSH_PREFIX):
        return f"{address} is not tried, as that would take frames from a sender"
    # The source closes first, which ends a read that is still waiting.
    with (
        ThreadPoolExecutor(1) as pool,
        open_source(address, ca_file=ca_file, insecure=insecure) as source,
    ):
        reading = pool.submit(lambda: [f.size for f in islice(source.frames(), _SAMPLED_FRAMES)])
        deadline = time.monotonic() + _SOURCE_TIMEOUT_S
        while not reading.done() and time.monotonic() < deadline:
            time.sleep(0.02)
    if not (sizes := reading.result()):
        raise InputError(f"{source.name}: it answers, but sent no frame")
    return f"{source.name}: {sizes[0][0]}x{sizes[0][1]} at {source.fps:.3g} frames a second"


def _machine() -> str:
    return f"Python {platform.python_version()} on {platform.platform()}, {os.cpu_count()} cores"


def _library(name: str) -> str:
    try:
        return str(import_module(name).__version__)
    except ImportError as error:
        raise InputError(f"{error}: reinstall contourflow in a fresh environment") from None


def _nets() -> str:
    from contourflow.algorithms.inference import has_onnxruntime, import_onnxruntime

    if not has_onnxruntime():
        raise Advice("OpenCV runs them, more slowly than ONNX Runtime, which is not installed")
    return f"ONNX Runtime {import_onnxruntime().__version__}"


def _installed(distribution: str) -> bool:
    return any(metadata.distributions(name=distribution))


def _opencv_builds() -> str:
    names = [f"opencv{kind}-python{end}" for kind in ("", "-contrib") for end in ("", "-headless")]
    found = [name for name in names if _installed(name)]
    if len(found) > 1:
        raise Advice(f"{' and '.join(found)} overwrite each other: remove all, and install one")
    return found[0] if found else "the system's own"


def _video() -> str:
    import av
    import numpy as np

    from contourflow.io.output.video_writer import OverlayWriter
    from contourflow.io.sources import open_source

    lacking = {"h264", "hevc", "mjpeg", "libx264"} - av.codecs_available
    lacking |= {"rtsp", "mpjpeg"} - av.formats_available
    if lacking:
        raise InputError(f"PyAV's FFmpeg lacks {', '.join(sorted(lacking))}: install PyAV's wheel")
    greys = (40, 120, 200)
    with tempfile.TemporaryDirectory() as folder:
        clip = Path(folder, "clip.mp4")
        with closing(OverlayWriter(clip, Path(folder, "progress.json"), fps=1)) as writer:
            for index, grey in enumerate(greys):
                writer.add(np.full((48, 64, 3), grey, np.uint8), index, index)
        with open_source(str(clip)) as source:
            read = [frame.image.mean() for frame in source.frames()]
    if len(read) != len(greys) or not np.allclose(read, greys, atol=8):
        raise InputError("a clip that was just written is decoded wrongly: reinstall PyAV")
    return "wrote and decoded an H.264 clip; has H.265, MJPEG and RTSP"


def _encryption() -> str:
    import zmq

    if not zmq.has("curve"):
        raise Advice("this ZeroMQ lacks CURVE, needed between machines: install pyzmq's wheel")
    return f"ZeroMQ {zmq.zmq_version()} with CURVE"


def _kernel_cache() -> str:
    from numba.core.caching import FunctionCache

    try:
        return FunctionCache(_kernel_cache).cache_path.removesuffix("/deployment/__pycache__")
    except RuntimeError:
        raise InputError("no folder is writable: set NUMBA_CACHE_DIR to one that is") from None


def _extras() -> str:
    def has(extra: str) -> bool:
        return all(_installed(re.split(r"[^\w.-]", each)[0]) for each in requirements(extra))

    return ", ".join(f"{extra} {'yes' if has(extra) else 'no'}" for extra in _EXTRAS)


def _local_cameras() -> str:
    devices = sorted(map(str, Path("/dev").glob("video*")))
    if denied := [device for device in devices if not os.access(device, os.R_OK | os.W_OK)]:
        raise Advice(f"no permission for {', '.join(denied)}: join the group 'video'")
    return ", ".join(devices) or "none under /dev"


def _keys(launch: Launch, keyring: Keyring) -> str:
    keyring.own()
    talking = {
        host
        for process in launch.processes.values()
        for peer in peers_of(launch, process)
        if keyring.identity in (pair := {process.host, peer.host})
        for host in pair
    }
    for host in sorted(talking):
        keyring.public(host)
    trusted = sorted(path.stem for path in keyring.folder.glob("*.key"))
    return f"{keyring.identity} trusts {', '.join(trusted)}"


def _results_folder(out: Path) -> str:
    folder = next(path for path in [out, *out.parents] if path.exists())
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from None
    free = shutil.disk_usage(folder).free
    found = f"{out} is writable, with {free / 2**30:.1f} GB free"
    if free < _LOW_DISK_BYTES:
        raise Advice(found)
    return found


def _peer(launch: Launch, peer: Process, host: str) -> str:
    with closing(RpcClient(endpoint_of(launch, peer, host))) as link:
        # Any reply, even a refusal, shows that the network and the keys work.
        if link.ask("hello", {}, _PEER_TIMEOUT_S):
            return f"{peer.address} answers"
        if link.refused:
            raise InputError(f"{peer.address} refuses our key: copy {host}.key to {peer.host}")
    raise Advice(
        f"{peer.address} is silent: is it running, its port open, {peer.host}.key its key?"
    )


def requirements(*extras: str | None) -> list[str]:
    """What these extras add. None stands for what is always needed."""
    found = []
    for requirement in metadata.requires("contourflow") or []:
        marker = re.search(r"\s*;\s*extra == ['\"](\w+)['\"]$", requirement)
        if marker is None and None in extras and "extra ==" not in requirement:
            found.append(requirement)
        elif marker and marker[1] in extras:
            found.append(requirement[: marker.start()])
    return found
