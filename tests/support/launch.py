"""Writes what graphs run on, starts them, and reads their refusals."""

import subprocess
import sys
from contextlib import contextmanager

import cv2
import tomli_w

from tests.support.processes import Running, until

_WITHOUT = "import sys; sys.modules[sys.argv[1]] = None; from contourflow.cli.main import main; "


def write_video(path, images):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 25, images[0].shape[1::-1])
    for image in images:
        writer.write(image)
    writer.release()
    return path


def write_launch(folder, streams, **tables):
    path = folder / "launch.toml"
    path.write_text(tomli_w.dumps({"version": 1, "out": "out", "streams": streams, **tables}))
    return path


def start(folder, streams, *options, env=None, **tables):
    launch = write_launch(folder, streams, **tables)
    return Running(folder / "out", "run", launch, *options, env=env)


def refusal(folder, source, *options, without="nothing", env=None):
    """The one line with which `track` refuses, where the module `without` is not installed."""
    command = [sys.executable, "-c", _WITHOUT + "sys.exit(main(sys.argv[2:]))", without]
    command += ["track", source, "--point", "20,20", "--out", folder / "refused", *options]
    ended = subprocess.run(list(map(str, command)), capture_output=True, text=True, env=env)
    assert (ended.returncode, ended.stderr.count("\n")) == (2, 1), ended.stderr
    assert not (folder / "refused").exists()
    return ended.stderr


CONTOURFLOW = [sys.executable, "-m", "contourflow"]
# A first run compiles its kernels, perhaps on a busy machine.
START_S = 240


@contextmanager
def running(command, log, **options):
    with log.open("ab") as output:
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=output, **options)
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(20)
        finally:
            process.kill()


def count_records(out):
    path = out / "tracks.jsonl"
    return path.read_bytes().count(b"\n") if path.exists() else 0


def wait_for_records(out, more=1, seconds=START_S):
    enough = count_records(out) + more
    until(lambda: count_records(out) >= enough, seconds)
