"""Generated video, and `contourflow` running on it as a user starts it."""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any, TypeVar

import av
import cv2
import psutil

from contourflow.synthetic import demo_scene

T = TypeVar("T")
PATIENCE_S = 240  # A first run compiles its kernels, perhaps on a busy machine.
_PROGRESS = re.compile(r"\S+: \d+(/\d+)? frames, [\d.]+ fps")


@dataclass(frozen=True)
class Clip:
    video: Path
    mask: Path

    def arguments(self) -> list[Any]:
        return [self.video, "--mask", self.mask]


def write_scene(
    folder: Path, frames: int, size: tuple[int, int] = (854, 480), fps: int = 24
) -> Clip:
    """The demo's scene, forwards and backwards for as long as is asked."""
    stem = folder / f"scene-{frames}-{size[0]}x{size[1]}"
    clip = Clip(stem.with_suffix(".mp4"), stem.with_suffix(".png"))
    scene = demo_scene(0, (712, 400))
    shots = [scene.shot(index) for index in range(min(frames, len(scene)))]
    cv2.imwrite(str(clip.mask), cv2.resize(shots[0].labels, size, interpolation=cv2.INTER_NEAREST))
    with av.open(str(clip.video), "w") as container:
        options = {"preset": "veryfast", "g": "48", "bf": "0", "threads": "1"}
        stream = container.add_stream("libx264", fps, options=options)
        codec = stream.codec_context
        codec.width, codec.height, codec.pix_fmt = *size, "yuv420p"
        cycle = []
        for shot in (shots + shots[-2:0:-1])[:frames]:
            image = cv2.resize(shot.image, size, interpolation=cv2.INTER_AREA)
            cycle += stream.encode(av.VideoFrame.from_ndarray(image, format="bgr24"))
        cycle += stream.encode()
        for index in range(frames):
            encoded = cycle[index % len(cycle)]
            packet = av.Packet(bytes(encoded))
            packet.stream, packet.time_base, packet.duration = stream, Fraction(1, fps), 1
            packet.pts = packet.dts = index
            packet.is_keyframe = encoded.is_keyframe
            container.mux(packet)
    return clip


def until(condition: Callable[[], T], seconds: float = PATIENCE_S, step_s: float = 0.01) -> T:
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"still waiting after {seconds} s")
        time.sleep(step_s)
    return outcome


def without_progress(stderr: str) -> list[str]:
    """Its lines, but for those that a run prints every few seconds if the machine is slow."""
    return [line for line in stderr.splitlines() if not _PROGRESS.match(line)]


class Running:
    """A `contourflow` command in a process group of its own, whose results go to `out`."""

    def __init__(self, out: Path, *arguments: Any, **options: Any) -> None:
        self.out = out
        self._stdout, self._stderr = (tempfile.TemporaryFile("a+") for _ in range(2))  # noqa: SIM115
        self._counted, self._lines = 0, 0
        self.began = time.monotonic()
        self.popen = subprocess.Popen(
            [sys.executable, "-m", "contourflow", *map(str, arguments)],
            stdout=self._stdout,
            stderr=self._stderr,
            start_new_session=True,
            **options,
        )

    @property
    def stdout(self) -> str:
        return os.pread(self._stdout.fileno(), 2**24, 0).decode()

    @property
    def stderr(self) -> str:
        return os.pread(self._stderr.fileno(), 2**24, 0).decode()

    @property
    def messages(self) -> list[str]:
        return without_progress(self.stderr)

    @property
    def ended(self) -> bool:
        return self.popen.poll() is not None

    def nodes(self) -> dict[str, Any]:
        try:
            return json.loads((self.out / "nodes.json").read_bytes())
        except FileNotFoundError:
            return {}

    def processes(self) -> list[psutil.Process]:
        """Every live process of the group, orphans too."""
        found = []
        for process in psutil.process_iter():
            with suppress(ProcessLookupError, psutil.NoSuchProcess):
                if os.getpgid(process.pid) == self.popen.pid and process.status() != "zombie":
                    found.append(process)
        return found

    def count(self) -> int:
        """How many records there are."""
        with suppress(FileNotFoundError), (self.out / "tracks.jsonl").open("rb") as log:
            log.seek(self._counted)
            new = log.read()
            self._counted += new.rfind(b"\n") + 1
            self._lines += new.count(b"\n")
        return self._lines

    def wait_for_records(self, more: int = 1, step_s: float = 0.01) -> None:
        enough = self.count() + more
        until(lambda: self.count() >= enough or self.ended, step_s=step_s)

    def send(self, name: str, number: signal.Signals) -> bool:
        """Signal a node, and say whether it was there."""
        pid = self.nodes().get(name, {}).get("pid")
        with suppress(ProcessLookupError):
            if pid and os.getpgid(pid) == self.popen.pid:
                os.kill(pid, number)
                return True
        return False

    def send_all(self, number: signal.Signals) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.popen.pid, number)

    def finish(self, status: int = 0) -> None:
        found = self.popen.wait(PATIENCE_S * 4)
        if found != status:
            raise RuntimeError(f"exit status {found}, not {status}:\n{self.stderr[-3000:]}")

    def __enter__(self) -> "Running":
        return self

    def __exit__(self, *_: object) -> None:
        if not self.ended:
            self.popen.terminate()
            with suppress(subprocess.TimeoutExpired):
                self.popen.wait(20)
        self.send_all(signal.SIGKILL)
        self.popen.wait()
        self._stdout.close()
        self._stderr.close()


def records_in(out: Path) -> list[dict[str, Any]]:
    """The whole lines, of a log that may still be growing."""
    return list(map(json.loads, (out / "tracks.jsonl").read_bytes().split(b"\n")[:-1]))


def summary_of(out: Path) -> dict[str, Any]:
    return json.loads((out / "summary.json").read_bytes())


def differences(out: Path, baseline: Path) -> list[str]:
    """The masks and the log that are not the same in both folders, byte for byte."""
    names = {path.relative_to(each) for each in (out, baseline) for path in each.glob("masks/*")}
    return [
        str(name)
        for name in [Path("tracks.jsonl"), *sorted(names)]
        if not ((out / name).exists() and (baseline / name).exists())
        or (out / name).read_bytes() != (baseline / name).read_bytes()
    ]


def overlay_frames(out: Path) -> int:
    with av.open(str(out / "overlay.mp4")) as container:
        return sum(1 for _ in container.decode(video=0))
