"""A tracker that the bridge starts itself, in whichever Python environment it is installed."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from contourflow.errors import InputError


@dataclass(frozen=True)
class OwnTracker:
    source: str
    out: Path
    process: "subprocess.Popen[bytes]"


@contextmanager
def own_tracker(
    program: str, out: str, preset: str, auto: bool, view: bool, detect: str, detector: str
) -> Iterator[OwnTracker]:
    name = f"{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}"
    results = Path(os.path.expanduser(out), name).absolute()
    with tempfile.TemporaryDirectory(prefix="contourflow-ros-") as private:
        source, launch = f"zmq+ipc://{private}/frames", Path(private, "ros.toml")
        keys = {
            "version": 1,
            "out": str(results),
            "preset": preset,
            "streams.main.source": source,
            "streams.main.auto": auto,
            "streams.main.overlay": False,
            "streams.main.record": "off",
        }
        if detect not in ("", "none"):
            keys["streams.main.detect"] = [name.strip() for name in detect.split(",")]
        if detector:
            keys["streams.main.detector"] = str(Path(os.path.expanduser(detector)).absolute())
        # These values are written alike in JSON and TOML.
        lines = [f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in keys.items()]
        launch.write_text("\n".join([*lines, "[view]" if view else ""]), encoding="utf-8")
        # ROS's own packages, built for another Python and NumPy, must not shadow the tracker's.
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        try:
            command = [os.path.expanduser(program), "run", str(launch)]
            process = subprocess.Popen(command, env=environment)
        except OSError as error:
            raise InputError(
                f"cannot start {program}: {error.strerror}; set the parameter `program` to the "
                "full path of the contourflow executable"
            ) from None
        with process:
            try:
                yield OwnTracker(source, results, process)
            finally:
                process.terminate()
